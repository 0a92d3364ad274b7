/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Gives every GPU its channels on NICs at the least total cost, as a min-cost flow. The k-th
 * channel of a pair, or on a NIC, costs k steps more than the first, which is what spreads them.
 */

/* Wide enough to stack several criteria, each outweighing all those below it. */
typedef __int128 assignment_cost;

struct assignment_pair {
	bool allowed;
	assignment_cost cost; /* of its next channel; not negative */
	int channels;         /* the result */
};

struct assignment_nic {
	int room;             /* the most channels that it takes */
	assignment_cost cost; /* of its next channel */
	int channels;         /* the result */
};

struct assignment {
	size_t gpu_count, nic_count;
	int channels_per_gpu;
	assignment_cost pair_step, nic_step;
	struct assignment_pair *pairs; /* a row of nic_count for each GPU */
	struct assignment_nic *nics;
	uint64_t short_gpus; /* a bit for each */
};

/*
 * For up to TOPOLOGY_GPUS_MAX GPUs and TOPOLOGY_NICS_MAX NICs, whose results start at zero. If it
 * returns false, the GPUs marked short need more than the room on all the NICs that they may use.
 */
bool assignment_solve(struct assignment *assignment);
