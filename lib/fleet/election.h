/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fleet/plan.h"

/*
 * Who is the reference. Each node supports one member at a time: its leader for as long as that
 * leads and answers, or else the first candidate that answers. A candidate leads while a majority
 * supports it. Exactly half will do if it includes the first candidate, so that two nodes can work.
 *
 * Every message echoes the time at which the last one in the other direction was sent, and counts
 * from then. So one that sat in a queue through a partition has no weight, and a leader's support
 * lapses before its supporters turn to another. All times are on this node's local clock.
 */
struct election;

#define ELECTION_ADDRESSEES_MAX 65
#define ELECTION_NO_ECHO INT64_MIN

/* The plan must outlive the election, and may change only with election_replan(). */
struct election *election_create(const struct plan *plan, int64_t now_ns);
void election_destroy(struct election *election);

/* The plan has been replaced. numbers_before[m] is member m's old number, or MEMBER_NONE. */
void election_replan(struct election *election, const uint32_t *numbers_before);

/* Fills in whom to address now, and returns how many. The first is the one to support. */
unsigned int election_addressees(struct election *election, int64_t now_ns,
				 uint32_t members[ELECTION_ADDRESSEES_MAX]);

/* A member answered our message of echo_ns, and named its leader (perhaps itself) or none. */
void election_answered(struct election *election, uint32_t member, uint32_t its_leader,
		       int64_t echo_ns, int64_t now_ns);

/* A member addressed us, having last heard from us what we sent at echo_ns. */
void election_addressed(struct election *election, uint32_t member, bool supports, int64_t echo_ns,
			int64_t now_ns);

bool election_won(const struct election *election, int64_t now_ns);

/* Whether exactly half of the members support this node. */
bool election_tied(const struct election *election, int64_t now_ns);

/* The leader, which may be this node, has resigned. For a while its successor gets our support. */
void election_hand_over(struct election *election, uint32_t successor, int64_t now_ns);
uint32_t election_successor(const struct election *election, int64_t now_ns);

/* The leader that this node follows, or MEMBER_NONE. */
uint32_t election_leader(const struct election *election, int64_t now_ns);

/* Each member's clock as its last message gave it, to be echoed. */
void election_note_sent(struct election *election, uint32_t member, int64_t sent_ns);
int64_t election_echo(const struct election *election, uint32_t member);
