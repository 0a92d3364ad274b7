/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/field.h"
#include "base/offset.h"

/* The fields of records that a plain table cannot describe. */

/* For a uint8_t that holds an enum stamp_source. One that only a later version knows is none. */
extern const struct field_codec stamp_source_codec;
uint8_t stamp_source_from_text(const char *text);

/* A uint32_t for each direction, as [forward, backward]. Two zeroes are left out. */
extern const struct field_codec both_ways_codec;

/* An offset as it is written: without t_ns, and with any of its fields perhaps null. */
struct written_offset {
	struct offset offset;
	bool has_ns, has_lo, has_hi;
};

extern const struct field offset_fields[];
extern const struct written_offset no_offset;

/* Writes all but t_ns: nulls if `offset` is NULL. Rounding only widens the bounds. */
json_t *offset_fields_write(json_t *object, const struct offset *offset);

enum offset_presence {
	OFFSET_ABSENT,
	OFFSET_UNBOUNDED,
	OFFSET_BOUNDED,
};

/* Reads all but t_ns. Returns an enum offset_presence, or -EINVAL. */
int offset_fields_read(const json_t *object, struct offset *offset, struct error *err);
