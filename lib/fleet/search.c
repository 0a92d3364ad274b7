/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/vector.h"
#include "fleet/election_state.h"
#include "fleet/mix.h"

/* A node without a leader doubles the number of candidates that it asks at this interval. */
#define WIDENING_NS (500 * NS_PER_MS)
#define ASKED_PER_ROUND_MAX 64
#define SUCCESSOR_PATIENCE_NS NS_PER_S
#define RELAY_PATIENCE_NS (1250 * NS_PER_MS)
#define SCOUTS_IN_SMALL_FLEET 4
#define FOLLOWER_SCOUT_NS (2 * NS_PER_S)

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

static uint32_t
choose_candidate(const struct election *election)
{
	const struct plan *plan = election->plan;
	uint32_t successor = hinted(election, &election->successor);
	uint32_t best = MEMBER_NONE, best_rank = RANK_NONE;
	const struct contact *contact;

	if (successor != MEMBER_NONE &&
	    (successor == plan->self ||
	     contact_is_alive(election, contact_find(election, successor)) ||
	     election->now_ns < election->seeking_since_ns + SUCCESSOR_PATIENCE_NS))
		return successor;
	if (!election->leaving && plan->rank != RANK_NONE && plan->address.host != NULL) {
		best = plan->self;
		best_rank = plan->rank;
	}
	FOR_EACH_CONTACT(contact, election)
	{
		if (contact_is_alive(election, contact) && contact->rank != RANK_NONE &&
		    contact->stance.direct && !contact->stance.leaving &&
		    contact->stance.standing <= STANDING_CLAIMS &&
		    (best == MEMBER_NONE ||
		     candidate_precedes(contact->rank, &plan->members.list[contact->member],
					best_rank, &plan->members.list[best]))) {
			best = contact->member;
			best_rank = contact->rank;
		}
	}
	return best;
}

/* By rendezvous hashing, so that the relays share the members, and a change moves only a few. */
static uint32_t
choose_relay(struct election *election)
{
	const struct member *list = election->plan->members.list;
	const struct voters *voters = election->electorate.voters.count > 0
					      ? &election->electorate.voters
					      : &election->founders;
	const struct contact *relay = contact_find(election, election->attended);
	int64_t served_ns = election->attended_since_ns;
	uint32_t best = MEMBER_NONE, self = election->plan->self;
	uint64_t best_score = 0;

	if (election->standing == STANDING_FOLLOWS && relay != NULL && relay->stance.direct)
		served_ns = MAX(served_ns, relay->alive_until_ns - ALIVE_NS);
	if (served_ns > election->attended_since_ns)
		election->failed_relays = 0;
	if (election->now_ns >= served_ns + RELAY_PATIENCE_NS || election->attended_is_gone) {
		election->relay_turn++;
		/* The relays may all have moved, and only the reference can then say where to. */
		if (++election->failed_relays % 2 == 0 && election->leader != MEMBER_NONE &&
		    election->leader != election->attended)
			return election->leader;
	} else if (election->attended != election->leader
			   ? election->attended != self && voters_include(voters, election->attended)
			   : election->leader != MEMBER_NONE &&
				     (election->failed_relays > 0 || !election->roster->whole)) {
		return election->attended;
	}
	for (size_t i = 0; i < voters->count; i++) {
		uint32_t voter = voters->members[i];
		uint64_t score = mix(list[self].id + list[voter].id + election->relay_turn) | 4;

		/* The reference has enough to do, and the relay that has just failed comes last. */
		score = voter == election->leader ? 2 : voter == election->attended ? 1 : score;
		if (voter != self && score > best_score) {
			best = voter;
			best_score = score;
		}
	}
	return best;
}

void
search_choose(struct election *election)
{
	uint32_t self = election->plan->self, before = election->attended, chosen;

	if (election->standing == STANDING_SEEKS && election->now_ns >= election->round_ns)
		choose_founders(election);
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
canvass(struct election *election)
{
	const struct electorate *electorate = &election->electorate;
	const struct voters *sets[] = {&electorate->voters, &electorate->former,
				       &election->founders};
	struct voters all = {0};

	for (size_t set = 0; set < G_N_ELEMENTS(sets); set++)
		for (size_t i = 0; i < sets[set]->count; i++)
			if (!voters_include(&all, sets[set]->members[i]))
				*APPEND(all.members, all.count) = sets[set]->members[i];
	for (size_t i = 0; i < MIN(all.count, ASKED_PER_ROUND_MAX); i++)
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
	bool follows = election->standing == STANDING_FOLLOWS;
	unsigned int asks =
		!follows && members->count <= ASKED_PER_ROUND_MAX ? SCOUTS_IN_SMALL_FLEET : 1;

	if (election->now_ns < election->scout_ns || (follows && !is_direct(election)))
		return;
	election->scout_ns = election->now_ns + (follows ? FOLLOWER_SCOUT_NS : ROUND_NS / 2);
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
		canvass(election);
		return;
	}
	if (candidate != NULL)
		ballot_ask(election, candidate->named);
	ask_preferred(election, election->electorate.voters.count > 0 && !election->fresh
					? &election->electorate.voters
					: &election->founders);
}
