/* SPDX-License-Identifier: BSD-3-Clause */
#include "model_fleet.h"
#include "sched/place/place.h"
#include "sched/place/rail_choice.h"
#include "seeded.h"

static struct model_fleet fleet;
static json_t *reply;

static void
tear_down(void)
{
	model_clear(&fleet);
	json_decref(reply);
}

TestSuite(place, .fini = tear_down);

static json_t *
place(int64_t hosts, bool allow_degraded)
{
	struct fleet_facts facts = model_facts(&fleet);

	json_decref(reply);
	return reply = place_job(&facts, &(struct place_request){hosts, allow_degraded});
}

#define SMALL 10

/* What was planted, as masks of rails. */
struct truth {
	unsigned int usable[SMALL], parted[SMALL][SMALL], exposed[SMALL];
};

static struct truth
plant(struct seeded *random, bool allow_degraded)
{
	unsigned int hosts = 2 + seeded_below(random, SMALL - 1),
		     rails = 1 + seeded_below(random, 4);
	unsigned int leaves = 1 + seeded_below(random, 5);
	double ailing = seeded_uniform(random, 0, 0.3);
	struct truth truth = {0};

	model_start(&fleet, hosts, rails, 1);
	for (unsigned int i = 0; i < leaves; i++)
		fleet.pod_of[i] = seeded_below(random, MODEL_PODS);
	for (unsigned int i = 0; i < hosts; i++) {
		struct model_member *host = &fleet.hosts[i];

		host->leaf = seeded_below(random, leaves);
		host->is_leased = seeded_chance(random, 0.05);
		host->is_silent = seeded_chance(random, 0.05);
		host->rail_count -= rails > 1 && seeded_chance(random, ailing);
		for (unsigned int rail = 0; rail < host->rail_count; rail++) {
			if (seeded_chance(random, ailing / 2))
				host->health[rail] = seeded_below(random, PORT_DOWN + 1);
			if (seeded_chance(random, ailing / 8))
				model_fault(&fleet, "lossy", "port", model_port(i, rail));
			else if (host->health[rail] == PORT_HEALTHY)
				truth.usable[i] |= 1U << rail;
		}
		if (host->is_leased || host->is_silent ||
		    (!allow_degraded && truth.usable[i] != (1U << host->rail_count) - 1))
			truth.usable[i] = 0;
	}
	for (uint64_t left = seeded_below(random, 9); left > 0; left--) {
		unsigned int a = seeded_below(random, hosts), rail = seeded_below(random, rails);
		unsigned int b = seeded_below(random, hosts - 1), leaf = fleet.hosts[a].leaf;

		b += b >= a;
		if (seeded_chance(random, 0.6)) {
			model_part(&fleet, a, b, rail);
			truth.parted[a][b] |= 1U << rail;
		} else if (seeded_chance(random, 0.7)) {
			model_spoil_uplink(&fleet, leaf, rail);
			truth.exposed[leaf] |= 1U << rail;
		} else {
			if (seeded_chance(random, 0.5)) {
				model_cut_off(&fleet, leaf, rail);
			} else {
				model_kill_uplink(&fleet, leaf, rail);
				truth.exposed[leaf] |= 1U << rail;
			}
			for (a = 0; a < hosts; a++)
				for (b = 0; b < hosts; b++)
					if (fleet.hosts[a].leaf == leaf &&
					    fleet.hosts[b].leaf != leaf)
						truth.parted[a][b] |= 1U << rail;
		}
	}
	return truth;
}

/* Higher is better, and 0 will not do. */
static int
score(const struct truth *truth, unsigned int set, unsigned int *rails)
{
	unsigned int leaves = 0, exposed = 0;

	*rails = ~0U;
	for (unsigned int a = 0; a < fleet.host_count; a++) {
		if (!(set >> a & 1))
			continue;
		*rails &= truth->usable[a];
		leaves |= 1U << fleet.hosts[a].leaf;
		for (unsigned int b = 0; b < fleet.host_count; b++)
			*rails &= set >> b & 1 ? ~truth->parted[a][b] : ~0U;
	}
	for (unsigned int leaf = 0; __builtin_popcount(leaves) > 1 && leaf < SMALL; leaf++)
		exposed += (leaves >> leaf & 1) && (truth->exposed[leaf] & *rails);
	if (*rails == 0)
		return 0;
	return 1000 * __builtin_popcount(*rails) - 20 * (int)exposed - __builtin_popcount(leaves);
}

static unsigned int
mask_of(const char *key, size_t prefix_bytes)
{
	unsigned int mask = 0;
	const json_t *name;
	size_t i;

	json_array_foreach(json_object_get(reply, key), i, name)
		mask |= 1U << strtoul(json_string_value(name) + prefix_bytes, NULL, 10);
	return mask;
}

/* Of the rails that a set can use, those that `alloc --nodes` gives to its job. */
static unsigned int
rails_allocated(unsigned int set, unsigned int usable)
{
	struct fleet_facts facts = model_facts(&fleet);
	struct host_news hosts[SMALL];
	size_t count = 0, i;
	const json_t *entry;

	for (i = 0; i < facts.host_count; i++)
		if (set >> i & 1)
			hosts[count++] = facts.hosts[i];
	facts.hosts = hosts;
	facts.host_count = count;

	json_auto_t *choice = choose_rails(&facts, 1, false);

	json_array_foreach(json_object_get(choice, "rails"), i, entry)
		if (text_of(entry, "left_out")[0] != '\0')
			usable &= ~(1U << strtoul(text_of(entry, "rail"), NULL, 10));
	return usable;
}

Test(place, no_set_is_better_than_the_one_it_gives_and_it_refuses_only_if_there_is_none)
{
	struct seeded random = seeded_start("place", 20);
	unsigned int placed = 0, refused = 0, warned = 0;

	for (int trial = 0; trial < 4000; trial++) {
		bool allow_degraded = trial % 2;
		struct truth truth = plant(&random, allow_degraded);
		int wanted = 1 + (int)seeded_below(&random, fleet.host_count), best = 0;
		unsigned int rails;

		for (unsigned int set = 1; set < 1U << fleet.host_count; set++)
			if (__builtin_popcount(set) == wanted)
				best = MAX(best, score(&truth, set, &rails));
		place(wanted, allow_degraded);
		if (best == 0) {
			refused += text_is(reply, "code", "no_placement");
			continue;
		}
		if (score(&truth, mask_of("nodes", 1), &rails) != best ||
		    rails_allocated(mask_of("nodes", 1), rails) != mask_of("rails", 0) ||
		    mask_of("rails", 0) == 0 || __builtin_popcount(mask_of("nodes", 1)) != wanted ||
		    !flag_of(reply, "optimal"))
			cr_assert_fail("trial %d: %d is possible; %s", trial, best,
				       json_dumps(reply, 0));
		placed++;
		warned += json_array_size(json_object_get(reply, "warnings")) > 0;
	}
	cr_assert_eq(placed + refused, 4000);
	cr_assert(placed > 1000 && refused > 500 && warned > 100, "%u %u %u", placed, refused,
		  warned);
}

Test(place, it_takes_the_leaf_that_fits_best_and_then_one_pod)
{
	model_start(&fleet, 16, 2, 4);
	fleet.pod_of[1] = fleet.pod_of[3] = 1;
	fleet.hosts[8].is_leased = true;
	assert_says(place(3, false), "nodes", "['n9','n10','n11']");
	assert_says(reply, "reasons", "they lie under one leaf, s8");
	assert_says(place(8, false), "nodes", "['n4','n5','n6','n7','n12','n13','n14','n15']");
}

Test(place, it_keeps_away_from_a_faulty_link_or_says_that_it_cannot)
{
	model_start(&fleet, 12, 2, 4);
	model_spoil_uplink(&fleet, 0, 1);
	assert_says(place(8, false), "leaves", "['s4','s8']");
	assert_says(reply, "reasons", "they keep away from this fault: lossy: fault 0");
	assert_says(place(9, false), "warnings", "may cross this fault: lossy: fault 0");
	assert_says(reply, "rails", "['0']");
	assert_says(reply, "reasons", "sonde alloc --nodes leaves out rail 1: a fault parts");

	model_start(&fleet, 16, 2, 4);
	fleet.pod_of[2] = fleet.pod_of[3] = 1;
	model_fault(&fleet, "lossy", "switch",
		    OBJECT({"switch", phrase("s%u", model_spine(&fleet, 0, 1))}));
	assert_says(place(8, false), "leaves", "['s8','s12']");
}

Test(place, a_leaf_is_cut_off_only_once_all_its_uplinks_are_dead)
{
	model_start(&fleet, 8, 1, 4);
	fleet.has_twin_uplinks = true;
	model_kill_uplink(&fleet, 0, 0);
	assert_says(place(8, false), "warnings", "may cross this fault: dead: fault 0");
	model_kill_uplink(&fleet, 0, 0);
	assert_says(place(8, false), "error", "no 8 of them can all talk");
}

Test(place, it_says_what_is_lacking)
{
	model_start(&fleet, 8, 2, 4);
	fleet.hosts[0].is_leased = fleet.hosts[1].is_leased = fleet.hosts[2].is_silent = true;
	fleet.hosts[3].health[0] = fleet.hosts[4].health[1] = PORT_DOWN;
	cr_assert_str_eq(text_of(place(4, false), "error"),
			 "4 hosts are wanted, but only 3 of 8 are healthy and free; "
			 "2 hosts hold leases: n[0-1]; 2 hosts are degraded: n[3-4]; "
			 "1 host is not heard: n2; "
			 "--allow-degraded also takes hosts that have lost some of their rails");
	cr_assert_eq(json_array_size(json_object_get(place(4, true), "rails")), 1);
	assert_says(reply, "reasons", "has no healthy port on n");
	assert_says(place(5, true), "error",
		    "no 5 of them can all talk on one rail; "
		    "rail 0 has no healthy port on n3; rail 1 has no healthy port on n4");

	model_start(&fleet, 2, 2, 4);
	assert_says(place(3, false), "error", "3 hosts are wanted, but the choice is among only 2");
}

Test(place, a_starved_daemon_costs_its_host_nothing)
{
	model_start(&fleet, 2, 1, 4);
	model_fault(&fleet, "overloaded", "host", OBJECT({"node", json_string("n0")}));
	assert_says(place(2, false), "nodes", "['n0','n1']");
}

/* To prove that rail 0 cannot be had would take 2^40 trials. */
Test(place, too_many_faults_to_try_still_give_a_sound_set)
{
	model_start(&fleet, 256, 2, 8);
	for (unsigned int i = 0; i < 100; i++)
		model_part(&fleet, 2 * i, 2 * i + 1, 0);
	assert_says(place(216, false), "rails", "['1']");
	cr_assert_eq(json_array_size(json_object_get(reply, "nodes")), 216);
	cr_assert_not(flag_of(reply, "optimal"));
}
