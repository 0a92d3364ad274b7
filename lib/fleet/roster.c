/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/roster.h"

#include <stdlib.h>

#include "base/compare.h"
#include "base/nanotime.h"
#include "base/vector.h"
#include "fleet/mix.h"
#include "fleet/random_id.h"

#define SILENCE_NS (5 * NS_PER_S)
/* For a member that the reference's source has never listed, so that nobody can take it off. */
#define FORGET_NS (86400 * NS_PER_S)
#define STATE_BITS 3
#define EPOCH_LEAP_MAX (1 << 20)
/* A sum of leaps cannot overflow from here. */
#define EPOCH_MAX (INT64_C(1) << 60)

static const struct field row_fields[] = {
	{TABLE_OF(claim_fields, struct roster_row, claim)},
	{FIELD_OF("state", CHOICE, struct roster_row, state), .choices = member_state_names},
	{FIELD_OF("epoch", INTEGER, struct roster_row, epoch), .least = 1, .most = EPOCH_MAX},
	{0},
};

const struct field roster_page_fields[] = {
	{FIELD_OF("since", INTEGER, struct roster_page, since), .most = EPOCH_MAX},
	{FIELD_OF("until", INTEGER, struct roster_page, until), .most = EPOCH_MAX},
	{FIELD_OF("is_last", FLAG, struct roster_page, is_last)},
	{FIELD_OF("digest", ID, struct roster_page, digest)},
	{ARRAY_OF("rows", row_fields, struct roster_page, rows, row_count),
	 .most = ROSTER_PAGE_ROWS},
	{0},
};

/* It ends in the state. 0 for a member that is not in the roster. */
static uint64_t
row_hash(const struct member *member)
{
	if (member->state == MEMBER_UNKNOWN)
		return 0;

	uint64_t hash = mix(member->id + member_id_of(member->address.host ?: ""));

	hash = mix(hash + ((uint64_t)member->position << 32 | member->rank));
	return mix(hash + member->address.port) << STATE_BITS | member->state;
}

/* The reference's may have changed since, and may change back before it is published. */
static enum member_state
published_state(const struct member *member)
{
	return member->published & ((1 << STATE_BITS) - 1);
}

static int
compare_epochs(const void *left, const void *right, void *list)
{
	const struct member *members = list;
	int64_t a = members[*(const uint32_t *)left].epoch,
		b = members[*(const uint32_t *)right].epoch;

	return COMPARE(a, b);
}

static void
take_digest(struct roster *roster)
{
	struct members *members = &roster->plan->members;

	roster->digest = roster->row_count = 0;
	roster->changes = members->changes;
	FOR_EACH(member, roster->plan->members.list, roster->plan->members.count) {
		if (published_state(member) != MEMBER_UNKNOWN)
			roster->digest += mix(member->id + ((uint64_t)member->epoch << STATE_BITS |
							    published_state(member)));
		if (member->epoch > 0)
			*APPEND(roster->by_epoch, roster->row_count) = member - members->list;
	}
	roster->is_sorted = false;
}

void
roster_free(struct roster *roster)
{
	g_free(roster->by_epoch);
}

static void
set_state(struct roster *roster, struct member *member, enum member_state state)
{
	roster->plan->members.changes += member->state != state;
	member->state = state;
}

struct roster_page
roster_page_after(struct roster *roster, int64_t epoch)
{
	struct roster_page page = {MIN(epoch, roster->epoch), roster->epoch, true, roster->digest};
	struct member *list = roster->plan->members.list;
	size_t first = roster->row_count;

	if (page.since == page.until)
		return page;
	if (!roster->is_sorted && roster->row_count > 0)
		qsort_r(roster->by_epoch, roster->row_count, sizeof(*roster->by_epoch),
			compare_epochs, list);
	roster->is_sorted = true;
	while (first > 0 && list[roster->by_epoch[first - 1]].epoch > page.since)
		first--;
	for (size_t i = first; i < roster->row_count && page.is_last; i++) {
		const struct member *member = &list[roster->by_epoch[i]];

		if (published_state(member) != MEMBER_UNKNOWN || page.since > 0)
			*APPEND(page.rows, page.row_count) = (struct roster_row){
				member_claim(member), published_state(member), member->epoch};
		if (page.row_count == ROSTER_PAGE_ROWS && i + 1 < roster->row_count) {
			page.until = member->epoch;
			page.is_last = false;
		}
	}
	return page;
}

/* The roster may have both a short name and a full one, and then they are two members. */
static uint32_t
member_of_row(struct roster *roster, const struct roster_row *row)
{
	struct members *members = &roster->plan->members;
	uint32_t like = members_find(members, row->claim.name);

	if (like != MEMBER_NONE && members->list[like].epoch > 0 &&
	    strcmp(members->list[like].name, row->claim.name) != 0 &&
	    members_add(members, row->claim.name) == MEMBER_NONE)
		return MEMBER_NONE;
	return plan_hear(roster->plan, &row->claim, true);
}

void
roster_take_page(struct roster *roster, const struct roster_page *page)
{
	struct members *members = &roster->plan->members;
	bool has_moved = page->until != roster->epoch || page->row_count > 0 || !roster->whole;

	if (page->since > roster->epoch || (!page->is_last && page->until <= roster->epoch))
		return;
	for (size_t i = 0; i < page->row_count; i++) {
		const struct roster_row *row = &page->rows[i];
		uint32_t number = member_of_row(roster, row);

		if (number == MEMBER_NONE)
			continue;
		set_state(roster, &members->list[number], row->state);
		members->list[number].epoch = row->epoch;
		members->list[number].published = row_hash(&members->list[number]);
	}
	roster->epoch = page->until;
	roster->whole = page->is_last;
	if (!page->is_last)
		return;
	if (has_moved || roster->changes != members->changes) {
		/* This drops those whom a new copy lacks, and what this node changed as the
		 * reference. */
		FOR_EACH(member, roster->plan->members.list, roster->plan->members.count)
			set_state(roster, member, published_state(member));
		take_digest(roster);
	}
	roster->whole = roster->digest == page->digest;
	roster->was_whole |= roster->whole;
	if (!roster->whole) {
		roster->epoch = 0;
		FOR_EACH(member, roster->plan->members.list, roster->plan->members.count)
			member->epoch = member->published = 0;
	}
}

void
roster_take_over(struct roster *roster, int64_t now_ns)
{
	FOR_EACH(member, roster->plan->members.list, roster->plan->members.count) {
		member->heard_ns = now_ns;
		roster->epoch = MAX(roster->epoch, member->epoch);
	}
	/* The last reference may have given the next epochs to changes that never came here. */
	roster->epoch = MIN(roster->epoch, EPOCH_MAX / 2) + 1 + random_id() % EPOCH_LEAP_MAX;
	roster->whole = roster->was_whole = true;
	roster->plan->members.changes++;
	roster_admit(roster, roster->plan->self, false, now_ns);
	roster_review(roster, now_ns);
	roster_publish(roster);
}

void
roster_admit(struct roster *roster, uint32_t number, bool leaving, int64_t now_ns)
{
	struct member *member = &roster->plan->members.list[number];

	member->heard_ns = now_ns;
	set_state(roster, member, leaving ? MEMBER_LEFT : MEMBER_ACTIVE);
}

void
roster_forget(struct roster *roster, uint32_t number)
{
	set_state(roster, &roster->plan->members.list[number], MEMBER_UNKNOWN);
}

static enum member_state
next_state(const struct member *member, int64_t unheard_ns)
{
	bool is_expected = member_is_expected(member) && !member->unnamed;

	switch (member->state) {
	case MEMBER_ACTIVE:
		return unheard_ns < SILENCE_NS ? MEMBER_ACTIVE : MEMBER_SILENT;
	case MEMBER_SILENT:
	case MEMBER_LEFT:
		return is_expected || (!member->delisted && unheard_ns < FORGET_NS)
			       ? member->state
			       : MEMBER_UNKNOWN;
	default:
		return is_expected ? MEMBER_ABSENT : MEMBER_UNKNOWN;
	}
}

void
roster_review(struct roster *roster, int64_t now_ns)
{
	FOR_EACH(member, roster->plan->members.list, roster->plan->members.count)
		set_state(roster, member, next_state(member, now_ns - member->heard_ns));
}

void
roster_publish(struct roster *roster)
{
	if (roster->changes == roster->plan->members.changes)
		return;
	FOR_EACH(member, roster->plan->members.list, roster->plan->members.count) {
		uint64_t hash = row_hash(member);

		if (hash != member->published)
			member->epoch = ++roster->epoch;
		member->published = hash;
	}
	take_digest(roster);
}
