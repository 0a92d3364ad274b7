/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Random histories of joins, leaves, crashes, partitions, moves and unequal lists. The cluster's
 * audit holds every interval against the truth, and every step against its record. This adds that
 * there is one reference, that good order costs no time, and that a majority recovers.
 */
#include <criterion/criterion.h>

#include "base/vector.h"
#include "random_world.h"
#include "scratch.h"
#include "sim_cluster.h"

#define QUICK_WORLDS 24
#define HOSTS_MAX 10
#define EVENTS 12
#define OVERLAP_MAX_NS (2500 * NS_PER_MS)
#define RECOVERY_S 12
#define VOTE_KEPT_S 60
/* With lists, these hosts never move, so that one that has can be found. */
#define FIXED_HOSTS 2

struct tally {
	uint64_t steps, excused_steps; /* of the simulation */
	uint64_t orderly_changes, recoveries, minorities, forces, time_steps;
};

struct world {
	struct sim_cluster *cluster;
	struct seeded *random;
	struct tally *tally;
	/* Root has forced a quorum, or nodes that had just started have elected apart from others.
	 */
	bool may_be_split;
	bool must_keep_time[HOSTS_MAX], was_reference[HOSTS_MAX];
	int64_t one_leader_ns;
	int64_t first_led_ns[HOSTS_MAX]; /* when it first had a reference in this run */
	struct {
		unsigned int references[2];
		int64_t since_ns;
	} pairs[HOSTS_MAX][HOSTS_MAX];
};

TestSuite(fleet_history, .init = scratch_create, .fini = scratch_remove);

#define require(world, condition, format, ...)                                                     \
	do {                                                                                       \
		if (!(condition))                                                                  \
			cr_assert_fail("SONDE_SEED=%lu, at %.2f s: " format,                       \
				       (world)->cluster->seed, (world)->cluster->true_ns / 1e9,    \
				       ##__VA_ARGS__);                                             \
	} while (0)

static unsigned int
number_of(const struct sim_node *node)
{
	return node - node->cluster->nodes;
}

static void
tell(const struct world *world, const char *event, const struct sim_node *node)
{
	fprintf(stderr, "--- %.2f s: %s %s\n", world->cluster->true_ns / 1e9, event,
		node != NULL ? node->name : "");
}

static bool
leads(const struct sim_node *node)
{
	return node->node != NULL && node_reference(node->node) == node->plan.self;
}

/* Whether those who have just started could have elected it by themselves, unheard by another. */
static bool
was_restarted_apart(const struct world *world, const struct sim_node *leader)
{
	const struct sim_cluster *cluster = world->cluster;
	size_t starters = 0,
	       seats = MIN(leader->list_count ?: cluster->count, leader->plan.voters_max);
	bool is_apart = cluster->post.loss_chance > 0;

	FOR_EACH(node, cluster->nodes, cluster->count) {
		bool is_near = sim_node_awake(node) && node->side == leader->side;

		starters += is_near &&
			    world->first_led_ns[number_of(node)] >= cluster->true_ns - NS_PER_S;
		is_apart |= node->cut_from != 0;
		is_apart |= !is_near && (node->node != NULL || node->stored_fleet != NULL);
	}
	return is_apart && 2 * starters >= seats;
}

/* One whose promises have run out notices that at its next round, and sends no time meanwhile. */
static void
check_one_leader(struct world *world)
{
	unsigned int leaders = 0;

	FOR_EACH(node, world->cluster->nodes, world->cluster->count)
		leaders += sim_node_awake(node) && leads(node);
	if (leaders <= 1 || world->may_be_split)
		world->one_leader_ns = world->cluster->true_ns;
	require(world, world->cluster->true_ns - world->one_leader_ns <= OVERLAP_MAX_NS,
		"%u nodes lead", leaders);
}

/* Every running node has those that run as active, and the others in this state. */
static void
check_roster(const struct world *world, enum member_state of_others)
{
	FOR_EACH(node, world->cluster->nodes, world->cluster->count) {
		FOR_EACH(other, world->cluster->nodes, world->cluster->count) {
			if (node->node == NULL)
				break;

			const struct members *members = &node->plan.members;
			uint32_t number = members_find(members, other->name);
			enum member_state state = number != MEMBER_NONE
							  ? members->list[number].state
							  : MEMBER_UNKNOWN;

			/* One that a list has dropped is forgotten once it has left. */
			require(world,
				other->node != NULL ? state == MEMBER_ACTIVE
						    : state == of_others || state == MEMBER_UNKNOWN,
				"%s takes %s for %s", node->name, other->name,
				member_state_names[state]);
		}
	}
}

static void
check_one_reference(struct world *world)
{
	const struct sim_cluster *cluster = world->cluster;
	unsigned int references[HOSTS_MAX] = {0};

	FOR_EACH(node, cluster->nodes, cluster->count) {
		bool in_sync = sim_node_awake(node) && node_time(node->node)->state == TIME_IN_SYNC;

		references[number_of(node)] =
			in_sync ? sim_node_number(node_time(node->node)->timescale.reference)
				: HOSTS_MAX;
	}
	for (unsigned int a = 0; a < cluster->count; a++) {
		for (unsigned int b = 0; b < a; b++) {
			__auto_type pair = &world->pairs[a][b];

			if (references[a] == references[b] || references[a] == HOSTS_MAX ||
			    references[b] == HOSTS_MAX || world->may_be_split ||
			    references[a] != pair->references[0] ||
			    references[b] != pair->references[1])
				pair->since_ns = cluster->true_ns;
			pair->references[0] = references[a];
			pair->references[1] = references[b];
			require(world, cluster->true_ns - pair->since_ns <= OVERLAP_MAX_NS,
				"n%u is in sync with n%u, and n%u with n%u", a, references[a], b,
				references[b]);
		}
	}
}

static void
run(struct world *world, double seconds)
{
	struct sim_cluster *cluster = world->cluster;

	for (int64_t end_ns = cluster->true_ns + (int64_t)(seconds * 1e9);
	     cluster->true_ns < end_ns;) {
		sim_cluster_run(cluster, SIM_STEP_NS / 1e9);
		FOR_EACH(node, cluster->nodes, cluster->count) {
			unsigned int i = number_of(node);

			if (node->node != NULL && node_reference(node->node) != MEMBER_NONE)
				world->first_led_ns[i] =
					MIN(world->first_led_ns[i], cluster->true_ns);
			if (leads(node) && !world->was_reference[i])
				world->may_be_split |= was_restarted_apart(world, node);
			world->was_reference[i] = leads(node);
			require(world,
				!world->must_keep_time[i] ||
					node_time(node->node)->state != TIME_NONE,
				"%s has lost its time, though all was in good order", node->name);
		}
		check_one_leader(world);
		check_one_reference(world);
		world->tally->steps++;
		world->tally->excused_steps += world->may_be_split;
	}
}

static void
await_agreement(struct world *world, int side, const char *after)
{
	for (int tenths = 0;
	     tenths < 10 * RECOVERY_S && !sim_cluster_agrees(world->cluster, side, NULL); tenths++)
		run(world, 0.1);
	require(world, sim_cluster_agrees(world->cluster, side, NULL), "no recovery after %s",
		after);
}

/* A list is of the hosts up to some size of the fleet, which includes this one, in any order. */
static void
draw_list(struct world *world, struct sim_node *node)
{
	unsigned int least = MAX(number_of(node) + 1, 3);
	unsigned int count = least + seeded_below(world->random, world->cluster->count - least + 1);
	bool is_shuffled = seeded_chance(world->random, 0.5);

	node->list_count = 0;
	for (unsigned int i = 0; i < count && !world->cluster->settings.uses_dns; i++) {
		unsigned int place = is_shuffled ? seeded_below(world->random, i + 1) : i;

		APPEND(node->list, node->list_count);
		node->list[i] = node->list[place];
		node->list[place] = i;
	}
}

static void
start(struct world *world, struct sim_node *node)
{
	struct sim_cluster *cluster = world->cluster;

	if (node->node != NULL)
		return;
	if (seeded_chance(world->random, 0.3)) {
		sim_node_reboot(node);
		/* --simulate-clock can make a clock read below 0. */
		node->boot->host.clock.origin_ns *= seeded_chance(world->random, 0.3) ? -1 : 1;
	}
	if (seeded_chance(world->random, 0.3))
		draw_list(world, node);
	if ((number_of(node) >= FIXED_HOSTS || cluster->settings.uses_dns) &&
	    seeded_chance(world->random, 0.25)) {
		node->moves++;
		FOR_EACH(other, cluster->nodes, cluster->count)
			if (cluster->settings.uses_dns)
				sim_node_replan(other);
	}
	tell(world, "start", node);
	world->first_led_ns[number_of(node)] = TIME_NEVER;
	sim_node_start(node);
}

static void
stop(struct world *world, struct sim_node *node, bool in_order)
{
	tell(world, in_order ? "leave" : "crash", node);
	world->must_keep_time[number_of(node)] = false;
	if (in_order)
		sim_node_leave(node);
	else
		sim_node_switch_off(node);
}

/* Half of the time it is the reference. */
static struct sim_node *
pick_node(const struct world *world)
{
	FOR_EACH(node, world->cluster->nodes, world->cluster->count)
		if (leads(node) && seeded_chance(world->random, 0.5))
			return node;
	return &world->cluster->nodes[seeded_below(world->random, world->cluster->count)];
}

static void
mend_all(struct world *world)
{
	struct sim_cluster *cluster = world->cluster;

	tell(world, "mend all", NULL);
	cluster->post = (struct sim_post){0};
	FOR_EACH(node, cluster->nodes, cluster->count) {
		node->side = 0;
		node->frozen_until_ns = node->cut_from = 0;
		post_clear(node);
		node->store_takes_ns = seeded_below(world->random, 3) * SIM_STEP_NS;
	}
	/* Those that are leaving finish that first. */
	run(world, 5.1);
	FOR_EACH(node, cluster->nodes, cluster->count)
		start(world, node);
	run(world, RECOVERY_S);
	require(world, sim_cluster_agrees(cluster, 0, NULL), "no recovery after all was mended");
	check_roster(world, MEMBER_ACTIVE);
	world->may_be_split = false;
	world->tally->recoveries++;
}

/* Any number leave, together or one by one; then they come back, while the rest keep their time. */
static void
drain_and_grow(struct world *world)
{
	struct sim_cluster *cluster = world->cluster;
	double spacing_s =
		seeded_chance(world->random, 0.4) ? 0 : log_uniform(world->random, 20, 3000) / 1e3;
	const struct sim_node *stayer = &cluster->nodes[seeded_below(world->random, FIXED_HOSTS)];

	FOR_EACH(node, cluster->nodes, cluster->count)
		world->must_keep_time[number_of(node)] = true;
	for (unsigned int i = 1 + seeded_below(world->random, 2 * cluster->count); i > 0; i--) {
		struct sim_node *node = pick_node(world);

		if (node != stayer && world->must_keep_time[number_of(node)]) {
			stop(world, node, true);
			run(world, spacing_s);
			world->tally->orderly_changes++;
		}
	}
	run(world, seeded_uniform(world->random, 2.1, 15));
	check_roster(world, MEMBER_LEFT);
	FOR_EACH(node, cluster->nodes, cluster->count) {
		start(world, node);
		run(world, spacing_s);
	}
	await_agreement(world, 0, "a drain");
	run(world, 4);
	memset(world->must_keep_time, 0, sizeof(world->must_keep_time));
}

/* Returns by how many the voters on side 0 outnumber the others. */
static int
lose_some(struct world *world)
{
	const struct sim_node *reference = NULL;
	int voters = 0, staying = 0;
	bool votes[HOSTS_MAX] = {0};

	FOR_EACH(node, world->cluster->nodes, world->cluster->count)
		reference = leads(node) && node->side == 0 ? node : reference;
	require(world, reference != NULL, "there is no reference");
	FOR_EACH(node, world->cluster->nodes, world->cluster->count)
		votes[number_of(node)] = node_is_voter(
			reference->node, members_find(&reference->plan.members, node->name));
	FOR_EACH(node, world->cluster->nodes, world->cluster->count) {
		bool is_lost =
			node->node == NULL || node->side != 0 || seeded_chance(world->random, 0.3);

		if (is_lost && node->side == 0 && seeded_chance(world->random, 0.5))
			stop(world, node, false);
		else if (is_lost && node->side == 0)
			tell(world, "cut off", node);
		node->side = is_lost;
		voters += votes[number_of(node)];
		staying += votes[number_of(node)] && !is_lost;
	}
	return 2 * staying - voters;
}

static void
check_votes_lost(const struct world *world)
{
	FOR_EACH(node, world->cluster->nodes, world->cluster->count)
		FOR_EACH(lost, world->cluster->nodes, world->cluster->count)
			require(world,
				node->side != 0 || lost->side == 0 ||
					!node_is_voter(node->node, members_find(&node->plan.members,
										lost->name)),
				"%s still has its vote", lost->name);
}

/* Step by step the fleet shrinks for as long as a majority is left. After that, root steps in. */
static void
shrink(struct world *world)
{
	struct error err;
	int margin;

	for (int step = 0; (margin = lose_some(world)) > 0; step++) {
		run(world, 4);
		for (int tenths = 40;
		     tenths < 10 * RECOVERY_S && !sim_cluster_agrees(world->cluster, 0, NULL);
		     tenths++)
			run(world, 0.1);
		require(world, sim_cluster_agrees(world->cluster, 0, NULL),
			"a majority has no time");
		world->tally->recoveries++;
		if (step == 1 || seeded_chance(world->random, 0.5))
			return;
		run(world, VOTE_KEPT_S + 3);
		check_votes_lost(world);
	}
	run(world, seeded_uniform(world->random, 8, 20));
	world->tally->minorities++;
	FOR_EACH(node, world->cluster->nodes, world->cluster->count)
		require(world, margin == 0 || node->side != 0 || !leads(node),
			"a minority has a leader");
	FOR_EACH(node, world->cluster->nodes, world->cluster->count) {
		if (node->node == NULL || node->side != 0 ||
		    node_force_quorum(node->node, sim_local_ns(node), &err) < 0)
			continue;
		tell(world, "force", node);
		node->tick_ns = INT64_MIN;
		world->may_be_split = true;
		world->tally->forces++;
		await_agreement(world, 0, "forcing the quorum");
		return;
	}
}

static void
strike(struct world *world)
{
	struct seeded *random = world->random;
	struct sim_node *victim = pick_node(world);
	uint64_t fault = seeded_below(random, 10);

	if (fault < 2) {
		stop(world, victim, fault == 0);
	} else if (fault == 2) {
		stop(world, victim, false);
		start(world, victim);
	} else if (fault == 3) {
		tell(world, "freeze", victim);
		victim->frozen_until_ns = world->cluster->true_ns + log_uniform(random, 1e8, 1e10);
	} else if (fault == 9) {
		tell(world, "cut from some:", victim);
		victim->cut_from = seeded_next(random) & ~(UINT64_C(1) << number_of(victim));
	} else if (fault == 4) {
		victim->store_takes_ns = log_uniform(random, 1e7, 1e10);
		draw_list(world, victim);
		sim_node_replan(victim);
	}
	FOR_EACH(node, world->cluster->nodes, world->cluster->count) {
		if (fault == 5 || fault == 6) {
			node->side = seeded_chance(random, 0.4);
			tell(world, node->side ? "side 1:" : "side 0:", node);
		} else if (fault == 7 && seeded_chance(random, 0.5)) {
			stop(world, node, seeded_chance(random, 0.7));
		} else if (fault == 8 && seeded_chance(random, 0.6)) {
			start(world, node);
		}
	}
}

static void
run_riot(struct world *world)
{
	struct seeded *random = world->random;

	if (seeded_chance(random, 0.5))
		world->cluster->post = (struct sim_post){
			seeded_uniform(random, 0.01, 0.25), 0.05, seeded_uniform(random, 0, 0.5),
			(double)log_uniform(random, 2e7, 3e9), seeded_chance(random, 0.5)};
	for (int event = 0; event < EVENTS; event++) {
		strike(world);
		run(world, seeded_chance(random, 0.04) ? VOTE_KEPT_S + 5
						       : log_uniform(random, 20, 10000) / 1e3);
	}
}

static void
try_world(struct tally *tally, struct seeded *random)
{
	uint64_t seed = random->state;
	struct sim_cluster_settings settings =
		sim_cluster_plain(3 + seeded_below(random, HOSTS_MAX - 2));
	bool begins_apart = seeded_chance(random, 0.4);
	struct world world = {.random = random, .tally = tally};

	settings.cadence_ns = 5 * SIM_STEP_NS;
	settings.voters = seeded_chance(random, 0.6) ? VOTERS_DEFAULT : 3 + seeded_below(random, 3);
	settings.uses_dns = seeded_chance(random, 0.25);
	world.cluster = sim_cluster_create(settings, random);
	world.cluster->seed = seed;
	FOR_EACH(node, world.cluster->nodes, world.cluster->count) {
		draw_list(&world, node);
		/* With short lists, the first two can found a timescale of their own. */
		node->side = begins_apart && number_of(node) < 2;
	}
	for (unsigned int i = 0; i < settings.count; i++) {
		start(&world, pick_node(&world));
		run(&world, log_uniform(random, 20, 5000) / 1e3);
	}
	if (begins_apart) {
		FOR_EACH(node, world.cluster->nodes, world.cluster->count)
			start(&world, node);
		run(&world, seeded_uniform(random, 4, 8));
	}
	mend_all(&world);
	drain_and_grow(&world);
	shrink(&world);
	mend_all(&world);
	run_riot(&world);
	mend_all(&world);
	tally->time_steps += world.cluster->audit.steps;
	sim_cluster_destroy(world.cluster);
}

Test(fleet_history, one_reference_and_no_silent_step_in_random_worlds)
{
	unsigned long worlds = random_world_count(QUICK_WORLDS);
	struct seeded random = seeded_start("random histories", 1);
	FILE *report = stderr; /* a cluster silences the nodes' logs */
	struct tally tally = {0};

	for (unsigned long i = 0; i < worlds; i++)
		try_world(&tally, &random);
	fprintf(report,
		"random histories: %.1f hours, in %.0f%% of which a split was excused; %lu orderly "
		"leaves, %lu recoveries, %lu lost majorities, %lu forced, %lu recorded steps\n",
		tally.steps * SIM_STEP_NS / 3600e9, 100.0 * tally.excused_steps / tally.steps,
		tally.orderly_changes, tally.recoveries, tally.minorities, tally.forces,
		tally.time_steps);

	/* An audit that finds nothing to check proves nothing. */
	if (worlds >= QUICK_WORLDS)
		cr_expect(2 * tally.excused_steps < tally.steps && tally.orderly_changes > worlds &&
			  tally.forces > 0 && tally.time_steps > 0);
}
