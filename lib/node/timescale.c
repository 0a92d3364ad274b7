/* SPDX-License-Identifier: BSD-3-Clause */
#include "node/timescale.h"

#include <math.h>

#include "fleet/greeting.h"

#define PPB 1e-9
/* What a message may hold: beyond any clock, and safe to add and subtract. */
#define TIME_LIMIT_NS (INT64_C(1) << 62)
#define DRIFT_LIMIT_PPB 1e9
/* What can be of use: within these, the arithmetic below cannot overflow. */
#define ELAPSED_MAX_NS 0x1p59
#define UNCERTAINTY_MAX_NS 86400e9
#define DRIFT_MAX_PPB 1e8

static bool
is_sure_enough(const struct offset *offset)
{
	return (double)offset->hi_ns - (double)offset->lo_ns < UNCERTAINTY_MAX_NS &&
	       fabs(offset->drift_ppb) < DRIFT_MAX_PPB;
}

/* What the far clock read. */
static double
far_reading_ns(const struct offset *offset)
{
	return (double)offset->t_ns + (double)offset->ns;
}

bool
timescale_covers(const struct timescale *timescale, const struct offset *to_reference)
{
	return is_sure_enough(to_reference) && fabs(timescale->rate_ppb) < 3 * DRIFT_MAX_PPB &&
	       fabs(far_reading_ns(to_reference) - (double)timescale->origin_local_ns) <
		       ELAPSED_MAX_NS;
}

static double
compound_ppb(double first_ppb, double second_ppb)
{
	return first_ppb + second_ppb + first_ppb * second_ppb * PPB;
}

static int64_t
cluster_minus_local(const struct timescale *timescale, int64_t t_ns, int64_t to_reference_ns,
		    double (*rounded)(double))
{
	int64_t elapsed_ns = t_ns + to_reference_ns - timescale->origin_local_ns;

	return timescale->origin_cluster_ns + elapsed_ns - t_ns +
	       (int64_t)rounded((double)elapsed_ns * timescale->rate_ppb * PPB);
}

struct offset
timescale_apply(const struct timescale *timescale, const struct offset *to_reference)
{
	int64_t t_ns = to_reference->t_ns;

	return (struct offset){
		.t_ns = t_ns,
		.ns = cluster_minus_local(timescale, t_ns, to_reference->ns, round),
		.lo_ns = cluster_minus_local(timescale, t_ns, to_reference->lo_ns, floor),
		.hi_ns = cluster_minus_local(timescale, t_ns, to_reference->hi_ns, ceil),
		.drift_ppb = compound_ppb(to_reference->drift_ppb, timescale->rate_ppb),
		.drift_lo_ppb = compound_ppb(to_reference->drift_lo_ppb, timescale->rate_ppb),
		.drift_hi_ppb = compound_ppb(to_reference->drift_hi_ppb, timescale->rate_ppb),
	};
}

bool
timescale_reach(const struct offset *anchor, const struct offset *solved,
		double max_wander_ppb_per_s, struct offset *cluster)
{
	if (!is_sure_enough(anchor) || !is_sure_enough(solved) ||
	    fabs(far_reading_ns(solved) - (double)anchor->t_ns) > UNCERTAINTY_MAX_NS ||
	    fabs(far_reading_ns(anchor)) > (double)TIME_LIMIT_NS - ELAPSED_MAX_NS)
		return false;

	/* Cluster time rises with the node's clock, so each bound is read where that one's lies. */
	struct offset middle =
		offset_carry(anchor, solved->t_ns + solved->ns, max_wander_ppb_per_s);
	struct offset early =
		offset_carry(anchor, solved->t_ns + solved->lo_ns, max_wander_ppb_per_s);
	struct offset late =
		offset_carry(anchor, solved->t_ns + solved->hi_ns, max_wander_ppb_per_s);

	*cluster = (struct offset){
		.t_ns = solved->t_ns,
		.ns = solved->ns + middle.ns,
		.lo_ns = solved->lo_ns + early.lo_ns,
		.hi_ns = solved->hi_ns + late.hi_ns,
		.drift_ppb = compound_ppb(solved->drift_ppb, middle.drift_ppb),
	};
	return true;
}

#define TIMESCALE(kind, member) FIELD_OF(#member, kind, struct timescale, member)

static const struct field timescale_fields[] = {
	{TIMESCALE(ID, id), .required = true},
	{TIMESCALE(INTEGER, term), .required = true, .most = TIMESCALE_TERM_MAX},
	{TIMESCALE(TEXT, reference), .required = true},
	{TIMESCALE(ID, reference_boot_id), .unset = UNSET_NULL},
	{TIMESCALE(INTEGER, origin_local_ns), .required = true},
	{TIMESCALE(INTEGER, origin_cluster_ns), .required = true},
	{TIMESCALE(REAL, rate_ppb), .required = true, .least = -DRIFT_LIMIT_PPB,
	 .most = DRIFT_LIMIT_PPB},
	{TIMESCALE(ID, parent_id), .unset = UNSET_NULL},
	{TIMESCALE(INTEGER, join_doubt_ns), .required = true},
	{0},
};

static int
read_timescale(UNUSED const struct field *field, const json_t *json, void *timescale,
	       struct error *err)
{
	return fields_read(json, timescale_fields, timescale, err);
}

static json_t *
write_timescale(const void *timescale)
{
	return timescale_to_json(timescale);
}

const struct field_codec timescale_codec = {read_timescale, write_timescale};

json_t *
timescale_to_json(const struct timescale *timescale)
{
	return timescale->id != 0 ? fields_to_json(timescale_fields, timescale) : json_null();
}

bool
timescale_from_json(const json_t *json, struct timescale *timescale)
{
	struct error err;

	*timescale = (struct timescale){0};
	return json == NULL || json_is_null(json) ||
	       read_timescale(NULL, json, timescale, &err) == 0;
}

/*
 * An offset travels as a row of integers, which are short and quick to parse. Bounds are distances
 * from the estimate. Drifts are in thousandths of a ppb, with their bounds rounded outward.
 */
struct packed_offset {
	int64_t t_ns, ns, below_ns, above_ns;
	int64_t drift, drift_below, drift_above;
};

#define DRIFT_UNITS_PER_PPB 1000.0
#define PACKED(kind, member) FIELD_OF(#member, kind, struct packed_offset, member)

static const struct field offset_columns[] = {
	{PACKED(ROUNDED, t_ns)},      {PACKED(ROUNDED, ns)},
	{PACKED(COUNT, below_ns)},    {PACKED(COUNT, above_ns)},
	{PACKED(ROUNDED, drift)},     {PACKED(COUNT, drift_below)},
	{PACKED(COUNT, drift_above)}, {0},
};

static int
read_offset(UNUSED const struct field *field, const json_t *json, void *member, struct error *err)
{
	static const struct field row = {ELEMENT_OF(CUSTOM, struct packed_offset),
					 .table = offset_columns};
	struct offset *offset = member;
	struct packed_offset packed;

	if (row_read(&row, json, &packed, err) < 0)
		return -EINVAL;
	*offset = (struct offset){
		.t_ns = packed.t_ns,
		.ns = packed.ns,
		.lo_ns = packed.ns - packed.below_ns,
		.hi_ns = packed.ns + packed.above_ns,
		.drift_ppb = packed.drift / DRIFT_UNITS_PER_PPB,
		.drift_lo_ppb = (packed.drift - packed.drift_below) / DRIFT_UNITS_PER_PPB,
		.drift_hi_ppb = (packed.drift + packed.drift_above) / DRIFT_UNITS_PER_PPB,
	};
	if (offset->drift_lo_ppb <= -DRIFT_LIMIT_PPB || offset->drift_hi_ppb >= DRIFT_LIMIT_PPB)
		return error_set(err, EINVAL, "no clock drifts that fast");
	return 0;
}

static json_t *
write_offset(const void *offset)
{
	return offset_to_json(offset);
}

const struct field_codec offset_codec = {read_offset, write_offset};

json_t *
offset_to_json(const struct offset *offset)
{
	int64_t drift = llround(offset->drift_ppb * DRIFT_UNITS_PER_PPB);
	struct packed_offset packed = {
		.t_ns = offset->t_ns,
		.ns = offset->ns,
		.below_ns = offset->ns - offset->lo_ns,
		.above_ns = offset->hi_ns - offset->ns,
		.drift = drift,
		.drift_below = drift - (int64_t)floor(offset->drift_lo_ppb * DRIFT_UNITS_PER_PPB),
		.drift_above = (int64_t)ceil(offset->drift_hi_ppb * DRIFT_UNITS_PER_PPB) - drift,
	};

	return row_write(offset_columns, &packed);
}
