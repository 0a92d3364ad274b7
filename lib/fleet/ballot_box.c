/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/election_state.h"

#define SUPPORT_NS (1500 * NS_PER_MS)
/* The leader counts a promise as ending this much sooner than its maker does. */
#define PROMISE_MARGIN_NS (100 * NS_PER_MS)
/* Changes of the roster alone are gathered, and for longer the more must be told. */
#define ROSTER_NEWS_NS (20 * NS_PER_MS)
#define ROSTER_NEWS_NS_EACH NS_PER_MS
#define PAGE_PATIENCE_NS_EACH_ROW NS_PER_MS

bool
is_direct(const struct election *election)
{
	const struct plan *plan = election->plan;

	return election->now_ns < election->direct_until_ns || is_in_office(election) ||
	       hinted(election, &election->successor) != MEMBER_NONE ||
	       electorate_includes(&election->electorate, plan->self) ||
	       (election->fresh && (election->founders.count < plan->voters_max ||
				    voters_include(&election->founders, plan->self)));
}

static struct stance
own_stance(const struct election *election)
{
	return (struct stance){
		.standing = election->standing,
		.confirmed = election->confirmed,
		.direct = is_direct(election),
		.fresh = election->fresh,
		.provisional =
			election->fresh && election->now_ns < election->started_ns + PROVISIONAL_NS,
		.leaving = election->leaving,
		.stuck = election->stuck,
		.version = election->electorate.version,
		.stored_id = election->stored_id,
		.roster_epoch = election->roster->epoch,
	};
}

static uint32_t
named_member(const struct election *election)
{
	if (election->standing == STANDING_FOLLOWS)
		return election->leader;
	if (election->standing == STANDING_RESIGNS)
		return hinted(election, &election->successor);
	return is_direct(election) && election->attended != election->plan->self
		       ? election->attended
		       : MEMBER_NONE;
}

struct ballot
ballot_for(const struct election *election, uint32_t member)
{
	const struct contact *contact = contact_find(election, member);
	struct ballot ballot = {.stance = own_stance(election),
				.attends = member == election->attended};

	ballot.supports = ballot.attends && ballot.stance.direct;
	if (ballot.supports && election->standing == STANDING_FOLLOWS && member == election->leader)
		ballot.loyal_for_ns = MAX(election->loyal_until_ns - election->now_ns, 0);
	if (contact != NULL) {
		ballot.heard_run = contact->run_id;
		ballot.echo_ns = contact->sent_ns;
		ballot.outranks = contact->is_outranked && election->standing == STANDING_LEADS;
	}
	return ballot;
}

/* It takes what it sends as known to the contact, until the contact's next ballot says otherwise.
 */
static void
add_news(const struct election *election, struct contact *contact, struct ballot *ballot)
{
	const struct electorate_version *own = &election->electorate.version;
	struct stance *theirs = &contact->stance;
	bool looks_to_us = election->confirmed && election->now_ns < contact->attends_until_ns;

	if (version_is_later(own, &theirs->version) ||
	    (looks_to_us && own->id != theirs->version.id &&
	     !version_is_later(&theirs->version, own))) {
		ballot->has_electorate = own->id != 0;
		ballot->electorate =
			electorate_name(&election->electorate, &election->plan->members);
		theirs->version = *own;
	}
	if (!looks_to_us || !election->roster->whole ||
	    (theirs->roster_epoch == contact->page_since &&
	     election->now_ns < contact->page_again_ns))
		return;
	ballot->has_page = true;
	ballot->page = roster_page_after(election->roster, theirs->roster_epoch);
	/* A long page may still be on its way when it is next asked for. */
	contact->page_since = theirs->roster_epoch;
	contact->page_again_ns =
		election->now_ns + ballot->page.row_count * PAGE_PATIENCE_NS_EACH_ROW;
	if (ballot->page.is_last)
		theirs->roster_epoch = ballot->page.until;
}

bool
ballot_send(struct election *election, uint32_t member, struct ballot *ballot)
{
	const struct members *members = &election->plan->members;
	struct contact *contact = contact_find(election, member);
	uint32_t named = named_member(election), rival = hinted(election, &election->rival);
	bool sent;

	ballot->sender = plan_own_claim(election->plan);
	ballot->boot_id = election->boot_id;
	ballot->run_id = election->run_id;
	ballot->serial = ++election->serial;
	ballot->sent_ns = election->now_ns;
	ballot->has_named = named != MEMBER_NONE && !members->list[named].unnamed;
	if (ballot->has_named)
		ballot->named = member_claim(&members->list[named]);
	ballot->has_rival = ballot->attends && rival != MEMBER_NONE;
	if (ballot->has_rival)
		ballot->rival = member_claim(&members->list[rival]);
	if (contact != NULL && contact->stance.standing == STANDING_LEADS) {
		ballot->history_ns = election->history_ns;
		if (election->standing == STANDING_LEADS)
			ballot->active_count = members_count_in(members, MEMBER_ACTIVE);
	}
	if (contact != NULL && election->now_ns < contact->heard_ns + ALIVE_NS)
		add_news(election, contact, ballot);
	sent = election->send(election->context, member, ballot);
	fields_free(ballot_fields, ballot);
	return sent;
}

static void
ask(struct election *election, uint32_t member, bool invites)
{
	if (member == MEMBER_NONE || member == election->plan->self || member == election->attended)
		return;

	struct ballot ballot = ballot_for(election, member);

	ballot.asks = true;
	ballot.invites = invites;
	ballot_send(election, member, &ballot);
}

void
ballot_ask(struct election *election, uint32_t member)
{
	ask(election, member, false);
}

void
ballot_invite(struct election *election, uint32_t member)
{
	ask(election, member, true);
}

static struct contact *
contact_find_or_add(struct election *election, uint32_t member)
{
	struct contact *contact = contact_find(election, member);

	if (contact == NULL) {
		contact = g_new(struct contact, 1);
		*contact = (struct contact){member, .alive_until_ns = LONG_AGO,
					    .loyal_until_ns = LONG_AGO, .page_again_ns = LONG_AGO};
		g_hash_table_insert(election->contacts, GUINT_TO_POINTER(member), contact);
	}
	return contact;
}

/* A node that has moved is heard once its old self has fallen silent. */
bool
ballot_is_from_double(const struct election *election, const struct contact *contact,
		      const struct ballot *ballot)
{
	const struct endpoint claimed = claim_endpoint(&ballot->sender);

	return contact_is_alive(election, contact) && ballot->run_id != contact->run_id &&
	       !endpoints_equal(&claimed, &election->plan->members.list[contact->member].address);
}

struct contact *
ballot_note(struct election *election, const struct ballot *ballot)
{
	struct plan *plan = election->plan;
	uint32_t member = plan_hear(plan, &ballot->sender, false);
	int64_t now_ns = election->now_ns;
	bool echoes = ballot->heard_run == election->run_id && ballot->echo_ns <= now_ns;
	int64_t echo_ns = echoes ? ballot->echo_ns : LONG_AGO;
	bool supports = ballot->supports && echo_ns >= election->supported_since_ns;
	struct contact *contact;

	if (member == MEMBER_NONE || member == plan->self)
		return NULL;
	contact = contact_find_or_add(election, member);
	/* Two connections can deliver out of order, even across a restart of the sender. */
	if (ballot->run_id == contact->run_id
		    ? ballot->serial <= contact->serial
		    : ballot->boot_id == contact->boot_id && ballot->sent_ns < contact->sent_ns)
		return NULL;
	if (ballot_is_from_double(election, contact, ballot)) {
		const struct endpoint claimed = claim_endpoint(&ballot->sender);

		if (!ballot->stance.provisional && !contact->has_double)
			member_warn_of_double(&plan->members.list[member], &claimed);
		contact->has_double |= !ballot->stance.provisional;
		return NULL;
	}
	if (now_ns < echo_ns + ALIVE_NS || plan->members.list[member].state != MEMBER_ACTIVE)
		plan_hear(plan, &ballot->sender, true);

	/* Most ballots only renew a promise, and a leader of hundreds need not recount for those.
	 */
	election->is_stale |= election->standing != STANDING_LEADS ||
			      now_ns >= contact->loyal_until_ns ||
			      ballot->stance.stored_id != contact->stance.stored_id ||
			      ballot->stance.leaving != contact->stance.leaving;
	if (ballot->stance.leaving != contact->stance.leaving ||
	    (ballot->loyal_for_ns > 0 && now_ns >= contact->loyal_until_ns))
		election->wanted_ns = now_ns;
	contact->boot_id = ballot->boot_id;
	contact->run_id = ballot->run_id;
	contact->serial = ballot->serial;
	contact->sent_ns = ballot->sent_ns;
	contact->stance = ballot->stance;
	contact->is_outranked &= ballot->stance.standing == STANDING_LEADS;
	contact->rank = ballot->sender.rank;
	contact->heard_ns = now_ns;
	contact->alive_until_ns = echo_ns + ALIVE_NS;
	contact->attends_until_ns = ballot->attends ? now_ns + ALIVE_NS : LONG_AGO;
	contact->supports_until_ns = supports ? echo_ns + SUPPORT_NS : LONG_AGO;
	if (supports && ballot->loyal_for_ns > 0)
		contact->loyal_until_ns = MAX(contact->loyal_until_ns,
					      echo_ns + ballot->loyal_for_ns - PROMISE_MARGIN_NS);
	else
		contact->loyal_until_ns = MIN(contact->loyal_until_ns, now_ns);
	contact->named = ballot->has_named ? plan_hear(plan, &ballot->named, false) : MEMBER_NONE;
	/* The reference may have come back under another address, which no roster has yet. */
	if (contact->named != MEMBER_NONE && contact->named != plan->self &&
	    election->standing == STANDING_SEEKS && ballot->stance.standing == STANDING_FOLLOWS &&
	    !contact_is_alive(election, contact_find(election, contact->named)))
		plan_hear(plan, &ballot->named, true);
	return contact;
}

int64_t
ballot_announce(struct election *election)
{
	struct roster *roster = election->roster;
	struct stance stance = own_stance(election), *announced = &election->announced;
	uint32_t leader = election->standing == STANDING_FOLLOWS ? election->leader : MEMBER_NONE;
	bool leads = election->standing == STANDING_LEADS;
	bool is_urgent =
		stance.standing != announced->standing ||
		stance.confirmed != announced->confirmed || stance.direct != announced->direct ||
		stance.version.id != announced->version.id || leader != election->announced_leader;
	bool has_news = (leads && roster->changes != election->plan->members.changes) ||
			(roster->whole && roster->epoch != announced->roster_epoch);
	struct contact *contact;

	if (!is_urgent && (!has_news || election->now_ns < election->roster_news_ns))
		return has_news ? election->roster_news_ns : TIME_NEVER;
	if (leads)
		roster_publish(roster);
	*announced = own_stance(election);
	election->announced_leader = leader;
	election->roster_news_ns = election->now_ns + ROSTER_NEWS_NS;
	FOR_EACH_CONTACT(contact, election) {
		if (election->now_ns >= contact->attends_until_ns)
			continue;

		struct ballot ballot = ballot_for(election, contact->member);

		ballot_send(election, contact->member, &ballot);
		election->roster_news_ns += ROSTER_NEWS_NS_EACH;
	}
	return TIME_NEVER;
}
