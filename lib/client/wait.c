/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/nanotime.h"
#include "client/sonde.h"

/* A sleep may overrun by the timer's slack and a CPU's waking, so the last of the way is spun. */
#define SPIN_NS NS_PER_MS
/* Between sleeps it sees new estimates, and whether cluster time has stepped. */
#define SLEEP_MAX_NS (250 * NS_PER_MS)

int
sonde_wait_until(struct sonde *sonde, int64_t cluster_ns, struct sonde_wake *wake)
{
	int64_t known_raw_ns = 0, known_left_ns = 0;

	wake->late_ns = 0;
	if (cluster_ns < 0) {
		wake->time = (struct sonde_time){.state = SONDE_NOT_PLACED};
		return -ERANGE;
	}
	for (;;) {
		int rc = sonde_now(sonde, &wake->time);
		int64_t left_ns = cluster_ns - wake->time.cluster_ns;

		if (rc == 0 && left_ns <= 0) {
			wake->late_ns = -left_ns;
			return 0;
		}
		if (rc == 0 && left_ns <= SPIN_NS)
			continue;
		if (rc == 0) {
			known_raw_ns = clock_ns(CLOCK_MONOTONIC_RAW);
			known_left_ns = left_ns;
		} else {
			/* A daemon that restarts may have the time again before it is needed. */
			left_ns = known_left_ns - (clock_ns(CLOCK_MONOTONIC_RAW) - known_raw_ns);
			if (left_ns <= SPIN_NS)
				return rc;
		}
		/* The clock that it sleeps by may be slewed by a tenth. */
		struct timespec nap = ns_timespec(MIN((left_ns - SPIN_NS) / 8 * 7, SLEEP_MAX_NS));

		if (nanosleep(&nap, NULL) < 0) {
			wake->time = (struct sonde_time){.state = wake->time.state};
			return -EINTR;
		}
	}
}
