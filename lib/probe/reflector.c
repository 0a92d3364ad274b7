/* SPDX-License-Identifier: BSD-3-Clause */
/* The end of a session that answers. Its fates double as the window that drops duplicates. */
#include <string.h>

#include "probe/session.h"

/*
 * A triplet that is not whole by then is answered with what has come. A prober that shares its CPU
 * can be held up for several time slices between two parts.
 */
#define TRIPLET_WAIT_NS (30 * NS_PER_MS)

static bool
remembers(const struct reflector *reflector, uint64_t seq)
{
	return seq + FATES_REMEMBERED >= reflector->end_seq;
}

static uint8_t *
fate_of(struct reflector *reflector, uint64_t seq)
{
	return &reflector->fates[seq % FATES_REMEMBERED];
}

void
reflector_tell(struct session *session, const struct question *question, uint8_t *fates)
{
	struct reflector *reflector = &session->reflector;

	for (uint64_t seq = question->first_seq; seq < question->first_seq + question->count; seq++)
		*fates++ = seq >= reflector->end_seq   ? 0
			   : remembers(reflector, seq) ? *fate_of(reflector, seq)
						       : FATE_UNKNOWN;
}

void
reflector_note_reply(struct session *session, uint64_t seq, unsigned int parts_left)
{
	uint8_t *fate = fate_of(&session->reflector, seq);

	if (remembers(&session->reflector, seq))
		*fate = (*fate & FATE_ARRIVED) | parts_left << FATE_REPLIED_SHIFT;
}

static bool
unanswered(const struct request *request)
{
	return request->arrived != 0 && !request->answered;
}

static enum probe_drop
answer(struct session *session, struct request *request)
{
	struct triplet *triplet = session_triplet(session, session->queued);

	request->answered = true;
	if (session_queue_full(session)) {
		reflector_note_reply(session, request->seq, 0);
		return DROP_BACKLOG;
	}
	session->queued++;
	*triplet = (struct triplet){.probe = {.reply = true,
					      .path = request->path,
					      .arrived = request->arrived,
					      .large_follow = request->large_follow,
					      .asked_back = request->asked_back,
					      .seq = request->seq,
					      .rx = {request->rx[0], request->rx[1]}}};
	if (request->asked_back != 0)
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

	if (unanswered(&reflector->straggler)) {
		if (now_ns < reflector->straggler.first_ns + TRIPLET_WAIT_NS)
			next_ns = reflector->straggler.first_ns + TRIPLET_WAIT_NS;
		else
			answer(session, &reflector->straggler);
	}
	for (; reflector->oldest_seq < reflector->end_seq; reflector->oldest_seq++) {
		struct request *request =
			&reflector->requests[reflector->oldest_seq % SESSION_SLOTS];

		if (request->seq != reflector->oldest_seq || !unanswered(request))
			continue;
		if (now_ns < request->first_ns + TRIPLET_WAIT_NS)
			return MIN(next_ns, request->first_ns + TRIPLET_WAIT_NS);
		answer(session, request);
	}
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
		if (reflector->requests[old % SESSION_SLOTS].seq == old &&
		    unanswered(&reflector->requests[old % SESSION_SLOTS]))
			answer(session, &reflector->requests[old % SESSION_SLOTS]);
	if (seq - reflector->end_seq >= FATES_REMEMBERED)
		memset(reflector->fates, 0, sizeof(reflector->fates));
	else
		while (reflector->end_seq <= seq)
			*fate_of(reflector, reflector->end_seq++) = 0;
	reflector->end_seq = seq + 1;
	if (reflector->oldest_seq + SESSION_SLOTS < reflector->end_seq)
		reflector->oldest_seq = reflector->end_seq - SESSION_SLOTS;
}

enum probe_drop
reflector_receive(struct session *session, const struct probe *probe, const struct stamp *stamp,
		  int64_t now_ns)
{
	struct reflector *reflector = &session->reflector;
	struct request *request = &reflector->requests[probe->seq % SESSION_SLOTS];
	uint8_t *fate = fate_of(reflector, probe->seq), part = 1U << probe->part;

	if (!remembers(reflector, probe->seq))
		return DROP_LATE;
	if (probe->seq >= reflector->end_seq)
		slide(session, probe->seq);
	if (*fate & part)
		return probe->seq + SESSION_SLOTS < reflector->end_seq ? DROP_LATE : DROP_DUPLICATE;
	if (*fate == 0) {
		/* The first of its parts to come. If its slot has moved on, it takes the spare. */
		if (probe->seq + SESSION_SLOTS >= reflector->end_seq) {
			reflector->oldest_seq = MIN(reflector->oldest_seq, probe->seq);
		} else {
			request = &reflector->straggler;
			if (unanswered(request))
				answer(session, request);
		}
		*request = (struct request){
			.seq = probe->seq, .path = probe->path, .first_ns = now_ns};
		*fate = FATE_UNKNOWN;
	} else if (reflector->straggler.seq == probe->seq && unanswered(&reflector->straggler)) {
		request = &reflector->straggler;
	}
	*fate |= part;
	counter_add(&session->received, 1);
	if (probe->part == PART_THIRD && probe->arrived != 0)
		counter_add(&session->round_trips, 1);
	if (request->seq != probe->seq || request->answered)
		return DROP_LATE;
	request->arrived |= part;
	if (probe->part != PART_THIRD) {
		request->rx[probe->part] = *stamp;
	} else {
		request->asked_back = probe->asked_back;
		request->large_follow = probe->large_follow;
	}
	return request->arrived == ALL_PARTS ? answer(session, request) : DROP_NONE;
}
