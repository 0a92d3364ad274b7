/* SPDX-License-Identifier: BSD-3-Clause */
#include "matrix/matrix_plan.h"

#include <glib.h>

#include "matrix/matrix_sample.h"

#define TEAM_NONE UINT32_MAX

/* Every pattern divides the ports into teams, and has each team probe all of one team. */
struct team {
	uint32_t start, size; /* in the roster */
	uint32_t target;
};

struct league {
	enum matrix_pattern pattern;
	const struct matrix_seat *seats;
	uint32_t seat_count;
	const struct team *teams;
	const uint32_t *places; /* each port's within its team */
	const uint32_t *roster; /* the ports, team by team */
};

static uint32_t
team_of(enum matrix_pattern pattern, const struct matrix_seat *seat)
{
	switch (pattern) {
	case PATTERN_RAIL:
		return seat->rail;
	case PATTERN_INCAST:
		return seat->server;
	case PATTERN_PAIRS:
		return seat->host;
	default:
		return 0;
	}
}

/*
 * Ports that can pair off do so, as both directions then share their control messages. Otherwise,
 * in round r a team's i-th port probes the (i + r)-th of its target, counting round the larger.
 */
static uint32_t
partner(const struct league *league, uint32_t port, uint32_t round)
{
	const struct team *own = &league->teams[team_of(league->pattern, &league->seats[port])];
	const struct team *target = own->target != TEAM_NONE ? &league->teams[own->target] : NULL;
	uint32_t shift = round + (target == own), place;

	if (target == NULL || shift >= MAX(own->size, target->size))
		return TEAM_NONE;
	if (target == own && own->size % 2 == 0)
		place = matrix_opposite(league->places[port], own->size, round);
	else
		place = (league->places[port] + shift) % MAX(own->size, target->size);
	return place < target->size ? league->roster[target->start + place] : TEAM_NONE;
}

/* A pair's way back follows it, so that the two stay together when a round is split. */
static void
add_round(struct matrix_plan *plan, const struct league *league)
{
	uint32_t round = plan->rounds++;

	for (uint32_t src = 0; src < league->seat_count; src++) {
		uint32_t dst = partner(league, src, round);
		bool mutual = dst != TEAM_NONE && partner(league, dst, round) == src;

		if (dst == TEAM_NONE || (mutual && dst < src))
			continue;
		plan->pairs[plan->count++] = (struct matrix_pair){round, src, dst};
		if (mutual)
			plan->pairs[plan->count++] = (struct matrix_pair){round, dst, src};
	}
}

int
matrix_plan_create(const struct matrix_choice *choice, const struct matrix_seat *seats,
		   uint32_t seat_count, struct matrix_plan *plan, struct error *err)
{
	g_autofree uint32_t *places = g_new(uint32_t, seat_count);
	g_autofree uint32_t *roster = g_new(uint32_t, seat_count);
	g_autofree struct team *teams = NULL;
	enum matrix_pattern pattern = choice->pattern;
	uint32_t team_count = 2, most_peers = 0;
	size_t count = 0;

	/* An even number of teams, so that each has a neighbour for the pattern "pairs". */
	for (uint32_t port = 0; port < seat_count; port++)
		team_count = MAX(team_count, (team_of(pattern, &seats[port]) | 1) + 1);
	teams = g_new0(struct team, team_count);
	for (uint32_t port = 0; port < seat_count; port++)
		places[port] = teams[team_of(pattern, &seats[port])].size++;
	for (uint32_t i = 0, start = 0; i < team_count; start += teams[i++].size) {
		struct team *team = &teams[i];
		uint32_t peers;

		team->start = start;
		if (pattern == PATTERN_INCAST)
			team->target = i == 0 ? 1 : TEAM_NONE;
		else
			team->target = pattern == PATTERN_PAIRS ? i ^ 1 : i;
		if (team->target == TEAM_NONE || team->size == 0)
			continue;
		peers = teams[team->target].size - (team->target == i);
		count += (size_t)team->size * peers;
		most_peers = MAX(most_peers, MIN(peers, team->size));
	}
	for (uint32_t port = 0; port < seat_count; port++)
		roster[teams[team_of(pattern, &seats[port])].start + places[port]] = port;

	if (count == 0)
		return error_set(err, EINVAL,
				 "the pattern \"%s\" gives no pair of ports on these nodes",
				 matrix_pattern_names[pattern]);
	*plan = (struct matrix_plan){.possible = count};
	if (choice->peers == 0 ? count > MATRIX_FULL_PAIRS_MAX
			       : choice->peers < most_peers || count > MATRIX_PAIRS_MAX)
		return matrix_sample(choice, seats, seat_count, plan, err);
	plan->pairs = g_try_new(struct matrix_pair, count);
	if (plan->pairs == NULL)
		return error_no_memory(err);
	while (plan->count < count)
		add_round(plan,
			  &(struct league){pattern, seats, seat_count, teams, places, roster});
	return 0;
}
