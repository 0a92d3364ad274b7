/* SPDX-License-Identifier: BSD-3-Clause */
#include "node/timescale.h"

#include <math.h>
#include <string.h>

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

static bool
is_time(int64_t ns)
{
	return ns > -TIME_LIMIT_NS && ns < TIME_LIMIT_NS;
}

json_t *
timescale_to_json(const struct timescale *timescale)
{
	if (timescale->id == 0)
		return json_null();
	return json_pack("{so sI ss so sI sI sf so sI}", "id", id_to_json(timescale->id), "term",
			 (json_int_t)timescale->term, "reference", timescale->reference,
			 "reference_boot_id", id_to_json(timescale->reference_boot_id),
			 "origin_local_ns", (json_int_t)timescale->origin_local_ns,
			 "origin_cluster_ns", (json_int_t)timescale->origin_cluster_ns, "rate_ppb",
			 timescale->rate_ppb, "parent_id", id_to_json(timescale->parent_id),
			 "join_doubt_ns", (json_int_t)timescale->join_doubt_ns);
}

bool
timescale_from_json(const json_t *json, struct timescale *timescale)
{
	json_int_t term, origin_local_ns, origin_cluster_ns, join_doubt_ns;
	const char *reference;

	*timescale = (struct timescale){0};
	if (json == NULL || json_is_null(json))
		return true;
	if (json_unpack((json_t *)json, "{sI ss sI sI sF sI}", "term", &term, "reference",
			&reference, "origin_local_ns", &origin_local_ns, "origin_cluster_ns",
			&origin_cluster_ns, "rate_ppb", &timescale->rate_ppb, "join_doubt_ns",
			&join_doubt_ns) < 0 ||
	    strlen(reference) >= NODE_NAME_SIZE || term < 0 || term > TIMESCALE_TERM_MAX ||
	    !is_time(origin_local_ns) || !is_time(origin_cluster_ns) ||
	    fabs(timescale->rate_ppb) >= DRIFT_LIMIT_PPB)
		return false;
	timescale->id = id_from_json(json_object_get(json, "id"));
	timescale->term = term;
	memccpy(timescale->reference, reference, '\0', NODE_NAME_SIZE);
	timescale->reference_boot_id = id_from_json(json_object_get(json, "reference_boot_id"));
	timescale->origin_local_ns = origin_local_ns;
	timescale->origin_cluster_ns = origin_cluster_ns;
	timescale->parent_id = id_from_json(json_object_get(json, "parent_id"));
	timescale->join_doubt_ns = join_doubt_ns;
	return timescale->id != 0;
}

/* Drifts travel in thousandths of a ppb, rounded outward: integers are shorter and parse faster. */
#define DRIFT_UNITS_PER_PPB 1000.0

json_t *
offset_to_json(const struct offset *offset)
{
	json_int_t drift = llround(offset->drift_ppb * DRIFT_UNITS_PER_PPB);

	return json_pack("[IIIIIII]", (json_int_t)offset->t_ns, (json_int_t)offset->ns,
			 (json_int_t)(offset->ns - offset->lo_ns),
			 (json_int_t)(offset->hi_ns - offset->ns), drift,
			 drift - (json_int_t)floor(offset->drift_lo_ppb * DRIFT_UNITS_PER_PPB),
			 (json_int_t)ceil(offset->drift_hi_ppb * DRIFT_UNITS_PER_PPB) - drift);
}

bool
offset_from_json(const json_t *json, struct offset *offset)
{
	json_int_t t_ns, ns, below_ns, above_ns, drift, drift_below, drift_above;

	if (json_unpack((json_t *)json, "[IIIIIII]", &t_ns, &ns, &below_ns, &above_ns, &drift,
			&drift_below, &drift_above) < 0 ||
	    !is_time(t_ns) || !is_time(ns) || !is_time(below_ns) || !is_time(above_ns) ||
	    !is_time(drift) || !is_time(drift_below) || !is_time(drift_above) ||
	    (below_ns | above_ns | drift_below | drift_above) < 0)
		return false;
	*offset = (struct offset){
		.t_ns = t_ns,
		.ns = ns,
		.lo_ns = ns - below_ns,
		.hi_ns = ns + above_ns,
		.drift_ppb = drift / DRIFT_UNITS_PER_PPB,
		.drift_lo_ppb = (drift - drift_below) / DRIFT_UNITS_PER_PPB,
		.drift_hi_ppb = (drift + drift_above) / DRIFT_UNITS_PER_PPB,
	};
	return offset->drift_lo_ppb > -DRIFT_LIMIT_PPB && offset->drift_hi_ppb < DRIFT_LIMIT_PPB;
}
