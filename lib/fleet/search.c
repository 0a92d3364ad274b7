/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/vector.h"
#include "fleet/election_state.h"
#include "fleet/mix.h"

/* A node without a leader doubles the number of candidates that it asks at this interval. */
#define WIDENING_NS (500 * NS_PER_MS)
#define ASKED_PER_ROUND_MAX 64
#define ASKED_WHILE_STUCK 8
#define SUCCESSOR_PATIENCE_NS NS_PER_S
#define STUCK_NS (2 * NS_PER_S)
#define RELAY_PATIENCE_NS (1250 * NS_PER_MS)
#define SCOUTS_IN_SMALL_FLEET 4
#define SLOW_SCOUT_NS (4 * NS_PER_S)

/*
 * The expected members. A voter that did not leave in good order also counts the other voters, who
 * may still be running without it.
 */
static void
choose_founders(struct election *election)
{
	const struct members *members = &election->plan->members;
	const struct electorate *electorate = &election->electorate;
	bool is_voter = voters_include(&electorate->voters, election->plan->self);
	g_autofree struct nominee *nominees = NULL;
	size_t count = 0;

	if (election->founders_changes == members->changes + electorate->version.id)
		return;
	election->founders_changes = members->changes + electorate->version.id;
	for (uint32_t i = 0; i < members->count; i++) {
		const struct member *member = &members->list[i];

		/* By address, which stays the same when an unnamed member gets its name. */
		if (member_is_expected(member))
			*APPEND(nominees, count) = (struct nominee){
				i, mix(member_id_of(member->listed.host) + member->listed.port)};
		else if (is_voter && !member->delisted && voters_include(&electorate->voters, i))
			*APPEND(nominees, count) = (struct nominee){i, member->id};
	}
	voters_free(&election->founders);
	election->founders = voters_pick(members, nominees, count, election->plan->voters_max);
}

static bool
is_heard(const void *context, uint32_t member)
{
	const struct election *election = context;

	return member == election->plan->self ||
	       contact_is_alive(election, contact_find(election, member));
}

static bool
is_heard_and_fresh(const void *context, uint32_t member)
{
	const struct election *election = context;

	return is_heard(election, member) &&
	       (member == election->plan->self ? election->fresh
					       : contact_find(election, member)->stance.fresh);
}

/* A candidate that reaches only a few must not keep those few from a better-placed one. */
static bool
is_stuck(const struct election *election)
{
	bool has_tried =
		election->stuck || (election->attended == election->plan->self &&
				    election->now_ns >= election->canvassing_since_ns + STUCK_NS);

	return election->standing == STANDING_SEEKS && has_tried &&
	       !electorate_agrees(&election->electorate, is_heard, election) &&
	       !voters_agree(&election->founders, is_heard_and_fresh, election);
}

static uint32_t
choose_candidate(const struct election *election)
{
	const struct plan *plan = election->plan;
	const struct member *list = plan->members.list;
	uint32_t successor = hinted(election, &election->successor);
	const struct contact self = {plan->self, .stance.stuck = election->stuck,
				     .rank = plan->rank};
	bool stands = !election->leaving && plan->rank != RANK_NONE && plan->address.host != NULL;
	const struct contact *contact, *best = stands ? &self : NULL;

	if (successor != MEMBER_NONE &&
	    (is_heard(election, successor) ||
	     election->now_ns < election->seeking_since_ns + SUCCESSOR_PATIENCE_NS))
		return successor;
	FOR_EACH_CONTACT(contact, election)
		if (contact_is_alive(election, contact) && contact->rank != RANK_NONE &&
		    contact->stance.direct && !contact->stance.leaving &&
		    contact->stance.standing <= STANDING_CLAIMS &&
		    (best == NULL || candidate_precedes(list, contact, best)))
			best = contact;
	return best != NULL ? best->member : MEMBER_NONE;
}

/* Whether the relay has failed, or has had no leader for so long that another might have one. */
static bool
relay_fails(struct election *election)
{
	const struct contact *relay = contact_find(election, election->attended);
	int64_t answered_ns = relay != NULL ? relay->alive_until_ns - ALIVE_NS : LONG_AGO;
	int64_t since_ns = election->attended_since_ns;

	if (election->attended_is_gone ||
	    election->now_ns >= MAX(answered_ns, since_ns) + RELAY_PATIENCE_NS)
		return true;
	if (election->standing == STANDING_FOLLOWS && answered_ns >= since_ns && relay != NULL &&
	    relay->stance.direct) {
		election->failed_relays = 0;
		return false;
	}
	/* In a long outage thousands must not keep calling new relays. */
	return election->now_ns >=
	       since_ns + (RELAY_PATIENCE_NS << MIN(election->failed_relays, 3));
}

/* By rendezvous hashing, so that the relays share the members, and a change moves only a few. */
static uint32_t
draw_relay(const struct election *election, const struct voters *voters)
{
	const struct member *list = election->plan->members.list;
	uint32_t self = election->plan->self, best = MEMBER_NONE;
	uint64_t best_lot = 0;

	for (size_t i = 0; i < voters->count; i++) {
		uint32_t voter = voters->members[i];
		uint64_t lot = mix(list[self].id + list[voter].id + election->relay_turn);

		/* The reference has enough to do. */
		if (voter != self && voter != election->leader && voter != election->attended &&
		    lot >= best_lot) {
			best = voter;
			best_lot = lot;
		}
	}
	return best != MEMBER_NONE ? best : election->leader;
}

static uint32_t
choose_relay(struct election *election)
{
	const struct voters *voters = election->electorate.voters.count > 0
					      ? &election->electorate.voters
					      : &election->founders;
	uint32_t attended = election->attended;
	bool has_leader = election->leader != MEMBER_NONE;

	if (relay_fails(election)) {
		election->relay_turn++;
		/* The relays may all have moved, and only the reference can then say where to. */
		if (++election->failed_relays % 2 == 0 && has_leader &&
		    attended != election->leader)
			return election->leader;
	} else if (has_leader && attended == election->leader) {
		if (election->failed_relays > 0 || !election->roster->whole)
			return attended;
	} else if (attended != election->plan->self && voters_include(voters, attended)) {
		return attended;
	}
	return draw_relay(election, voters);
}

void
search_choose(struct election *election)
{
	uint32_t self = election->plan->self, before = election->attended, chosen;

	if (election->standing == STANDING_SEEKS && election->now_ns >= election->round_ns)
		choose_founders(election);
	election->stuck = is_stuck(election);
	if (is_in_office(election))
		chosen = self;
	else if (!is_direct(election))
		chosen = choose_relay(election);
	else if (election->standing == STANDING_FOLLOWS)
		chosen = election->leader;
	else
		chosen = choose_candidate(election);
	if (chosen == before)
		return;
	election->attended = chosen;
	/* The last candidate must not go on counting our support. */
	if (election->standing != STANDING_FOLLOWS)
		ballot_ask(election, before);
	election->attended_since_ns = election->ask_ns = election->now_ns;
	election->attended_is_gone = false;
	if (election->attended == self)
		election->canvassing_since_ns = election->now_ns;
}

/* The first of the set, until one that answers and one more. */
static void
ask_preferred(struct election *election, const struct voters *voters)
{
	int64_t doublings =
		CLAMPED((election->now_ns - election->seeking_since_ns) / WIDENING_NS, 0, 5);
	size_t reach = MIN((size_t)2 << doublings, voters->count);

	for (size_t i = 0; i < reach; i++) {
		ballot_ask(election, voters->members[i]);
		if (contact_is_alive(election, contact_find(election, voters->members[i])))
			reach = MIN(reach, i + 2);
	}
}

/* A candidate asks every voter and founder in turn, so that it hears of any live reference. */
static void
canvass(struct election *election, size_t most)
{
	const struct electorate *electorate = &election->electorate;
	const struct voters *sets[] = {&electorate->voters, &electorate->former,
				       &election->founders};
	struct voters all = {0};

	for (size_t set = 0; set < G_N_ELEMENTS(sets); set++)
		for (size_t i = 0; i < sets[set]->count; i++)
			if (!voters_include(&all, sets[set]->members[i]))
				*APPEND(all.members, all.count) = sets[set]->members[i];
	for (size_t i = 0; i < MIN(all.count, most); i++)
		ballot_invite(election, all.members[election->canvass_turn++ % all.count]);
	voters_free(&all);
}

static bool
is_worth_scouting(const struct election *election, const struct member *member)
{
	if (election->standing == STANDING_FOLLOWS)
		return member->state == MEMBER_UNKNOWN && member_is_expected(member);
	return member_is_shown(member) &&
	       (election->standing != STANDING_LEADS || member->state != MEMBER_ACTIVE);
}

/* Those who do not report to our reference may have another. They are asked in turn. */
static void
scout(struct election *election)
{
	const struct members *members = &election->plan->members;
	bool follows = election->standing == STANDING_FOLLOWS, direct = is_direct(election);
	bool is_eager = direct && !follows;
	unsigned int asks =
		is_eager && members->count <= ASKED_PER_ROUND_MAX ? SCOUTS_IN_SMALL_FLEET : 1;

	if (election->now_ns < election->scout_ns || (follows && !direct))
		return;
	election->scout_ns = election->now_ns + (is_eager ? ROUND_NS / 2 : SLOW_SCOUT_NS);
	for (uint32_t tries = 0; tries < members->count && asks > 0; tries++) {
		uint32_t member = election->scout_turn++ % members->count;

		if (member != election->plan->self &&
		    is_worth_scouting(election, &members->list[member])) {
			ballot_ask(election, member);
			asks--;
		}
	}
}

void
search_around(struct election *election)
{
	const struct contact *candidate = contact_find(election, election->attended);

	scout(election);
	if (election->standing == STANDING_LEADS)
		ballot_ask(election, hinted(election, &election->rival));
	if (election->standing == STANDING_LEADS || election->standing == STANDING_FOLLOWS ||
	    !is_direct(election))
		return;
	ballot_ask(election, hinted(election, &election->rumour));
	if (election->attended == election->plan->self) {
		canvass(election, ASKED_PER_ROUND_MAX);
		return;
	}
	/* So that it notices when it could win after all. */
	if (election->stuck)
		canvass(election, ASKED_WHILE_STUCK);
	if (candidate != NULL)
		ballot_ask(election, candidate->named);
	ask_preferred(election, election->electorate.voters.count > 0 && !election->fresh
					? &election->electorate.voters
					: &election->founders);
}
