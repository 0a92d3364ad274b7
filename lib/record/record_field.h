/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "record/record.h"

/* Moves a struct's fields to and from a JSON object, by a table. Private to this folder. */

/* The sum or difference of two accepted times cannot overflow. */
#define FIELD_INTEGER_MAX ((INT64_C(1) << 62) - 1)

enum field_kind {
	FIELD_TEXT,    /* char[] */
	FIELD_ID,      /* uint64_t */
	FIELD_FLAG,    /* bool, written only if true */
	FIELD_INTEGER, /* int64_t */
	FIELD_NONZERO, /* int64_t, written only if not 0 */
	FIELD_COUNT,   /* uint64_t */
	FIELD_REAL,    /* double */
	FIELD_DELAYS,  /* struct delay_summary */
	FIELD_SOURCE,  /* uint8_t: an enum stamp_source */
};

/* A table ends with an entry that has no name. */
struct field {
	const char *name;
	uint8_t name_bytes;
	enum field_kind kind;
	size_t offset, bytes;
	bool required;
};

#define FIELD_NAME(key) .name = (key), .name_bytes = sizeof(key) - 1
#define FIELD(key, what, owner, member)                                                            \
	FIELD_NAME(key), .kind = FIELD_##what, .offset = offsetof(owner, member),                  \
			 .bytes = sizeof(((owner *)NULL)->member)

/* Both writers return false if memory is short. */
bool fields_write(json_t *object, const struct field *table, const void *values);
int fields_read(const json_t *object, const struct field *table, void *values, struct error *err);

int field_integer_read(const json_t *json, const char *name, int64_t *value, struct error *err);

/* 0 for all but an id; STAMP_NONE for a source that only a later version knows. */
uint64_t record_id_from_text(const char *text);
uint8_t stamp_source_from_text(const char *text);

/* Writes all but t_ns: nulls if `offset` is NULL. Rounding only widens the bounds. */
bool offset_fields_write(json_t *object, const struct offset *offset);

enum offset_presence {
	OFFSET_ABSENT,
	OFFSET_UNBOUNDED,
	OFFSET_BOUNDED,
};

/* Reads all but t_ns. Returns an enum offset_presence, or -EINVAL. */
int offset_fields_read(const json_t *object, struct offset *offset, struct error *err);
