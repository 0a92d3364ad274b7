/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sched/alloc/allocate.h"
#include "sched/lease/lease.h"

/* A daemon's allocations: each is a lease, and counts against those that follow. */

/* Each is stored, so this bounds the memory and the disk that leases take. */
#define LEASED_CHANNELS_MAX 131072
#define LEASED_CHANNELS_FOR_ROOT 16384 /* the last of those */

struct allocator_settings {
	struct topology_settings topology;
	int64_t max_per_nic; /* 0: no cap */
	int64_t lease_ttl_ns;
};

extern const struct field allocator_options[];

struct allocator {
	const struct allocator_settings *settings;
	const struct topology *topology;
	struct leases *leases;
	/* One for each fabric NIC. The owner keeps all but leased_channels up to date. */
	struct nic_state states[TOPOLOGY_NICS_MAX];
};

/* The query `allocate`. */
json_t *allocator_answer(struct allocator *allocator, const json_t *request, uid_t uid,
			 int64_t now_ns);

/* The listener of the leases must pass every event on to this. */
void allocator_note_lease(struct allocator *allocator, const struct lease *lease,
			  enum lease_event event);

/* After the topology's fabric NICs have changed. It forgets their health. */
void allocator_note_topology(struct allocator *allocator);

/* How many more channels a NIC takes under the cap or, with no cap, is advised to take. */
int64_t allocator_free_channels(const struct allocator *allocator, size_t nic);
