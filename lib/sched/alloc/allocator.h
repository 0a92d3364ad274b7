/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sched/alloc/job_share.h"
#include "sched/lease/lease.h"

/* A daemon's allocations: each is a lease, and counts against those that follow. */

/* Each leased channel is stored, so this bounds the memory and the disk that leases take. */
#define LEASED_CHANNELS_MAX 131072
#define LEASED_CHANNELS_FOR_ROOT 16384 /* the last of those */

struct allocator_settings {
	struct topology_settings topology;
	int64_t max_per_nic; /* 0: no cap */
	int64_t lease_ttl_ns;
};

extern const struct field allocator_options[];

/* Set the first three, and zero the rest. */
struct allocator {
	const struct allocator_settings *settings;
	struct topology *topology;
	struct leases *leases;
	struct nic_state states[TOPOLOGY_NICS_MAX]; /* for each fabric NIC */
	struct nic_list followed; /* a copy of the host's NICs, as the topology last saw them */
	uint32_t gpu_leases[TOPOLOGY_GPUS_MAX]; /* how many leases have each GPU */
};

/* What an `allocate` says of a job of several hosts. The daemon makes a job_share of it. */
struct job_request {
	const json_t *nodes; /* NULL if there is none */
	const char *name;    /* `job`, or else the owner; may be NULL */
	int64_t timeout_ms;
	bool keep_degraded, dry_run;
};

int job_request_read(const json_t *request, struct job_request *job, struct error *err);

/* False if the request will be refused or gets an earlier lease, whatever the job's rails are. */
bool allocator_needs_rails(const struct allocator *allocator, const json_t *request, uid_t uid);

/* The query `allocate`, and the table that reads it. `job` is NULL for one of a single host. */
extern const struct field allocate_fields[];
json_t *allocator_answer(struct allocator *allocator, const json_t *request,
			 const struct job_share *job, uid_t uid, int64_t now_ns);

/* The listener of the leases must pass every event on to this. */
void allocator_note_lease(struct allocator *allocator, const struct lease *lease,
			  enum lease_event event);

/*
 * Brings the health and load of each NIC up to date, as nic_states_assess() does. Rails may come
 * up, get an address or be renamed long after the start, so the topology follows the host's NICs
 * too.
 */
void allocator_assess(struct allocator *allocator, const struct nic_list *host,
		      struct probed_port *ports, size_t port_count);

/* Destroys the topology, and takes over another. NULL releases all that the allocator holds. */
void allocator_set_topology(struct allocator *allocator, struct topology *topology);

/* How many more channels a NIC takes under the cap or, with no cap, is advised to take. */
int64_t allocator_free_channels(const struct allocator *allocator, size_t nic);
