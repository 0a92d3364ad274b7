/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/health/edge_trend.h"

#include "base/nanotime.h"
#include "diagnose/binomial.h"

#define SPAN_MIN_NS (1400 * NS_PER_MS)
#define SPAN_MIN_CADENCES 4
#define CHANGE_G 16 /* the G statistic from which two stretches differ */
#define PACE_SPAN_NS (3 * NS_PER_S)
#define PACE_SPAN_CADENCES 20
/* Each median looks back a second or two itself. */
#define DELAY_LASTS_NS (1900 * NS_PER_MS)
/* The median of fewer exchanges may be low by chance, and later ones would then look slow. */
#define EXCHANGES_FOR_USUAL 10
/* A starved host completes so few that one late exchange can be the median for seconds. */
#define EXCHANGES_FOR_DELAY 3
#define ALL_PATHS PATHS_MAX
#define ROUND_TRIP DIRECTIONS

/* Age 0 is the newest. */
static const struct trend_sample *
sample_of_age(const struct edge_trend *trend, unsigned int age)
{
	return &trend->samples[(trend->count - 1 - age) % EDGE_TREND_SAMPLES];
}

static unsigned int
oldest_age(const struct edge_trend *trend)
{
	return MIN(trend->count, EDGE_TREND_SAMPLES) - 1;
}

/* The newest sample that is at least this old, or else the oldest. */
static unsigned int
age_spanning(const struct edge_trend *trend, int64_t span_ns)
{
	unsigned int age = 0;

	while (age < oldest_age(trend) &&
	       sample_of_age(trend, 0)->at_ns - sample_of_age(trend, age)->at_ns < span_ns)
		age++;
	return age;
}

/* Counts packets and not exchanges, so that even a short outage is significant. */
static struct outcomes
outcomes_between(const struct edge_trend *trend, unsigned int older, unsigned int newer)
{
	const struct edge_counts *from = &sample_of_age(trend, older)->totals;
	const struct edge_counts *to = &sample_of_age(trend, newer)->totals;
	uint32_t confirmed = (to->sent - to->unconfirmed) - (from->sent - from->unconfirmed);
	uint32_t lost = (to->lost[FORWARD] + to->lost[BACKWARD]) -
			(from->lost[FORWARD] + from->lost[BACKWARD]);
	double packets = (double)PACKETS_PER_TRIPLET * confirmed;

	return (struct outcomes){packets, MIN(lost, packets)};
}

/* The age, within `span`, at which the loss ratio changed most clearly; `span` if it did not. */
static unsigned int
plainest_change(const struct edge_trend *trend, unsigned int span)
{
	unsigned int best_cut = span;
	double best_g = CHANGE_G;

	if (outcomes_between(trend, span, 0).failed == 0)
		return span;
	for (unsigned int cut = 1; cut < span; cut++)
		for (unsigned int from = cut + 1; from <= span; from++) {
			double g = g_statistic(outcomes_between(trend, from, cut),
					       outcomes_between(trend, cut, 0));

			if (g > best_g) {
				best_g = g;
				best_cut = cut;
			}
		}
	return best_cut;
}

static unsigned int
age_of_last_change(const struct edge_trend *trend, unsigned int least_age)
{
	unsigned int age = oldest_age(trend), cut;

	while (age > least_age && (cut = plainest_change(trend, age)) < age)
		age = cut;
	return MAX(age, least_age);
}

static struct edge_counts
counts_since(const struct edge_trend *trend, unsigned int age)
{
	struct edge_counts counts = sample_of_age(trend, 0)->totals;

	edge_counts_add(&counts, &sample_of_age(trend, age)->totals, -1);
	return counts;
}

static struct edge_counts
choose_counts(const struct edge_trend *trend, int64_t cadence_ns)
{
	unsigned int age = age_spanning(trend, MAX(SPAN_MIN_NS, SPAN_MIN_CADENCES * cadence_ns));
	struct edge_counts counts = counts_since(trend, age);

	if (counts.completed > 0)
		counts = counts_since(trend, age_of_last_change(trend, age));
	/* Successes are known sooner than failures, so open exchanges count as unconfirmed. */
	if (counts.begun > counts.sent) {
		counts.unconfirmed += counts.begun - counts.sent;
		counts.sent = counts.begun;
	}
	return counts;
}

bool
edge_trend_leads_to(const struct edge_trend *trend, const struct edge_counts *totals)
{
	const struct edge_counts *last = &sample_of_age(trend, 0)->totals;

	return (int32_t)(totals->begun - last->begun) >= 0 &&
	       (int32_t)(totals->sent - last->sent) >= 0;
}

double
edge_trend_pace_per_s(const struct edge_trend *trend)
{
	const struct trend_sample *newest = sample_of_age(trend, 0);
	int64_t span_ns = MAX(PACE_SPAN_NS, PACE_SPAN_CADENCES * newest->cadence_ns);
	unsigned int oldest = age_spanning(trend, span_ns);
	struct edge_counts counts = counts_since(trend, oldest);

	if (newest->at_ns - sample_of_age(trend, oldest)->at_ns < span_ns)
		return 0;
	for (unsigned int age = 1; age <= oldest; age++)
		if (sample_of_age(trend, age)->cadence_ns != newest->cadence_ns ||
		    sample_of_age(trend, age)->totals.completed ==
			    sample_of_age(trend, age - 1)->totals.completed)
			return 0;
	return (double)counts.begun * NS_PER_S /
	       (double)(newest->at_ns - sample_of_age(trend, oldest)->at_ns);
}

static int64_t
lesser_delay(int64_t a_ns, int64_t b_ns)
{
	return a_ns == DELAY_UNKNOWN || b_ns == DELAY_UNKNOWN ? MAX(a_ns, b_ns) : MIN(a_ns, b_ns);
}

static uint32_t
completed_on(const struct trend_sample *sample, unsigned int path)
{
	return path == ALL_PATHS ? sample->totals.completed : sample->totals.paths[path].completed;
}

/* The least median of the seconds up to a sample, and further back until it has a few exchanges. */
static int64_t
lasting_delay_ns(const struct edge_trend *trend, unsigned int from_age, unsigned int path,
		 unsigned int way)
{
	const struct trend_sample *newest = sample_of_age(trend, from_age);
	int64_t least_ns = DELAY_UNKNOWN;
	bool lasted = false;

	for (unsigned int age = from_age; age <= oldest_age(trend); age++) {
		const struct trend_sample *sample = sample_of_age(trend, age);
		uint32_t exchanges = completed_on(newest, path) - completed_on(sample, path);

		least_ns = lesser_delay(least_ns, path == ALL_PATHS
							  ? sample->rtt_ns
							  : sample->path_delays_ns[path][way]);
		lasted = newest->at_ns - sample->at_ns >= DELAY_LASTS_NS;
		if (lasted && (exchanges >= EXCHANGES_FOR_DELAY || least_ns == DELAY_UNKNOWN))
			break;
	}
	return lasted ? least_ns : DELAY_UNKNOWN;
}

/*
 * One that is much the same is left out, and so takes no room in a report. A path that had none, as
 * when it was dead, is taken to have been as usual: it must not vouch for a delay that is new.
 */
static int64_t
earlier_rtt_ns(const struct edge_trend *trend, unsigned int path, int64_t rtt_ns)
{
	int64_t earlier_ns = lasting_delay_ns(trend, age_spanning(trend, span_lengths_ns[SPAN_4S]),
					      path, ROUND_TRIP);

	if (earlier_ns == DELAY_UNKNOWN && trend->usual_rtt_ns > 0)
		earlier_ns = MIN(trend->usual_rtt_ns, rtt_ns);
	return 3 * earlier_ns > 4 * rtt_ns || 4 * earlier_ns < 3 * rtt_ns ? earlier_ns
									  : DELAY_UNKNOWN;
}

struct edge_figures
edge_trend_add(struct edge_trend *trend, const struct edge_counts *totals,
	       const struct edge_record *recent, int64_t cadence_ns, int64_t now_ns)
{
	struct edge_figures figures = edge_figures_of(recent, DELAY_UNKNOWN);
	struct trend_sample *sample = &trend->samples[trend->count++ % EDGE_TREND_SAMPLES];
	struct edge_record span = {.rtt = recent->rtt};
	struct edge_counts counts;

	*sample = (struct trend_sample){now_ns, cadence_ns, *totals, figures.rtt_ns};
	for (unsigned int i = 0; i < PATHS_MAX; i++) {
		const struct path_figures *path = &figures.paths[i];
		int64_t *delays_ns = sample->path_delays_ns[i];
		bool known = i < figures.path_count;

		delays_ns[ROUND_TRIP] = known ? path->rtt_ns : DELAY_UNKNOWN;
		for (int way = 0; way < DIRECTIONS; way++)
			delays_ns[way] = known ? path->flows[way].delay_ns : DELAY_UNKNOWN;
	}
	if (figures.rtt_ns > 0 && recent->completed >= EXCHANGES_FOR_USUAL &&
	    (trend->usual_rtt_ns == 0 || figures.rtt_ns < trend->usual_rtt_ns))
		trend->usual_rtt_ns = figures.rtt_ns;

	counts = choose_counts(trend, cadence_ns);
	edge_counts_add_to_record(&counts, &span);
	/* A slow cadence leaves some paths out of a short stretch. */
	for (unsigned int i = span.path_count; i < PATHS_MAX; i++)
		if (totals->paths[i].sent != 0)
			span.path_count = i + 1;
	for (int way = 0; way < DIRECTIONS; way++) {
		span.one_way[way] = recent->one_way[way];
		span.tx_source[way] = recent->tx_source[way];
		span.rx_source[way] = recent->rx_source[way];
	}
	figures = edge_figures_of(&span, trend->usual_rtt_ns ?: DELAY_UNKNOWN);
	figures.rtt_ns = lasting_delay_ns(trend, 0, ALL_PATHS, ROUND_TRIP);
	for (unsigned int i = 0; i < figures.path_count; i++) {
		figures.paths[i].rtt_ns = lasting_delay_ns(trend, 0, i, ROUND_TRIP);
		figures.paths[i].earlier_rtt_ns = earlier_rtt_ns(trend, i, figures.paths[i].rtt_ns);
		for (int way = 0; way < DIRECTIONS; way++)
			figures.paths[i].flows[way].delay_ns = lasting_delay_ns(trend, 0, i, way);
	}
	return figures;
}
