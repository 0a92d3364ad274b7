/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/errors.h"

/*
 * A table of fields moves a struct to and from a JSON object. Options, requests, control messages
 * and records are all described this way. A table ends with {0}.
 */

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

	/* The macros below fill in the rest. */
	bool is_pointer, is_unsigned, has_known;
	uint8_t name_bytes, count_bytes;
	size_t bytes, element_bytes, count_offset, known_offset;
};

#define MEMBER(owner, member) (((owner *)NULL)->member)
#define HAS_TYPE(value, type) __builtin_types_compatible_p(__typeof__(value), type)
#define FIELD_NAME(key) .name = (key), .name_bytes = sizeof(key) - 1

/* Begins an entry: {FIELD_OF("gap", DURATION, struct settings, gap_ns), .most = NS_PER_MS} */
#define FIELD_OF(key, kind, owner, member)                                                         \
	FIELD_NAME(key), .bytes = sizeof(MEMBER(owner, member)),                                   \
			 .is_pointer = HAS_TYPE(MEMBER(owner, member), const char *) ||            \
				       HAS_TYPE(MEMBER(owner, member), char *),                    \
			 .is_unsigned = HAS_TYPE(MEMBER(owner, member), uint8_t) ||                \
					HAS_TYPE(MEMBER(owner, member), uint16_t) ||               \
					HAS_TYPE(MEMBER(owner, member), uint32_t) ||               \
					HAS_TYPE(MEMBER(owner, member), uint64_t),                 \
			 .type = FIELD_##kind, .offset = offsetof(owner, member)

#define TABLE_OF(inner, owner, member)                                                             \
	.type = FIELD_TABLE, .table = (inner), .offset = offsetof(owner, member)

/*
 * `member` is a C array, or a vector that fields_read() grows and fields_free() frees. `elements`
 * is the table of each element: that of an object, or a single ELEMENT_OF() for plain values.
 */
#define ARRAY_OF(key, elements, owner, member, count)                                              \
	FIELD_NAME(key),                                                                           \
		.type = FIELD_ARRAY, .table = (elements), .offset = offsetof(owner, member),       \
		.bytes = sizeof(MEMBER(owner, member)),                                            \
		.element_bytes = sizeof(MEMBER(owner, member)[0]),                                 \
		.is_pointer =                                                                      \
			HAS_TYPE(MEMBER(owner, member), __typeof__(&MEMBER(owner, member)[0])),    \
		.count_offset = offsetof(owner, count),                                            \
		.count_bytes = sizeof(MEMBER(owner, count))
#define ELEMENT_OF(kind, element)                                                                  \
	FIELD_OF(                                                                                  \
		"", kind, struct { __typeof__(element) value; }, value)

/* Adds to an entry: the field is null unless this bool is set, and reading a value sets it. */
#define KNOWN_IF(owner, flag) .has_known = true, .known_offset = offsetof(owner, flag)

static inline bool
field_ends_table(const struct field *field)
{
	return field->name == NULL && field->table == NULL;
}

/*
 * A key that is absent or null leaves its member as it was, and unknown keys are skipped. A wrong
 * or missing one gives -EINVAL and a text that names it.
 */
int fields_read(const json_t *object, const struct field *table, void *values, struct error *err);

bool fields_have(const struct field *table, const char *name);

/* Frees the vectors that fields_read() grew, whether or not it failed. */
void fields_free(const struct field *table, void *values);

/* Adds to `object` and returns it. */
json_t *fields_write(json_t *object, const struct field *table, const void *values);

static inline json_t *
fields_to_json(const struct field *table, const void *values)
{
	return fields_write(json_object(), table, values);
}

/* One value and its member. */
int field_read(const struct field *field, const json_t *json, void *member, struct error *err);
json_t *field_write(const struct field *field, const void *member);

/* The first gives null for 0; the others give 0 for all but an id. */
json_t *id_to_json(uint64_t id);
uint64_t id_from_json(const json_t *json);
uint64_t id_from_text(const char *text);
