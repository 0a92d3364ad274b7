/* SPDX-License-Identifier: BSD-3-Clause */
/* The end of a session that answers. Its fates double as the window that drops duplicates. */
#include <string.h>

#include "probe/session.h"

/*
 * A triplet that is not whole by then is answered with what has come. A prober that shares its CPU
 * can be held up for several time slices between two parts.
 */
#define TRIPLET_WAIT_NS (30 * NS_PER_MS)

static uint8_t *
fate_of(struct session *session, uint64_t seq)
{
	return &session->fates[seq % FATES_REMEMBERED];
}

/* The slot may hold another request, or an old one. */
static struct request *
request_of(struct session *session, uint64_t seq)
{
	return &session->slots[(seq - session->reflector.base_seq) % SESSION_SLOTS].request;
}

void
reflector_tell(struct session *session, const struct question *question, uint8_t *fates)
{
	for (uint64_t seq = question->first_seq; seq < question->first_seq + question->count; seq++)
		*fates++ = seq >= session->reflector.end_seq   ? 0
			   : reflector_remembers(session, seq) ? *fate_of(session, seq)
							       : FATE_UNKNOWN;
}

static enum probe_drop
answer(struct session *session, struct request *request)
{
	struct triplet *triplet;

	__builtin_prefetch(session->settings.route);
	request->waits = false;
	session->reflector.waiting--;
	if (session->queued == session->next[PART_THIRD]) {
		session->queued = roundup(session->queued, SESSION_SLOTS);
		for (int part = 0; part < PARTS; part++)
			session->next[part] = session->queued;
	} else if (UNLIKELY(session_queue_full(session))) {
		reflector_note_reply(session, &(struct triplet){.refused = ALL_PARTS,
								.probe.seq = request->seq});
		return DROP_BACKLOG;
	}
	triplet = session_triplet(session, session->queued++);
	*triplet = (struct triplet){.probe = {.reply = true,
					      .path = request->path,
					      .arrived = request->arrived,
					      .large_follow = request->large_follow,
					      .asked_back = request->asked_back,
					      .seq = request->seq,
					      .rx = {request->rx[0], request->rx[1]}}};
	if (UNLIKELY(request->asked_back != 0))
		reflector_tell(
			session,
			&(struct question){request->seq - request->asked_back, FATES_PER_PROBE},
			triplet->probe.fates);
	return DROP_NONE;
}

int64_t
reflector_expire(struct session *session, int64_t now_ns)
{
	struct reflector *reflector = &session->reflector;
	int64_t next_ns = TIME_NEVER;

	for (; reflector->oldest_seq < reflector->end_seq; reflector->oldest_seq++) {
		struct request *request = request_of(session, reflector->oldest_seq);

		if (request->seq != reflector->oldest_seq || !request->waits)
			continue;
		if (now_ns < request->first_ns + TRIPLET_WAIT_NS) {
			next_ns = request->first_ns + TRIPLET_WAIT_NS;
			break;
		}
		answer(session, request);
	}
	if (!session->straggler.waits)
		return next_ns;
	if (now_ns < session->straggler.first_ns + TRIPLET_WAIT_NS)
		return MIN(next_ns, session->straggler.first_ns + TRIPLET_WAIT_NS);
	answer(session, &session->straggler);
	return next_ns;
}

/* Moves the window forward to take in `seq`. */
static void
slide(struct session *session, uint64_t seq)
{
	struct reflector *reflector = &session->reflector;

	/* A request that is not whole when its slot is needed waits no longer. */
	for (uint64_t old = reflector->oldest_seq;
	     old < reflector->end_seq && old + SESSION_SLOTS <= seq; old++)
		if (request_of(session, old)->seq == old && request_of(session, old)->waits)
			answer(session, request_of(session, old));
	if (seq - reflector->end_seq >= FATES_REMEMBERED)
		memset(session->fates, 0, sizeof(session->fates));
	else
		while (reflector->end_seq <= seq)
			*fate_of(session, reflector->end_seq++) = 0;
	reflector->end_seq = seq + 1;
	if (reflector->oldest_seq + SESSION_SLOTS < reflector->end_seq)
		reflector->oldest_seq = reflector->end_seq - SESSION_SLOTS;
}

/* For the first of a request's parts to come. */
static inline void
open_request(struct session *session, struct request *request, const struct probe *probe,
	     int64_t now_ns)
{
	*request = (struct request){
		.seq = probe->seq, .path = probe->path, .first_ns = now_ns, .waits = true};
	*fate_of(session, probe->seq) = FATE_UNKNOWN;
	session->reflector.waiting++;
}

/* `request` is NULL if it has been answered already. */
static inline enum probe_drop
take_part(struct session *session, struct request *request, const struct probe *probe,
	  const struct stamp *stamp)
{
	*fate_of(session, probe->seq) |= 1U << probe->part;
	counter_add(&session->received, 1);
	if (probe->part == PART_THIRD && probe->arrived != 0)
		counter_add(&session->round_trips, 1);
	if (request == NULL)
		return DROP_LATE;
	request->arrived |= 1U << probe->part;
	if (probe->part != PART_THIRD) {
		request->rx[probe->part] = *stamp;
	} else {
		request->asked_back = probe->asked_back;
		request->large_follow = probe->large_follow;
	}
	return request->arrived == ALL_PARTS ? answer(session, request) : DROP_NONE;
}

/* After loss, reordering or duplication. */
static __attribute__((noinline)) enum probe_drop
receive_any(struct session *session, const struct probe *probe, const struct stamp *stamp,
	    int64_t now_ns)
{
	struct reflector *reflector = &session->reflector;
	struct request *request = request_of(session, probe->seq);
	bool has_slot;

	if (!reflector_remembers(session, probe->seq))
		return DROP_LATE;
	if (probe->seq >= reflector->end_seq)
		slide(session, probe->seq);
	has_slot = probe->seq + SESSION_SLOTS >= reflector->end_seq;
	if (*fate_of(session, probe->seq) & 1U << probe->part)
		return has_slot ? DROP_DUPLICATE : DROP_LATE;
	if (*fate_of(session, probe->seq) == 0) {
		if (has_slot) {
			reflector->oldest_seq = MIN(reflector->oldest_seq, probe->seq);
		} else {
			request = &session->straggler;
			if (request->waits)
				answer(session, request);
		}
		open_request(session, request, probe, now_ns);
	} else if (session->straggler.seq == probe->seq && session->straggler.waits) {
		request = &session->straggler;
	}
	return take_part(session, request->seq == probe->seq && request->waits ? request : NULL,
			 probe, stamp);
}

enum probe_drop
reflector_receive(struct session *session, const struct probe *probe, const struct stamp *stamp,
		  int64_t now_ns)
{
	struct reflector *reflector = &session->reflector;
	struct request *first = &session->slots[0].request;

	/* Usually a part begins the next request while no other waits, or adds to such a one. */
	if (reflector->waiting == 0 && probe->seq == reflector->end_seq) {
		reflector->base_seq = reflector->oldest_seq = reflector->end_seq++;
		open_request(session, first, probe, now_ns);
	} else if (!first->waits || first->seq != probe->seq ||
		   first->arrived & 1U << probe->part) {
		return receive_any(session, probe, stamp, now_ns);
	}
	return take_part(session, first, probe, stamp);
}
