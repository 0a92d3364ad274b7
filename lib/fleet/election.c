/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/election.h"

#include "base/nanotime.h"

#define SUPPORT_NS (3000 * NS_PER_MS)
#define LOYALTY_NS (3500 * NS_PER_MS)
#define ALIVE_NS (1500 * NS_PER_MS)
/* A node without a leader doubles the number of candidates that it asks at this interval. */
#define WIDENING_NS (500 * NS_PER_MS)
/* Exactly half may elect only after this wait, in which the other half can report its timescale. */
#define TIE_GRACE_NS NS_PER_S
#define LONG_AGO INT64_MIN

struct voter {
	int64_t supports_until_ns;
	int64_t alive_until_ns;
	int64_t sent_ns; /* on its own clock */
};

struct election {
	const struct plan *plan;
	struct voter *voters; /* by member */
	int64_t started_ns;
	uint32_t leader;
	int64_t loyal_until_ns;
	uint32_t rumoured_leader;
	uint32_t next_far_candidate;
	uint32_t successor; /* named by a leader that resigned */
	int64_t successor_until_ns;
};

static struct voter *
create_voters(uint32_t count)
{
	struct voter *voters = g_new(struct voter, count);

	for (uint32_t i = 0; i < count; i++)
		voters[i] = (struct voter){LONG_AGO, LONG_AGO, ELECTION_NO_ECHO};
	return voters;
}

struct election *
election_create(const struct plan *plan, int64_t now_ns)
{
	struct election *election = g_new(struct election, 1);

	*election = (struct election){
		.plan = plan,
		.voters = create_voters(plan->members.count),
		.started_ns = now_ns,
		.leader = MEMBER_NONE,
		.loyal_until_ns = now_ns,
		.rumoured_leader = MEMBER_NONE,
		.successor_until_ns = LONG_AGO,
	};
	return election;
}

void
election_destroy(struct election *election)
{
	g_free(election->voters);
	g_free(election);
}

void
election_replan(struct election *election, const uint32_t *numbers_before)
{
	struct voter *voters = create_voters(election->plan->members.count);
	uint32_t leader = MEMBER_NONE;

	for (uint32_t i = 0; i < election->plan->members.count; i++) {
		if (numbers_before[i] == MEMBER_NONE)
			continue;
		voters[i] = election->voters[numbers_before[i]];
		if (numbers_before[i] == election->leader)
			leader = i;
	}
	g_free(election->voters);
	election->voters = voters;
	election->leader = leader;
	election->rumoured_leader = MEMBER_NONE;
	election->successor_until_ns = LONG_AGO;
}

uint32_t
election_leader(const struct election *election, int64_t now_ns)
{
	return now_ns < election->loyal_until_ns ? election->leader : MEMBER_NONE;
}

void
election_hand_over(struct election *election, uint32_t successor, int64_t now_ns)
{
	election->loyal_until_ns = MIN(election->loyal_until_ns, now_ns);
	election->successor = successor;
	election->successor_until_ns = now_ns + LOYALTY_NS;
}

uint32_t
election_successor(const struct election *election, int64_t now_ns)
{
	return now_ns < election->successor_until_ns ? election->successor : MEMBER_NONE;
}

static unsigned int
add_addressee(uint32_t *members, unsigned int count, uint32_t member)
{
	for (unsigned int i = 0; i < count; i++)
		if (members[i] == member)
			return count;
	members[count] = member;
	return count + 1;
}

unsigned int
election_addressees(struct election *election, int64_t now_ns,
		    uint32_t members[ELECTION_ADDRESSEES_MAX])
{
	const struct plan *plan = election->plan;
	unsigned int count = 1;
	uint32_t rank = 0;

	members[0] = election_leader(election, now_ns);
	if (members[0] != MEMBER_NONE)
		return 1;

	int64_t doublings = CLAMPED((now_ns - election->loyal_until_ns) / WIDENING_NS, 0, 16);
	uint32_t reach = MIN(2U << doublings, plan->candidate_count);

	/* The best candidate that is alive. */
	while (rank < reach && plan->candidates[rank] != plan->self &&
	       now_ns >= election->voters[plan->candidates[rank]].alive_until_ns)
		rank++;
	members[0] = election_successor(election, now_ns);
	if (members[0] == MEMBER_NONE)
		members[0] = plan->candidates[rank < reach ? rank : 0];
	if (election->rumoured_leader != MEMBER_NONE)
		count = add_addressee(members, count, election->rumoured_leader);
	/* Those past the best may know of a leader, so ask a different one each second. */
	if (doublings > 1 && reach > 1)
		count = add_addressee(
			members, count,
			plan->candidates[(uint64_t)now_ns / NS_PER_S % plan->candidate_count]);
	reach = MIN(rank + 2, reach);
	for (uint32_t i = 0; i < reach && count < ELECTION_ADDRESSEES_MAX; i++) {
		/* In a long list the far ones take turns. */
		bool near = i < ELECTION_ADDRESSEES_MAX / 2 || reach < ELECTION_ADDRESSEES_MAX - 2;

		count = add_addressee(
			members, count,
			plan->candidates[near ? i : election->next_far_candidate++ % reach]);
	}
	return count;
}

/* An echo that lies in the future was stamped before this host rebooted, and counts for nothing. */
static int64_t
lease_end(int64_t echo_ns, int64_t now_ns, int64_t length_ns)
{
	return echo_ns <= now_ns ? echo_ns + length_ns : LONG_AGO;
}

void
election_answered(struct election *election, uint32_t member, uint32_t its_leader, int64_t echo_ns,
		  int64_t now_ns)
{
	int64_t loyal_until_ns = lease_end(echo_ns, now_ns, LOYALTY_NS);
	uint32_t leader = election_leader(election, now_ns);

	election->voters[member].alive_until_ns = lease_end(echo_ns, now_ns, ALIVE_NS);
	if (now_ns >= loyal_until_ns)
		return;
	if (its_leader != member) {
		if (its_leader != MEMBER_NONE)
			election->rumoured_leader = its_leader;
	} else if (leader == MEMBER_NONE || leader == member || member == election->plan->self) {
		election->leader = member;
		election->loyal_until_ns = MAX(election->loyal_until_ns, loyal_until_ns);
		election->rumoured_leader = MEMBER_NONE;
	}
}

void
election_addressed(struct election *election, uint32_t member, bool supports, int64_t echo_ns,
		   int64_t now_ns)
{
	/* Support for an earlier run comes without the timescale that this one must learn. */
	supports &= echo_ns >= election->started_ns;
	election->voters[member].supports_until_ns =
		supports ? lease_end(echo_ns, now_ns, SUPPORT_NS) : LONG_AGO;
}

static uint32_t
count_supporters(const struct election *election, int64_t now_ns)
{
	uint32_t supporters = 0;

	for (uint32_t i = 0; i < election->plan->members.count; i++)
		supporters += now_ns < election->voters[i].supports_until_ns;
	return supporters;
}

bool
election_tied(const struct election *election, int64_t now_ns)
{
	return 2 * count_supporters(election, now_ns) == election->plan->members.count;
}

bool
election_won(const struct election *election, int64_t now_ns)
{
	const struct plan *plan = election->plan;
	uint32_t supporters = count_supporters(election, now_ns), rank = 0;

	while (rank < plan->candidate_count && plan->candidates[rank] != plan->self)
		rank++;
	if (rank == plan->candidate_count ||
	    (now_ns < election->successor_until_ns && election->successor != plan->self))
		return false;
	if (2 * supporters != plan->members.count)
		return 2 * supporters > plan->members.count;
	return now_ns < election->voters[plan->candidates[0]].supports_until_ns &&
	       now_ns >= election->started_ns + TIE_GRACE_NS;
}

void
election_note_sent(struct election *election, uint32_t member, int64_t sent_ns)
{
	election->voters[member].sent_ns = sent_ns;
}

int64_t
election_echo(const struct election *election, uint32_t member)
{
	return election->voters[member].sent_ns;
}
