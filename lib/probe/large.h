/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/exchange.h"
#include "probe/wire.h"

/*
 * Large probes, which find links that carry only small packets. Private to the engine.
 *
 * In a trial, both ends follow the third part of one exchange with a large probe on the same path.
 * A path keeps its packets in order, so a later exchange on it shows what became of them. A trial
 * counts only if both exchanges complete, and a missing probe only if no host may have dropped it.
 */

struct attempt;
struct session;

struct large_trial {
	uint64_t seq;
	uint8_t left, arrived; /* at this end: a bit for each probe */
	/* At the end that reflects, which may get a probe before the request that announces it. */
	uint64_t arrived_seq;
	/* At the end that probes. */
	enum {
		TRIAL_IDLE,
		TRIAL_BEGUN,
		TRIAL_COMPLETED
	} stage;
	bool path_fails; /* its last exchange did */
	int64_t began_ns, due_ns;
	uint32_t overflowed[DIRECTIONS];
};

struct large_probes {
	/* What this end must send before any other part. */
	uint8_t owed, owed_path;
	/* A bit for each path whose trial is newer than the port's last count of its drops. */
	uint16_t uncertain;
	struct large_trial trials[PATHS_MAX];
};

/* At the end that probes. Returns a bit for each large probe that is to follow this exchange. */
uint8_t large_begin(struct session *session, const struct attempt *attempt, uint64_t seq);

/* Once an exchange has completed, or is overdue. May give it the verdict of an earlier trial. */
void large_judge(struct session *session, struct attempt *attempt);

/* As a third part leaves either end. A reply is given the fate of its path's last trial. */
void large_follow_third(struct session *session, struct probe *third);

/* Takes the next probe that is owed. */
struct probe large_next(struct session *session);

void large_receive(struct session *session, const struct probe *probe);
