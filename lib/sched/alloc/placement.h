/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sched/alloc/allocate.h"
#include "sched/alloc/assignment.h"

/* One allocation while it is worked out and then put into words. Private to lib/alloc. */
struct placement {
	const struct topology *topology;
	const struct demand *demand;
	const struct nic_state *states;
	size_t gpu_indexes[TOPOLOGY_GPUS_MAX]; /* in the topology, for each row of the assignment */
	struct assignment assignment;
};

static inline const struct topology_device *
placement_gpu(const struct placement *placement, size_t row)
{
	return placement->topology->gpus[placement->gpu_indexes[row]];
}

static inline struct assignment_pair *
placement_row(const struct placement *placement, size_t row)
{
	return &placement->assignment.pairs[row * placement->assignment.nic_count];
}

/* The least distance from a GPU to any fabric NIC, fit or not. */
enum distance nearest_distance(const struct topology *topology, const struct topology_device *gpu);

/* The greatest distance that the demand allows a GPU. */
enum distance placement_reach(const struct placement *placement, size_t row);

/* How much a NIC that works is to be avoided: 0 not at all. */
int placement_uncertainty(const struct placement *placement, size_t nic);

json_t *placement_reply(const struct placement *placement);
json_t *placement_reasons(const struct placement *placement);
json_t *placement_refusal(const struct placement *placement);

/* The variables that steer a job, or one GPU's process, to the given NICs. */
json_t *job_environment(const struct topology_device *const *nics, size_t count);

/* A sentence on why no variable may steer a job to these NICs, or NULL if some may. */
json_t *job_environment_obstacle(const struct topology_device *const *nics, size_t count);

/* Where there is no obstacle, sentences on what job_environment() still leaves out. */
void job_environment_explain(const struct topology_device *const *nics, size_t count,
			     json_t *reasons);
