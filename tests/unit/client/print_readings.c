/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * print_readings RUN_DIR [COUNT [INTERVAL_US]] prints what libsonde.so says, a line a reading:
 *
 *     raw_before_ns raw_after_ns cluster_ns earliest_ns latest_ns state timescale_id action
 *
 * Each is the narrowest bracket of a few tries. With a count of 0 it reads once for each line of
 * its input. The action is -1 if there is no advice.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/nanotime.h"
#include "client/sonde.h"

#define TRIES 4

static void
print_reading(struct sonde *sonde)
{
	int64_t before_ns = 0, after_ns = INT64_MAX;
	struct sonde_time best = {0}, time;
	struct sonde_advice advice;

	for (int i = 0; i < TRIES; i++) {
		int64_t start_ns = clock_ns(CLOCK_MONOTONIC_RAW), end_ns;

		sonde_now(sonde, &time);
		end_ns = clock_ns(CLOCK_MONOTONIC_RAW);
		if (end_ns - start_ns < after_ns - before_ns) {
			before_ns = start_ns;
			after_ns = end_ns;
			best = time;
		}
	}
	printf("%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %s %016" PRIx64 " %d\n",
	       before_ns, after_ns, best.cluster_ns, best.earliest_ns, best.latest_ns,
	       sonde_state_name(best.state), best.timescale_id,
	       sonde_throttle(sonde, &advice) == 0 ? (int)advice.action : -1);
	fflush(stdout);
}

int
main(int argc, char **argv)
{
	long count = argc > 2 ? atol(argv[2]) : 1, interval_us = argc > 3 ? atol(argv[3]) : 0;
	struct sonde *sonde;
	char line[16];
	int rc = sonde_open(argv[1], &sonde);

	if (rc < 0) {
		fprintf(stderr, "print_readings: %s\n", sonde_strerror(rc));
		return EXIT_FAILED;
	}
	for (long i = 0; count ? i < count : fgets(line, sizeof(line), stdin) != NULL; i++) {
		if (i > 0)
			usleep(interval_us);
		print_reading(sonde);
	}
	sonde_close(sonde);
	return EXIT_FINE;
}
