/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/clock/correlator.h"

#include <glib.h>
#include <math.h>

#include "base/counter.h"

#define SPANS 1024
#define TRIES_MAX 4
#define SLEW_MAX 0.11         /* adjtimex(2) allows a little over 10%; chrony uses 8.3% */
#define STEADY_TOLERANCE 2e-6 /* a smaller change of rate just widens the slack */
#define STAMP_AGE_MAX_NS (100 * NS_PER_MS)
#define BASELINE_NS (500 * NS_PER_MS) /* the rate is measured over one to two of these */
#define SMOOTHING_READS 16

/* When the foreign clock showed foreign_ns, the raw clock was ahead by offset_ns +- half_ns. */
struct reading {
	int64_t foreign_ns;
	int64_t offset_ns;
	int64_t half_ns;
};

/* The time between two successive readings. Its floats are relative to offset_ns. */
struct span {
	int64_t from_ns; /* on the foreign clock */
	int64_t to_ns;
	int64_t offset_ns;
	double guess_from_ns; /* the smoothed offset at either end */
	double guess_to_ns;
	double drift;    /* of the offset, as measured before this span */
	double least_ns; /* the offset, less that drift, stayed between these */
	double most_ns;
	uint32_t unseen_ns; /* no step within its epoch is longer */
	bool steady;
	uint8_t epoch;
};

struct correlator {
	struct foreign_clock foreign;
	struct local_clock local;
	double wander;        /* of one clock against the other, in ns per ns squared */
	int64_t tick_ns;      /* rounded up */
	uint64_t ticks;       /* of the last reading, with its wraps restored */
	int64_t tried_ns;     /* raw time of the last attempt to read */
	int64_t usual_ns;     /* about the narrowest that brackets have lately been */
	int64_t sound_raw_ns; /* stamps that seem older than this may be from across a step */
	struct reading oldest, middle, last; /* of the present stretch at one rate */
	double drift;
	double guess_ns; /* the smoothed offset, relative to last.offset_ns */
	unsigned int smoothed;
	uint8_t epoch;
	int64_t unseen_ns; /* what stamps of this epoch allow for a step */
	struct counter uncertainty_ns;
	uint64_t span_count;
	struct span spans[SPANS];
};

static int
read_wall(void *context UNUSED, struct clock_bracket *bracket)
{
	struct timespec before, wall, after;

	/* Warms the caches: after a sleep, a first bracket is several times as wide. */
	clock_gettime(CLOCK_REALTIME, &wall);
	clock_gettime(CLOCK_MONOTONIC_RAW, &before);
	clock_gettime(CLOCK_REALTIME, &wall);
	clock_gettime(CLOCK_MONOTONIC_RAW, &after);
	*bracket = (struct clock_bracket){timespec_ns(&before), timespec_ns(&after),
					  timespec_ns(&wall)};
	return 0;
}

const struct foreign_clock correlator_wall = {
	.read = read_wall,
	.hz = NS_PER_S,
	.source = STAMP_KERNEL,
};

/* Tries again while the bracket is wider than usual, as it is after an interrupt. */
static int
read_narrowest(struct correlator *correlator, struct clock_bracket *best)
{
	int rc = correlator->foreign.read(correlator->foreign.context, best);

	if (rc != 0)
		return rc;

	int64_t best_ns = best->after_ns - best->before_ns;

	for (int i = 1; i < TRIES_MAX && best_ns > correlator->usual_ns + correlator->usual_ns / 4;
	     i++) {
		struct clock_bracket bracket;

		if (correlator->foreign.read(correlator->foreign.context, &bracket) == 0 &&
		    bracket.after_ns - bracket.before_ns < best_ns) {
			best_ns = bracket.after_ns - bracket.before_ns;
			*best = bracket;
		}
	}
	if (correlator->usual_ns == 0 || best_ns < correlator->usual_ns)
		correlator->usual_ns = best_ns;
	else
		correlator->usual_ns += 1 + correlator->usual_ns / 64;
	return 0;
}

/* The count nearest to the last reading that agrees with `ticks` in the bits of the mask. */
static uint64_t
unwrap(const struct correlator *correlator, uint64_t ticks, uint64_t mask)
{
	uint64_t ahead = (ticks - correlator->ticks) & mask;

	return correlator->ticks + (ahead > mask / 2 ? ahead | ~mask : ahead);
}

/* Kept under 2^62, so that no difference overflows whatever a device reports. */
static int64_t
ticks_ns(const struct correlator *correlator, uint64_t ticks)
{
	if (correlator->foreign.hz != NS_PER_S)
		ticks = (unsigned __int128)ticks * NS_PER_S / correlator->foreign.hz;
	return (int64_t)(ticks & (UINT64_MAX >> 2));
}

static struct reading
to_reading(struct correlator *correlator, const struct clock_bracket *bracket)
{
	int64_t half_ns = (bracket->after_ns - bracket->before_ns + 1) / 2;
	int64_t foreign_ns = ticks_ns(correlator, correlator->ticks);

	counter_set(&correlator->uncertainty_ns, half_ns + correlator->tick_ns);
	return (struct reading){foreign_ns, bracket->before_ns + half_ns - foreign_ns,
				half_ns + correlator->tick_ns};
}

static double
drift_between(const struct reading *from, const struct reading *to)
{
	return (double)(to->offset_ns - from->offset_ns) /
	       (double)MAX(to->foreign_ns - from->foreign_ns, 1);
}

static bool
stepped(const struct reading *from, const struct reading *to)
{
	double foreign_ns = (double)(to->foreign_ns - from->foreign_ns);
	double moved_ns = (double)(to->offset_ns - from->offset_ns);

	return foreign_ns < 0 || fabs(moved_ns) > SLEW_MAX * (foreign_ns + moved_ns) +
							  2.0 * (from->half_ns + to->half_ns);
}

/* Whether the stretch up to `next` bends more than a free oscillator can. */
static bool
steered(const struct correlator *correlator, const struct reading *next)
{
	double early_ns = (double)(correlator->middle.foreign_ns - correlator->oldest.foreign_ns);
	double late_ns = (double)(next->foreign_ns - correlator->middle.foreign_ns);
	double bend_ns = (double)(correlator->middle.offset_ns - correlator->oldest.offset_ns) -
			 drift_between(&correlator->oldest, next) * early_ns;

	return fabs(bend_ns) > correlator->middle.half_ns +
				       MAX(correlator->oldest.half_ns, next->half_ns) +
				       correlator->wander * early_ns * late_ns / 2;
}

static void
start_stretch(struct correlator *correlator, const struct reading *from)
{
	correlator->oldest = correlator->middle = *from;
	correlator->smoothed = 0;
	correlator->epoch++;
}

/* The baseline doubles until it is BASELINE_NS long, and then slides. */
static void
measure_drift(struct correlator *correlator, const struct reading *next)
{
	int64_t early_ns = correlator->middle.foreign_ns - correlator->oldest.foreign_ns;

	correlator->drift =
		CLAMPED(drift_between(&correlator->oldest, next), -2 * SLEW_MAX, 2 * SLEW_MAX);
	if (next->foreign_ns - correlator->middle.foreign_ns >= MIN(2 * early_ns, BASELINE_NS)) {
		correlator->oldest = correlator->middle;
		correlator->middle = *next;
	}
}

/* A running mean along the measured rate, in which a wide bracket counts for less. */
static void
smooth(struct correlator *correlator, const struct reading *next, double surprise_ns)
{
	double half_ns = (double)next->half_ns;
	double narrowness = MIN((correlator->usual_ns / 2.0 + correlator->tick_ns) / half_ns, 1);

	correlator->smoothed = MIN(correlator->smoothed + 1, SMOOTHING_READS);
	double weight =
		correlator->smoothed == 1 ? 1 : narrowness * narrowness / correlator->smoothed;

	correlator->guess_ns =
		CLAMPED((correlator->guess_ns - surprise_ns) * (1 - weight), -half_ns, half_ns);
}

/* A clock that lost time may have been set back, and then it shows some values twice. */
static void
distrust(struct correlator *correlator, const struct reading *next, double lost_ns)
{
	int64_t raw_ns = next->foreign_ns + next->offset_ns + next->half_ns;

	correlator->sound_raw_ns = MAX(correlator->sound_raw_ns,
				       raw_ns + (int64_t)CLAMPED(2 * lost_ns, 0, STAMP_AGE_MAX_NS));
}

/*
 * A step can hide in the brackets at either end of a span. Every stamp of an epoch must allow for
 * it, so a span that could hide more than they do is an epoch by itself. Returns whether it is.
 */
static bool
allow_for_step(struct correlator *correlator, struct span *span, double hidden_ns)
{
	int64_t usual_ns = 4 * (correlator->usual_ns + correlator->tick_ns) +
			   (int64_t)(STEADY_TOLERANCE * CORRELATOR_IDLE_NS);

	if (hidden_ns > correlator->unseen_ns || correlator->unseen_ns > 2 * usual_ns) {
		correlator->unseen_ns = usual_ns;
		correlator->epoch++;
	}
	span->unseen_ns = (uint32_t)MIN(MAX(hidden_ns, correlator->unseen_ns), NS_PER_S);
	return hidden_ns > correlator->unseen_ns;
}

static void
add_span(struct correlator *correlator, const struct reading *next)
{
	const struct reading *last = &correlator->last;
	double length_ns = (double)(next->foreign_ns - last->foreign_ns);
	double moved_ns = (double)(next->offset_ns - last->offset_ns);
	double surprise_ns = moved_ns - correlator->drift * length_ns;
	struct span *span = &correlator->spans[correlator->span_count++ % SPANS];

	*span = (struct span){
		.from_ns = last->foreign_ns,
		.to_ns = next->foreign_ns,
		.offset_ns = last->offset_ns,
		.guess_from_ns = correlator->guess_ns,
		.drift = correlator->drift,
		.least_ns = MIN(-last->half_ns, surprise_ns - next->half_ns),
		.most_ns = MAX(last->half_ns, surprise_ns + next->half_ns),
		.steady = fabs(surprise_ns) <=
			  last->half_ns + next->half_ns + STEADY_TOLERANCE * length_ns,
	};
	if (!span->steady && surprise_ns > 0)
		distrust(correlator, next, surprise_ns);
	if (!span->steady || steered(correlator, next))
		start_stretch(correlator, last);
	smooth(correlator, next, surprise_ns);
	measure_drift(correlator, next);
	span->guess_to_ns = moved_ns + correlator->guess_ns;

	bool stands_alone =
		!correlator->foreign.free_running &&
		allow_for_step(correlator, span, fabs(surprise_ns) + last->half_ns + next->half_ns);

	span->epoch = correlator->epoch;
	correlator->epoch += stands_alone || !span->steady;
}

int
correlator_read(struct correlator *correlator)
{
	struct clock_bracket bracket;
	int rc = read_narrowest(correlator, &bracket);

	if (rc != 0) {
		/* Without this read, a stamp from after a step back could pass for an old one. */
		correlator->span_count = 0;
		return rc;
	}
	correlator->tried_ns = bracket.after_ns;
	correlator->ticks = unwrap(correlator, bracket.ticks, correlator->foreign.mask);
	struct reading next = to_reading(correlator, &bracket);

	if (stepped(&correlator->last, &next)) {
		distrust(correlator, &next, (double)(next.offset_ns - correlator->last.offset_ns));
		start_stretch(correlator, &next);
		correlator->guess_ns = 0;
		correlator->span_count = 0;
	} else {
		add_span(correlator, &next);
	}
	correlator->last = next;
	return 0;
}

int64_t
correlator_idle(struct correlator *correlator)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC_RAW);

	if (now_ns - correlator->tried_ns < CORRELATOR_IDLE_NS / 2)
		return correlator->tried_ns + CORRELATOR_IDLE_NS - now_ns;
	correlator->tried_ns = now_ns;
	correlator_read(correlator);
	return CORRELATOR_IDLE_NS;
}

static const struct span *
find_span(const struct correlator *correlator, int64_t foreign_ns)
{
	for (uint64_t age = 1; age <= MIN(correlator->span_count, SPANS); age++) {
		const struct span *span =
			&correlator->spans[(correlator->span_count - age) % SPANS];

		if (foreign_ns >= span->from_ns)
			return foreign_ns <= span->to_ns ? span : NULL;
	}
	return NULL;
}

bool
correlator_showed(const struct correlator *correlator, uint64_t ticks, int64_t since_ns)
{
	int64_t foreign_ns =
		ticks_ns(correlator, unwrap(correlator, ticks, correlator->foreign.stamp_mask));
	const struct span *span = find_span(correlator, foreign_ns);

	return span != NULL &&
	       local_clock_from_raw(&correlator->local, foreign_ns + span->offset_ns) >= since_ns;
}

int
correlator_convert(const struct correlator *correlator, uint64_t ticks, struct stamp *stamp)
{
	int64_t foreign_ns =
		ticks_ns(correlator, unwrap(correlator, ticks, correlator->foreign.stamp_mask));
	const struct span *span = find_span(correlator, foreign_ns);

	*stamp = (struct stamp){.source = STAMP_NONE};
	if (span == NULL)
		return correlator->tried_ns < correlator->sound_raw_ns + STAMP_AGE_MAX_NS ? -ESTALE
											  : -ERANGE;

	double since_ns = (double)(foreign_ns - span->from_ns);
	double until_ns = (double)(span->to_ns - foreign_ns);
	double guess_ns = span->guess_from_ns + (span->guess_to_ns - span->guess_from_ns) *
							since_ns / MAX(since_ns + until_ns, 1);
	double level_ns = guess_ns - span->drift * since_ns;
	double slack_ns = MAX(level_ns - span->least_ns, span->most_ns - level_ns) +
			  correlator->wander * since_ns * until_ns / 2;
	int64_t raw_ns = foreign_ns + span->offset_ns + (int64_t)guess_ns;

	if (!span->steady)
		slack_ns +=
			(fabs(span->drift) + SLEW_MAX / (1 - SLEW_MAX)) * MIN(since_ns, until_ns);
	if (raw_ns < correlator->sound_raw_ns || slack_ns > NS_PER_S)
		return -ESTALE;

	stamp->ns = local_clock_from_raw(&correlator->local, raw_ns);
	/* The 2 ns are for rounding, here and in the falsified clock. */
	stamp->slack_ns = (uint32_t)(slack_ns * (1 + fabs(correlator->local.rate_error))) +
			  correlator->tick_ns + 2;
	stamp->source = correlator->foreign.source;
	if (stamp->source == STAMP_NIC) {
		stamp->nic_ns = foreign_ns;
		stamp->nic_slack_ns =
			(span->steady ? correlator->tick_ns : stamp->slack_ns) + span->unseen_ns;
		stamp->nic_epoch = span->epoch;
	}
	return 0;
}

void
correlator_allow_for_lateness(const struct correlator *correlator, int64_t before_send_ns,
			      int64_t allowance_ns, struct stamp *stamp)
{
	int64_t since_ns = MAX(stamp->ns - before_send_ns, 0);
	int64_t late_ns =
		MIN(since_ns + stamp->slack_ns, allowance_ns < 0 ? INT64_MAX : allowance_ns);
	double rate_error = 2 * (fabs(correlator->drift) + fabs(correlator->local.rate_error));
	int64_t nic_late_ns = late_ns + (int64_t)((double)late_ns * rate_error) + 1;

	stamp->slack_ns = MIN(since_ns, late_ns + stamp->slack_ns);
	stamp->nic_slack_ns += nic_late_ns;
	if (late_ns > NS_PER_S)
		*stamp = (struct stamp){.source = STAMP_NONE};
}

int64_t
correlator_uncertainty_ns(const struct correlator *correlator)
{
	return (int64_t)counter_read(&correlator->uncertainty_ns);
}

static void
pause_ns(int64_t ns)
{
	struct timespec pause = ns_timespec(ns);

	nanosleep(&pause, NULL);
}

/* Reads twice, to see that the clock runs and, if that is not known, how fast. */
static int
calibrate(struct correlator *correlator)
{
	struct clock_bracket first, second;
	int rc = read_narrowest(correlator, &first);

	if (rc != 0)
		return rc;
	pause_ns(correlator->foreign.hz == 0 ? 20 * NS_PER_MS : NS_PER_MS);
	rc = read_narrowest(correlator, &second);
	if (rc != 0)
		return rc;

	double hz = (double)((second.ticks - first.ticks) & correlator->foreign.mask) * 2e9 /
		    (double)(second.before_ns - first.before_ns + second.after_ns - first.after_ns);

	if (hz < 1 || (correlator->foreign.hz == 0 && hz > 1e11))
		return -ETIME;
	if (correlator->foreign.hz == 0)
		correlator->foreign.hz = fabs(hz / 1e9 - 1) < 1e-3 ? NS_PER_S : (uint64_t)hz;
	correlator->tick_ns =
		(int64_t)((NS_PER_S + correlator->foreign.hz - 1) / correlator->foreign.hz);
	correlator->ticks = second.ticks & correlator->foreign.mask;
	correlator->oldest = correlator->middle = correlator->last =
		to_reading(correlator, &second);
	pause_ns(2 * NS_PER_MS);
	return correlator_read(correlator);
}

int
correlator_create(const struct foreign_clock *foreign, const struct local_clock *local,
		  double max_wander_ppb_per_s, struct correlator **correlator)
{
	struct correlator *made = g_new0(struct correlator, 1);

	made->foreign = *foreign;
	if (foreign->mask == 0)
		made->foreign.mask = UINT64_MAX;
	if (foreign->stamp_mask == 0)
		made->foreign.stamp_mask = made->foreign.mask;
	made->local = *local;
	made->wander = 2 * max_wander_ppb_per_s * 1e-18;
	made->sound_raw_ns = INT64_MIN;

	int rc = calibrate(made);

	if (rc != 0) {
		g_free(made);
		return rc;
	}
	*correlator = made;
	return 0;
}

void
correlator_destroy(struct correlator *correlator)
{
	g_free(correlator);
}
