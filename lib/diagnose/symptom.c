/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/symptom.h"

#include "base/nanotime.h"
#include "diagnose/binomial.h"

#define LATE_SHARE 0.25
#define OUTAGE_SHARE 0.02
/*
 * G statistics for a split of an edge's paths into bad and good. Chance reaches DIFFER about once
 * in a million splits, and CLEAN is enough where the good paths hardly fail at all. Since the best
 * of hundreds of splits is taken, one below CERTAIN stands only if nothing else explains the loss.
 */
#define PATHS_DIFFER_G 24
#define PATHS_CLEAN_G 13
#define PATHS_CERTAIN_G 34

/* No fabric of one site takes this long, whatever its other edges do. */
#define SLOW_ANYWHERE_NS (10 * NS_PER_MS)

const struct field health_options[] = {
	{FIELD_OF("slow-rtt", DURATION, struct health_limits, threshold_ns), "D",
	 "median round trip above which an edge is slow; 0: by the others", .preset = "0",
	 .most = NS_PER_S},
	{FIELD_OF("max-loss", REAL, struct health_limits, max_loss), "RATIO",
	 "share of packets above which an edge is lossy", .preset = "0.002", .most = 1},
	{0},
};

const struct field health_limits_fields[] = {
	{FIELD_OF("threshold_ns", INTEGER, struct health_limits, threshold_ns), .least = 1,
	 .most = NS_PER_S, .unset = UNSET_NULL},
	{FIELD_OF("max_loss", REAL, struct health_limits, max_loss), .most = 1},
	{0},
};

/*
 * Sound edges differ by microseconds, from their switch hops. Kernel stamps add the host's cache
 * misses, and stamps from user space its scheduling, so these get a wider allowance.
 */
static int64_t
usual_limit_ns(const struct edge_figures *figures, int64_t sound_ns)
{
	static const int64_t allowances_ns[] = {[STAMP_USER] = 250 * NS_PER_US,
						[STAMP_KERNEL] = 50 * NS_PER_US,
						[STAMP_NIC] = 25 * NS_PER_US};
	int64_t factor = figures->stamps == STAMP_USER ? 10 : 4;

	if (figures->usual_rtt_ns != DELAY_UNKNOWN)
		sound_ns = MIN(sound_ns, figures->usual_rtt_ns);
	return MIN(MAX(factor * sound_ns, sound_ns + allowances_ns[figures->stamps]),
		   SLOW_ANYWHERE_NS);
}

static struct outcomes
outcomes_of(const struct edge_figures *figures, uint32_t paths)
{
	struct outcomes sum = {0};

	for (unsigned int i = 0; i < figures->path_count; i++)
		if (paths >> i & 1) {
			sum.sent += figures->paths[i].sent;
			sum.failed += figures->paths[i].sent - figures->paths[i].completed;
		}
	return sum;
}

struct split {
	uint32_t worst;
	double g;
};

/* The worst of `paths`, if they fail more often than the others can explain: a G-test. */
static struct split
split_off_worst(const struct edge_figures *figures, uint32_t paths)
{
	struct split best = {.g = PATHS_CLEAN_G};

	for (unsigned int cut = 0; cut < figures->path_count; cut++) {
		double least = failure_ratio(outcomes_of(figures, 1U << cut)), g;
		struct outcomes bad, good;
		uint32_t worst = 0;

		for (unsigned int i = 0; i < figures->path_count; i++)
			worst |= (failure_ratio(outcomes_of(figures, 1U << i)) >= least) << i;
		worst &= paths;
		bad = outcomes_of(figures, worst);
		good = outcomes_of(figures, paths & ~worst);
		g = g_statistic(bad, good);
		if (g > best.g &&
		    failure_ratio(bad) >= (g > PATHS_DIFFER_G ? 2 : 6) * failure_ratio(good))
			best = (struct split){worst, g};
	}
	return best;
}

/* Splits off the worst paths again and again. Returns all of them, with the highest G. */
static struct split
find_failing_paths(const struct edge_figures *figures, const struct health_limits *limits,
		   struct symptoms *symptoms)
{
	struct split all = {0};

	while (figures->completed < figures->sent) {
		struct split next = split_off_worst(figures, ~all.worst);

		if (failure_ratio(outcomes_of(figures, next.worst)) <=
		    PACKETS_PER_TRIPLET * limits->max_loss)
			break;
		all = (struct split){all.worst | next.worst, MAX(all.g, next.g)};
	}
	for (unsigned int i = 0; i < figures->path_count; i++)
		symptoms->paths[figures->paths[i].completed == 0 ? SYMPTOM_DEAD : SYMPTOM_LOSSY] |=
			all.worst & 1U << i;
	return all;
}

/*
 * Marks the paths that are over the limit, if another is within it and takes at most half as long
 * as the slowest. Returns whether it did, so that the edge as a whole is not slow.
 */
static bool
find_slow_paths(const struct edge_figures *figures, struct symptoms *symptoms)
{
	int64_t quickest_ns = INT64_MAX, slowest_ns = 0;
	uint32_t slow = 0;

	for (unsigned int i = 0; i < figures->path_count; i++) {
		int64_t rtt_ns = figures->paths[i].rtt_ns;

		if (rtt_ns == DELAY_UNKNOWN || figures->paths[i].completed < EXCHANGES_TO_JUDGE)
			continue;
		quickest_ns = MIN(quickest_ns, rtt_ns);
		slowest_ns = MAX(slowest_ns, rtt_ns);
		slow |= (rtt_ns > symptoms->plainly_slow_ns) << i;
	}
	if (slow == 0 || quickest_ns > symptoms->plainly_slow_ns || quickest_ns > slowest_ns / 2)
		return false;
	symptoms->paths[SYMPTOM_SLOW] = slow & ~symptoms->paths[SYMPTOM_LOSSY];
	return true;
}

/* Loss that is too slight to report is still too much to clear a suspect. */
static enum symptom
judge_loss(double lost, double packets, const struct health_limits *limits)
{
	if (lost >= LOST_PACKETS_TO_JUDGE && lost > limits->max_loss * packets)
		return SYMPTOM_LOSSY;
	return lost > limits->max_loss / 4 * packets ? SYMPTOM_UNKNOWN : SYMPTOM_NONE;
}

/*
 * For an edge on which no exchange completed. A port refuses to send to a peer that ARP cannot
 * find, so one lost packet for each exchange, of three, is enough to call a direction dead.
 */
static void
judge_silence(const struct edge_figures *figures, const struct health_limits *limits,
	      struct symptoms *symptoms)
{
	if (figures->lost[BACKWARD] >= figures->sent) {
		symptoms->ways[BACKWARD] = SYMPTOM_DEAD;
		/* No path works, so those that lose much on the way out are dead as well. */
		symptoms->ways[FORWARD] =
			figures->lost[FORWARD] >= figures->sent / 2
				? SYMPTOM_DEAD
				: judge_loss(figures->lost[FORWARD],
					     PACKETS_PER_TRIPLET * (double)figures->sent, limits);
	} else if (figures->lost[FORWARD] >= figures->sent) {
		symptoms->ways[FORWARD] = SYMPTOM_DEAD;
	} else if (figures->dropped[FORWARD] >= figures->sent ||
		   figures->dropped[BACKWARD] >= figures->sent) {
		mark_both_ways(symptoms, SYMPTOM_LATE);
	} else {
		mark_both_ways(symptoms, SYMPTOM_DEAD);
	}
}

/* Finds the slow direction. The clock fit can hide an asymmetry, but never invents one. */
static void
judge_delay(const struct edge_figures *figures, struct symptoms *symptoms)
{
	const int64_t *one_way_ns = figures->one_way_ns;
	int slower = one_way_ns[FORWARD] > one_way_ns[BACKWARD] ? FORWARD : BACKWARD;
	int other = slower == FORWARD ? BACKWARD : FORWARD;

	if (one_way_ns[other] != DELAY_UNKNOWN && one_way_ns[slower] > 3 * one_way_ns[other]) {
		symptoms->ways[slower] = MAX(symptoms->ways[slower], SYMPTOM_SLOW);
		if (one_way_ns[other] > symptoms->slow_from_ns / 2 &&
		    symptoms->ways[other] == SYMPTOM_NONE)
			symptoms->ways[other] = SYMPTOM_UNKNOWN;
	} else if (MAX(symptoms->ways[FORWARD], symptoms->ways[BACKWARD]) < SYMPTOM_LOSSY) {
		mark_both_ways(symptoms, SYMPTOM_SLOW);
	} else {
		for (int way = 0; way < DIRECTIONS; way++)
			if (symptoms->ways[way] == SYMPTOM_NONE)
				symptoms->ways[way] = SYMPTOM_UNKNOWN;
	}
}

/*
 * Judges the paths that are left once the bad ones are split off. Loss is counted by direction only
 * for the whole edge, so theirs has a direction only if the other one lost too little to be it.
 */
static void
judge_other_paths(const struct edge_figures *figures, const struct health_limits *limits,
		  struct outcomes rest, struct symptoms *symptoms)
{
	enum direction light =
		figures->lost[FORWARD] < figures->lost[BACKWARD] ? FORWARD : BACKWARD;
	enum direction heavy = light == FORWARD ? BACKWARD : FORWARD;
	enum symptom overall = judge_loss(rest.failed, PACKETS_PER_TRIPLET * rest.sent, limits);

	if (overall != SYMPTOM_LOSSY) {
		symptoms->ways[FORWARD] = symptoms->ways[BACKWARD] = overall;
	} else if (figures->dropped[FORWARD] + figures->dropped[BACKWARD] > rest.failed / 4) {
		return;
	} else if (figures->lost[light] < rest.failed / 4) {
		symptoms->ways[light] = SYMPTOM_NONE;
		symptoms->ways[heavy] = figures->lost[heavy] > 0 ? SYMPTOM_LOSSY : SYMPTOM_NONE;
	}
}

struct symptoms
symptoms_of(const struct edge_figures *figures, const struct health_limits *limits,
	    int64_t common_rtt_ns)
{
	struct symptoms symptoms = {
		.slow_from_ns = limits->threshold_ns ?: usual_limit_ns(figures, common_rtt_ns)};
	struct outcomes rest = {figures->sent, figures->sent - figures->completed};
	double packets = PACKETS_PER_TRIPLET * (double)figures->sent;
	struct split split;

	symptoms.plainly_slow_ns = limits->threshold_ns ?: symptoms.slow_from_ns * 3 / 2;
	symptoms.unanswered = figures->unconfirmed >= EXCHANGES_TO_JUDGE &&
			      figures->unconfirmed >
				      LATE_SHARE * (double)(figures->sent + figures->unconfirmed) &&
			      (figures->completed > 0 || figures->sent < EXCHANGES_TO_JUDGE);
	if (figures->sent < EXCHANGES_TO_JUDGE)
		return symptoms;
	if (figures->completed == 0) {
		judge_silence(figures, limits, &symptoms);
		return symptoms;
	}

	split = find_failing_paths(figures, limits, &symptoms);
	if (split.worst != 0) {
		rest = outcomes_of(figures, ~split.worst);
		judge_other_paths(figures, limits, rest, &symptoms);
		/* If the paths may differ by chance, the good ones prove no way sound. */
		for (int way = 0; way < DIRECTIONS && split.g < PATHS_CERTAIN_G; way++) {
			symptoms.maybe_even[way] =
				judge_loss(figures->lost[way], packets, limits) == SYMPTOM_LOSSY;
			if (symptoms.maybe_even[way] && symptoms.ways[way] == SYMPTOM_NONE)
				symptoms.ways[way] = SYMPTOM_UNKNOWN;
		}
	} else {
		/* Exchanges that are still unsettled may turn out to be losses. */
		bool may_hide_loss =
			figures->unconfirmed >= EXCHANGES_TO_JUDGE &&
			(double)figures->unconfirmed >
				limits->max_loss * PACKETS_PER_TRIPLET * (double)figures->sent;

		for (int way = 0; way < DIRECTIONS; way++) {
			symptoms.ways[way] = judge_loss(figures->lost[way], packets, limits);
			if (symptoms.ways[way] == SYMPTOM_NONE && may_hide_loss)
				symptoms.ways[way] = SYMPTOM_UNKNOWN;
		}
		/* While no request got through, no reply tried the way back. */
		if (edge_figures_show_outage(figures, FORWARD) &&
		    failure_ratio(rest) > OUTAGE_SHARE && symptoms.ways[BACKWARD] == SYMPTOM_NONE)
			symptoms.ways[BACKWARD] = SYMPTOM_UNKNOWN;
	}

	if (!find_slow_paths(figures, &symptoms) && figures->rtt_ns > symptoms.plainly_slow_ns)
		judge_delay(figures, &symptoms);
	if (MAX(symptoms.ways[FORWARD], symptoms.ways[BACKWARD]) <= SYMPTOM_NONE &&
	    failure_ratio(rest) > LATE_SHARE)
		mark_both_ways(&symptoms, SYMPTOM_LATE);
	return symptoms;
}
