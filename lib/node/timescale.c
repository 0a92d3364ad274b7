/* SPDX-License-Identifier: BSD-3-Clause */
#include "node/timescale.h"

#include <math.h>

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

int64_t
timescale_history_ns(const struct timescale *timescale, int64_t cluster_ns)
{
	double history_ns = (double)timescale->history_ns + (double)cluster_ns -
			    (double)timescale->origin_cluster_ns;

	return CLAMPED(history_ns, 0, ELAPSED_MAX_NS);
}

#define TIMESCALE(kind, member) FIELD_OF(#member, kind, struct timescale, member)

const struct field timescale_definition_fields[] = {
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
	{TIMESCALE(COUNT, history_ns)},
	{0},
};

#define DRIFT_UNITS_PER_PPB 1000.0
#define DRIFT_UNITS_MAX (DRIFT_LIMIT_PPB * DRIFT_UNITS_PER_PPB / 2 - 1)
#define COMPACT(kind, member) FIELD_OF(#member, kind, struct compact_offset, member)

const struct field compact_offset_fields[] = {
	{COMPACT(ROUNDED, t_ns)},
	{COMPACT(ROUNDED, ns)},
	{COMPACT(COUNT, below_ns)},
	{COMPACT(COUNT, above_ns)},
	{COMPACT(INTEGER, drift), .least = -DRIFT_UNITS_MAX, .most = DRIFT_UNITS_MAX},
	{COMPACT(INTEGER, drift_below), .most = DRIFT_UNITS_MAX},
	{COMPACT(INTEGER, drift_above), .most = DRIFT_UNITS_MAX},
	{0},
};

bool
offset_is_plausible(const struct offset *offset)
{
	return is_sure_enough(offset) && fabs((double)offset->ns) < (double)TIME_LIMIT_NS &&
	       offset->drift_hi_ppb - offset->drift_lo_ppb < DRIFT_MAX_PPB;
}

struct compact_offset
offset_compact(const struct offset *offset)
{
	int64_t drift = llround(offset->drift_ppb * DRIFT_UNITS_PER_PPB);

	return (struct compact_offset){
		.t_ns = offset->t_ns,
		.ns = offset->ns,
		.below_ns = offset->ns - offset->lo_ns,
		.above_ns = offset->hi_ns - offset->ns,
		.drift = drift,
		.drift_below = drift - (int64_t)floor(offset->drift_lo_ppb * DRIFT_UNITS_PER_PPB),
		.drift_above = (int64_t)ceil(offset->drift_hi_ppb * DRIFT_UNITS_PER_PPB) - drift,
	};
}

struct offset
offset_expand(const struct compact_offset *compact)
{
	return (struct offset){
		.t_ns = compact->t_ns,
		.ns = compact->ns,
		.lo_ns = compact->ns - compact->below_ns,
		.hi_ns = compact->ns + compact->above_ns,
		.drift_ppb = compact->drift / DRIFT_UNITS_PER_PPB,
		.drift_lo_ppb = (compact->drift - compact->drift_below) / DRIFT_UNITS_PER_PPB,
		.drift_hi_ppb = (compact->drift + compact->drift_above) / DRIFT_UNITS_PER_PPB,
	};
}

static int
read_offset(UNUSED const struct field *field, const json_t *json, void *offset, struct error *err)
{
	struct compact_offset compact = {0};
	int rc = fields_read(json, compact_offset_fields, &compact, err);

	*(struct offset *)offset = offset_expand(&compact);
	return rc;
}

static json_t *
write_offset(const void *offset)
{
	struct compact_offset compact = offset_compact(offset);

	return fields_to_json(compact_offset_fields, &compact);
}

const struct field_codec offset_codec = {read_offset, write_offset};
