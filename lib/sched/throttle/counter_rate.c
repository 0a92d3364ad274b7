/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Rates are taken between reads at which the count moved, so a count that is updated once a second
 * shows no spikes. Nobody knows just when an update happened, which makes short spans noisy. So the
 * estimate is a long average, which starts afresh whenever all the latest spans disagree with
 * it by more than their noise: it is steady under a steady load, and quick to follow a change.
 */
#include "sched/throttle/counter_rate.h"

#include <math.h>

#include "base/nanotime.h"

/* Many drivers update their statistics once a second; till then, silence does not mean idle. */
#define FIRST_SILENCE_NS (1250 * NS_PER_MS)
#define MISSES_FORGIVEN_NS (50 * NS_PER_MS)
#define STALE_NS NS_PER_S
#define IDLE_AFTER_UPDATES 2.5
#define LEAP_FACTOR 4
#define AVERAGE_SMOOTHINGS 8
#define JITTER_SMOOTHINGS 4
#define HORIZON_UPDATES_MIN 6
#define SMOOTHING_READS_MIN 3
/* An interval is a gap in the reads if it is this long, and this many times the next. */
#define GAP_NS (25 * NS_PER_MS)
#define GAP_FACTOR 2.5

/* A single stall does not change it. */
static int64_t
read_pace_ns(const struct counter_rate *rate)
{
	return MIN(rate->read_interval_ns, rate->earlier_interval_ns);
}

static int64_t
smoothing_ns(const struct counter_rate *rate)
{
	return MAX(rate->smoothing_ns, SMOOTHING_READS_MIN * read_pace_ns(rate));
}

static size_t
points_held(const struct counter_rate *rate)
{
	return MIN(rate->point_count, COUNTER_RATE_POINTS);
}

/* Age 0 is the newest. */
static const struct rate_point *
point_at(const struct counter_rate *rate, size_t age)
{
	return &rate->points[(rate->point_count - 1 - age) % COUNTER_RATE_POINTS];
}

static double
per_second(uint64_t amount, int64_t span_ns)
{
	return (double)amount * NS_PER_S / (double)MAX(span_ns, 1);
}

/* The newest point that is at least `span_ns` older than that of `age`, or points_held(). */
static size_t
reach_back(const struct counter_rate *rate, size_t age, int64_t span_ns)
{
	int64_t end_ns = point_at(rate, age)->t_ns;

	for (age++; age < points_held(rate) && end_ns - point_at(rate, age)->t_ns < span_ns;)
		age++;
	return age;
}

/* The age that lies this many smoothings back, or a few updates if those take longer. */
static size_t
horizon(const struct counter_rate *rate, int smoothings)
{
	size_t age = reach_back(rate, 0, smoothings * smoothing_ns(rate));

	return MIN(MAX(age, HORIZON_UPDATES_MIN), points_held(rate) - 1);
}

static int64_t
gap_ns(const struct counter_rate *rate, size_t age)
{
	return age + 1 < points_held(rate)
		       ? point_at(rate, age)->t_ns - point_at(rate, age + 1)->t_ns
		       : 0;
}

static double
rate_between(const struct counter_rate *rate, size_t end_age, size_t start_age, int64_t added_ns)
{
	const struct rate_point *end = point_at(rate, end_age), *start = point_at(rate, start_age);

	return per_second(end->total - start->total, end->t_ns - start->t_ns + added_ns);
}

/*
 * How far updates evidently fall from reads. They make one interval stand out from both of its
 * neighbours, which a change of load does not.
 */
static int64_t
jitter_ns(const struct counter_rate *rate)
{
	size_t oldest_age = horizon(rate, JITTER_SMOOTHINGS);
	double most_ns = 0;

	/* A few slow reads cannot show the jitter, so assume the worst: a whole interval. */
	if (read_pace_ns(rate) > GAP_NS && oldest_age <= HORIZON_UPDATES_MIN)
		return read_pace_ns(rate);

	for (size_t age = 1; age + 2 <= oldest_age; age++) {
		double after = rate_between(rate, age - 1, age, 0);
		double own = rate_between(rate, age, age + 1, 0);
		double before = rate_between(rate, age + 1, age + 2, 0);
		double spike = MAX(own - MAX(before, after), MIN(before, after) - own);
		double gap = (double)gap_ns(rate, age);

		/* A pause in the traffic stands out too, but is far longer than its neighbours. */
		if (gap <= IDLE_AFTER_UPDATES * (double)gap_ns(rate, age - 1))
			most_ns = fmax(most_ns, spike / MAX(before, after) * gap);
	}
	return (int64_t)MIN(most_ns, (double)rate->read_interval_ns);
}

/* The rates that some spans allow, given that nobody knows just when their ends were counted. */
struct band {
	double least, most;
};

static struct band
band_of(const struct counter_rate *rate, size_t end_count, int64_t span_ns, int64_t jitter)
{
	struct band band = {INFINITY, 0};

	for (size_t end = 0; end < end_count; end++) {
		size_t start = MIN(reach_back(rate, end, span_ns), points_held(rate) - 1);
		int64_t earlier_start_ns = MAX(jitter, point_at(rate, start)->slack_ns);
		int64_t earlier_end_ns = MAX(jitter, point_at(rate, end)->slack_ns);

		band.least = fmin(band.least, rate_between(rate, end, start, earlier_start_ns));
		band.most = fmax(band.most, rate_between(rate, end, start, -earlier_end_ns));
	}
	return band;
}

static void
restart_average_if_outside(struct counter_rate *rate, struct band band, int64_t span_ns)
{
	double average = rate_between(rate, 0, rate->steady_points, 0);

	if (average < band.least || average > band.most)
		rate->steady_points = MIN(rate->steady_points, reach_back(rate, 0, span_ns));
}

static void
estimate(struct counter_rate *rate)
{
	/* The short spans fit twice into the smoothing, so that one bad read spares one of them. */
	int64_t short_ns = smoothing_ns(rate) * 5 / 12, long_ns = smoothing_ns(rate) * 11 / 12;
	size_t ends = reach_back(rate, 0, smoothing_ns(rate) - short_ns);
	size_t oldest = horizon(rate, AVERAGE_SMOOTHINGS);

	if (reach_back(rate, ends - 1, short_ns) == points_held(rate))
		return;

	int64_t jitter = jitter_ns(rate);

	rate->steady_points = rate->is_known ? MIN(rate->steady_points + 1, oldest) : oldest;
	/* Long spans show a step that is lost in the noise of short ones. */
	restart_average_if_outside(rate, band_of(rate, MIN(ends, 2), long_ns, jitter), long_ns);
	restart_average_if_outside(rate, band_of(rate, ends, short_ns, jitter), short_ns);

	/*
	 * Go only as far as is likely, since an average that has just begun may overshoot. Whether
	 * the newest interval is a spike is not known yet.
	 */
	size_t end = rate->steady_points > 2 ? 1 : 0;
	/* Slow reads place a step so poorly that a spike cannot be waited for. */
	int64_t slack_ns = MAX(point_at(rate, 0)->slack_ns, point_at(rate, end)->slack_ns);
	double least = rate_between(rate, end, rate->steady_points,
				    slack_ns > GAP_NS ? slack_ns : jitter * 3 / 4);
	double most = rate_between(rate, end, rate->steady_points, -jitter * 3 / 4);

	rate->per_s = CLAMPED(rate->is_known ? rate->per_s : 0, least, most);
	rate->is_known = true;
}

/* A count that moved at every read is updated at least as often as it is read now. */
static int64_t
update_gap_ns(const struct counter_rate *rate, size_t age)
{
	if (age >= points_held(rate) || point_at(rate, age)->slack_ns > 0)
		return gap_ns(rate, age);
	return MIN(gap_ns(rate, age), rate->read_interval_ns);
}

/* How long the count must stand still before the last rate gives way to zero. */
static int64_t
idle_after_ns(const struct counter_rate *rate)
{
	int64_t a = update_gap_ns(rate, 0), b = update_gap_ns(rate, 1), c = update_gap_ns(rate, 2);
	/* The median, so that a pause in the traffic is not taken for the counter's own pace. */
	int64_t pace_ns = b == 0 ? a : MAX(MIN(a, b), MIN(MAX(a, b), c));

	if (!rate->is_known)
		return MAX(FIRST_SILENCE_NS, (int64_t)(IDLE_AFTER_UPDATES * pace_ns));
	return MAX(rate->smoothing_ns, (int64_t)(IDLE_AFTER_UPDATES * pace_ns));
}

static void
start_over(struct counter_rate *rate, int64_t t_ns, uint64_t value)
{
	rate->is_started = true;
	rate->is_known = rate->stood_still = false;
	rate->last_step = STEP_PLAIN;
	rate->point_count = rate->steady_points = 0;
	rate->value = value;
	rate->read_ns = rate->moved_ns = t_ns;
}

static void
add_move(struct counter_rate *rate, int64_t t_ns, uint64_t value)
{
	int64_t since_ns = t_ns - rate->moved_ns;
	uint64_t amount = value - rate->value;
	bool went_back = value < rate->value;
	bool leapt = !went_back && rate->most_per_s > 0 &&
		     per_second(amount, since_ns) > LEAP_FACTOR * rate->most_per_s;
	/* Two leaps in a row are no fault of the counter: the stated limit is too low. */
	bool is_broken =
		went_back || (leapt && rate->point_count > 0 && rate->last_step != STEP_LEAP);

	if (is_broken && (!rate->is_known || (went_back && rate->last_step == STEP_BACK))) {
		start_over(rate, t_ns, value);
	} else {
		/* What was counted across a break is lost; the rate is taken to have held. */
		rate->total += is_broken ? (uint64_t)MIN(rate->per_s * since_ns / NS_PER_S, 0x1p63)
					 : amount;
		/* The silence before a first move may have been a slow counter's, not idleness. */
		rate->is_known &= rate->point_count > 0;
		rate->points[rate->point_count++ % COUNTER_RATE_POINTS] = (struct rate_point){
			t_ns, rate->stood_still ? rate->read_interval_ns : 0, rate->total};
		estimate(rate);
	}
	rate->last_step = went_back ? STEP_BACK : leapt ? STEP_LEAP : STEP_PLAIN;
	rate->moved_ns = t_ns;
}

/*
 * The count may have moved at any time in a gap, and some drivers show what it was at the read
 * before. A span that began at one of the next two reads could be far too short for its count.
 */
static void
forget_point_after_gap(struct counter_rate *rate, int64_t t_ns)
{
	int64_t blind_ns = MAX(rate->read_interval_ns, rate->earlier_interval_ns);

	if (rate->point_count == 0 || point_at(rate, 0)->t_ns != rate->read_ns ||
	    blind_ns < MAX(GAP_NS, GAP_FACTOR * (t_ns - rate->read_ns)))
		return;
	/* Its slot held the oldest point, and the ring must stay in order. */
	rate->point_count--;
	rate->points[rate->point_count % COUNTER_RATE_POINTS] =
		rate->points[(rate->point_count + 1) % COUNTER_RATE_POINTS];
	rate->steady_points -= rate->steady_points > 0;
}

void
counter_rate_add(struct counter_rate *rate, int64_t t_ns, uint64_t value)
{
	if (!rate->is_started) {
		start_over(rate, t_ns, value);
		return;
	}
	forget_point_after_gap(rate, t_ns);
	rate->earlier_interval_ns = rate->read_interval_ns;
	rate->read_interval_ns = t_ns - rate->read_ns;
	if (value != rate->value) {
		add_move(rate, t_ns, value);
	} else if (t_ns - rate->moved_ns > idle_after_ns(rate)) {
		rate->per_s = 0;
		rate->is_known = true;
	}
	rate->stood_still = value == rate->value;
	rate->value = value;
	rate->read_ns = t_ns;
}

void
counter_rate_miss(struct counter_rate *rate, int64_t t_ns)
{
	if (t_ns - rate->read_ns > MISSES_FORGIVEN_NS)
		rate->is_started = rate->is_known = false;
}

double
counter_rate_get(const struct counter_rate *rate, int64_t now_ns)
{
	bool is_fresh = now_ns - rate->read_ns <= MAX(STALE_NS, smoothing_ns(rate));

	return rate->is_known && is_fresh ? rate->per_s : NAN;
}
