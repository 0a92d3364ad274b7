/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/symptom.h"

#include "base/nanotime.h"

#define LATE_SHARE 0.25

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

/*
 * Some paths are slow if another is within the limit and takes at most half as long as the slowest.
 * Otherwise the median of the whole edge, which rests on more exchanges, speaks for them all.
 */
static void
judge_delay(const struct edge_figures *figures, struct symptoms *symptoms)
{
	uint32_t all = (1U << MAX(figures->path_count, 1)) - 1, timed = 0, slow = 0, quick = 0;
	uint32_t seen_slow = 0; /* by any number of exchanges */
	int64_t quickest_ns = INT64_MAX, slowest_ns = 0;

	for (unsigned int i = 0; i < figures->path_count; i++) {
		int64_t rtt_ns = figures->paths[i].rtt_ns;

		seen_slow |= (rtt_ns > symptoms->plainly_slow_ns) << i;
		if (rtt_ns == DELAY_UNKNOWN || figures->paths[i].completed < EXCHANGES_TO_JUDGE)
			continue;
		quickest_ns = MIN(quickest_ns, rtt_ns);
		slowest_ns = MAX(slowest_ns, rtt_ns);
		timed |= 1U << i;
		slow |= (rtt_ns > symptoms->plainly_slow_ns) << i;
		quick |= (rtt_ns <= symptoms->slow_from_ns) << i;
	}
	if (slow != 0 && quickest_ns <= MIN(symptoms->plainly_slow_ns, slowest_ns / 2)) {
		symptoms->slow_paths = slow;
		symptoms->quick_paths = quick;
	} else if (figures->rtt_ns > symptoms->plainly_slow_ns) {
		symptoms->slow_paths = timed ?: seen_slow ?: all;
		if (MAX(symptoms->ways[FORWARD], symptoms->ways[BACKWARD]) < SYMPTOM_LOSSY)
			mark_both_ways(symptoms, SYMPTOM_SLOW);
	} else if (timed != 0) {
		symptoms->quick_paths = quick;
	} else if (figures->rtt_ns != DELAY_UNKNOWN && figures->rtt_ns <= symptoms->slow_from_ns) {
		symptoms->quick_paths = all;
	}
}

static enum symptom
judge_loss(const struct edge_figures *figures, enum direction way,
	   const struct health_limits *limits)
{
	double lost = (double)figures->lost[way];

	return lost >= LOST_PACKETS_TO_JUDGE &&
			       lost > limits->max_loss * PACKETS_PER_TRIPLET * (double)figures->sent
		       ? SYMPTOM_LOSSY
		       : SYMPTOM_NONE;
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
		symptoms->ways[FORWARD] = figures->lost[FORWARD] >= figures->sent / 2
						  ? SYMPTOM_DEAD
						  : judge_loss(figures, FORWARD, limits);
	} else if (figures->lost[FORWARD] >= figures->sent) {
		symptoms->ways[FORWARD] = SYMPTOM_DEAD;
	} else if (figures->dropped[FORWARD] >= figures->sent ||
		   figures->dropped[BACKWARD] >= figures->sent) {
		mark_both_ways(symptoms, SYMPTOM_LATE);
	} else {
		mark_both_ways(symptoms, SYMPTOM_DEAD);
	}
}

struct symptoms
symptoms_of(const struct edge_figures *figures, const struct health_limits *limits,
	    int64_t common_rtt_ns)
{
	struct symptoms symptoms = {
		.slow_from_ns = limits->threshold_ns ?: usual_limit_ns(figures, common_rtt_ns)};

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

	for (enum direction way = 0; way < DIRECTIONS; way++)
		symptoms.ways[way] = judge_loss(figures, way, limits);
	judge_delay(figures, &symptoms);
	if (MAX(symptoms.ways[FORWARD], symptoms.ways[BACKWARD]) == SYMPTOM_NONE &&
	    (double)(figures->sent - figures->completed) > LATE_SHARE * (double)figures->sent &&
	    figures->lost[FORWARD] + figures->lost[BACKWARD] < figures->sent - figures->completed)
		mark_both_ways(&symptoms, SYMPTOM_LATE);
	return symptoms;
}
