/* SPDX-License-Identifier: BSD-3-Clause */
#include <pthread.h>
#include <sched.h>

#include "fixture.h"
#include "segment.h"

#define READERS 3
#define ENOUGH_CHANGES 50
#define ENOUGH_ENTRIES 500000

static atomic_int satisfied_readers;
static atomic_bool finished;
static _Atomic(const char *) fault;

/* Writes as fast as it can, until every reader has met many changes. */
static void
race(void *(*read)(void *), void (*write)(uint64_t number))
{
	int64_t deadline_ns = raw_now() + 120 * NS_PER_S;
	pthread_t threads[READERS];

	for (int i = 0; i < READERS; i++)
		cr_assert_eq(pthread_create(&threads[i], NULL, read, NULL), 0);
	for (uint64_t n = 1; !fault && (n < ENOUGH_ENTRIES || satisfied_readers < READERS); n++) {
		write(n);
		if (raw_now() > deadline_ns)
			fault = "the readers met too few changes";
	}
	finished = true;
	for (int i = 0; i < READERS; i++)
		pthread_join(threads[i], NULL);
	cr_assert_null(fault, "%s", fault);
}

/* Every field follows from the timescale's id, so that a mixture of two models shows. */
static void
publish_numbered(uint64_t number)
{
	uint64_t id = number / 4 + 1;
	struct published_time time = exact_time(raw_now(), id * NS_PER_S - number % 4 * 1000);

	time.timescale_id = id;
	time.model.lo_ns = id * NS_PER_S - 4000 - id % 1000;
	time.model.hi_ns = id * NS_PER_S + id % 1000;
	publisher_time(publisher, time.model.t_ns, &time);
}

static void *
read_now(void *unused UNUSED)
{
	struct sonde_time last = {0}, now;

	for (int changes = 0; !finished;) {
		int64_t before_ns = raw_now(), width_ns, raw_ns;

		if (sonde_now(reader, &now) < 0)
			continue;
		width_ns = now.latest_ns - now.earliest_ns - 4000 - 2 * (now.timescale_id % 1000);
		raw_ns = now.earliest_ns - now.timescale_id * NS_PER_S + 4000 +
			 now.timescale_id % 1000;
		if (width_ns < 0 || width_ns > 8 || raw_ns < before_ns - 4 || raw_ns > raw_now())
			fault = "a reading mixes two models";
		if (now.timescale_id == last.timescale_id && now.cluster_ns < last.cluster_ns)
			fault = "time went back";
		if (now.timescale_id != last.timescale_id && ++changes == ENOUGH_CHANGES)
			satisfied_readers++;
		last = now;
	}
	return NULL;
}

Test(race, threads_share_a_handle_with_a_busy_publisher, .init = fixture_start,
     .fini = fixture_stop)
{
	race(read_now, publish_numbered);
}

/* One mapping for both sides, so that ThreadSanitizer sees that they meet. */
static struct segment shared;

static void
append_numbered(uint64_t number)
{
	segment_append(&shared, RING_TSC, &(struct tie){number, -number, .run_start = number});
}

/* It reads the very slot that the writer takes next. */
static void *
read_doomed_entry(void *unused UNUSED)
{
	uint64_t last = 0;

	for (int changes = 0; !finished;) {
		uint64_t appended = segment_appended(&shared, RING_TSC);
		int64_t wanted = appended - TSC_SLOTS + 1;
		struct tie tie;

		if (wanted <= 0 || !segment_read(&shared, RING_TSC, wanted - 1, &tie))
			continue;
		if (tie.ticks != wanted || tie.raw_ns != -wanted ||
		    tie.run_start != (uint64_t)wanted)
			fault = "a torn entry passed its check";
		if (appended != last && ++changes == ENOUGH_CHANGES)
			satisfied_readers++;
		last = appended;
	}
	return NULL;
}

Test(race, an_entry_being_overwritten_is_refused)
{
	race(read_doomed_entry, append_numbered);
}
