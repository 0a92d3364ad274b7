/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <string.h>

#include "base/nanotime.h"
#include "fleet/ballot.h"
#include "fleet/random_id.h"

/* The inside of an election, shared by its parts. Each part calls only those declared before it. */

#define ROUND_NS (250 * NS_PER_MS)
#define LOYALTY_NS (3500 * NS_PER_MS)
#define ALIVE_NS (1500 * NS_PER_MS)
/* A promise that a daemon made before it restarted has run out by then. */
#define PROVISIONAL_NS LOYALTY_NS
#define VOTE_KEPT_NS (60 * NS_PER_S)
#define HURRY_NS (1500 * NS_PER_MS)
#define LONG_AGO (INT64_MIN / 2)

/* A member with which this node exchanges ballots, as of its last. */
struct contact {
	uint32_t member;
	uint64_t boot_id, run_id;
	int64_t serial, sent_ns; /* its own */
	struct stance stance;
	uint32_t named, rank;
	int64_t heard_ns;
	int64_t alive_until_ns, attends_until_ns, supports_until_ns, loyal_until_ns;
	int64_t page_since, page_again_ns; /* of the last page of the roster that it was sent */
	bool has_double;   /* another daemon has its name, and that has been logged */
	bool is_outranked; /* it leads too, and should give way to us */
};

/* A member that we have been told of, for a while. */
struct hint {
	uint32_t member;
	int64_t until_ns;
};

struct election {
	struct roster *roster;
	struct plan *plan;
	ballot_sender *send;
	void *context;
	uint64_t boot_id, run_id;
	int64_t serial, now_ns, started_ns, round_ns, hurry_until_ns;
	bool is_stale;        /* something has happened since the last tick */
	GHashTable *contacts; /* by member */
	struct electorate electorate;
	uint64_t stored_id;
	struct voters founders; /* who may elect where there has been no reference */
	uint64_t founders_changes;

	enum standing standing;
	bool fresh, confirmed, stuck;
	uint32_t leader; /* while it follows */
	int64_t loyal_until_ns, seeking_since_ns, direct_until_ns;
	uint32_t attended; /* its leader, its candidate or its relay; perhaps itself, or none */
	int64_t attended_since_ns, ask_ns;
	bool attended_is_gone;  /* it had answered, and now cannot be written to */
	struct ballot told;     /* the flags and stance of the last ballot to it */
	uint32_t failed_relays; /* in a row */
	uint32_t relay_turn, scout_turn, canvass_turn;
	int64_t scout_ns;
	struct hint successor, rumour, rival;
	bool leaving;
	int64_t leaving_since_ns;

	/* What those who attend this node were last told. */
	struct stance announced;
	uint32_t announced_leader;
	int64_t roster_news_ns;

	/* While it is a candidate, or leads. */
	int64_t canvassing_since_ns, leading_since_ns, history_ns;
	int64_t supported_since_ns; /* support from before this counts for nothing */
	struct voters wanted;       /* the electorate that it works towards */
	int64_t wanted_ns;          /* when to think about that again */
};

#define FOR_EACH_CONTACT(each, election)                                                           \
	for (struct contact_walk walk_ = contact_walk_start(election);                             \
	     g_hash_table_iter_next(&walk_.iterator, NULL, (void **)&(each));)

struct contact_walk {
	GHashTableIter iterator;
};

static inline struct contact_walk
contact_walk_start(const struct election *election)
{
	struct contact_walk walk;

	g_hash_table_iter_init(&walk.iterator, election->contacts);
	return walk;
}

/* By the rank that each has given, and then by name. Those that are stuck come last. */
static inline bool
candidate_precedes(const struct member *list, const struct contact *a, const struct contact *b)
{
	if (a->stance.stuck != b->stance.stuck)
		return b->stance.stuck;
	if (a->rank != b->rank)
		return a->rank < b->rank;
	return strverscmp(list[a->member].name, list[b->member].name) < 0;
}

/* NULL if there has been no ballot from it of late. */
static inline struct contact *
contact_find(const struct election *election, uint32_t member)
{
	return g_hash_table_lookup(election->contacts, GUINT_TO_POINTER(member));
}

static inline bool
contact_is_alive(const struct election *election, const struct contact *contact)
{
	return contact != NULL && election->now_ns < contact->alive_until_ns;
}

static inline uint32_t
hinted(const struct election *election, const struct hint *hint)
{
	return election->now_ns < hint->until_ns ? hint->member : MEMBER_NONE;
}

static inline bool
is_in_office(const struct election *election)
{
	return election->standing == STANDING_CLAIMS || election->standing == STANDING_LEADS;
}

/* ballot_box.c: the ballots that this node sends, and what it notes of those that it gets. */
bool is_direct(const struct election *election);
struct ballot ballot_for(const struct election *election, uint32_t member);
bool ballot_send(struct election *election, uint32_t member, struct ballot *ballot);
void ballot_ask(struct election *election, uint32_t member);
void ballot_invite(struct election *election, uint32_t member);
/* Whether another daemon than the contact, which may be NULL, has sent it under that name. */
bool ballot_is_from_double(const struct election *election, const struct contact *contact,
			   const struct ballot *ballot);
/* NULL if the ballot is outdated, or from nobody that can be a member. */
struct contact *ballot_note(struct election *election, const struct ballot *ballot);
/* Tells those who attend this node what has changed, and returns when to call again. */
int64_t ballot_announce(struct election *election);

/* leadership.c: gaining, keeping and giving up the lead, and changing the electorate. */
void leadership_review(struct election *election);
void leadership_invite(struct election *election);
void leadership_meet_rival(struct election *election, struct contact *rival,
			   const struct ballot *ballot);
void leadership_end(struct election *election, enum standing standing);

/* search.c: whom to attend, and whom else to ask. */
void search_choose(struct election *election);
void search_around(struct election *election);
