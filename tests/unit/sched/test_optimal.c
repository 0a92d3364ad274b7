/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The allocator against a search of every assignment, scored by the documented order of criteria.
 */
#include <math.h>

#include "model_host.h"
#include "seeded.h"

#define GPUS_MOST 4
#define NICS_MOST 4
#define CRITERIA 6
#define CASES 1500

struct puzzle {
	struct model_host host;
	struct demand demand;
	struct nic_state states[NICS_MOST];
	int channels[GPUS_MOST][NICS_MOST];
};

struct score {
	bool is_feasible;
	int64_t of[CRITERIA];
};

static struct topology_device *
add_anywhere(struct puzzle *puzzle, enum device_role role, struct seeded *random)
{
	struct topology_device *device =
		model_add(&puzzle->host, role, (int)seeded_below(random, 2),
			  seeded_chance(random, 0.2), (int)seeded_below(random, 3));

	while (device->switch_count > 0 && device->switch_count < 3 && seeded_chance(random, 0.4))
		device->switches[device->switch_count++] = (int)seeded_below(random, 2);
	return device;
}

static void
invent(struct puzzle *puzzle, struct seeded *random)
{
	size_t gpus = 1 + seeded_below(random, GPUS_MOST),
	       nics = 1 + seeded_below(random, NICS_MOST);

	memset(puzzle, 0, sizeof(*puzzle));
	for (size_t g = 0; g < gpus; g++)
		add_anywhere(puzzle, ROLE_GPU, random);
	for (size_t n = 0; n < nics; n++) {
		add_anywhere(puzzle, ROLE_FABRIC_NIC, random)->gbps =
			seeded_chance(random, 0.3) ? 200 : 400;
		puzzle->states[n] = (struct nic_state){
			.fitness = seeded_chance(random, 0.5) ? seeded_below(random, NIC_DOWN + 1)
							      : NIC_HEALTHY,
			.evidence = "invented",
			.leased_channels = seeded_chance(random, 0.3) ? seeded_below(random, 4) : 0,
			.utilization = seeded_chance(random, 0.2) ? 0.25 : 0,
		};
	}
	puzzle->demand = (struct demand){
		.gpus = (1U << gpus) - 1,
		.channels = 1 + (int)seeded_below(random, gpus == GPUS_MOST ? 2 : 3),
		.max_per_nic = (int)seeded_below(random, 6),
		.policy = seeded_below(random, 2),
		.reach = seeded_chance(random, 0.5) ? REACH_ANY : seeded_below(random, 2),
	};
}

static bool
in_reach(const struct puzzle *puzzle, size_t g, size_t n)
{
	const struct topology *host = &puzzle->host.topology;
	enum distance distance = topology_distance(host->gpus[g], host->nics[n]);

	for (size_t other = 0; puzzle->demand.reach == REACH_NEAREST && other < host->nic_count;
	     other++)
		if (topology_distance(host->gpus[g], host->nics[other]) < distance)
			return false;
	return puzzle->demand.reach != REACH_NUMA || distance != DISTANCE_SYS;
}

static struct score
score(const struct puzzle *puzzle)
{
	const struct topology *host = &puzzle->host.topology;
	int64_t degraded = 0, distance = 0, slow = 0, uneven = 0, hops = 0, bunched = 0;

	for (size_t n = 0; n < host->nic_count; n++) {
		const struct nic_state *state = &puzzle->states[n];
		int64_t total = 0, cap = puzzle->demand.max_per_nic;

		for (size_t g = 0; g < host->gpu_count; g++) {
			int64_t count = puzzle->channels[g][n];

			if (count > 0 && (state->fitness == NIC_DOWN || !in_reach(puzzle, g, n)))
				return (struct score){0};
			total += count;
			distance += count * topology_distance(host->gpus[g], host->nics[n]);
			hops += count * topology_switch_hops(host->gpus[g], host->nics[n]);
			bunched += count * count;
		}
		if (total > 0 && cap > 0 && total + state->leased_channels > cap)
			return (struct score){0};
		/* Far apart, to show that the allocator's 2 to 1 comes to the same. */
		degraded += state->fitness == NIC_DEGRADED ? 1000 * total : 0;
		degraded += state->fitness == NIC_UNKNOWN ? total : 0;
		hops += state->fitness == NIC_UNPROBED ? (2 * TOPOLOGY_SWITCHES_MAX + 2) * total
						       : 0;
		slow += host->nics[n]->gbps < 400 ? total : 0;
		total += state->leased_channels + lround(8 * state->utilization);
		uneven += total * total;
	}
	if (puzzle->demand.policy == POLICY_NEAREST)
		return (struct score){true, {degraded, distance, slow, uneven, hops, bunched}};
	return (struct score){true, {degraded, uneven, bunched, distance, slow, hops}};
}

static bool
is_better(struct score a, struct score b)
{
	for (size_t i = 0; a.is_feasible && b.is_feasible && i < CRITERIA; i++)
		if (a.of[i] != b.of[i])
			return a.of[i] < b.of[i];
	return a.is_feasible && !b.is_feasible;
}

static void
try_all(struct puzzle *puzzle, size_t g, size_t n, int left, struct score *best)
{
	const struct topology *host = &puzzle->host.topology;

	if (g == host->gpu_count) {
		struct score found = score(puzzle);

		*best = is_better(found, *best) ? found : *best;
	} else if (n + 1 == host->nic_count) {
		puzzle->channels[g][n] = left;
		try_all(puzzle, g + 1, 0, (int)puzzle->demand.channels, best);
	} else {
		for (int count = 0; count <= left; count++) {
			puzzle->channels[g][n] = count;
			try_all(puzzle, g, n + 1, left - count, best);
		}
	}
}

static struct score
score_reply(struct puzzle *puzzle, const json_t *reply)
{
	const json_t *gpu, *channel;
	size_t g, i;

	memset(puzzle->channels, 0, sizeof(puzzle->channels));
	cr_assert_eq(json_array_size(json_object_get(reply, "gpus")),
		     puzzle->host.topology.gpu_count);
	json_array_foreach(json_object_get(reply, "gpus"), g, gpu) {
		json_array_foreach(json_object_get(gpu, "channels"), i, channel)
			puzzle->channels[g][text_of(channel, "nic")[strlen("mlx5_")] - '0']++;
		cr_assert_eq(i, (size_t)puzzle->demand.channels);
	}
	return score(puzzle);
}

Test(allocate, is_as_good_as_brute_force_and_refuses_only_the_impossible)
{
	struct seeded random = seeded_start("allocate", 6);
	static struct puzzle puzzle;
	int refused = 0;

	for (int i = 0; i < CASES; i++) {
		struct score best = {0};

		invent(&puzzle, &random);
		try_all(&puzzle, 0, 0, (int)puzzle.demand.channels, &best);

		json_t *reply =
			allocate_dry_run(&puzzle.host.topology, &puzzle.demand, puzzle.states);

		cr_assert_eq(reply_is_error(reply), !best.is_feasible, "case %d", i);
		cr_assert(!best.is_feasible || !is_better(best, score_reply(&puzzle, reply)),
			  "case %d", i);
		refused += !best.is_feasible;
		json_decref(reply);
	}
	cr_assert(refused > CASES / 10 && refused < CASES * 3 / 4, "%d refused", refused);
}
