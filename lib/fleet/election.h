/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fleet/ballot.h"

/*
 * Who is the reference, and who has a say in that. docs/fleet.md gives the rules.
 *
 * A voter without a leader supports the most preferred candidate that answers. One that a quorum
 * supports claims the lead, and they promise it their loyalty for some seconds at a time. It leads
 * while a quorum's promises last, so no two lead at once. Every ballot echoes the time at which the
 * last one in the other direction was sent, and counts from then: one that sat in a queue through a
 * partition has no weight. A member without a vote attends one voter, its relay.
 *
 * It does no I/O and reads no clock. All times are on this node's local clock. After every event,
 * call election_tick().
 */
struct election;

/* The roster and its plan must outlive the election. */
struct election *election_create(struct roster *roster, uint64_t boot_id, ballot_sender *send,
				 void *context, int64_t now_ns);
void election_destroy(struct election *election);

/* Does what is due, and returns when it must be called again. */
int64_t election_tick(struct election *election, int64_t now_ns);
void election_receive(struct election *election, const struct ballot *ballot, int64_t now_ns);

/* The plan expects members that it did not, and they may have a reference. */
void election_look_again(struct election *election, int64_t now_ns);

/* The reference, which may be this node; or MEMBER_NONE. */
uint32_t election_reference(const struct election *election);

/* Whether this node leads at this very instant, even if a tick is overdue. */
bool election_leads(struct election *election, int64_t now_ns);

/* Where reports go: to the leader, which may be this node, or to a relay; or MEMBER_NONE. */
uint32_t election_upstream(const struct election *election);

/* Whether this node passes others' reports on to the leader. */
bool election_relays(const struct election *election);

/* Whether the answer to its last renewal is overdue: messages are then queueing on that way. */
bool election_upstream_lags(const struct election *election);

const struct electorate *election_electorate(const struct election *election);

/* Takes the electorate that an earlier run stored. */
void election_restore(struct election *election, const struct named_electorate *stored);

/* The electorate of this id is on the disk. Only then does this node agree to it. */
void election_stored(struct election *election, uint64_t id);

/* How long the leader's cluster time has run. Of two leaders that meet, the longer goes on. */
void election_set_history(struct election *election, int64_t history_ns);

/* The leader resigns. False if that member is not loyal to it yet; it is then invited to be. */
bool election_hand_over(struct election *election, uint32_t successor);

/* Makes this node the only voter, and so the leader. The others then join it. */
int election_force(struct election *election, struct error *err);

/* Gives up this node's vote, and its lead. It must run on until election_has_left(). */
void election_leave(struct election *election, int64_t now_ns);
bool election_has_left(const struct election *election);
