/* SPDX-License-Identifier: BSD-3-Clause */
#include "matrix/matrix_sample.h"

#include <glib.h>
#include <stdlib.h>

#include "base/compare.h"
#include "base/util.h"

/* By default, as many peers as keep the sample to about this many pairs. */
#define PAIRS_AIM (1U << 17)
#define DEFAULT_PEERS_MIN 4
#define DEFAULT_PEERS_MAX 16

/* Ports meet within a group: all with each other, or those of one side with the other side's. */
struct entrant {
	uint64_t group;
	bool second_side;
	uint32_t lot, port;
};

struct team {
	const struct entrant *ports;
	uint32_t size;
};

struct sampler {
	enum matrix_pattern pattern;
	const struct matrix_seat *seats;
	struct entrant *entrants;
	uint32_t entrant_count;
	GRand *random;
	GArray *pairs;
	uint32_t rounds;
	/* Of the stage that is being drawn: */
	bool across_rails;
	uint32_t first_round;
};

static bool
is_overfull(const struct sampler *sampler)
{
	return sampler->pairs->len > MATRIX_PAIRS_MAX;
}

/* The first stage has joined each rail's ports already, so the second loses nothing by a skip. */
static void
add_pair(struct sampler *sampler, uint32_t round, uint32_t src, uint32_t dst, bool mutual)
{
	struct matrix_pair ways[] = {{sampler->first_round + round, src, dst},
				     {sampler->first_round + round, dst, src}};

	if (sampler->across_rails && sampler->seats[src].rail == sampler->seats[dst].rail)
		return;
	g_array_append_vals(sampler->pairs, ways, 1 + mutual);
	sampler->rounds = MAX(sampler->rounds, ways[0].round + 1);
}

/*
 * The numbers below `range`: 0 and 1, and the next up to `count` at random. The first two steps
 * thread a team on one path, which keeps the sample connected. The others are its shortcuts.
 */
static uint32_t *
draw_steps(struct sampler *sampler, uint32_t count, uint32_t range)
{
	uint32_t *steps = g_new(uint32_t, range);

	for (uint32_t i = 0; i < range; i++)
		steps[i] = i;
	for (uint32_t i = 2; i < count; i++) {
		uint32_t other = g_rand_int_range(sampler->random, i, range), step = steps[other];

		steps[other] = steps[i];
		steps[i] = step;
	}
	return steps;
}

/* An even team pairs off in each round. An odd one is a ring, which probes one way, then back. */
static void
draw_within(struct sampler *sampler, struct team team, uint32_t peers)
{
	bool even = team.size % 2 == 0;
	uint32_t range = even ? team.size - 1 : team.size / 2;
	uint32_t count = MIN(even ? peers : (peers + 1) / 2, range);
	g_autofree uint32_t *steps = draw_steps(sampler, count, range);

	for (uint32_t i = 0; i < count && !is_overfull(sampler); i++)
		for (uint32_t place = 0; place < team.size; place++) {
			uint32_t other = even ? matrix_opposite(place, team.size, steps[i])
					      : (place + steps[i] + 1) % team.size;
			uint32_t port = team.ports[place].port, peer = team.ports[other].port;

			if (!even) {
				add_pair(sampler, 2 * i, port, peer, false);
				add_pair(sampler, 2 * i + 1, peer, port, false);
			} else if (place < other) {
				add_pair(sampler, i, port, peer, true);
			}
		}
}

/* In a sweep, the larger team comes in shifts of the smaller one's size, a round for each. */
static void
draw_between(struct sampler *sampler, struct team from, struct team to, uint32_t peers)
{
	uint32_t fewer = MIN(from.size, to.size), more = MAX(from.size, to.size);
	uint32_t sweeps = MIN(peers, fewer);
	g_autofree uint32_t *steps = draw_steps(sampler, sweeps, fewer);

	for (uint32_t sweep = 0; sweep < sweeps && !is_overfull(sampler); sweep++)
		for (uint32_t place = 0; place < more; place++) {
			uint32_t other = (place + steps[sweep]) % fewer;

			add_pair(sampler, sweep * ((more + fewer - 1) / fewer) + place / fewer,
				 from.ports[from.size == more ? place : other].port,
				 to.ports[from.size == more ? other : place].port,
				 sampler->pattern == PATTERN_PAIRS);
		}
}

static int
compare_entrants(const void *left, const void *right)
{
	const struct entrant *a = left, *b = right;

	if (a->group != b->group)
		return a->group < b->group ? -1 : 1;
	return a->second_side - b->second_side ?: COMPARE(a->lot, b->lot);
}

static void
shuffle_into_teams(struct sampler *sampler)
{
	bool paired = sampler->pattern == PATTERN_PAIRS;

	for (uint32_t i = 0; i < sampler->entrant_count; i++) {
		struct entrant *entrant = &sampler->entrants[i];
		const struct matrix_seat *seat = &sampler->seats[entrant->port];

		entrant->group = (uint64_t)(paired ? seat->host / 2 : 0) << 32 |
				 (sampler->across_rails ? 0 : seat->rail);
		entrant->second_side = paired ? seat->host % 2 == 1
					      : sampler->pattern == PATTERN_INCAST && seat->server;
		entrant->lot = g_rand_int(sampler->random);
	}
	qsort(sampler->entrants, sampler->entrant_count, sizeof(struct entrant), compare_entrants);
}

/* Returns the most peers that any group has for each of its ports. */
static uint32_t
draw_stage(struct sampler *sampler, uint32_t peers)
{
	const struct entrant *next = sampler->entrants, *end = next + sampler->entrant_count;
	bool two_sided = sampler->pattern == PATTERN_INCAST || sampler->pattern == PATTERN_PAIRS;
	uint32_t offered = 0;

	shuffle_into_teams(sampler);
	sampler->first_round = sampler->rounds;
	while (next < end) {
		struct team first = {next}, second = {0};

		for (; next < end && next->group == first.ports->group; next++)
			(next->second_side ? &second : &first)->size++;
		second.ports = first.ports + first.size;
		if (two_sided)
			draw_between(sampler, first, second, peers);
		else
			draw_within(sampler, first, peers);
		offered = MAX(offered, two_sided ? MIN(first.size, second.size) : first.size - 1);
	}
	return offered;
}

static uint32_t
default_peers(uint32_t ports)
{
	if (ports > MATRIX_PAIRS_MAX / (DEFAULT_PEERS_MIN + MATRIX_PEERS_MIN))
		return MATRIX_PEERS_MIN;
	return CLAMPED(PAIRS_AIM / MAX(ports, 1), DEFAULT_PEERS_MIN, DEFAULT_PEERS_MAX);
}

static int
by_round(const void *left, const void *right)
{
	return (int)((const struct matrix_pair *)left)->round -
	       (int)((const struct matrix_pair *)right)->round;
}

int
matrix_sample(const struct matrix_choice *choice, const struct matrix_seat *seats,
	      uint32_t seat_count, struct matrix_plan *plan, struct error *err)
{
	g_autofree struct entrant *entrants = g_new(struct entrant, seat_count);
	g_autoptr(GRand) random = g_rand_new_with_seed(choice->seed ^ choice->seed >> 32);
	g_autoptr(GArray) pairs = g_array_new(false, false, sizeof(struct matrix_pair));
	struct sampler sampler = {choice->pattern, seats, entrants, 0, random, pairs};
	uint32_t peers, offered;

	for (uint32_t port = 0; port < seat_count; port++)
		if (!seats[port].out)
			entrants[sampler.entrant_count++].port = port;
	peers = choice->peers ?: default_peers(sampler.entrant_count);
	offered = draw_stage(&sampler, peers);
	sampler.across_rails = true;
	if (choice->pattern != PATTERN_RAIL)
		draw_stage(&sampler, offered >= peers ? MATRIX_PEERS_MIN : peers);

	if (pairs->len == 0)
		return error_set(
			err, EINVAL,
			"the pattern \"%s\" gives no pair of working ports: see sonde check "
			"--fleet",
			matrix_pattern_names[choice->pattern]);
	if (is_overfull(&sampler))
		return error_set(err, EINVAL,
				 "%u peers for each of %u ports make more than the %u pairs that a "
				 "matrix may have: give fewer --peers, or name fewer nodes",
				 peers, sampler.entrant_count, MATRIX_PAIRS_MAX);
	/* This sort is stable, so a pair's way back still follows it. */
	g_array_sort(pairs, by_round);
	plan->pairs = g_array_steal(pairs, &plan->count);
	plan->rounds = sampler.rounds;
	return 0;
}
