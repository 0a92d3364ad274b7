/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/field_types.h"

/*
 * A table of fields moves a struct to and from a JSON object. Options, requests, control messages
 * and records are all described this way. A table ends with {0}.
 */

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
