/* SPDX-License-Identifier: BSD-3-Clause */
#include "client/instant.h"

#include "client/piece.h"

/* Further ahead, the bounds' own curvature would soon leave no answer. */
#define AHEAD_MAX_NS (86400 * NS_PER_S)
#define ROUNDS_MAX 64
/* Covers what the last round leaves, and the truncations. */
#define ROUNDING_NS 3

/* When the model's earliest time, its estimate or its latest, by `side`, reaches cluster_ns. */
static bool
solve(const struct model *model, int side, int64_t cluster_ns, int64_t *raw_ns)
{
	int64_t origin_ns = side < 0   ? model->earliest_ns
			    : side > 0 ? model->latest_ns
				       : model->cluster_ns;

	/* Cluster time runs at nearly the raw clock's rate, so each round leaves little. */
	*raw_ns = model->t_ns;
	for (int round = 0; round < ROUNDS_MAX; round++) {
		int64_t short_ns = cluster_ns - origin_ns - model_advance_ns(model, *raw_ns, side);

		if (llabs(short_ns) > 2 * AHEAD_MAX_NS)
			break;
		*raw_ns += short_ns;
		if (llabs(short_ns) <= 1)
			return true;
	}
	return false;
}

enum sonde_state
instant_to_raw(const struct segment *segment, const struct model *newest, int64_t cluster_ns,
	       struct sonde_stamp *raw)
{
	struct sonde_stamp found = {0};
	struct model model = *newest;
	int64_t guess_ns;

	if (cluster_ns < 0 || cluster_ns > newest->cluster_ns + AHEAD_MAX_NS ||
	    !solve(newest, 0, cluster_ns, &guess_ns))
		return SONDE_NOT_PLACED;
	if (guess_ns < newest->from_ns) {
		enum sonde_state then = model_find(segment, guess_ns, &model);

		if (!state_has_time(then))
			return then;
	}
	/* If the model of that time puts it far from there, cluster time has stepped since. */
	if (!solve(&model, 0, cluster_ns, &found.stamp) ||
	    llabs(found.stamp - guess_ns) > NS_PER_S ||
	    !solve(&model, 1, cluster_ns, &found.earliest) ||
	    !solve(&model, -1, cluster_ns, &found.latest))
		return SONDE_NOT_PLACED;
	*raw = (struct sonde_stamp){found.stamp, found.earliest - ROUNDING_NS,
				    found.latest + ROUNDING_NS, model.timescale_id, model.state};
	return model.state;
}

bool
instant_to_utc(const struct segment *segment, const struct sonde_stamp *raw, struct sonde_utc *utc)
{
	uint64_t appended = segment_appended(segment, RING_UTC), number;
	struct utc_entry entry;

	/* A daemon of release 0.1.0 makes a file that ends before this ring. */
	if (appended == 0 || segment->size_bytes < sizeof(*segment))
		return false;
	number = segment_search(segment, RING_UTC, segment_oldest(RING_UTC, appended), appended - 1,
				raw->stamp);
	if (!segment_read(segment, RING_UTC, number, &entry) || raw->stamp < entry.from_ns ||
	    raw->stamp >= entry.until_ns)
		return false;

	struct utc_reading reading = utc_carry(entry.reading, raw->stamp);
	int64_t uncertainty_ns = MAX(raw->latest - raw->stamp, raw->stamp - raw->earliest);

	uncertainty_ns += uncertainty_ns / UTC_NS_PER_NS_OF_ERROR + 1;
	reading.below_ns += uncertainty_ns;
	reading.above_ns += uncertainty_ns;

	struct utc_time time = utc_resolve(reading);

	*utc = (struct sonde_utc){time.utc_ns, time.earliest_ns, time.latest_ns};
	return true;
}
