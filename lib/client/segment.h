/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/utc.h"
#include "client/sonde.h"

/*
 * The layout of `clock.shm`, which docs/libsonde.md specifies. Raw times in it are those of the
 * initial time namespace.
 *
 * History lies in rings that are only appended to, so a reader never waits, not even for a writer
 * that was killed half way. Each entry ends in a check over its words and its number, which exposes
 * one that is torn, overwritten or damaged.
 */

#define SEGMENT_FILE "clock.shm"
#define SEGMENT_MAGIC "SONDESHM"
#define SEGMENT_VERSION 1
#define BOOT_ID_SIZE 48

enum ring_name {
	RING_MODELS,
	RING_WALL = SONDE_CLOCK_WALL,
	RING_TSC = SONDE_CLOCK_TSC,
	RING_UTC,
	RING_COUNT,
};

/* Cluster time for raw times from from_ns until before until_ns or the next model's from_ns. */
struct model {
	int64_t from_ns, until_ns;
	uint64_t state; /* enum sonde_state */
	uint64_t timescale_id;
	int64_t t_ns, cluster_ns, earliest_ns, latest_ns;
	double drift_ppb, drift_lo_ppb, drift_hi_ppb;
	double wander_ppb_per_s; /* of the two oscillators together */
	char reference[SONDE_NAME_SIZE];
};

/* A reading of another clock against the raw one. A run of them has no step between any two. */
struct cross_stamp {
	int64_t ticks, raw_ns;
	int32_t uncertainty_ns;
	int32_t miss_ns;    /* how far it lies off the line through the two before it */
	double ns_per_tick; /* since the cross-timestamp before it */
	uint64_t run_start; /* the number of its run's first cross-timestamp */
};

/* UTC for raw times from from_ns until before until_ns or the next entry's from_ns. */
struct utc_entry {
	int64_t from_ns, until_ns;
	struct utc_reading reading;
};

#define ENTRY_WORDS(type) (sizeof(type) / sizeof(uint64_t) + 1)
#define MODEL_SLOTS 2048
#define WALL_SLOTS 32768
#define TSC_SLOTS 4096

/* The throttle word holds, from its low end, the action, the utilisation and the expiry. */
#define THROTTLE_ACTION_MASK 0xf
#define THROTTLE_LOAD_SHIFT 4
#define THROTTLE_LOAD_FULL 10000
#define THROTTLE_LOAD_UNKNOWN 0xffff
#define THROTTLE_EXPIRY_SHIFT 20 /* it is CLOCK_MONOTONIC in ns, less these low bits */

struct segment {
	char magic[8];
	uint32_t version, size_bytes;
	char boot_id[BOOT_ID_SIZE];

	/* Starts at random and rises after each append: reads under one value may be kept. */
	_Atomic uint64_t generation;
	_Atomic uint64_t appended[RING_COUNT];
	uint64_t spare[3];

	_Atomic uint64_t throttle;
	uint64_t more_spare[15];

	_Atomic uint64_t models[MODEL_SLOTS * ENTRY_WORDS(struct model)];
	_Atomic uint64_t wall[WALL_SLOTS * ENTRY_WORDS(struct cross_stamp)];
	_Atomic uint64_t tsc[TSC_SLOTS * ENTRY_WORDS(struct cross_stamp)];

	/* The file may end here, unless size_bytes covers the rest. */
	_Atomic uint64_t utc[MODEL_SLOTS * ENTRY_WORDS(struct utc_entry)];
};

/*
 * Maps the file if it is a whole segment of this version and this boot. Fails with -EBADMSG,
 * -EPROTONOSUPPORT or -ESTALE if it is not.
 */
int segment_map(int fd, int protection, const char *boot_id, struct segment **segment);
void segment_unmap(const struct segment *segment);

/* Entries are numbered from 0. `entry` is a model, a cross_stamp or a utc_entry, by the ring. */
void segment_append(struct segment *segment, enum ring_name ring, const void *entry);
uint64_t segment_appended(const struct segment *segment, enum ring_name ring);
bool segment_read(const struct segment *segment, enum ring_name ring, uint64_t number, void *entry);

/* The lowest number that is worth reading in a ring that has had `appended` entries. */
uint64_t segment_oldest(enum ring_name ring, uint64_t appended);

/*
 * The last entry from `first` to `last` whose first field is at most `key`, or else `first`. It
 * checks no entry, so the caller must confirm the result.
 */
uint64_t segment_search(const struct segment *segment, enum ring_name ring, uint64_t first,
			uint64_t last, int64_t key);
