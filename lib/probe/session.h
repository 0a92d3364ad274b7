/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/counter.h"
#include "base/exchange.h"
#include "base/nanotime.h"
#include "base/util.h"
#include "base/vector.h"
#include "probe/agenda.h"
#include "probe/ledger.h"
#include "probe/session_settings.h"
#include "probe/wire.h"

/*
 * The inside of a session, shared by the engine and the two roles. Its times are steady: they are
 * the local clock's, plus all that it has ever stepped back.
 */

/* Exchanges that may overlap. Their packets fit the smallest receive ring of any port. */
#define SESSION_SLOTS 128
/* How long the transmit stamps of a triplet are awaited. */
#define STAMP_WAIT_NS (5 * NS_PER_MS)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* A triplet on its way out, in either role. */
struct triplet {
	int64_t due_ns;  /* of its second part, and then of its stamps */
	uint8_t awaited; /* bit i: part i has left, and its stamp has not come */
	uint8_t refused; /* bit i: the port would not take part i */
	bool has_left;   /* it is a reply, and the port has been given all of it */
	struct probe probe;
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
	bool waits; /* for its other parts; it has not been answered */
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
};

struct reflector {
	uint64_t end_seq;     /* one past the newest request */
	uint64_t oldest_seq;  /* no request before this one awaits an answer */
	uint64_t base_seq;    /* the request that has the first slot */
	unsigned int waiting; /* requests that await an answer */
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

/*
 * What every packet needs comes first. A reflector that keeps up goes back to its first slot for
 * each exchange, so that a thousand of them still fit the cache.
 */
struct session {
	_Alignas(CACHE_LINE_BYTES) struct session_settings settings;
	_Alignas(CACHE_LINE_BYTES) struct counter received;
	struct counter round_trips;
	struct task task;
	/* Triplets are numbered as queued. next[p] is the first that has not sent part p. */
	uint32_t queued, next[PARTS];
	uint32_t handle;            /* its name in cookies, which no other session has had lately */
	uint32_t overflowed_before; /* the port's count when the session was attached */
	_Atomic uint8_t hop_limits[PATHS_MAX];
	uint8_t own_paths[PATHS_MAX]; /* for each of the prober's, since this end may have fewer */
	union {
		struct prober prober;
		struct reflector reflector;
	};
	bool oversize; /* its probes are too long for the engine's buffers, and count as large */
	bool expects;  /* packets are on their way to it */
	struct large_probes large;
	struct {
		_Alignas(CACHE_LINE_BYTES) struct triplet triplet;
		union {
			struct attempt attempt;
			struct request request;
		};
	} slots[SESSION_SLOTS];
	_Atomic uint64_t question; /* its count times PROBE_SEQ_END, plus its first_seq; or 0 */
	struct request straggler;  /* from a slow path, after its slot has passed on */
	union {
		struct ledger ledger;
		uint8_t fates[FATES_REMEMBERED];
	};
};

static inline bool
session_probes(const struct session *session)
{
	return session->settings.cadence_ns > 0;
}

static inline struct triplet *
session_triplet(struct session *session, uint32_t number)
{
	return &session->slots[number % SESSION_SLOTS].triplet;
}

static inline bool
session_queue_full(const struct session *session)
{
	return session->queued - session->next[PART_THIRD] == SESSION_SLOTS;
}

/*
 * Until when to wait for the stamps of a triplet whose second part has left. Stamps come in order,
 * so those of the next triplet mean that any still missing will never come.
 */
static inline int64_t
session_stamps_due_ns(struct session *session, uint32_t number)
{
	if (session_triplet(session, number)->awaited == 0 ||
	    (precedes(number + 1, session->next[PART_SECOND]) &&
	     session_triplet(session, number + 1)->awaited == 0))
		return AT_ONCE;
	return session_triplet(session, number)->due_ns;
}

static inline int64_t
prober_timeout_ns(const struct session *session)
{
	return session->settings.hasty ? HASTY_TIMEOUT_NS : EXCHANGE_TIMEOUT_NS;
}

/* When the next triplet may start, and queuing it once that time has come. */
int64_t prober_due_ns(struct session *session);
void prober_start(struct session *session, int64_t now_ns, int64_t local_ns,
		  int64_t grid_offset_ns);

/* The triplet awaits no more stamps. Returns whether that has completed its exchange. */
bool prober_stamped(struct session *session, const struct triplet *triplet);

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

static inline bool
reflector_remembers(const struct session *session, uint64_t seq)
{
	return seq + FATES_REMEMBERED >= session->reflector.end_seq;
}

/* The whole reply has been handed to the port, which may have refused some of it. */
static inline void
reflector_note_reply(struct session *session, const struct triplet *reply)
{
	uint8_t *fate = &session->fates[reply->probe.seq % FATES_REMEMBERED];

	if (reflector_remembers(session, reply->probe.seq))
		*fate = (*fate & FATE_ARRIVED) | (ALL_PARTS & ~reply->refused)
							 << FATE_REPLIED_SHIFT;
}

void reflector_tell(struct session *session, const struct question *question, uint8_t *fates);

/* At the end that probes. Returns a bit for each large probe that is to follow this exchange. */
uint8_t large_begin(struct session *session, const struct attempt *attempt, uint64_t seq);

/* Once an exchange has completed, or is overdue. May give it the verdict of an earlier trial. */
void large_judge(struct session *session, struct attempt *attempt);

/* As a third part leaves either end. A reply is given the fate of its path's last trial. */
void large_follow_third(struct session *session, struct probe *third);

/* Takes the next probe that is owed. */
void large_next(struct session *session, struct probe *probe);
void large_refused(struct session *session, const struct probe *probe);

void large_receive(struct session *session, const struct probe *probe);
