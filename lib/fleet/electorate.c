/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/electorate.h"

#include <stdlib.h>

#include "base/compare.h"
#include "base/vector.h"

/*
 * Only a voter can be elected, so this many of the most preferred candidates always get a seat.
 * Where --reference names only a few, they all do.
 */
#define CANDIDATE_SEATS 8

#define VERSION(kind, member) FIELD_OF(#member, kind, struct electorate_version, member)

const struct field electorate_version_fields[] = {
	{VERSION(ID, id)},
	{VERSION(INTEGER, term), .most = ELECTORATE_TERM_MAX},
	{VERSION(INTEGER, serial), .most = ELECTORATE_TERM_MAX},
	{0},
};

const struct field named_electorate_fields[] = {
	{TABLE_OF(electorate_version_fields, struct named_electorate, version)},
	{ARRAY_OF("voters", claim_fields, struct named_electorate, voters, voter_count),
	 .most = VOTERS_MAX},
	{ARRAY_OF("former_voters", claim_fields, struct named_electorate, former, former_count),
	 .most = VOTERS_MAX},
	{0},
};

static int
by_lot(const void *left, const void *right)
{
	const struct nominee *a = left, *b = right;

	return COMPARE(a->lot, b->lot);
}

static bool
is_preferred(const struct members *members, const struct nominee *a, const struct nominee *b)
{
	uint32_t rank_a = members->list[a->member].rank, rank_b = members->list[b->member].rank;

	return rank_a != rank_b ? rank_a < rank_b : a->lot < b->lot;
}

struct voters
voters_pick(const struct members *members, struct nominee *nominees, size_t count, size_t seats)
{
	size_t candidates = 0, reserved;
	struct voters voters = {0};

	for (size_t i = 0; i < count; i++)
		candidates += members->list[nominees[i].member].rank != RANK_NONE;
	reserved = MIN(candidates <= seats / 2 && candidates < count
			       ? candidates
			       : MIN(CANDIDATE_SEATS, candidates),
		       seats / 2 + 1);
	for (size_t seat = 0; seat < reserved; seat++) {
		for (size_t i = seat + 1; i < count; i++) {
			struct nominee better = nominees[i];

			if (is_preferred(members, &better, &nominees[seat])) {
				nominees[i] = nominees[seat];
				nominees[seat] = better;
			}
		}
	}
	if (count > reserved)
		qsort(nominees + reserved, count - reserved, sizeof(*nominees), by_lot);
	for (size_t i = 0; i < MIN(count, seats); i++)
		*APPEND(voters.members, voters.count) = nominees[i].member;
	return voters;
}

void
voters_free(struct voters *voters)
{
	g_free(voters->members);
	*voters = (struct voters){0};
}

bool
voters_include(const struct voters *voters, uint32_t member)
{
	for (size_t i = 0; i < voters->count; i++)
		if (voters->members[i] == member)
			return true;
	return false;
}

bool
voters_equal(const struct voters *a, const struct voters *b)
{
	if (a->count != b->count || (a->count > 0 && a->members[0] != b->members[0]))
		return false;
	for (size_t i = 0; i < a->count; i++)
		if (a->members[i] != b->members[i] && !voters_include(b, a->members[i]))
			return false;
	return true;
}

bool
voters_agree(const struct voters *voters, member_test *agrees, const void *context)
{
	size_t ayes = 0;

	for (size_t i = 0; i < voters->count; i++)
		ayes += agrees(context, voters->members[i]);
	if (ayes > 0 && 2 * ayes == voters->count)
		return agrees(context, voters->members[0]);
	return 2 * ayes > voters->count;
}

bool
version_is_later(const struct electorate_version *a, const struct electorate_version *b)
{
	return a->term != b->term ? a->term > b->term : a->serial > b->serial;
}

bool
electorate_includes(const struct electorate *electorate, uint32_t member)
{
	return voters_include(&electorate->voters, member) ||
	       voters_include(&electorate->former, member);
}

bool
electorate_agrees(const struct electorate *electorate, member_test *agrees, const void *context)
{
	return voters_agree(&electorate->voters, agrees, context) &&
	       (electorate->former.count == 0 ||
		voters_agree(&electorate->former, agrees, context));
}

void
electorate_free(struct electorate *electorate)
{
	voters_free(&electorate->voters);
	voters_free(&electorate->former);
}

struct named_electorate
electorate_name(const struct electorate *electorate, const struct members *members)
{
	struct named_electorate named = {electorate->version};

	for (size_t i = 0; i < electorate->voters.count; i++)
		*APPEND(named.voters, named.voter_count) =
			member_claim(&members->list[electorate->voters.members[i]]);
	for (size_t i = 0; i < electorate->former.count; i++)
		*APPEND(named.former, named.former_count) =
			member_claim(&members->list[electorate->former.members[i]]);
	return named;
}

bool
named_electorate_is_valid(const struct named_electorate *named)
{
	bool valid = named->version.id != 0 && named->voter_count > 0;

	for (size_t i = 0; i < named->voter_count; i++)
		valid &= claim_is_valid(&named->voters[i]);
	for (size_t i = 0; i < named->former_count; i++)
		valid &= claim_is_valid(&named->former[i]);
	return valid;
}

/* False if the table of members has no room for one. */
static bool
number_voters(struct plan *plan, const struct claim *claims, size_t count, bool current,
	      struct voters *voters)
{
	for (size_t i = 0; i < count; i++) {
		uint32_t member = plan_hear(plan, &claims[i], current);

		if (member == MEMBER_NONE)
			return false;
		*APPEND(voters->members, voters->count) = member;
	}
	return true;
}

void
electorate_adopt(struct electorate *electorate, const struct named_electorate *named, bool current,
		 struct plan *plan)
{
	struct electorate adopted = {named->version}, dropped;
	bool whole =
		number_voters(plan, named->voters, named->voter_count, current, &adopted.voters) &&
		number_voters(plan, named->former, named->former_count, current, &adopted.former);

	dropped = whole ? *electorate : adopted;
	if (whole)
		*electorate = adopted;
	electorate_free(&dropped);
}
