/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/alloc/allocate.h"

#include <glib.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "sched/alloc/assignment.h"
#include "sched/alloc/plural.h"

/* Wide enough that one criterion's costs, summed round any cycle, stay below the next's unit. */
#define CRITERION_BITS 20
#define BURDEN_MAX (1 << 17)
/* More hops than any path has. */
#define UNPROBED_HOPS (2 * TOPOLOGY_SWITCHES_MAX + 2)
#define RANK(n) ((assignment_cost)1 << ((n)*CRITERION_BITS))

/* What one unit of each criterion costs. */
struct weights {
	assignment_cost penalty, distance, slowness, nic_channel, hop, pair_channel;
};

static const struct weights policy_weights[] = {
	[POLICY_NEAREST] = {.penalty = RANK(5),
			    .distance = RANK(4),
			    .slowness = RANK(3),
			    .nic_channel = RANK(2),
			    .hop = RANK(1),
			    .pair_channel = RANK(0)},
	[POLICY_ROUND_ROBIN] = {.penalty = RANK(5),
				.nic_channel = RANK(4),
				.pair_channel = RANK(3),
				.distance = RANK(2),
				.slowness = RANK(1),
				.hop = RANK(0)},
};

enum distance
nearest_distance(const struct topology *topology, size_t gpu)
{
	enum distance least = DISTANCE_SYS;

	for (size_t n = 0; n < topology->nic_count; n++)
		least = MIN(least, topology_distance(topology->gpus[gpu], topology->nics[n]));
	return least;
}

/* The greatest distance that the demand allows a GPU. */
static enum distance
reach_of(const struct grant *grant, size_t gpu)
{
	if (grant->demand.reach == REACH_NEAREST)
		return nearest_distance(grant->topology, gpu);
	return grant->demand.reach == REACH_NUMA ? DISTANCE_NODE : DISTANCE_SYS;
}

int
nic_penalty(const struct demand *demand, const struct nic_state *state)
{
	if (state->fitness == NIC_DOWN)
		return 3;
	if (demand->keep_degraded)
		return 0;
	return state->fitness == NIC_DEGRADED ? 2 : state->fitness == NIC_UNKNOWN;
}

/* In steps of about a fifth, so that links of nearly one speed are equals. */
static int
slowness(const struct topology_device *nic, double fastest_gbps)
{
	return nic->gbps > 0 ? (int)MIN(lround(4 * log2(fastest_gbps / nic->gbps)), 255) : 0;
}

static void
price_nics(const struct grant *grant, const struct weights *weights, struct assignment_nic *nics)
{
	const struct topology *topology = grant->topology;
	int64_t cap = grant->demand.max_per_nic;
	double fastest_gbps = 0;

	for (size_t n = 0; n < topology->nic_count; n++)
		fastest_gbps = MAX(fastest_gbps, topology->nics[n]->gbps);
	for (size_t n = 0; n < topology->nic_count; n++) {
		const struct nic_state *state = &grant->states[n];
		/* Traffic weighs like the channels that it would take to make it. */
		int64_t burden = state->leased_channels +
				 lround(MIN(state->utilization, 1) * CHANNELS_PER_NIC_ADVISED);

		nics[n].room = cap > 0 ? (int)MAX(cap - state->leased_channels, 0) : INT32_MAX;
		/*
		 * Having no port only breaks ties. A daemon may probe one rail of eight, and a job
		 * that was kept to that one would be far worse off than without Sonde.
		 */
		nics[n].cost = weights->penalty * nic_penalty(&grant->demand, state) +
			       weights->hop * UNPROBED_HOPS * (state->fitness == NIC_UNPROBED) +
			       weights->slowness * slowness(topology->nics[n], fastest_gbps) +
			       weights->nic_channel * MIN(burden, BURDEN_MAX);
	}
}

static void
price_pairs(const struct grant *grant, size_t gpu, const struct weights *weights,
	    struct assignment_pair *row)
{
	const struct topology_device *from = grant->topology->gpus[gpu];
	enum distance reach = reach_of(grant, gpu);

	for (size_t n = 0; n < grant->topology->nic_count; n++) {
		const struct topology_device *nic = grant->topology->nics[n];
		enum distance distance = topology_distance(from, nic);

		row[n] = (struct assignment_pair){
			.allowed = distance <= reach && nic_is_usable(&grant->states[n]),
			.cost = weights->distance * distance +
				weights->hop * topology_switch_hops(from, nic),
		};
	}
}

/* Some GPUs, and what the NICs that they reach have to offer. */
struct shortage {
	int64_t gpus, nics, nics_down, room;
	char gpu_list[4 * TOPOLOGY_GPUS_MAX];
};

/* `rows` has a bit for each row of the assignment, and `gpus` gives each row's GPU. */
static struct shortage
measure_shortage(const struct grant *grant, const struct assignment *problem, const size_t *gpus,
		 uint64_t rows)
{
	const struct topology *topology = grant->topology;
	bool reached[TOPOLOGY_NICS_MAX] = {0};
	struct shortage shortage = {0};
	char *end = shortage.gpu_list;

	for (size_t row = 0; row < problem->gpu_count; row++) {
		enum distance reach = reach_of(grant, gpus[row]);

		if (!(rows >> row & 1))
			continue;
		end += sprintf(end, "%s%zu", shortage.gpus++ > 0 ? "," : "", gpus[row]);
		for (size_t n = 0; n < topology->nic_count; n++)
			reached[n] |= topology_distance(topology->gpus[gpus[row]],
							topology->nics[n]) <= reach;
	}
	for (size_t n = 0; n < topology->nic_count; n++) {
		if (reached[n] && !nic_is_usable(&grant->states[n])) {
			shortage.nics_down++;
		} else if (reached[n]) {
			shortage.nics++;
			shortage.room += problem->nics[n].room;
		}
	}
	return shortage;
}

static int
refuse(const struct grant *grant, const struct assignment *problem, const size_t *gpus,
       struct error *err)
{
	const struct demand *demand = &grant->demand;
	struct shortage found = measure_shortage(grant, problem, gpus, UINT64_MAX);
	const char *widen = demand->reach == REACH_ANY ? "" : "widen the reach, ";
	char leased[64] = "", down[64] = "";

	/* The sum over the whole job is the easiest to follow, where it shows the shortage. */
	if (found.room >= found.gpus * demand->channels)
		found = measure_shortage(grant, problem, gpus, problem->short_gpus);
	if (found.nics_down > 0)
		snprintf(down, sizeof(down), " (%" PRId64 " down)", found.nics_down);
	if (found.nics == 0)
		return error_set(err, ENOSPC,
				 "GPU%s %s: no working NIC is within reach \"%s\"%s; %smend the "
				 "NICs or choose other GPUs",
				 plural(found.gpus), found.gpu_list, reach_names[demand->reach],
				 down, widen);
	if (found.room < found.nics * demand->max_per_nic)
		snprintf(leased, sizeof(leased), " - %" PRId64 " leased",
			 found.nics * demand->max_per_nic - found.room);
	return error_set(err, ENOSPC,
			 "%" PRId64 " GPU%s (%s) x %" PRId64 " channel%s = %" PRId64
			 " needed, but %" PRId64 " NIC%s in reach%s x a cap of %" PRId64
			 "%s = %" PRId64 " free; %sraise the cap or ask for fewer channels",
			 found.gpus, plural(found.gpus), found.gpu_list, demand->channels,
			 plural(demand->channels), found.gpus * demand->channels, found.nics,
			 plural(found.nics), down, demand->max_per_nic, leased, found.room, widen);
}

int
allocate(const struct topology *topology, const struct demand *demand,
	 const struct nic_state *states, struct grant *grant, struct error *err)
{
	const struct weights *weights = &policy_weights[demand->policy];
	size_t nic_count = topology->nic_count, gpus[TOPOLOGY_GPUS_MAX] = {0};
	struct assignment_nic nics[TOPOLOGY_NICS_MAX] = {0};
	g_autofree struct assignment_pair *pairs =
		g_new(struct assignment_pair, topology->gpu_count * nic_count + 1);
	struct assignment problem = {
		.nic_count = nic_count,
		.channels_per_gpu = (int)demand->channels,
		.pair_step = weights->pair_channel,
		.nic_step = weights->nic_channel,
		.pairs = pairs,
		.nics = nics,
	};

	grant->topology = topology;
	grant->demand = *demand;
	memcpy(grant->states, states, nic_count * sizeof(*states));
	memset(grant->channels, 0, topology->gpu_count * sizeof(grant->channels[0]));
	price_nics(grant, weights, nics);
	for (size_t gpu = 0; gpu < topology->gpu_count; gpu++) {
		if (demand_has_gpu(demand, gpu)) {
			price_pairs(grant, gpu, weights, &pairs[problem.gpu_count * nic_count]);
			gpus[problem.gpu_count++] = gpu;
		}
	}
	if (!assignment_solve(&problem))
		return refuse(grant, &problem, gpus, err);
	for (size_t n = 0; n < nic_count; n++) {
		struct granted_nic *nic = &grant->nics[n];

		memcpy(nic->name, topology->nics[n]->name, sizeof(nic->name));
		memcpy(nic->pci, topology->nics[n]->pci, sizeof(nic->pci));
		memcpy(nic->netdev, topology->nics[n]->netdev, sizeof(nic->netdev));
		memcpy(nic->rdma, topology->nics[n]->rdma, sizeof(nic->rdma));
		nic->channels = nics[n].channels;
		for (size_t row = 0; row < problem.gpu_count; row++)
			grant->channels[gpus[row]][n] = pairs[row * nic_count + n].channels;
	}
	return 0;
}
