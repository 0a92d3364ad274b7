/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/errors.h"

/* An entry in a table of fields. field.h has the macros that write one, and the calls. */

/* The sum or difference of two accepted integers cannot overflow. */
#define FIELD_INTEGER_MAX ((INT64_C(1) << 62) - 1)

enum field_type {
	FIELD_FLAG,     /* bool */
	FIELD_INTEGER,  /* an integer of any width; 3.0 is read too, but not 3.5 */
	FIELD_ROUNDED,  /* int64_t, for which other tools write fractions */
	FIELD_COUNT,    /* the same, but rounded up and never negative */
	FIELD_REAL,     /* double; null stands for NAN */
	FIELD_CHOICE,   /* an enum or integer: an index into `choices` */
	FIELD_ID,       /* uint64_t, as 16 hex digits; 0 is left out */
	FIELD_TEXT,     /* char[], or a pointer that lives as long as the JSON; "" is null */
	FIELD_JSON,     /* json_t *, borrowed and passed on unread */
	FIELD_TABLE,    /* a struct whose `table` is laid out in the same object */
	FIELD_OBJECT,   /* a struct whose `table` is a nested object */
	FIELD_ARRAY,    /* see ARRAY_OF() */
	FIELD_CUSTOM,   /* see struct field_codec */
	FIELD_BLOB,     /* packed only: struct blob (pack.h) */
	FIELD_DURATION, /* options only: int64_t nanoseconds, written 800us or 4s */
	FIELD_BYTES,    /* options only: int64_t, written 4096, 64K, 16M or 1G */
	FIELD_NAMES,    /* options only: const char *; a file may give an array instead */
	FIELD_LIST,     /* options only: repeatable; json_t *, an array or NULL */
};

/* How a member says that it has no value. */
enum field_unset {
	UNSET_NEVER,
	UNSET_OMITTED,  /* 0, false, "" or no elements: the key is left out */
	UNSET_NULL,     /* the same, written as null */
	UNSET_NEGATIVE, /* an integer below 0 is null, and null is read as -1 */
};

struct field;

struct field_codec {
	int (*read)(const struct field *field, const json_t *json, void *member, struct error *err);
	json_t *(*write)(const void *member); /* NULL leaves the key out */
};

struct field {
	const char *name;
	enum field_type type;
	size_t offset;

	/* For options: */
	const char *argument; /* its name in the help */
	const char *help;
	const char *preset; /* the default as a user writes it; NULL leaves the member alone */

	/* Bound a number unless equal, or the length of a text. Only `most` bounds an array. */
	double least, most;
	const char *const *choices; /* ends with NULL */
	const struct field *table;
	const struct field_codec *codec;
	enum field_unset unset;
	bool required;
	char letter;      /* an option's short form */
	bool may_be_auto; /* a duration that also takes the word auto, as OPTION_AUTO */

	/* The macros in field.h fill in the rest. */
	bool is_pointer, is_unsigned, has_known;
	uint8_t name_bytes, count_bytes;
	size_t bytes, element_bytes, count_offset, known_offset;
};
