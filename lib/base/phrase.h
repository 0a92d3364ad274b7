/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <string.h>

#include "base/util.h"

/* Small steps between C values and the fields of replies, where what is unknown is null. */

/* A string, or null if it comes out empty. Bytes that are not UTF-8 turn into question marks. */
json_t *phrase(const char *format, ...) PRINTF_LIKE(1);

static inline json_t *
text_or_null(const char *text)
{
	return phrase("%s", text != NULL ? text : "");
}

static inline json_t *
integer_if(bool known, json_int_t value)
{
	return known ? json_integer(value) : json_null();
}

static inline json_t *
real_if(bool known, double value)
{
	return known ? json_real(value) : json_null();
}

/* OBJECT({"node", text_or_null(name)}, ...) takes over the values, and leaves out a NULL one. */
#define OBJECT(...) object_of((const struct named_value[]){__VA_ARGS__, {0}})

struct named_value {
	const char *name;
	json_t *value;
};

json_t *object_of(const struct named_value *fields);

/* Another reference to a field, or null if it is absent. */
static inline json_t *
field_of(const json_t *object, const char *key)
{
	return json_incref(json_object_get(object, key)) ?: json_null();
}

/* Never NULL: a field that is absent, or is no string, is "". */
static inline const char *
text_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

static inline bool
text_is(const json_t *object, const char *key, const char *text)
{
	return strcmp(text_of(object, key), text) == 0;
}

static inline double
number_of(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

static inline bool
flag_of(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

/* A name as one word of a shell command, in quotes only if it needs them. */
struct shell_word {
	char text[4 * PORT_NAME_SIZE + 3];
};

struct shell_word shell_word(const char *name);
