/* SPDX-License-Identifier: BSD-3-Clause */
#include "matrix/burst.h"

#include <glib.h>
#include <math.h>
#include <stdlib.h>

#include "base/compare.h"
#include "base/vector.h"

#define DRIFT_MAX (1.0 / 1024)
#define DRIFT_SEARCH_STEPS 24
#define TURNAROUND_MAX_NS 50e6

/* A packet each way. Times count from the burst's first, on the clock that took them. */
struct trip {
	double t_ns[DIRECTIONS];   /* at src */
	double raw_ns[DIRECTIONS]; /* receive stamp minus transmit stamp */
	double forward_ns, rtt_ns; /* with the drift removed */
	int64_t slack_ns[DIRECTIONS];
	unsigned int path;
};

struct burst {
	size_t room, count;
	int64_t src_origin_ns, dst_origin_ns;
	struct matrix_cell cell;
	unsigned int path_count;
	struct matrix_path paths[PATHS_MAX];
	struct trip trips[];
};

struct burst *
burst_create(size_t exchanges)
{
	struct burst *burst = g_malloc0(sizeof(*burst) + 2 * exchanges * sizeof(burst->trips[0]));

	burst->room = 2 * exchanges;
	burst->cell.stamps = STAMP_NIC;
	return burst;
}

static double
since(int64_t ns, int64_t origin_ns)
{
	return (double)(int64_t)((uint64_t)ns - (uint64_t)origin_ns);
}

static void
add_trip(struct burst *burst, const struct passage *out, const struct passage *back,
	 unsigned int path)
{
	int source =
		MIN(MIN(out->tx.source, out->rx.source), MIN(back->tx.source, back->rx.source));
	double turnaround_ns = since(back->tx.ns, out->rx.ns), left_ns, returned_ns;

	if (source == STAMP_NONE || burst->count == burst->room)
		return;
	/* While a reflector stalls, its clock's drift adds up and would look like delay. */
	if (turnaround_ns > TURNAROUND_MAX_NS &&
	    since(back->rx.ns, out->tx.ns) - turnaround_ns < turnaround_ns / 16)
		return;
	if (burst->count == 0) {
		burst->src_origin_ns = out->tx.ns;
		burst->dst_origin_ns = out->rx.ns;
	}
	left_ns = since(out->tx.ns, burst->src_origin_ns);
	returned_ns = since(back->rx.ns, burst->src_origin_ns);
	burst->cell.stamps = MIN(burst->cell.stamps, source);
	burst->trips[burst->count++] = (struct trip){
		.t_ns = {left_ns, returned_ns},
		.raw_ns = {since(out->rx.ns, burst->dst_origin_ns) - left_ns,
			   returned_ns - since(back->tx.ns, burst->dst_origin_ns)},
		.slack_ns = {(int64_t)out->tx.slack_ns + out->rx.slack_ns,
			     (int64_t)back->tx.slack_ns + back->rx.slack_ns},
		.path = path,
	};
}

void
burst_add(struct burst *burst, const struct exchange *exchange)
{
	unsigned int path = exchange->path % PATHS_MAX;
	struct matrix_cell *cell = &burst->cell;
	struct matrix_path *counts = &burst->paths[path];

	for (int part = 0; part < 2; part++)
		add_trip(burst, &exchange->passages[FORWARD][part],
			 &exchange->passages[BACKWARD][part], path);
	if (exchange->stage == EXCHANGE_OVERDUE)
		return;
	cell->sent++;
	cell->completed += exchange->completed;
	cell->unconfirmed += exchange->unconfirmed;
	counts->sent++;
	counts->completed += exchange->completed;
	burst->path_count = MAX(burst->path_count, path + 1);
	for (int way = 0; way < DIRECTIONS; way++) {
		cell->lost[way] += exchange->lost[way];
		cell->dropped[way] += exchange->dropped[way];
		cell->large_sent[way] += exchange->large_sent[way];
		cell->large_lost[way] += exchange->large_lost[way];
		counts->lost[way] += exchange->lost[way];
		counts->uncounted[way] += exchange->uncounted[way];
		counts->large_sent[way] += exchange->large_sent[way];
		counts->large_lost[way] += exchange->large_lost[way];
	}
}

/* The one-way delay, plus a constant, if the clock of dst gains `drift` on that of src. */
static double
level(const struct trip *trip, enum direction way, double drift)
{
	return trip->raw_ns[way] + (way == FORWARD ? -drift : drift) * trip->t_ns[way];
}

static double
floor_of(const struct burst *burst, enum direction way, double drift)
{
	double least = INFINITY;

	for (size_t i = 0; i < burst->count; i++)
		least = MIN(least, level(&burst->trips[i], way, drift));
	return least;
}

/*
 * The drift that leaves the least queueing to explain: the mean height of the packets over their
 * direction's floor. That is convex in the drift, and its slope changes sign where the two lowest
 * packets are as far apart in time as the two directions' means.
 */
static double
fit_drift(const struct burst *burst)
{
	double low = -DRIFT_MAX, high = DRIFT_MAX, mean_apart_ns = 0;

	for (size_t i = 0; i < burst->count; i++)
		mean_apart_ns += burst->trips[i].t_ns[BACKWARD] - burst->trips[i].t_ns[FORWARD];
	mean_apart_ns /= burst->count;
	for (int step = 0; step < DRIFT_SEARCH_STEPS; step++) {
		const struct trip *lowest[DIRECTIONS] = {burst->trips, burst->trips};
		double drift = (low + high) / 2;

		FOR_EACH(trip, burst->trips, burst->count)
			for (enum direction way = 0; way < DIRECTIONS; way++)
				if (level(trip, way, drift) < level(lowest[way], way, drift))
					lowest[way] = trip;
		if (lowest[BACKWARD]->t_ns[BACKWARD] - lowest[FORWARD]->t_ns[FORWARD] >
		    mean_apart_ns)
			low = drift;
		else
			high = drift;
	}
	return (low + high) / 2;
}

static int
by_rtt(const void *a, const void *b)
{
	return COMPARE(((const struct trip *)a)->rtt_ns, ((const struct trip *)b)->rtt_ns);
}

static int
by_forward_delay(const void *a, const void *b)
{
	return COMPARE(((const struct trip *)a)->forward_ns, ((const struct trip *)b)->forward_ns);
}

static int64_t
whole_ns(double ns)
{
	return llround(CLAMPED(ns, 0, (double)UINT32_MAX));
}

/* The trips must be in the order of their round trips. */
static int64_t
path_median_ns(const struct burst *burst, unsigned int path)
{
	size_t count = 0, seen = 0;

	for (size_t i = 0; i < burst->count; i++)
		count += burst->trips[i].path == path;
	for (size_t i = 0; i < burst->count; i++)
		if (burst->trips[i].path == path && 2 * ++seen >= count)
			return whole_ns(burst->trips[i].rtt_ns);
	return DELAY_UNKNOWN;
}

/* The paths are listed only if they may differ, in loss or in delay, or if large probes were lost.
 */
static void
summarise_paths(struct burst *burst)
{
	struct matrix_cell *cell = &burst->cell;
	int64_t quickest_ns = INT64_MAX, slowest_ns = 0;
	bool differ;

	for (unsigned int i = 0; i < burst->path_count; i++) {
		struct matrix_path *path = &burst->paths[i];

		path->rtt_p50_ns = path_median_ns(burst, i);
		quickest_ns = MIN(quickest_ns, path->rtt_p50_ns);
		slowest_ns = MAX(slowest_ns, path->rtt_p50_ns);
		/* It takes a second exchange to tell what became of those that followed the first.
		 */
		cell->untried_paths += path->completed >= 2 && (path->large_sent[FORWARD] == 0 ||
								path->large_sent[BACKWARD] == 0);
	}
	differ = burst->path_count > 1 &&
		 (cell->completed < cell->sent || slowest_ns > 2 * quickest_ns);
	if (differ || cell->large_lost[FORWARD] + cell->large_lost[BACKWARD] > 0) {
		cell->path_count = burst->path_count;
		cell->paths = g_memdup2(burst->paths, cell->path_count * sizeof(*cell->paths));
	}
}

struct matrix_cell
burst_summarise(struct burst *burst)
{
	struct matrix_cell *cell = &burst->cell;
	struct trip *trips = burst->trips;
	size_t count = burst->count;
	double drift, uneven_ns, most_ns;
	const struct trip *median;

	if (count == 0) {
		cell->stamps = STAMP_NONE;
		return *cell;
	}
	drift = fit_drift(burst);
	for (size_t i = 0; i < count; i++) {
		trips[i].forward_ns = level(&trips[i], FORWARD, drift);
		trips[i].rtt_ns = trips[i].forward_ns + level(&trips[i], BACKWARD, drift);
	}

	qsort(trips, count, sizeof(*trips), by_rtt);
	cell->rtt_min_ns = whole_ns(trips[0].rtt_ns);
	cell->rtt_p50_ns = whole_ns(trips[(count - 1) / 2].rtt_ns);
	cell->rtt_p99_ns = whole_ns(trips[(99 * count - 1) / 100].rtt_ns);
	cell->rtt_max_ns = whole_ns(trips[count - 1].rtt_ns);

	summarise_paths(burst);

	/*
	 * The one-way delay is that of the median forward packet. Its estimate takes the floors of
	 * the two directions to be equal, and its bound is that packet's whole round trip.
	 */
	qsort(trips, count, sizeof(*trips), by_forward_delay);
	median = &trips[(count - 1) / 2];
	uneven_ns = (floor_of(burst, FORWARD, drift) - floor_of(burst, BACKWARD, drift)) / 2;
	most_ns = median->raw_ns[FORWARD] + median->raw_ns[BACKWARD] + median->slack_ns[FORWARD] +
		  median->slack_ns[BACKWARD] +
		  DRIFT_MAX * fabs(median->t_ns[BACKWARD] - median->t_ns[FORWARD]) + 1;
	cell->one_way_ns = whole_ns(MIN(median->forward_ns - uneven_ns, most_ns));
	cell->one_way_lo_ns = 0;
	cell->one_way_hi_ns = whole_ns(most_ns);
	cell->tx_ns = (uint64_t)burst->src_origin_ns + llround(median->t_ns[FORWARD]);
	cell->rx_ns = (uint64_t)burst->dst_origin_ns +
		      llround(median->t_ns[FORWARD] + median->raw_ns[FORWARD]);
	cell->slack_ns = median->slack_ns[FORWARD];
	return *cell;
}
