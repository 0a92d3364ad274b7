/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/counter.h"
#include "base/exchange.h"
#include "base/nanotime.h"
#include "probe/ledger.h"
#include "probe/session_settings.h"
#include "probe/wire.h"

/*
 * The inside of a session, shared by the engine and the two roles. Its times are steady: they are
 * the local clock's, plus all that it has ever stepped back.
 */

/* Exchanges that may overlap. Their packets fit the smallest receive ring of any port. */
#define SESSION_SLOTS 128
/* How long a third part waits for the transmit stamps of the first two. */
#define STAMP_WAIT_NS (5 * NS_PER_MS)

/* A triplet on its way out, in either role. */
struct triplet {
	struct probe probe;
	int64_t due_ns;       /* of its next part */
	unsigned int awaited; /* bit i: part i has left, and its stamp has not come */
	unsigned int refused; /* bit i: the port would not take part i */
};

/* A Pt triplet on its way in. */
struct request {
	struct stamp rx[2];
	int64_t first_ns;
	uint64_t seq;
	uint16_t asked_back;
	uint8_t path;
	uint8_t arrived;
	uint8_t large_follow;
	bool answered;
};

/* An exchange that awaits its answer. */
struct attempt {
	struct exchange exchange;
	int64_t began_ns;
	uint32_t overflowed[DIRECTIONS]; /* as the ledger had them then */
	uint8_t arrived;                 /* the parts of the reply */
	uint8_t peer_arrived;            /* the parts of the request */
	struct large_fate large_fate;
	bool open;
};

struct prober {
	int64_t next_ns, tick_ns;
	uint64_t started;
	uint32_t oldest;          /* no attempt before this one is open */
	uint32_t answered_before; /* one past the newest attempt that any reply has reached */
	uint16_t asked_tick;
	bool ticking;     /* the ledger has not been empty since the last tick */
	bool heard_third; /* since the last request was made */
	struct attempt attempts[SESSION_SLOTS];
	struct ledger ledger;
};

struct reflector {
	uint64_t end_seq;    /* one past the newest request */
	uint64_t oldest_seq; /* no request before this one awaits an answer */
	struct request requests[SESSION_SLOTS];
	struct request straggler; /* from a slow path, after its slot has passed on */
	uint8_t fates[FATES_REMEMBERED];
};

/* See large.c. */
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

struct session {
	struct session_settings settings;
	struct counter received, round_trips;
	_Atomic uint64_t question;  /* its count times PROBE_SEQ_END, plus its first_seq; or 0 */
	uint32_t overflowed_before; /* the port's count when the session was attached */
	int64_t deadline_ns;
	/* Triplets are numbered as queued. next[p] is the first that has not sent part p. */
	uint32_t queued, next[PARTS];
	_Atomic uint8_t hop_limits[PATHS_MAX];
	struct large_probes large;
	struct triplet triplets[SESSION_SLOTS];
	union {
		struct prober prober;
		struct reflector reflector;
	};
};

/* A deadline that has always passed. */
#define AT_ONCE INT64_MIN

static inline bool
session_probes(const struct session *session)
{
	return session->settings.cadence_ns > 0;
}

static inline struct triplet *
session_triplet(struct session *session, uint32_t number)
{
	return &session->triplets[number % SESSION_SLOTS];
}

static inline bool
session_queue_full(const struct session *session)
{
	return session->queued - session->next[PART_THIRD] == SESSION_SLOTS;
}

/* Queues a triplet if one is due and may start. Otherwise returns false and when to ask again. */
bool prober_start(struct session *session, int64_t now_ns, int64_t local_ns, int64_t grid_offset_ns,
		  int64_t *again_ns);

enum probe_drop prober_receive(struct session *session, const struct probe *probe,
			       const struct stamp *stamp);
void prober_take_receipt(struct session *session, const struct receipt *receipt);

/* Reports the outcome of every overdue exchange, known or not. */
void prober_close(struct session *session);

/* Each gives up on what has waited too long, and returns when it must be called again. */
int64_t prober_expire(struct session *session, bool backlog, int64_t now_ns);
int64_t reflector_expire(struct session *session, int64_t now_ns);

enum probe_drop reflector_receive(struct session *session, const struct probe *probe,
				  const struct stamp *stamp, int64_t now_ns);

/* The whole reply has been handed to the port, which took these parts. */
void reflector_note_reply(struct session *session, uint64_t seq, unsigned int parts_left);
void reflector_tell(struct session *session, const struct question *question, uint8_t *fates);

/* At the end that probes. Returns a bit for each large probe that is to follow this exchange. */
uint8_t large_begin(struct session *session, const struct attempt *attempt, uint64_t seq);

/* Once an exchange has completed, or is overdue. May give it the verdict of an earlier trial. */
void large_judge(struct session *session, struct attempt *attempt);

/* As a third part leaves either end. A reply is given the fate of its path's last trial. */
void large_follow_third(struct session *session, struct probe *third);

/* Takes the next probe that is owed. */
struct probe large_next(struct session *session);

void large_receive(struct session *session, const struct probe *probe);
