/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * publish_clock RUN_DIR OFFSET_NS stands in for sonded at its usual pace, until its input ends.
 * Cluster time is its raw clock plus the offset, give or take 100 ns.
 */
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/nanotime.h"
#include "client/cross_stamp.h"
#include "client/publisher.h"

#define TICK_MS 10
#define TICKS_PER_MODEL 25

static void
publish_time(struct publisher *publisher, int64_t offset_ns)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	struct published_time time = {
		.state = SONDE_IN_SYNC,
		.timescale_id = 1,
		.reference = "stand-in",
		.model = {now_ns, offset_ns, offset_ns - 100, offset_ns + 100, 0, -50, 50},
		.max_wander_ppb_per_s = 100,
		.expires_raw_ns = TIME_NEVER,
	};

	publisher_time(publisher, now_ns, &time);
}

int
main(int argc, char **argv)
{
	struct pollfd input = {STDIN_FILENO, POLLIN, 0};
	struct publisher *publisher = NULL;
	struct error err;
	int rc = argc == 3 ? publisher_open(argv[1], &publisher, &err)
			   : error_set(&err, EINVAL, "usage: publish_clock RUN_DIR OFFSET_NS");

	if (rc < 0)
		return log_failure(rc, &err);
	for (unsigned tick = 0; poll(&input, 1, TICK_MS) == 0; tick++) {
		struct cross_stamp wall;

		publisher_throttle(publisher, SONDE_ACTION_REDUCE_BATCH, 0.87);
		if (tick % TICKS_PER_MODEL == 0)
			publish_time(publisher, atoll(argv[2]));
		cross_stamp_take(RING_WALL, 0, &wall);
		publisher_wall(publisher, wall.raw_ns, wall.ticks, wall.uncertainty_ns);
	}
	publisher_close(publisher);
	return EXIT_FINE;
}
