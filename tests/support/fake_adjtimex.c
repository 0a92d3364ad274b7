/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * For LD_PRELOAD: a fake of the kernel's NTP state, which never calls the real adjtimex(). The file
 * $SONDE_FAKE_NTP holds the status bits, maxerror in us, and how many ns the wall clock is to seem
 * ahead of the real one. Without the file, the call is refused as by a seccomp filter.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/timex.h>
#include <time.h>

int
adjtimex(struct timex *ntx)
{
	FILE *file = fopen(getenv("SONDE_FAKE_NTP") ?: "", "re");
	char line[100] = "", *rest = line;
	struct timespec now;
	long long wall_ns;

	/* Sonde never steers a clock. */
	if (ntx->modes != 0)
		abort();
	if (file == NULL) {
		errno = EPERM;
		return -1;
	}
	if (fgets(line, sizeof(line), file) == NULL)
		abort();
	fclose(file);
	*ntx = (struct timex){0};
	ntx->status = (int)strtol(rest, &rest, 10);
	ntx->maxerror = strtol(rest, &rest, 10);
	clock_gettime(CLOCK_REALTIME, &now);
	wall_ns = now.tv_sec * 1000000000LL + now.tv_nsec + strtoll(rest, NULL, 10);
	ntx->time = (struct timeval){wall_ns / 1000000000, wall_ns % 1000000000 / 1000};
	return ntx->status & STA_UNSYNC ? TIME_ERROR : TIME_OK;
}
