/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/tally.h"

#include "fleet/election_state.h"

/* Voters are asked in turn, so each counts as heard for longer the more there are. */
#define TURN_NS_EACH (ROUND_NS / 8)

struct hearing {
	const struct election *election;
	int64_t since_ns;
};

static bool
is_heard(const void *context, uint32_t member)
{
	const struct hearing *hearing = context;
	const struct contact *contact = contact_find(hearing->election, member);

	return member == hearing->election->plan->self ||
	       (contact != NULL && contact->alive_until_ns > hearing->since_ns);
}

struct tally
election_tally(const struct election *election)
{
	bool of_founders = election->electorate.voters.count == 0;
	const struct voters *voters =
		of_founders ? &election->founders : &election->electorate.voters;
	const struct hearing hearing = {election,
					election->now_ns - (int64_t)voters->count * TURN_NS_EACH};
	struct tally tally = {voters->count, 0, of_founders,
			      voters_agree(voters, is_heard, &hearing), !is_direct(election)};

	for (size_t i = 0; i < voters->count; i++)
		tally.heard += is_heard(&hearing, voters->members[i]);
	return tally;
}

uint32_t
election_find_namesake(const struct election *election, const struct ballot *ballot)
{
	uint32_t member =
		members_find_id(&election->plan->members, member_id_of(ballot->sender.name));

	/* One that has just started may be the same host, moved. */
	if (ballot->stance.provisional ||
	    !ballot_is_from_double(election, contact_find(election, member), ballot))
		return MEMBER_NONE;
	return member;
}
