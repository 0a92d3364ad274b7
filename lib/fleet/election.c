/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/election.h"

#include "fleet/election_state.h"

/* Just after a start or a hand-over, while connections are opening. */
#define HURRIED_ROUND_NS (50 * NS_PER_MS)
#define RENEWAL_NS (500 * NS_PER_MS)
/* An invited member deals with the leader itself for this long, in which it can get a seat. */
#define INVITATION_NS (2 * NS_PER_S)
#define LEAVE_PATIENCE_NS (2 * NS_PER_S)
/* For a voter whose reference answers. Disks are slow when many hosts shut down together. */
#define VOTER_LEAVE_PATIENCE_NS (5 * NS_PER_S)
#define CONTACT_KEPT_NS (VOTE_KEPT_NS + 10 * NS_PER_S)

struct election *
election_create(struct roster *roster, uint64_t boot_id, ballot_sender *send, void *context,
		int64_t now_ns)
{
	struct election *election = g_new(struct election, 1);
	const struct hint none = {MEMBER_NONE, LONG_AGO};

	*election = (struct election){
		roster,
		roster->plan,
		send,
		context,
		boot_id,
		random_id(),
		.now_ns = now_ns,
		.started_ns = now_ns,
		.round_ns = now_ns,
		.hurry_until_ns = now_ns + HURRY_NS,
		.contacts = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.founders_changes = UINT64_MAX,
		.fresh = true,
		.leader = MEMBER_NONE,
		.seeking_since_ns = now_ns,
		.direct_until_ns = LONG_AGO,
		.attended = MEMBER_NONE,
		.attended_since_ns = now_ns,
		.scout_turn = random_id() >> 40,
		.scout_ns = now_ns + ROUND_NS,
		.successor = none,
		.rumour = none,
		.rival = none,
		.announced_leader = MEMBER_NONE,
		.roster_news_ns = now_ns,
		.supported_since_ns = now_ns,
	};
	return election;
}

void
election_destroy(struct election *election)
{
	g_hash_table_destroy(election->contacts);
	electorate_free(&election->electorate);
	voters_free(&election->founders);
	voters_free(&election->wanted);
	g_free(election);
}

static void
stop_following(struct election *election)
{
	election->standing = STANDING_SEEKS;
	election->confirmed = false;
	election->leader = MEMBER_NONE;
	election->seeking_since_ns = election->round_ns = election->now_ns;
}

static void
follow(struct election *election, uint32_t leader, bool confirmed, int64_t until_ns)
{
	if (election->standing != STANDING_FOLLOWS || election->leader != leader) {
		if (is_direct(election))
			election->direct_until_ns = election->now_ns + INVITATION_NS;
		leadership_end(election, STANDING_FOLLOWS);
		election->leader = leader;
		election->loyal_until_ns = until_ns;
		election->successor.until_ns = election->rumour.until_ns = LONG_AGO;
	}
	election->loyal_until_ns = MAX(election->loyal_until_ns, until_ns);
	election->confirmed |= confirmed;
}

/* The contact has answered a recent ballot of ours. */
static void
heed(struct election *election, struct contact *contact, const struct ballot *ballot)
{
	const struct stance *stance = &contact->stance;
	bool in_office = stance->standing == STANDING_CLAIMS || stance->standing == STANDING_LEADS;
	bool follows = election->standing == STANDING_FOLLOWS;
	bool is_leader = follows && contact->member == election->leader;
	int64_t until_ns = ballot->echo_ns + LOYALTY_NS;

	if (election->standing == STANDING_LEADS) {
		if (stance->standing == STANDING_LEADS)
			leadership_meet_rival(election, contact, ballot);
	} else if (is_leader && stance->standing >= STANDING_FOLLOWS) {
		/* A reference that has no successor may only be restarting. */
		if (contact->named == MEMBER_NONE || contact->named == election->leader)
			return;
		stop_following(election);
		election->successor = (struct hint){contact->named, election->now_ns + LOYALTY_NS};
		election->hurry_until_ns = election->now_ns + HURRY_NS;
	} else if (in_office &&
		   (is_leader || (!follows && (stance->standing == STANDING_LEADS ||
					       contact->member == election->attended)))) {
		follow(election, contact->member, stance->confirmed, until_ns);
	} else if (contact->member == election->attended && !is_direct(election)) {
		uint32_t leader = in_office ? contact->member : contact->named;

		if (stance->confirmed && stance->direct && leader != MEMBER_NONE &&
		    leader != election->plan->self)
			follow(election, leader, true, until_ns);
		else if (follows && !stance->confirmed)
			stop_following(election);
	}
}

static void
note_other_leader(struct election *election, uint32_t leader)
{
	struct hint hint = {leader, election->now_ns + ALIVE_NS};

	if (leader == MEMBER_NONE || leader == election->plan->self || leader == election->leader)
		return;
	if (election->confirmed) {
		election->rival = hint;
	} else {
		bool is_news = hinted(election, &election->rumour) != leader;

		election->rumour = hint;
		if (is_news && is_direct(election))
			ballot_ask(election, leader);
	}
}

static void
take_news(struct election *election, const struct contact *contact, const struct ballot *ballot)
{
	const struct electorate_version *own = &election->electorate.version;
	const struct electorate_version *offered = &ballot->electorate.version;
	bool is_upstream =
		election->standing == STANDING_FOLLOWS && contact->stance.confirmed &&
		(contact->member == election->attended || contact->member == election->leader);

	if (ballot->has_electorate && offered->id != own->id &&
	    (is_upstream ? !version_is_later(own, offered)
			 : !election->confirmed && version_is_later(offered, own)))
		electorate_adopt(&election->electorate, &ballot->electorate, is_upstream,
				 election->plan);
	if (!is_upstream)
		return;
	/* From now on it votes only by the reference's electorate, and never as a founder. */
	election->fresh &= own->id != contact->stance.version.id;
	if (ballot->has_page && contact->member == election->attended) {
		roster_take_page(election->roster, &ballot->page);
		if (!ballot->page.is_last)
			election->ask_ns = election->now_ns;
	}
}

void
election_receive(struct election *election, const struct ballot *ballot, int64_t now_ns)
{
	struct contact *contact;

	election_leads(election, now_ns);
	contact = ballot_note(election, ballot);
	if (contact == NULL)
		return;
	if (now_ns < contact->alive_until_ns - ALIVE_NS + LOYALTY_NS)
		heed(election, contact, ballot);
	if (contact->stance.confirmed)
		note_other_leader(election, contact->stance.standing == STANDING_LEADS
						    ? contact->member
						    : contact->named);
	if (ballot->has_rival && election->confirmed)
		note_other_leader(election, plan_hear(election->plan, &ballot->rival, false));
	if (ballot->invites &&
	    (election->standing == STANDING_SEEKS || contact->member == election->leader))
		election->direct_until_ns = now_ns + INVITATION_NS;
	take_news(election, contact, ballot);
	if (contact->member == election->attended && contact_is_alive(election, contact) &&
	    election->standing == STANDING_FOLLOWS && election->ask_ns > now_ns &&
	    ballot->echo_ns == election->told.sent_ns)
		election->ask_ns = ballot->echo_ns + RENEWAL_NS;
	if (ballot->asks) {
		struct ballot answer = ballot_for(election, contact->member);

		ballot_send(election, contact->member, &answer);
	}
}

static int64_t
round_ns(const struct election *election)
{
	return election->now_ns < election->hurry_until_ns ? HURRIED_ROUND_NS : ROUND_NS;
}

/* At each renewal, and at once if there is something new to say. */
static void
ask_attended(struct election *election)
{
	struct ballot ballot = ballot_for(election, election->attended), *told = &election->told;
	const struct contact *contact = contact_find(election, election->attended);
	bool is_news = ballot.heard_run != told->heard_run || ballot.supports != told->supports ||
		       (ballot.loyal_for_ns > 0) != (told->loyal_for_ns > 0) ||
		       ballot.stance.stored_id != told->stance.stored_id ||
		       ballot.stance.leaving != told->stance.leaving ||
		       ballot.echo_ns > told->echo_ns + ALIVE_NS / 2;

	if (!is_news && election->now_ns < election->ask_ns)
		return;
	ballot.asks = true;
	election->attended_is_gone = !ballot_send(election, election->attended, &ballot) &&
				     contact != NULL &&
				     contact->heard_ns > election->attended_since_ns;
	election->ask_ns = election->now_ns + round_ns(election);
	*told = ballot;
}

static gboolean
is_forgotten(UNUSED void *member, void *contact, void *election)
{
	return ((struct election *)election)->now_ns >
	       ((struct contact *)contact)->heard_ns + CONTACT_KEPT_NS;
}

static bool
attends_another(const struct election *election)
{
	return election->attended != MEMBER_NONE && election->attended != election->plan->self &&
	       election->plan->address.host != NULL;
}

int64_t
election_tick(struct election *election, int64_t now_ns)
{
	int64_t next_ns;

	election->now_ns = now_ns;
	if (election->standing == STANDING_FOLLOWS && now_ns >= election->loyal_until_ns)
		stop_following(election);
	if (election->standing == STANDING_RESIGNS && now_ns >= election->successor.until_ns)
		election->standing = STANDING_SEEKS;
	election->is_stale |= now_ns >= election->round_ns;
	/* Twice at most: a leader that resigns then attends its successor. */
	for (int pass = 0; pass < 2 && election->is_stale; pass++) {
		election->is_stale = false;
		search_choose(election);
		leadership_review(election);
	}
	if (now_ns >= election->round_ns) {
		election->round_ns = now_ns + round_ns(election);
		g_hash_table_foreach_remove(election->contacts, is_forgotten, election);
		if (election->standing == STANDING_LEADS) {
			roster_review(election->roster, now_ns);
			leadership_invite(election);
		}
		if (election->plan->address.host != NULL)
			search_around(election);
	}
	next_ns = ballot_announce(election);
	if (attends_another(election)) {
		ask_attended(election);
		next_ns = MIN(next_ns, election->ask_ns);
	}
	return MIN(next_ns, election->round_ns);
}

void
election_look_again(struct election *election, int64_t now_ns)
{
	election->canvassing_since_ns = election->round_ns = now_ns;
}

uint32_t
election_reference(const struct election *election)
{
	if (election->standing == STANDING_LEADS)
		return election->plan->self;
	return election->confirmed ? election->leader : MEMBER_NONE;
}

uint32_t
election_upstream(const struct election *election)
{
	return election->confirmed ? election->attended : MEMBER_NONE;
}

bool
election_relays(const struct election *election)
{
	return election->standing == STANDING_FOLLOWS && election->attended == election->leader;
}

bool
election_upstream_lags(const struct election *election)
{
	const struct contact *contact = contact_find(election, election->attended);

	return contact != NULL &&
	       election->now_ns > contact->alive_until_ns - ALIVE_NS + RENEWAL_NS + ROUND_NS;
}

const struct electorate *
election_electorate(const struct election *election)
{
	return &election->electorate;
}

void
election_restore(struct election *election, const struct named_electorate *stored)
{
	electorate_adopt(&election->electorate, stored, false, election->plan);
	election->stored_id = election->electorate.version.id;
}

void
election_stored(struct election *election, uint64_t id)
{
	election->stored_id = id;
	election->is_stale = true;
}

void
election_set_history(struct election *election, int64_t history_ns)
{
	election->history_ns = CLAMPED(history_ns, 0, FIELD_INTEGER_MAX);
}

void
election_leave(struct election *election, int64_t now_ns)
{
	election->now_ns = now_ns;
	election->leaving = election->is_stale = true;
	election->leaving_since_ns = now_ns;
	election->hurry_until_ns = now_ns + LEAVE_PATIENCE_NS;
	election->round_ns = now_ns;
	if (is_direct(election))
		election->direct_until_ns = now_ns + VOTER_LEAVE_PATIENCE_NS;
}

bool
election_has_left(const struct election *election)
{
	const struct plan *plan = election->plan;
	const struct contact *leader = contact_find(election, election->leader);
	enum member_state state = plan->members.list[plan->self].state;
	bool is_voter = electorate_includes(&election->electorate, plan->self);
	int64_t patience_ns = is_voter && contact_is_alive(election, leader)
				      ? VOTER_LEAVE_PATIENCE_NS
				      : LEAVE_PATIENCE_NS;

	if (election->now_ns >= election->leaving_since_ns + patience_ns ||
	    (election->attended_is_gone && election->attended == election->leader))
		return true;
	if (is_in_office(election))
		return false;
	/* Nobody can take note, unless a hand-over is under way. */
	if (election->standing == STANDING_RESIGNS)
		return election->successor.member == MEMBER_NONE;
	if (election->standing == STANDING_SEEKS)
		return election->fresh || election->now_ns >= election->seeking_since_ns + HURRY_NS;
	if (leader != NULL && leader->stance.standing == STANDING_RESIGNS &&
	    leader->named == MEMBER_NONE)
		return true;
	return !is_voter && election->roster->whole && state != MEMBER_ACTIVE &&
	       state != MEMBER_SILENT;
}
