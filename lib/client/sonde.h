/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef SONDE_H
#define SONDE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Cluster time and throttle advice from this host's sonded, through shared memory. While the daemon
 * runs, reading takes no lock and makes no system call. A daemon that restarts is picked up.
 *
 * Calls return 0 or a negative errno. Threads may share a handle, and it survives fork(). Do not
 * use it from a signal handler.
 */
struct sonde;

enum sonde_state {
	SONDE_NO_TIME,   /* -ENODATA: the daemon is not in sync yet, or was cut off for too long */
	SONDE_IN_SYNC,   /* 0 */
	SONDE_HOLDOVER,  /* 0: the reference is out of reach, so the interval is widening */
	SONDE_STALE,     /* -ESTALE: the daemon is or was not running */
	SONDE_NOT_PLACED /* -ERANGE: the stamp is too old, in the future, or was read twice */
};

/* The truth lies from earliest_ns to latest_ns. When a call fails, all but `state` is 0. */
struct sonde_time {
	int64_t cluster_ns, earliest_ns, latest_ns;
	uint64_t timescale_id; /* times compare exactly only within one timescale */
	enum sonde_state state;
};

enum sonde_clock {
	SONDE_CLOCK_LOCAL, /* CLOCK_MONOTONIC_RAW in nanoseconds, as the caller reads it */
	SONDE_CLOCK_WALL,  /* CLOCK_REALTIME in nanoseconds */
	SONDE_CLOCK_TSC    /* RDTSC; never placed unless the kernel itself keeps time by it */
};

/* A reading of one of those clocks. The truth lies from `earliest` to `latest`. */
struct sonde_stamp {
	int64_t stamp, earliest, latest;
	uint64_t timescale_id;
	enum sonde_state state;
};

/* Unix time, by the wall clocks of most hosts. The truth lies from earliest_ns to latest_ns. */
struct sonde_utc {
	int64_t utc_ns, earliest_ns, latest_ns;
};

struct sonde_wake {
	int64_t late_ns; /* time.cluster_ns less the instant that was waited for */
	struct sonde_time time;
};

enum sonde_action {
	SONDE_ACTION_NONE,
	SONDE_ACTION_REDUCE_BATCH,
	SONDE_ACTION_DELAY_LAUNCH,
	SONDE_ACTION_FALLBACK_CPU
};

struct sonde_advice {
	enum sonde_action action;
	double utilization; /* of the busiest resource, where 1 is full; NAN if unknown */
};

#define SONDE_NAME_SIZE 64

/* Spares the jump through the procedure linkage table, which is a good part of a call. */
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 6
#define SONDE_DIRECT __attribute__((noplt))
#else
#define SONDE_DIRECT
#endif

/* `run_dir` is the daemon's run folder. NULL means $SONDE_DIR, or else /run/sonde. */
int sonde_open(const char *run_dir, struct sonde **opened);

/* NULL is allowed. */
void sonde_close(struct sonde *sonde);

/* cluster_ns never goes back within a thread and timescale. */
SONDE_DIRECT int sonde_now(struct sonde *sonde, struct sonde_time *time);

/* Converts a stamp of the last five minutes. `state` is what it was when the stamp was taken. */
SONDE_DIRECT int sonde_convert(struct sonde *sonde, enum sonde_clock clock, int64_t stamp,
			       struct sonde_time *time);

/* Fills every one of `times`, and returns how many hold a time. Stamps in order are fastest. */
size_t sonde_convert_batch(struct sonde *sonde, enum sonde_clock clock, const int64_t *stamps,
			   size_t count, struct sonde_time *times);

/*
 * What a clock read, or will read, at a cluster time from five minutes ago to a day ahead. The wall
 * clock is assumed not to be set before then.
 */
int sonde_convert_back(struct sonde *sonde, enum sonde_clock clock, int64_t cluster_ns,
		       struct sonde_stamp *stamp);

/*
 * Sleeps, and spins for the last millisecond, until sonde_now() reaches cluster_ns. Fails if there
 * is no time when it is called or at that instant, and with -EINTR if a signal handler ends a
 * sleep.
 */
int sonde_wait_until(struct sonde *sonde, int64_t cluster_ns, struct sonde_wake *wake);

/* UTC now, and at a cluster time of the last five minutes. -ENOMSG if the fleet does not know. */
int sonde_utc_now(struct sonde *sonde, struct sonde_utc *utc);
int sonde_utc_at(struct sonde *sonde, int64_t cluster_ns, struct sonde_utc *utc);

/*
 * The node that holds cluster time now, and the id of its timescale. A name that does not fit
 * loses its domain, and then its end.
 */
int sonde_reference(struct sonde *sonde, char name[SONDE_NAME_SIZE], uint64_t *timescale_id);

/* On failure the advice is SONDE_ACTION_NONE with an unknown utilisation. */
int sonde_throttle(struct sonde *sonde, struct sonde_advice *advice);

/* "no_time", "in_sync", "holdover", "stale" or "not_placed". */
const char *sonde_state_name(enum sonde_state state);

/* The cause and the remedy for any result of these calls. */
const char *sonde_strerror(int result);

#ifdef __GNUC__
#include "sonde_inline.h"
#endif

#ifdef __cplusplus
}
#endif

#endif
