/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * act_at RUN_DIR FIRST_NS PERIOD_NS COUNT acts at COUNT instants of cluster time, by each way of
 * waiting in turn. It prints the way, and CLOCK_MONOTONIC_RAW when it acted.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "base/nanotime.h"
#include "client/sonde.h"

/* The peer at its best: the exact wall time, and a timer without slack. */
static int
sleep_on_wall_clock(struct sonde *sonde, int64_t cluster_ns)
{
	struct sonde_stamp wall;
	int rc = sonde_convert_back(sonde, SONDE_CLOCK_WALL, cluster_ns, &wall);
	struct timespec due = ns_timespec(wall.stamp);

	prctl(PR_SET_TIMERSLACK, 1);
	return rc < 0 ? rc : -clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &due, NULL);
}

int
main(int argc, char **argv)
{
	struct sonde *sonde = NULL;
	int rc = argc == 5 ? sonde_open(argv[1], &sonde) : -EINVAL;

	for (int64_t i = 0; rc == 0 && i < atoll(argv[4]); i++) {
		int64_t cluster_ns = atoll(argv[2]) + i * atoll(argv[3]), acted_ns;
		struct sonde_wake wake;

		rc = i % 2 == 0 ? sonde_wait_until(sonde, cluster_ns, &wake)
				: sleep_on_wall_clock(sonde, cluster_ns);
		acted_ns = clock_ns(CLOCK_MONOTONIC_RAW);
		prctl(PR_SET_TIMERSLACK, 0);
		printf("%s %" PRId64 "\n", i % 2 == 0 ? "sonde_wait_until" : "clock_nanosleep",
		       acted_ns);
	}
	if (rc < 0)
		fprintf(stderr, "%s\n", sonde_strerror(rc));
	sonde_close(sonde);
	return rc < 0;
}
