/* SPDX-License-Identifier: BSD-3-Clause */
#include <string.h>

#include "base/log.h"
#include "base/vector.h"
#include "fleet/election.h"
#include "fleet/election_state.h"

/* How long a candidate that has just started asks around for a reference, unless all answer. */
#define CANVASS_NS (3 * NS_PER_S)
#define RETHINK_NS NS_PER_S
#define INVITATIONS_PER_ROUND 32
/* Histories closer than this count as equal, since each was measured at another instant. */
#define HISTORY_MARGIN_NS NS_PER_S

/* The questions that a count of votes can ask of each voter. */
struct count {
	const struct election *election;
	bool needs_loyalty; /* and not mere support */
	bool needs_fresh;
	bool takes_provisional;
	bool has_loyal_follower;
};

static bool
is_loyal(const void *context, uint32_t member)
{
	const struct election *election = context;
	const struct contact *contact = contact_find(election, member);

	return member == election->plan->self ||
	       (contact != NULL && election->now_ns < contact->loyal_until_ns);
}

static bool
votes_for_us(const void *context, uint32_t member)
{
	const struct count *count = context;
	const struct election *election = count->election;
	const struct contact *contact = contact_find(election, member);

	/*
	 * A node that still has loyal followers was their leader before it restarted, so it owes no
	 * promise to another candidate.
	 */
	if (member == election->plan->self)
		return (election->fresh || !count->needs_fresh) &&
		       (!election->fresh || count->takes_provisional || count->has_loyal_follower ||
			election->now_ns >= election->started_ns + PROVISIONAL_NS);
	if (contact == NULL || (count->needs_fresh && !contact->stance.fresh) ||
	    (contact->stance.provisional && !count->takes_provisional) ||
	    version_is_later(&contact->stance.version, &election->electorate.version))
		return false;
	return election->now_ns < contact->loyal_until_ns ||
	       (!count->needs_loyalty && election->now_ns < contact->supports_until_ns);
}

static bool
has_stored(const void *context, uint32_t member)
{
	const struct election *election = context;
	const struct contact *contact = contact_find(election, member);
	uint64_t id = election->electorate.version.id;

	return member == election->plan->self ? election->stored_id == id
					      : contact != NULL && contact->stance.stored_id == id;
}

static bool
all_have_answered(const struct election *election, const struct voters *voters)
{
	for (size_t i = 0; i < voters->count; i++)
		if (voters->members[i] != election->plan->self &&
		    !contact_is_alive(election, contact_find(election, voters->members[i])))
			return false;
	return true;
}

static void
begin_term(struct election *election, int64_t after)
{
	election->electorate.version =
		(struct electorate_version){random_id(), MIN(after + 1, ELECTORATE_TERM_MAX)};
}

/* Takes over both sets. */
static void
change_electorate(struct election *election, struct voters voters, struct voters former)
{
	struct electorate *electorate = &election->electorate;

	electorate->voters = voters;
	electorate->former = former;
	electorate->version.id = random_id();
	electorate->version.serial = MIN(electorate->version.serial + 1, ELECTORATE_TERM_MAX);
}

static struct voters
select_voters(const struct voters *voters, member_test *passes, const struct election *election)
{
	struct voters selected = {0};

	for (size_t i = 0; i < voters->count; i++)
		if (passes(election, voters->members[i]))
			*APPEND(selected.members, selected.count) = voters->members[i];
	return selected;
}

void
leadership_end(struct election *election, enum standing standing)
{
	struct contact *contact;

	election->standing = standing;
	election->confirmed = false;
	election->seeking_since_ns = election->now_ns;
	election->is_stale = true;
	if (standing == STANDING_SEEKS)
		return;
	/* Its followers take this as the end of their promises. */
	election->supported_since_ns = election->now_ns + 1;
	FOR_EACH_CONTACT(contact, election) {
		contact->supports_until_ns = LONG_AGO;
		contact->loyal_until_ns = MIN(contact->loyal_until_ns, election->now_ns);
	}
}

/* The successor may be MEMBER_NONE. */
static void
resign(struct election *election, uint32_t successor)
{
	leadership_end(election, STANDING_RESIGNS);
	election->successor = (struct hint){successor, election->now_ns + LOYALTY_NS};
	election->hurry_until_ns = election->now_ns + HURRY_NS;
}

static void
take_office(struct election *election, bool founds)
{
	struct contact *contact;

	FOR_EACH_CONTACT(contact, election)
		contact->is_outranked = false;
	if (founds) {
		electorate_free(&election->electorate);
		election->electorate.voters =
			select_voters(&election->founders, is_loyal, election);
	}
	begin_term(election, election->electorate.version.term);
	election->standing = STANDING_LEADS;
	election->confirmed = true;
	election->fresh = false;
	election->successor.until_ns = LONG_AGO;
	election->leading_since_ns = election->wanted_ns = election->now_ns;
	roster_take_over(election->roster, election->now_ns);
}

static void
stand_for_office(struct election *election)
{
	const struct electorate *electorate = &election->electorate;
	struct count voters = {election}, founders;
	bool is_live = false, may_begin;
	const struct contact *contact;

	FOR_EACH_CONTACT(contact, election) {
		voters.has_loyal_follower |=
			election->now_ns < contact->loyal_until_ns && contact->stance.confirmed;
		is_live |= election->now_ns < contact->heard_ns + ALIVE_NS &&
			   contact->stance.confirmed && contact->named != election->plan->self;
	}
	voters.takes_provisional = all_have_answered(election, &election->founders) &&
				   all_have_answered(election, &electorate->voters);
	/* What a daemon stored may be long outdated, so it first looks for a live reference. */
	may_begin = !is_live && (voters.takes_provisional ||
				 election->now_ns >= election->canvassing_since_ns + CANVASS_NS);
	founders = voters;
	founders.needs_fresh = true;

	bool by_voters = (!election->fresh || voters.has_loyal_follower || may_begin) &&
			 electorate_agrees(electorate, votes_for_us, &voters);
	bool by_founders = may_begin && voters_agree(&election->founders, votes_for_us, &founders);

	election->standing = by_voters || by_founders ? STANDING_CLAIMS : STANDING_SEEKS;
	voters.needs_loyalty = founders.needs_loyalty = true;
	if (by_voters && electorate_agrees(electorate, votes_for_us, &voters))
		take_office(election, false);
	else if (!by_voters && by_founders &&
		 voters_agree(&election->founders, votes_for_us, &founders))
		take_office(election, true);
}

/* Seats go to the leader, to voters, to those who deal with it already, and then to the rest. */
static void
choose_wanted(struct election *election)
{
	const struct members *members = &election->plan->members;
	g_autofree bool *is_voter = g_new0(bool, members->count);
	g_autofree struct nominee *nominees = NULL;
	size_t count = 0;

	for (size_t i = 0; i < election->electorate.voters.count; i++)
		is_voter[election->electorate.voters.members[i]] = true;
	for (uint32_t i = 0; i < members->count; i++) {
		const struct contact *contact = contact_find(election, i);
		int64_t loyal_ns =
			MAX(contact != NULL ? contact->loyal_until_ns - LOYALTY_NS : LONG_AGO,
			    election->leading_since_ns);
		uint64_t lot = members->list[i].id / 4 + 1;

		if (i == election->plan->self)
			*APPEND(nominees, count) = (struct nominee){i, 0};
		/* A member that the roster has dropped is not waited for. */
		else if ((contact != NULL && contact->stance.leaving) ||
			 (members->list[i].state == MEMBER_UNKNOWN && !is_loyal(election, i)))
			continue;
		else if (is_voter[i] && election->now_ns < loyal_ns + VOTE_KEPT_NS)
			*APPEND(nominees, count) = (struct nominee){i, lot};
		else if (is_loyal(election, i))
			*APPEND(nominees, count) = (struct nominee){i, lot | UINT64_C(1) << 62};
		else if (members->list[i].state == MEMBER_ACTIVE)
			*APPEND(nominees, count) = (struct nominee){i, lot | UINT64_C(1) << 63};
	}
	voters_free(&election->wanted);
	election->wanted = voters_pick(members, nominees, count, election->plan->voters_max);
	election->wanted_ns = election->now_ns + RETHINK_NS;
}

static bool
can_be_seated(const void *context, uint32_t member)
{
	const struct election *election = context;

	return is_loyal(election, member) || voters_include(&election->electorate.voters, member);
}

/* One step at a time, each after a quorum has stored the last. */
static void
tend_electorate(struct election *election)
{
	struct electorate *electorate = &election->electorate;
	struct voters next;

	if (!electorate_agrees(electorate, has_stored, election))
		return;
	if (electorate->former.count > 0) {
		voters_free(&electorate->former);
		change_electorate(election, electorate->voters, (struct voters){0});
		return;
	}
	if (election->now_ns < election->wanted_ns)
		return;
	choose_wanted(election);
	next = select_voters(&election->wanted, can_be_seated, election);
	/* Where those who leave would take the quorum with them, the silent lose their votes now.
	 */
	if (!voters_agree(&next, is_loyal, election)) {
		voters_free(&next);
		next = select_voters(&election->wanted, is_loyal, election);
	}
	if (voters_equal(&next, &electorate->voters))
		voters_free(&next);
	else
		change_electorate(election, next, electorate->voters);
}

static uint32_t
choose_successor(const struct election *election)
{
	const struct member *list = election->plan->members.list;
	const struct contact *contact, *best = NULL;

	FOR_EACH_CONTACT(contact, election)
		if (contact->rank != RANK_NONE && !contact->stance.leaving &&
		    contact_is_alive(election, contact) && is_loyal(election, contact->member) &&
		    (best == NULL || candidate_precedes(list, contact, best)))
			best = contact;
	return best != NULL ? best->member : MEMBER_NONE;
}

/* Where all the voters are leaving, a member without a vote must take over. False if there is none.
 */
static bool
invite_successors(struct election *election)
{
	const struct members *members = &election->plan->members;
	unsigned int found = 0;

	for (uint32_t i = 0; i < members->count && found < INVITATIONS_PER_ROUND; i++) {
		const struct contact *contact = contact_find(election, i);

		if (i == election->plan->self || members->list[i].state != MEMBER_ACTIVE ||
		    members->list[i].rank == RANK_NONE ||
		    (contact != NULL && contact->stance.leaving))
			continue;
		if (election->now_ns >= election->round_ns)
			ballot_invite(election, i);
		found++;
	}
	return found > 0;
}

bool
election_leads(struct election *election, int64_t now_ns)
{
	election->now_ns = now_ns;
	if (election->standing == STANDING_LEADS &&
	    !electorate_agrees(&election->electorate, is_loyal, election)) {
		log_warning("this node no longer hears a majority, and stops being the reference");
		leadership_end(election, STANDING_SEEKS);
	}
	return election->standing == STANDING_LEADS;
}

void
leadership_review(struct election *election)
{
	const struct contact *contact;

	if (!election_leads(election, election->now_ns)) {
		if (election->attended == election->plan->self &&
		    election->standing != STANDING_RESIGNS)
			stand_for_office(election);
		if (election->standing != STANDING_LEADS)
			return;
	}
	if (election->leaving || election->plan->rank == RANK_NONE) {
		uint32_t successor = choose_successor(election);

		if (successor != MEMBER_NONE || !invite_successors(election)) {
			resign(election, successor);
			return;
		}
	}
	/* A member that comes from another fleet takes only a later electorate than its own. */
	FOR_EACH_CONTACT(contact, election)
		if (election->now_ns < contact->attends_until_ns &&
		    contact->stance.version.term < ELECTORATE_TERM_MAX &&
		    version_is_later(&contact->stance.version, &election->electorate.version))
			begin_term(election, contact->stance.version.term);
	tend_electorate(election);
}

void
leadership_invite(struct election *election)
{
	unsigned int invitations = 0;

	for (size_t i = 0; i < election->wanted.count && invitations < INVITATIONS_PER_ROUND; i++) {
		uint32_t member = election->wanted.members[i];

		if (!can_be_seated(election, member)) {
			ballot_invite(election, member);
			invitations++;
		}
	}
}

bool
election_hand_over(struct election *election, uint32_t successor)
{
	bool is_ready = is_loyal(election, successor);

	if (is_ready)
		resign(election, successor);
	else
		ballot_invite(election, successor);
	return is_ready;
}

/* Each sees the other's history a little late, and they might disagree. So the lower name decides.
 */
void
leadership_meet_rival(struct election *election, struct contact *rival, const struct ballot *ballot)
{
	const struct members *members = &election->plan->members;
	const char *name = members->list[rival->member].name;
	int64_t older_by_ns = ballot->history_ns - election->history_ns;
	bool yields = ballot->outranks;

	/* The rival fills in its figures only once it knows that we lead too. */
	if (ballot->active_count == 0)
		return;
	if (strcmp(members->list[election->plan->self].name, name) < 0) {
		yields =
			!rival->is_outranked &&
			(llabs(older_by_ns) > HISTORY_MARGIN_NS
				 ? older_by_ns > 0
				 : ballot->active_count > members_count_in(members, MEMBER_ACTIVE));
		rival->is_outranked = !yields;
	}
	if (yields) {
		log_warning("node %s is a reference too, and its time has the longer history: this "
			    "node and its followers go over to it",
			    name);
		resign(election, rival->member);
	}
}

int
election_force(struct election *election, struct error *err)
{
	const struct plan *plan = election->plan;
	uint32_t reference = election_reference(election);

	if (reference != MEMBER_NONE)
		return error_set(err, EALREADY, "there is nothing to force: %s is the reference",
				 plan->members.list[reference].name);
	if (plan->rank == RANK_NONE)
		return error_set(
			err, EPERM,
			"this node may not hold cluster time: use one that --reference names");
	if (election->leaving)
		return error_set(err, ESHUTDOWN, "this daemon is stopping");
	electorate_free(&election->electorate);
	*APPEND(election->electorate.voters.members, election->electorate.voters.count) =
		plan->self;
	election->attended = plan->self;
	election->is_stale = true;
	take_office(election, false);
	return 0;
}
