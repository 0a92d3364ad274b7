/* SPDX-License-Identifier: BSD-3-Clause */
#include "wall_sampler.h"

#include <stdlib.h>

#include "publisher.h"
#include "ring.h"
#include "worker_thread.h"

#define INTERVAL_NS (10 * NS_PER_MS)
#define TRIES 3
/* Ten seconds of them, for a control core that waits for a driver. */
#define READINGS_QUEUED 1024

struct wall_sampler {
	struct publisher *publisher;
	struct ring *readings;
	pthread_t thread;
	atomic_bool stopping;
};

static struct wall_reading
read_and_publish(struct publisher *publisher)
{
	struct wall_reading best = {.doubt_ns = INT64_MAX};
	int64_t before_ns = clock_ns(CLOCK_MONOTONIC_RAW);

	for (int i = 0; i < TRIES; i++) {
		int64_t wall_ns = clock_ns(CLOCK_REALTIME);
		int64_t after_ns = clock_ns(CLOCK_MONOTONIC_RAW);
		int64_t half_ns = (after_ns - before_ns + 1) / 2;

		if (half_ns < best.doubt_ns)
			best = (struct wall_reading){before_ns + half_ns, wall_ns, half_ns};
		before_ns = after_ns;
	}
	publisher_wall(publisher, best.t_ns, best.wall_ns, best.doubt_ns);
	return best;
}

static void *
run(void *context)
{
	struct wall_sampler *sampler = context;

	for (;;) {
		sleep_until_beat(INTERVAL_NS);
		if (sampler->stopping)
			return NULL;

		struct wall_reading reading = read_and_publish(sampler->publisher);

		ring_push(sampler->readings, &reading);
	}
}

static void
tell_node(struct daemon *daemon, struct wall_reading reading)
{
	int64_t falsified_ns =
		local_clock_from_raw(&daemon->config.clock, reading.t_ns) - reading.t_ns;

	reading.t_ns += falsified_ns;
	reading.wall_ns += falsified_ns;
	node_wall_reading(daemon->node, &reading);
}

static void
release(struct wall_sampler *sampler)
{
	ring_destroy(sampler->readings);
	free(sampler);
}

int
wall_sampler_start(struct daemon *daemon, struct error *err)
{
	struct wall_sampler *sampler = calloc(1, sizeof(*sampler));
	int rc;

	if (sampler == NULL)
		return error_no_memory(err);
	sampler->publisher = daemon->publisher;
	sampler->readings = ring_create(READINGS_QUEUED, sizeof(struct wall_reading));
	wall_sampler_read_once(daemon);
	rc = sampler->readings != NULL
		     ? worker_thread_start(&sampler->thread, "sonde-wall", run, sampler, err)
		     : error_no_memory(err);
	if (rc < 0)
		release(sampler);
	else
		daemon->wall_sampler = sampler;
	return rc;
}

void
wall_sampler_collect(struct daemon *daemon)
{
	struct wall_reading reading;

	while (ring_pop(daemon->wall_sampler->readings, &reading))
		tell_node(daemon, reading);
}

void
wall_sampler_stop(struct daemon *daemon)
{
	struct wall_sampler *sampler = daemon->wall_sampler;

	sampler->stopping = true;
	pthread_join(sampler->thread, NULL);
	wall_sampler_collect(daemon);
	release(sampler);
}

void
wall_sampler_read_once(struct daemon *daemon)
{
	tell_node(daemon, read_and_publish(daemon->publisher));
}
