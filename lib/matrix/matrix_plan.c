/* SPDX-License-Identifier: BSD-3-Clause */
#include "matrix/matrix_plan.h"

#include <glib.h>

const char *const matrix_pattern_names[] = {"mesh", "rail", "incast", "pairs", NULL};

#define TEAM_NONE UINT32_MAX

/* Every pattern divides the ports into teams, and has each team probe all of one team. */
struct team {
	uint32_t size, target;
	uint32_t *ports;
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

static uint32_t
target_of(enum matrix_pattern pattern, uint32_t team)
{
	if (pattern == PATTERN_INCAST)
		return team == 0 ? 1 : TEAM_NONE;
	return pattern == PATTERN_PAIRS ? team ^ 1 : team;
}

struct league {
	const struct matrix_seat *seats;
	uint32_t seat_count;
	enum matrix_pattern pattern;
	struct team *teams;
	uint32_t *places; /* each port's within its team */
};

/* The circle method, for an even size: the last place stays, and the others pair off around it. */
static uint32_t
opposite(uint32_t place, uint32_t size, uint32_t round)
{
	uint32_t last = size - 1;

	if (place == last || place == round)
		return place == last ? round : last;
	return (2 * round + last - place) % last;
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
		return own->ports[opposite(league->places[port], own->size, round)];
	place = (league->places[port] + shift) % MAX(own->size, target->size);
	return place < target->size ? target->ports[place] : TEAM_NONE;
}

/* Returns the number of pairs. */
static size_t
form_teams(struct league *league, uint32_t team_count, uint32_t *roster)
{
	size_t pairs = 0;

	for (uint32_t port = 0; port < league->seat_count; port++)
		league->places[port] =
			league->teams[team_of(league->pattern, &league->seats[port])].size++;
	for (uint32_t i = 0; i < team_count; i++) {
		struct team *team = &league->teams[i];

		team->ports = roster;
		roster += team->size;
		team->target = target_of(league->pattern, i);
		if (team->target != TEAM_NONE)
			pairs += (size_t)team->size *
				 (league->teams[team->target].size - (team->target == i));
	}
	for (uint32_t port = 0; port < league->seat_count; port++)
		league->teams[team_of(league->pattern, &league->seats[port])]
			.ports[league->places[port]] = port;
	return pairs;
}

/* A pair's way back follows it, so that the two stay together when a round is split. */
static void
list_round(const struct league *league, struct matrix_plan *plan)
{
	for (uint32_t src = 0; src < league->seat_count; src++) {
		uint32_t round = plan->rounds, dst = partner(league, src, round);
		bool mutual = dst != TEAM_NONE && partner(league, dst, round) == src;

		if (dst == TEAM_NONE || (mutual && dst < src))
			continue;
		plan->pairs[plan->count++] = (struct matrix_pair){round, src, dst};
		if (mutual)
			plan->pairs[plan->count++] = (struct matrix_pair){round, dst, src};
	}
}

static int
list_pairs(const struct league *league, size_t count, struct matrix_plan *plan, struct error *err)
{
	if (count == 0)
		return error_set(err, EINVAL,
				 "the pattern \"%s\" gives no pair of ports on these nodes",
				 matrix_pattern_names[league->pattern]);
	if (count > MATRIX_PAIRS_MAX)
		return error_set(err, EINVAL,
				 "that makes %zu pairs, and the most is %u: name fewer nodes, or "
				 "take the pattern \"rail\"",
				 count, MATRIX_PAIRS_MAX);
	*plan = (struct matrix_plan){.pairs = g_try_new(struct matrix_pair, count)};
	if (plan->pairs == NULL)
		return error_no_memory(err);
	for (; plan->count < count; plan->rounds++)
		list_round(league, plan);
	return 0;
}

int
matrix_plan_create(enum matrix_pattern pattern, const struct matrix_seat *seats,
		   uint32_t seat_count, struct matrix_plan *plan, struct error *err)
{
	struct league league = {seats, seat_count, pattern, NULL, NULL};
	uint32_t team_count = 2;
	int rc;

	for (uint32_t port = 0; port < seat_count; port++)
		team_count = MAX(team_count, (team_of(pattern, &seats[port]) | 1) + 1);
	league.teams = g_new0(struct team, team_count);
	league.places = g_new0(uint32_t, 2 * (size_t)seat_count + 1);
	rc = list_pairs(&league, form_teams(&league, team_count, league.places + seat_count), plan,
			err);
	g_free(league.places);
	g_free(league.teams);
	return rc;
}
