/* SPDX-License-Identifier: BSD-3-Clause */
#include "record/record_field.h"

#include <math.h>
#include <string.h>

#include "base/exchange.h"

#define DRIFT_STEPS_PER_PPB 1e3

uint8_t
stamp_source_from_text(const char *text)
{
	for (uint8_t source = 0; stamp_source_names[source] != NULL; source++)
		if (strcmp(text, stamp_source_names[source]) == 0)
			return source;
	return STAMP_NONE;
}

static int
read_stamp_source(UNUSED const struct field *field, const json_t *json, void *member,
		  UNUSED struct error *err)
{
	*(uint8_t *)member = stamp_source_from_text(json_string_value(json) ?: "");
	return 0;
}

static json_t *
write_stamp_source(const void *member)
{
	uint8_t source = *(const uint8_t *)member;

	return source != STAMP_NONE ? json_string(stamp_source_names[source]) : json_null();
}

const struct field_codec stamp_source_codec = {read_stamp_source, write_stamp_source};

static int
read_both_ways(const struct field *field, const json_t *json, void *member, struct error *err)
{
	uint32_t *values = member;
	const struct field number = {ELEMENT_OF(INTEGER, *values), .most = UINT32_MAX};

	for (int way = 0; way < DIRECTIONS; way++)
		if (json_array_size(json) != DIRECTIONS ||
		    field_read(&number, json_array_get(json, way), &values[way], err) < 0)
			return error_set(err, EINVAL,
					 "\"%s\" must be two whole numbers: forward, and backward",
					 field->name);
	return 0;
}

static json_t *
write_both_ways(const void *member)
{
	const uint32_t *values = member;

	if (values[FORWARD] == 0 && values[BACKWARD] == 0)
		return NULL;
	return json_pack("[I, I]", (json_int_t)values[FORWARD], (json_int_t)values[BACKWARD]);
}

const struct field_codec both_ways_codec = {read_both_ways, write_both_ways};

#define OFFSET(key, kind, member) FIELD_OF(key, kind, struct written_offset, offset.member)

const struct field offset_fields[] = {
	{OFFSET("offset_ns", ROUNDED, ns), KNOWN_IF(struct written_offset, has_ns)},
	{OFFSET("offset_lo_ns", ROUNDED, lo_ns), KNOWN_IF(struct written_offset, has_lo)},
	{OFFSET("offset_hi_ns", ROUNDED, hi_ns), KNOWN_IF(struct written_offset, has_hi)},
	{OFFSET("drift_ppb", REAL, drift_ppb)},
	{OFFSET("drift_lo_ppb", REAL, drift_lo_ppb)},
	{OFFSET("drift_hi_ppb", REAL, drift_hi_ppb)},
	{0},
};

const struct written_offset no_offset = {
	{.drift_ppb = NAN, .drift_lo_ppb = NAN, .drift_hi_ppb = NAN}};

static double
round_drift(double drift_ppb, double (*rounding)(double))
{
	double steps = drift_ppb * DRIFT_STEPS_PER_PPB;

	/* A value that was rounded before must stay as it is. */
	if (round(steps) / DRIFT_STEPS_PER_PPB == drift_ppb)
		return drift_ppb;
	return rounding(steps) / DRIFT_STEPS_PER_PPB;
}

json_t *
offset_fields_write(json_t *object, const struct offset *offset)
{
	struct written_offset written = no_offset;

	if (offset != NULL) {
		written = (struct written_offset){*offset, true, true, true};
		written.offset.drift_ppb = round_drift(offset->drift_ppb, round);
		written.offset.drift_lo_ppb = round_drift(offset->drift_lo_ppb, floor);
		written.offset.drift_hi_ppb = round_drift(offset->drift_hi_ppb, ceil);
	}
	return fields_write(object, offset_fields, &written);
}

int
offset_fields_read(const json_t *object, struct offset *offset, struct error *err)
{
	const json_t *ns = json_object_get(object, "offset_ns");
	const json_t *lo = json_object_get(object, "offset_lo_ns");
	const json_t *hi = json_object_get(object, "offset_hi_ns");
	struct written_offset written = no_offset;

	if (ns == NULL || json_is_null(ns))
		return OFFSET_ABSENT;
	written.offset.t_ns = offset->t_ns;
	if (fields_read(object, offset_fields, &written, err) < 0)
		return -EINVAL;
	*offset = written.offset;
	if (offset->drift_lo_ppb > offset->drift_hi_ppb)
		return error_set(err, EINVAL, "\"drift_lo_ppb\" is above \"drift_hi_ppb\"");
	if (!written.has_lo && !written.has_hi) {
		offset->lo_ns = offset->hi_ns = offset->ns;
		return OFFSET_UNBOUNDED;
	}
	if (!written.has_lo || !written.has_hi)
		return error_set(err, EINVAL, "\"%s\" must be a number",
				 written.has_lo ? "offset_hi_ns" : "offset_lo_ns");
	/* Other tools write fractions of a nanosecond, and a bound may only widen. */
	if (json_is_real(lo))
		offset->lo_ns = floor(json_real_value(lo));
	if (json_is_real(hi))
		offset->hi_ns = ceil(json_real_value(hi));
	if (offset->ns < offset->lo_ns || offset->ns > offset->hi_ns)
		return error_set(
			err, EINVAL,
			"\"offset_ns\" must lie from \"offset_lo_ns\" to \"offset_hi_ns\"");
	return OFFSET_BOUNDED;
}
