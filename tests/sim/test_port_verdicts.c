/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One port's own verdicts, while an uplink of its leaf is bad and other faults come and go. Each of
 * its flows takes one of four uplinks at random, but for those to a peer under the same leaf.
 */
#include <criterion/criterion.h>

#include "base/nanotime.h"
#include "diagnose/health/port_verdict.h"
#include "random_world.h"

#define QUICK_WORLDS 24
#define TICK_NS (NS_PER_S / 2)
#define EXCHANGES_PER_TICK 10
#define PEERS_MAX 6
#define PATHS 8
#define UPLINKS 4
/* The manual's time for a port to recover from slight loss. */
#define RECOVERS_WITHIN_S 25

/* The share of its packets that each part loses. */
struct losses {
	double port, last_peer;
	double uplinks[UPLINKS][DIRECTIONS];
};

struct world {
	struct seeded *random;
	uint64_t seed;
	unsigned int peer_count;
	uint8_t uplink_of[PEERS_MAX][PATHS][DIRECTIONS];
	struct edge_counts totals[PEERS_MAX];
	struct edge_watch watch;
	struct port_health health;
	int64_t now_ns;
};

static double
loss_ratio(const struct world *world, const struct losses *losses, unsigned int peer,
	   unsigned int path, enum direction way)
{
	double uplink = peer > 0 ? losses->uplinks[world->uplink_of[peer][path][way]][way] : 0;
	double far = peer == world->peer_count - 1 ? losses->last_peer : 0;

	return 1 - (1 - losses->port) * (1 - uplink) * (1 - far);
}

static void
probe(struct world *world, const struct losses *losses, unsigned int peer)
{
	struct edge_counts *totals = &world->totals[peer];

	for (int i = 0; i < EXCHANGES_PER_TICK; i++) {
		struct exchange exchange = {.path = totals->begun++ % PATHS};

		for (int way = 0; way < DIRECTIONS; way++) {
			double ratio = loss_ratio(world, losses, peer, exchange.path, way);

			if (exchange.lost[FORWARD] == PACKETS_PER_TRIPLET)
				exchange.uncounted[way] = PACKETS_PER_TRIPLET;
			for (int part = exchange.uncounted[way]; part < PACKETS_PER_TRIPLET; part++)
				exchange.lost[way] += seeded_chance(world->random, ratio);
		}
		exchange.completed = exchange.lost[FORWARD] + exchange.lost[BACKWARD] == 0;
		edge_counts_take_outcome(totals, &exchange);
	}
	edge_watch_see(
		&world->watch,
		&(struct edge_sighting){"0", .peer = {(char)('b' + peer)}, "0", true, .session = 1,
					totals->completed, TICK_NS / EXCHANGES_PER_TICK,
					.greetings = world->now_ns, .far_reach_percent = 100},
		totals, &(struct edge_record){.completed = 20, .rtt = {true, 5000, 5000}},
		world->now_ns);
}

/* Returns for how many seconds the port was degraded or down. */
static double
live(struct world *world, const struct losses *losses, double length_s)
{
	double blamed_s = 0;

	for (int tick = 0; tick < length_s * NS_PER_S / TICK_NS; tick++) {
		struct judged_port port = {&(struct port_facts){"0", .link = PORT_LINK_UP}};

		world->now_ns += TICK_NS;
		for (unsigned int peer = 0; peer < world->peer_count; peer++)
			probe(world, losses, peer);
		cr_assert_eq(ports_judge(&(struct judged_host){"a", 0, &world->watch, &port, 1},
					 &(struct health_limits){0, MAX_LOSS_DEFAULT},
					 world->now_ns),
			     0);
		port_health_update(&world->health, &port.verdict, world->now_ns);
		blamed_s += world->health.state > PORT_HEALTHY ? (double)TICK_NS / NS_PER_S : 0;
	}
	return blamed_s;
}

static struct world
world_start(struct seeded *random)
{
	struct world world = {random, random->state};

	world.peer_count = PEERS_MAX - seeded_below(random, 3);
	for (size_t i = 0; i < sizeof(world.uplink_of); i++)
		((uint8_t *)world.uplink_of)[i] = seeded_below(random, UPLINKS);
	live(&world, &(struct losses){0}, 10);
	return world;
}

static double
some_ratio(struct seeded *random)
{
	return (const double[]){0.02, 0.05, 0.2, 1, 1}[seeded_below(random, 5)];
}

static struct losses
bad_uplink(struct seeded *random)
{
	struct losses losses = {0};
	double *ways = losses.uplinks[seeded_below(random, UPLINKS)], ratio = some_ratio(random);

	ways[seeded_below(random, DIRECTIONS)] = ratio;
	ways[seeded_below(random, DIRECTIONS)] = ratio;
	return losses;
}

/* The port must have recovered from `earlier` before the uplink fails, and then stay healthy. */
static void
try_worlds(const char *name, struct losses (*earlier)(struct seeded *), bool with_bad_peer)
{
	struct seeded random = seeded_start(name, 1);
	unsigned long count = random_world_count(QUICK_WORLDS), wrong = 0;

	for (unsigned long i = 0; i < count; i++) {
		struct world world = world_start(&random);
		struct losses first = earlier(&random), second = bad_uplink(&random);

		live(&world, &first, seeded_uniform(&random, 0.5, 15));
		live(&world, &(struct losses){0}, seeded_uniform(&random, 4, 10));
		for (int s = 0; s < RECOVERS_WITHIN_S && world.health.state != PORT_HEALTHY; s++)
			live(&world, &(struct losses){0}, 1);
		second.last_peer = with_bad_peer ? some_ratio(&random) : 0;
		if (live(&world, &second, 20) > 0) {
			fprintf(stderr, "SONDE_SEED=%lu: %s\n", world.seed,
				world.health.last_complaint.reason);
			wrong++;
		}
		edge_watch_free(&world.watch);
	}
	fprintf(stderr, "%s: a sound port was blamed in %lu of %lu worlds\n", name, wrong, count);
	/* Among few flows, a bad link can look even by chance. */
	cr_assert_leq(wrong, count / 100);
}

static struct losses
nothing(UNUSED struct seeded *random)
{
	return (struct losses){0};
}

static struct losses
bad_port(struct seeded *random)
{
	return (struct losses){.port = some_ratio(random)};
}

static struct losses
bad_peer_and_uplink(struct seeded *random)
{
	struct losses losses = bad_uplink(random);

	losses.last_peer = some_ratio(random);
	return losses;
}

Test(port_verdicts, a_bad_uplink_is_not_the_port)
{
	try_worlds("alone", nothing, false);
}

Test(port_verdicts, nor_just_after_the_port_was_mended)
{
	try_worlds("after the port", bad_port, false);
}

Test(port_verdicts, nor_just_after_a_peer_and_another_uplink_were)
{
	try_worlds("after others", bad_peer_and_uplink, false);
}

Test(port_verdicts, nor_beside_a_bad_peer)
{
	try_worlds("beside a peer", nothing, true);
}

Test(port_verdicts, a_lossy_port_shows_with_or_without_a_bad_uplink)
{
	struct seeded random = seeded_start("lossy ports", 1);
	unsigned long count = random_world_count(QUICK_WORLDS), missed = 0;

	for (unsigned long i = 0; i < count; i++) {
		struct world world = world_start(&random);
		struct losses losses = i % 2 ? bad_uplink(&random) : nothing(&random);

		losses.port = (const double[]){0.005, 0.02, 0.05}[i % 3];
		missed += live(&world, &losses, 40) == 0;
		edge_watch_free(&world.watch);
	}
	fprintf(stderr, "lossy ports: %lu of %lu were missed\n", missed, count);
	cr_assert_eq(missed, 0);
}
