/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "host/topology.h"

/* What a job asks of a host's NICs. */

#define CHANNELS_MAX 256 /* for one GPU */
#define CHANNELS_PER_NIC_MAX 65536

enum policy {
	POLICY_NEAREST,
	POLICY_ROUND_ROBIN,
};

enum reach {
	REACH_NEAREST, /* the least distance that the GPU has to any fabric NIC */
	REACH_NUMA,
	REACH_ANY,
};

extern const char *const reach_names[];

struct demand {
	uint64_t gpus; /* a bit for each of the topology's */
	int64_t channels;
	int64_t max_per_nic; /* with those of other leases; 0: no cap */
	enum policy policy;
	enum reach reach;
	bool keep_degraded; /* avoid only NICs that are down */
};

/* What a lease stores of its demand, beside the GPUs' addresses. A retry must agree with it. */
extern const struct field demand_fields[];

/* A demand as a request gives it, before its GPUs are looked up. */
struct demand_request {
	struct demand demand;
	const json_t *gpus; /* NULL: all */
};

extern const struct field demand_request_fields[];

static inline bool
demand_has_gpu(const struct demand *demand, size_t gpu)
{
	return demand->gpus >> gpu & 1;
}

/* What an empty request means: four channels for each GPU, on the nearest NICs. */
struct demand demand_preset(const struct topology *topology);

/* From an `allocate` query. -ENODEV if the topology has no GPU or no fabric NIC. */
int demand_read(const json_t *request, const struct topology *topology, struct demand *demand,
		struct error *err);
