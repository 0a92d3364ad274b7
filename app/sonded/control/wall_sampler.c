/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/control/wall_sampler.h"

#include <glib.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/ring.h"
#include "base/thread.h"

#define CLOSE_INTERVAL_NS (10 * NS_PER_MS)
#define CALM_INTERVAL_NS (50 * NS_PER_MS)
#define TRIES 3
/* At least ten seconds of them, for a control core that waits for a driver. */
#define READINGS_QUEUED 1024

struct wall_sampler {
	const struct local_clock *clock;
	struct node *node;
	struct publisher *publisher;
	struct ring *readings;
	int set_fd; /* a timer that never expires, but is cancelled when the clock is set */
	pthread_t thread;
	atomic_bool stopping;
};

static struct wall_reading
read_and_publish(struct publisher *publisher)
{
	struct wall_reading best = {.uncertainty_ns = INT64_MAX};
	int64_t before_ns = clock_ns(CLOCK_MONOTONIC_RAW);

	for (int i = 0; i < TRIES; i++) {
		int64_t wall_ns = clock_ns(CLOCK_REALTIME);
		int64_t after_ns = clock_ns(CLOCK_MONOTONIC_RAW);
		int64_t half_ns = (after_ns - before_ns + 1) / 2;

		if (half_ns < best.uncertainty_ns)
			best = (struct wall_reading){before_ns + half_ns, wall_ns, half_ns};
		before_ns = after_ns;
	}
	publisher_wall(publisher, best.t_ns, best.wall_ns, best.uncertainty_ns);
	return best;
}

static void *
run(void *context)
{
	struct wall_sampler *sampler = context;
	struct wall_unrest unrest = {0};
	/* The first readings give the clock's rate, without which libsonde places no stamp. */
	int first_readings = 2;
	bool is_close = true;

	for (;;) {
		bool was_set = sleep_until_beat(is_close ? CLOSE_INTERVAL_NS : CALM_INTERVAL_NS,
						sampler->set_fd);
		uint64_t expiries;

		if (sampler->stopping)
			return NULL;
		/* This read fails with ECANCELED, and leaves the timer watching for the next step.
		 */
		was_set = was_set && read(sampler->set_fd, &expiries, sizeof(expiries)) < 0;

		struct wall_reading reading = read_and_publish(sampler->publisher);

		reading.was_set = was_set;
		ring_push(sampler->readings, &reading);
		first_readings -= first_readings > 0;
		is_close = wall_unrest_add(&unrest, &reading) || first_readings > 0 ||
			   publisher_has_readers(sampler->publisher);
	}
}

static void
tell_node(const struct wall_sampler *sampler, struct wall_reading reading)
{
	int64_t falsified_ns = local_clock_from_raw(sampler->clock, reading.t_ns) - reading.t_ns;

	reading.t_ns += falsified_ns;
	reading.wall_ns += falsified_ns;
	node_wall_reading(sampler->node, &reading);
}

int
wall_sampler_start(const struct local_clock *clock, struct publisher *publisher, struct node *node,
		   struct wall_sampler **started, struct error *err)
{
	struct wall_sampler *sampler = *started = g_new(struct wall_sampler, 1);

	*sampler = (struct wall_sampler){clock, node, publisher,
					 ring_create(READINGS_QUEUED, sizeof(struct wall_reading))};
	wall_sampler_read_once(sampler);
	sampler->set_fd = timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK | TFD_CLOEXEC);
	if (sampler->set_fd < 0 ||
	    timerfd_settime(sampler->set_fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET,
			    &(struct itimerspec){.it_value = ns_timespec(TIME_NEVER)}, NULL) < 0)
		return error_errno(err, errno, "cannot watch the wall clock for steps");
	return thread_start(&sampler->thread, "sonde-wall", run, sampler, err);
}

void
wall_sampler_collect(struct wall_sampler *sampler)
{
	struct wall_reading reading;

	while (ring_pop(sampler->readings, &reading))
		tell_node(sampler, reading);
}

void
wall_sampler_stop(struct wall_sampler *sampler)
{
	sampler->stopping = true;
	pthread_join(sampler->thread, NULL);
	wall_sampler_collect(sampler);
}

void
wall_sampler_read_once(struct wall_sampler *sampler)
{
	tell_node(sampler, read_and_publish(sampler->publisher));
}

void
wall_sampler_free(struct wall_sampler *sampler)
{
	if (sampler == NULL)
		return;
	close(sampler->set_fd);
	ring_destroy(sampler->readings);
	g_free(sampler);
}
