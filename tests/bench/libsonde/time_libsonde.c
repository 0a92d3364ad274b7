/* SPDX-License-Identifier: BSD-3-Clause */
/* time_libsonde RUN_DIR prints "NAME NANOSECONDS" for each call and round, or fails if one does. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/nanotime.h"
#include "client/sonde.h"

#define STAMPS 1024
#define BLOCKS 32
#define PASSES 400
#define ROUNDS 21

static struct sonde *sonde;
static int64_t taken[SONDE_CLOCK_TSC + 1][BLOCKS * STAMPS];
static const int64_t *stamps; /* the block for this pass */
static struct sonde_time times[STAMPS];

/* Each makes STAMPS calls, and returns 0 if all succeed. */
static int
read_kernel_clock(enum sonde_clock clock UNUSED)
{
	struct timespec now;
	int rc = 0;

	for (int i = 0; i < STAMPS; i++)
		rc |= clock_gettime(CLOCK_REALTIME, &now);
	return rc;
}

static int
read_now(enum sonde_clock clock UNUSED)
{
	int rc = 0;

	for (int i = 0; i < STAMPS; i++)
		rc |= sonde_now(sonde, times);
	return rc;
}

static int
read_throttle(enum sonde_clock clock UNUSED)
{
	struct sonde_advice advice;
	int rc = 0;

	for (int i = 0; i < STAMPS; i++)
		rc |= sonde_throttle(sonde, &advice);
	return rc;
}

static int
convert_singly(enum sonde_clock clock)
{
	int rc = 0;

	for (int i = 0; i < STAMPS; i++)
		rc |= sonde_convert(sonde, clock, stamps[i], &times[i]);
	return rc;
}

static int
convert_by_call(enum sonde_clock clock)
{
	int rc = 0;

	for (int i = 0; i < STAMPS; i++)
		rc |= (sonde_convert)(sonde, clock, stamps[i], &times[i]);
	return rc;
}

static int
convert_batch(enum sonde_clock clock)
{
	return sonde_convert_batch(sonde, clock, stamps, STAMPS, times) != STAMPS;
}

/* No stamp lies in the same piece of history as the one before. */
static int
convert_scattered(enum sonde_clock clock)
{
	int rc = 0;

	for (int i = 0; i < STAMPS; i++)
		rc |= sonde_convert(sonde, clock, stamps[i] - i % 4 * 300 * NS_PER_MS, times);
	return rc;
}

static void
take_stamps(void)
{
	for (int i = 0; i < BLOCKS * STAMPS; i++) {
		while (i > 0 && clock_ns(CLOCK_MONOTONIC_RAW) < taken[0][i - 1] + 10 * NS_PER_US)
			continue;
		taken[SONDE_CLOCK_LOCAL][i] = clock_ns(CLOCK_MONOTONIC_RAW);
		taken[SONDE_CLOCK_WALL][i] = clock_ns(CLOCK_REALTIME);
#ifdef __x86_64__
		taken[SONDE_CLOCK_TSC][i] = __builtin_ia32_rdtsc();
#endif
	}
}

static const struct contender {
	const char *name;
	int (*run)(enum sonde_clock clock);
	enum sonde_clock clock;
	int passes;
} contenders[] = {
	{"clock_gettime", read_kernel_clock, 0, PASSES},
	{"now", read_now, 0, PASSES},
	{"throttle", read_throttle, 0, PASSES},
	{"single_local", convert_singly, SONDE_CLOCK_LOCAL, PASSES},
	{"single_wall", convert_singly, SONDE_CLOCK_WALL, PASSES},
	{"single_TSC", convert_singly, SONDE_CLOCK_TSC, PASSES},
	{"call_local", convert_by_call, SONDE_CLOCK_LOCAL, PASSES},
	{"batch_local", convert_batch, SONDE_CLOCK_LOCAL, PASSES},
	{"batch_wall", convert_batch, SONDE_CLOCK_WALL, PASSES},
	{"batch_TSC", convert_batch, SONDE_CLOCK_TSC, PASSES},
	{"scattered_local", convert_scattered, SONDE_CLOCK_LOCAL, PASSES / 10},
	{"scattered_wall", convert_scattered, SONDE_CLOCK_WALL, PASSES / 10},
};

int
main(int argc UNUSED, char **argv)
{
	int rc = sonde_open(argv[1], &sonde), has_tsc;

	if (rc < 0)
		return EXIT_FAILED;
	usleep(1500000); /* for some history */
	take_stamps();
	stamps = taken[SONDE_CLOCK_TSC];
	has_tsc = convert_batch(SONDE_CLOCK_TSC) == 0;

	for (size_t i = 0; rc == 0 && i < ROUNDS * ARRAY_SIZE(contenders); i++) {
		const struct contender *contender = &contenders[i % ARRAY_SIZE(contenders)];
		int64_t start_ns = clock_ns(CLOCK_MONOTONIC_RAW);

		if (contender->clock == SONDE_CLOCK_TSC && !has_tsc)
			continue;
		for (int pass = 0; pass < contender->passes; pass++) {
			stamps = &taken[contender->clock][pass % BLOCKS * STAMPS];
			rc |= contender->run(contender->clock);
		}
		printf("%s %f\n", contender->name,
		       (double)(clock_ns(CLOCK_MONOTONIC_RAW) - start_ns) / STAMPS /
			       contender->passes);
	}
	sonde_close(sonde);
	return rc == 0 ? EXIT_FINE : EXIT_FAILED;
}
