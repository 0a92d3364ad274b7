/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/field.h"
#include "base/offset.h"

/* The fields of records that a plain table cannot describe. */

int field_integer_read(const json_t *json, const char *name, int64_t *value, struct error *err);

/* For a uint8_t that holds an enum stamp_source. One that only a later version knows is none. */
extern const struct field_codec stamp_source_codec;
uint8_t stamp_source_from_text(const char *text);

/* Writes all but t_ns: nulls if `offset` is NULL. Rounding only widens the bounds. */
json_t *offset_fields_write(json_t *object, const struct offset *offset);

enum offset_presence {
	OFFSET_ABSENT,
	OFFSET_UNBOUNDED,
	OFFSET_BOUNDED,
};

/* Reads all but t_ns. Returns an enum offset_presence, or -EINVAL. */
int offset_fields_read(const json_t *object, struct offset *offset, struct error *err);
