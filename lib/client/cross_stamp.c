/* SPDX-License-Identifier: BSD-3-Clause */
#include "client/cross_stamp.h"

#include "base/nanotime.h"

#ifdef __x86_64__
#include <x86intrin.h>
#endif

/* A smaller step cannot be told from a slew. It ends no run, but widens the uncertainty. */
#define STEP_NS (2 * NS_PER_MS)
#define LONGEST_SPAN_NS NS_PER_S
#define GOOD_UNCERTAINTY_NS 100
#define READ_ATTEMPTS 4
/* A rate for the future is taken over up to this many cross-timestamps. */
#define RATE_SPAN_STAMPS 100

/* A ring, and the reader's own reading as its newest: the clock may have stepped meanwhile. */
struct history {
	const struct segment *segment;
	enum ring_name ring;
	uint64_t oldest, newest;
	struct cross_stamp own;
};

static bool
read_ticks(enum ring_name ring, int64_t *ticks)
{
	if (ring == RING_WALL) {
		*ticks = clock_ns(CLOCK_REALTIME);
		return true;
	}
#ifdef __x86_64__
	_mm_lfence();
	*ticks = __rdtsc();
	_mm_lfence();
	return true;
#else
	return false;
#endif
}

bool
cross_stamp_take(enum ring_name ring, int64_t namespace_offset_ns, struct cross_stamp *reading)
{
	*reading = (struct cross_stamp){.uncertainty_ns = INT32_MAX};
	for (int i = 0; i < READ_ATTEMPTS && reading->uncertainty_ns > GOOD_UNCERTAINTY_NS; i++) {
		int64_t before_ns = clock_ns(CLOCK_MONOTONIC_RAW), ticks, half_ns;

		if (!read_ticks(ring, &ticks))
			return false;
		half_ns = (clock_ns(CLOCK_MONOTONIC_RAW) - before_ns) / 2 + 1;
		if (half_ns < reading->uncertainty_ns)
			*reading = (struct cross_stamp){ticks,
							before_ns + half_ns - namespace_offset_ns,
							.uncertainty_ns = half_ns};
	}
	return true;
}

/*
 * If the rate changes once between two cross-timestamps, or the clock steps, it strays from the
 * line between them by no more than the later one misses the line that led up to the earlier.
 */
void
cross_stamp_follow(struct cross_stamp *reading, uint64_t number, const struct cross_stamp *before)
{
	double ticks = reading->ticks - before->ticks, span_ns = reading->raw_ns - before->raw_ns;
	double miss_ns = __builtin_fabs(span_ns - ticks * before->ns_per_tick);
	bool continues = number > 0 && ticks > 0 && miss_ns < STEP_NS;

	reading->ns_per_tick = number > 0 && ticks > 0 ? span_ns / ticks : 0;
	reading->miss_ns = continues ? miss_ns + 1 : 0;
	reading->run_start = continues ? before->run_start : number;
}

static bool
cross_stamp_at(const struct history *history, uint64_t number, struct cross_stamp *reading)
{
	if (number == history->newest)
		*reading = history->own;
	return number == history->newest ||
	       segment_read(history->segment, history->ring, number, reading);
}

/* `first` and `last` are the numbers of the run that holds the stamp. */
static bool
interpolate(const struct history *history, uint64_t first, uint64_t last, int64_t stamp,
	    struct stretch *stretch)
{
	uint64_t number = segment_search(history->segment, history->ring, first, last - 1, stamp);
	struct cross_stamp from, to, after = {0};

	if (!cross_stamp_at(history, number, &from) || !cross_stamp_at(history, number + 1, &to) ||
	    (number + 2 <= last && !cross_stamp_at(history, number + 2, &after)))
		return false;
	if (stamp < from.ticks || stamp > to.ticks || to.raw_ns - from.raw_ns > LONGEST_SPAN_NS)
		return false;

	stretch->first = MAX(stretch->first, from.ticks);
	stretch->last = MIN(stretch->last, MAX(to.ticks - 1, stamp));
	stretch->ticks = from.ticks;
	stretch->raw_ns = from.raw_ns;
	stretch->ns_per_tick = to.ns_per_tick;
	/*
	 * A small step back in the span on either side repeats readings of this one. The misses
	 * rest on readings that are uncertain themselves, hence both uncertainties.
	 */
	stretch->uncertainty_ns = (int64_t)MAX(MAX(from.miss_ns, to.miss_ns), after.miss_ns) +
				  from.uncertainty_ns + to.uncertainty_ns;
	return true;
}

/* How far a wall clock can have run between two readings. The kernel slews by up to a tenth. */
static int64_t
unseen_ticks(const struct history *history, const struct cross_stamp *earlier,
	     const struct cross_stamp *later)
{
	return history->ring == RING_WALL ? (later->raw_ns - earlier->raw_ns) / 8 * 9 : 0;
}

/* Keeps the stretch clear of readings that another run may have shown, unless the stamp is one. */
static bool
avoid(struct stretch *stretch, int64_t stamp, int64_t lowest, int64_t highest)
{
	if (stamp < lowest)
		stretch->last = MIN(stretch->last, lowest - 1);
	else if (stamp > highest)
		stretch->first = MAX(stretch->first, highest + 1);
	return stamp < lowest || stamp > highest;
}

static bool
history_open(const struct segment *segment, enum ring_name ring, int64_t namespace_offset_ns,
	     struct history *history)
{
	uint64_t appended = segment_appended(segment, ring);
	struct cross_stamp latest;

	*history =
		(struct history){segment, ring, segment_oldest(ring, appended), .newest = appended};
	if (appended == 0 || !segment_read(segment, ring, appended - 1, &latest) ||
	    !cross_stamp_take(ring, namespace_offset_ns, &history->own))
		return false;
	cross_stamp_follow(&history->own, appended, &latest);
	return true;
}

bool
cross_stamp_find(const struct segment *segment, enum ring_name ring, int64_t namespace_offset_ns,
		 int64_t stamp, struct stretch *stretch)
{
	struct cross_stamp start, end, before = {0};
	struct history history;
	int64_t unseen_after = 0;
	bool found = false;

	if (!history_open(segment, ring, namespace_offset_ns, &history))
		return false;
	*stretch = (struct stretch){.first = INT64_MIN, .last = INT64_MAX};

	/* Go back through the runs. One must hold the stamp, and no other may have shown it. */
	end = history.own;
	for (uint64_t last = history.newest;; end = before) {
		uint64_t first = MAX(end.run_start, history.oldest);
		bool is_oldest = first == history.oldest;
		int64_t unseen_before;

		if (!cross_stamp_at(&history, first, &start) ||
		    (!is_oldest && !cross_stamp_at(&history, first - 1, &before)))
			return false;
		unseen_before = is_oldest ? 0 : unseen_ticks(&history, &before, &start);

		if (!found && first < last && stamp >= start.ticks && stamp <= end.ticks) {
			found = interpolate(&history, first, last, stamp, stretch);
			if (!found)
				return false;
		} else if (!avoid(stretch, stamp, start.ticks - unseen_before,
				  end.ticks + unseen_after)) {
			return false;
		}
		if (is_oldest)
			return found;
		last = first - 1;
		unseen_after = unseen_before;
	}
}

static bool
stretch_of_past(const struct history *history, int64_t raw_ns, struct stretch *stretch)
{
	uint64_t first = history->oldest, last = history->newest;
	struct cross_stamp from, to;

	while (last - first > 1) {
		uint64_t middle = first + (last - first) / 2;

		if (!cross_stamp_at(history, middle, &from))
			return false;
		*(from.raw_ns <= raw_ns ? &first : &last) = middle;
	}
	return cross_stamp_at(history, first, &from) && cross_stamp_at(history, last, &to) &&
	       from.raw_ns <= raw_ns && to.run_start == from.run_start &&
	       interpolate(history, first, last, from.ticks, stretch);
}

/* By what share a stretch's raw times are off if the clock runs at another rate. */
static double
rate_change(const struct stretch *stretch, double ns_per_tick)
{
	return __builtin_fabs(stretch->ns_per_tick / ns_per_tick - 1);
}

/*
 * Before then, a slew may end, one that the mean rate hardly shows yet may go on, and the rate may
 * change by the kernel's tolerance.
 */
static bool
stretch_of_future(const struct history *history, int64_t raw_ns, struct stretch *stretch)
{
	const struct cross_stamp *own = &history->own;
	uint64_t first = MAX(own->run_start, history->oldest);
	struct cross_stamp from, latest;
	double span_ns, rate_error;

	if (first >= history->newest || !cross_stamp_at(history, history->newest - 1, &latest) ||
	    !cross_stamp_at(history,
			    history->newest - MIN(history->newest - first, RATE_SPAN_STAMPS),
			    &from))
		return false;
	span_ns = own->raw_ns - from.raw_ns;
	*stretch = (struct stretch){.ticks = own->ticks,
				    .raw_ns = own->raw_ns,
				    .ns_per_tick = span_ns / (own->ticks - from.ticks)};
	rate_error = 1.0 / UTC_NS_PER_NS_OF_ERROR +
		     (own->uncertainty_ns + from.uncertainty_ns) / span_ns;
	if (history->ring == RING_WALL)
		rate_error += MAX(
			rate_change(stretch, 1),
			first < history->newest - 1 ? rate_change(stretch, latest.ns_per_tick) : 0);
	stretch->uncertainty_ns =
		own->uncertainty_ns + (int64_t)(rate_error * (raw_ns - own->raw_ns));
	return true;
}

bool
cross_stamp_reading_at(const struct segment *segment, enum ring_name ring,
		       int64_t namespace_offset_ns, struct sonde_stamp *stamp)
{
	int64_t *const times[] = {&stamp->earliest, &stamp->stamp, &stamp->latest};
	struct history history;

	if (!history_open(segment, ring, namespace_offset_ns, &history))
		return false;
	for (int side = -1; side <= 1; side++) {
		int64_t raw_ns = *times[side + 1];
		struct stretch stretch = {0};

		if (!(raw_ns < history.own.raw_ns
			      ? stretch_of_past(&history, raw_ns, &stretch)
			      : stretch_of_future(&history, raw_ns, &stretch)) ||
		    !(stretch.ns_per_tick > 0))
			return false;
		*times[side + 1] = ticks_at(&stretch, raw_ns + side * (stretch.uncertainty_ns + 2));
	}
	return stamp->earliest <= stamp->stamp && stamp->stamp <= stamp->latest;
}
