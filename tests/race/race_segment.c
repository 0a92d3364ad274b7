/* SPDX-License-Identifier: BSD-3-Clause */
/* Readers of the shared segment, against a writer that never rests. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/nanotime.h"
#include "client/publisher.h"
#include "client/segment.h"

#define READERS 3
#define ENOUGH_CHANGES 50
#define ENOUGH_ENTRIES 500000

static atomic_int satisfied_readers;
static atomic_bool finished;
static _Atomic(const char *) fault;
static struct publisher *publisher;
static struct sonde *reader;

static int64_t
raw_now(void)
{
	return clock_ns(CLOCK_MONOTONIC_RAW);
}

/* Writes as fast as it can, until every reader has met many changes. */
static void
race(void *(*read)(void *), void (*write)(uint64_t number))
{
	int64_t deadline_ns = raw_now() + 120 * NS_PER_S;
	pthread_t threads[READERS];

	satisfied_readers = 0;
	finished = false;
	for (int i = 0; i < READERS; i++)
		if (pthread_create(&threads[i], NULL, read, NULL) != 0)
			abort();
	for (uint64_t n = 1; !fault && (n < ENOUGH_ENTRIES || satisfied_readers < READERS); n++) {
		write(n);
		if (raw_now() > deadline_ns)
			fault = "the readers met too few changes";
	}
	finished = true;
	for (int i = 0; i < READERS; i++)
		pthread_join(threads[i], NULL);
}

/* Every field follows from the timescale's id, so that a mixture of two models shows. */
static void
publish_numbered(uint64_t number)
{
	uint64_t id = number / 4 + 1;
	int64_t base_ns = id * NS_PER_S;
	struct published_time time = {
		.state = SONDE_IN_SYNC,
		.timescale_id = id,
		.reference = "gpu01",
		.model = {.t_ns = raw_now(),
			  .ns = base_ns - number % 4 * 1000,
			  .lo_ns = base_ns - 4000 - id % 1000,
			  .hi_ns = base_ns + id % 1000},
		.expires_raw_ns = TIME_NEVER,
	};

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

static void
share_a_handle(void)
{
	char folder[] = "/tmp/sonde-test-XXXXXX", path[sizeof(folder) + sizeof(SEGMENT_FILE)];
	struct error err;

	if (mkdtemp(folder) == NULL || publisher_open(folder, &publisher, &err) < 0 ||
	    sonde_open(folder, &reader) < 0)
		fault = "cannot make a segment in /tmp";
	snprintf(path, sizeof(path), "%s/" SEGMENT_FILE, folder);
	unlink(path);
	rmdir(folder);
	if (!fault)
		race(read_now, publish_numbered);
	sonde_close(reader);
	publisher_close(publisher);
}

/* One mapping for both sides, so that ThreadSanitizer sees that they meet. */
static struct segment shared;

static void
append_numbered(uint64_t number)
{
	segment_append(&shared, RING_TSC,
		       &(struct cross_stamp){number, -number, .run_start = number});
}

/* It reads the very slot that the writer takes next. */
static void *
read_doomed_entry(void *unused UNUSED)
{
	uint64_t last = 0;

	for (int changes = 0; !finished;) {
		uint64_t appended = segment_appended(&shared, RING_TSC);
		int64_t wanted = appended - TSC_SLOTS + 1;
		struct cross_stamp cross_stamp;

		if (wanted <= 0 || !segment_read(&shared, RING_TSC, wanted - 1, &cross_stamp))
			continue;
		if (cross_stamp.ticks != wanted || cross_stamp.raw_ns != -wanted ||
		    cross_stamp.run_start != (uint64_t)wanted)
			fault = "a torn entry passed its check";
		if (appended != last && ++changes == ENOUGH_CHANGES)
			satisfied_readers++;
		last = appended;
	}
	return NULL;
}

int
main(void)
{
	share_a_handle();
	race(read_doomed_entry, append_numbered);
	puts(fault ? fault : "no reader met a torn entry");
	return fault != NULL;
}
