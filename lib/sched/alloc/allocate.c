/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/alloc/allocate.h"

#include <math.h>
#include <stdlib.h>

#include "base/request.h"
#include "sched/alloc/placement.h"

/* No sum of a criterion's costs around a cycle of the flow reaches the next criterion's unit. */
#define CRITERION_BITS 20
#define BURDEN_MAX (1 << 17)
/* More hops than any path has. */
#define UNPROBED_HOPS (2 * TOPOLOGY_SWITCHES_MAX + 2)
#define RANK(n) ((assignment_cost)1 << ((n)*CRITERION_BITS))

/* What one unit of each criterion costs. */
struct weights {
	assignment_cost uncertainty, distance, slowness, nic_channel, hop, pair_channel;
};

static const struct weights policy_weights[] = {
	[POLICY_NEAREST] = {.uncertainty = RANK(5),
			    .distance = RANK(4),
			    .slowness = RANK(3),
			    .nic_channel = RANK(2),
			    .hop = RANK(1),
			    .pair_channel = RANK(0)},
	[POLICY_ROUND_ROBIN] = {.uncertainty = RANK(5),
				.nic_channel = RANK(4),
				.pair_channel = RANK(3),
				.distance = RANK(2),
				.slowness = RANK(1),
				.hop = RANK(0)},
};

enum distance
nearest_distance(const struct topology *topology, const struct topology_device *gpu)
{
	enum distance least = DISTANCE_SYS;

	for (size_t nic = 0; nic < topology->nic_count; nic++)
		least = MIN(least, topology_distance(gpu, topology->nics[nic]));
	return least;
}

enum distance
placement_reach(const struct placement *placement, size_t row)
{
	if (placement->demand->reach == REACH_NEAREST)
		return nearest_distance(placement->topology, placement_gpu(placement, row));
	return placement->demand->reach == REACH_NUMA ? DISTANCE_NODE : DISTANCE_SYS;
}

/* In steps of about a fifth, so that links of nearly one speed are equals. */
static int
slowness(const struct topology_device *nic, double fastest_gbps)
{
	return nic->gbps > 0 ? (int)MIN(lround(4 * log2(fastest_gbps / nic->gbps)), 255) : 0;
}

int
placement_uncertainty(const struct placement *placement, size_t nic)
{
	enum nic_fitness fitness = placement->states[nic].fitness;

	if (placement->demand->keep_degraded)
		return 0;
	return fitness == NIC_DEGRADED ? 2 : fitness == NIC_UNKNOWN;
}

static void
price_nics(struct placement *placement, const struct weights *weights)
{
	const struct topology *topology = placement->topology;
	int64_t cap = placement->demand->max_per_nic;
	double fastest_gbps = 0;

	for (size_t n = 0; n < topology->nic_count; n++)
		fastest_gbps = MAX(fastest_gbps, topology->nics[n]->gbps);
	for (size_t n = 0; n < topology->nic_count; n++) {
		const struct nic_state *state = &placement->states[n];
		struct assignment_nic *nic = &placement->assignment.nics[n];
		/* Traffic weighs like the channels that it would take to make it. */
		int64_t burden = state->leased_channels +
				 lround(MIN(state->utilization, 1) * CHANNELS_PER_NIC_ADVISED);

		nic->room = cap > 0 ? (int)MAX(cap - state->leased_channels, 0) : INT32_MAX;
		/*
		 * Having no port only breaks ties. A daemon may probe one rail of eight, and a job
		 * that was kept to that one would be far worse off than without Sonde.
		 */
		nic->cost = weights->uncertainty * placement_uncertainty(placement, n) +
			    weights->hop * UNPROBED_HOPS * (state->fitness == NIC_UNPROBED) +
			    weights->slowness * slowness(topology->nics[n], fastest_gbps) +
			    weights->nic_channel * MIN(burden, BURDEN_MAX);
	}
}

static void
price_pairs(struct placement *placement, size_t row, const struct weights *weights)
{
	const struct topology_device *gpu = placement_gpu(placement, row);
	enum distance reach = placement_reach(placement, row);

	for (size_t n = 0; n < placement->topology->nic_count; n++) {
		const struct topology_device *nic = placement->topology->nics[n];
		enum distance distance = topology_distance(gpu, nic);

		placement_row(placement, row)[n] = (struct assignment_pair){
			.allowed = distance <= reach && placement->states[n].fitness != NIC_DOWN,
			.cost = weights->distance * distance +
				weights->hop * topology_switch_hops(gpu, nic),
		};
	}
}

json_t *
allocate(const struct topology *topology, const struct demand *demand,
	 const struct nic_state *states)
{
	const struct weights *weights = &policy_weights[demand->policy];
	struct assignment_nic nics[TOPOLOGY_NICS_MAX] = {0};
	struct placement placement = {.topology = topology, .demand = demand, .states = states};
	struct assignment *problem = &placement.assignment;
	json_t *reply;

	*problem = (struct assignment){
		.nic_count = topology->nic_count,
		.channels_per_gpu = (int)demand->channels,
		.pair_step = weights->pair_channel,
		.nic_step = weights->nic_channel,
		.pairs = calloc(topology->gpu_count * topology->nic_count, sizeof(*problem->pairs)),
		.nics = nics,
	};
	if (problem->pairs == NULL)
		return reply_error("busy", "out of memory");
	for (size_t gpu = 0; gpu < topology->gpu_count; gpu++)
		if (demand->gpus >> gpu & 1)
			placement.gpu_indexes[problem->gpu_count++] = gpu;
	price_nics(&placement, weights);
	for (size_t row = 0; row < problem->gpu_count; row++)
		price_pairs(&placement, row, weights);
	reply = assignment_solve(problem) ? placement_reply(&placement)
					  : placement_refusal(&placement);
	free(problem->pairs);
	return reply;
}
