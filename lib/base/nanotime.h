/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "base/errors.h"

/* Times and durations are 64-bit integer nanoseconds. Only small differences become floats. */
#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)
#define TIME_NEVER INT64_MAX

/* Returned by value, to be used within one expression: duration_text(gap_ns).text */
struct time_text {
	char text[48];
};

static inline int64_t
timespec_ns(const struct timespec *ts)
{
	return ts->tv_sec * NS_PER_S + ts->tv_nsec;
}

static inline struct timespec
ns_timespec(int64_t ns)
{
	return (struct timespec){.tv_sec = ns / NS_PER_S, .tv_nsec = ns % NS_PER_S};
}

static inline int64_t
clock_ns(clockid_t clock)
{
	struct timespec ts;

	clock_gettime(clock, &ts);
	return timespec_ns(&ts);
}

/* Reads "800us", "1.5 ms", "-4s", "2m", "1h", "7d" or "0". Any other number needs its unit. */
int duration_parse(const char *text, int64_t *ns, struct error *err);

/* Exact, in the form that duration_parse() reads. */
struct time_text duration_text(int64_t ns);

/* RFC 3339 in UTC, with nine decimals. */
struct time_text unix_time_text(int64_t unix_ns);

/*
 * Reads "now", a time ago ("10m" or "-10m"), Unix seconds or nanoseconds, or a date and time as in
 * RFC 3339, which is local time if it has no zone.
 */
int unix_time_parse(const char *text, int64_t now_ns, int64_t *unix_ns, struct error *err);

/* Whether unix_time_parse() counts this text from now_ns. */
bool unix_time_is_relative(const char *text);
