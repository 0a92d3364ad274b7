/* SPDX-License-Identifier: BSD-3-Clause */
/* The end of a link that answers. Its slots are also the sliding window that drops duplicates. */
#include "link.h"

/*
 * A triplet that is not whole by then is answered with what has come. A prober that shares its CPU
 * can be held up for several time slices between two parts.
 */
#define PATIENCE_NS (EXCHANGE_TIMEOUT_NS * 3 / 5)

static struct request *
request_of(struct link *link, uint64_t seq)
{
	return &link->reflector.requests[seq % LINK_SLOTS];
}

static bool
unanswered(const struct request *request)
{
	return request->arrived != 0 && !request->answered;
}

static enum probe_drop
answer(struct link *link, struct request *request)
{
	request->answered = true;
	if (link_queue_full(link))
		return DROP_BACKLOG;
	link_triplet(link, link->queued++)->probe = (struct probe){
		.reply = true,
		.path = request->path,
		.arrived = request->arrived,
		.seq = request->seq,
		.counts.received = counter_read(&link->received),
		.rx = {request->rx[0], request->rx[1]},
	};
	return DROP_NONE;
}

int64_t
reflector_expire(struct link *link, int64_t now_ns)
{
	struct reflector *reflector = &link->reflector;

	for (; reflector->oldest_seq < reflector->end_seq; reflector->oldest_seq++) {
		struct request *request = request_of(link, reflector->oldest_seq);

		if (request->seq != reflector->oldest_seq || !unanswered(request))
			continue;
		if (now_ns < request->first_ns + PATIENCE_NS)
			return request->first_ns + PATIENCE_NS;
		answer(link, request);
	}
	return TIME_NEVER;
}

/* Moves the window to take in `seq`. False if it lies behind the window. */
static bool
slide(struct reflector *reflector, uint64_t seq)
{
	if (seq + LINK_SLOTS < reflector->end_seq)
		return false;
	reflector->end_seq = MAX(reflector->end_seq, seq + 1);
	if (reflector->oldest_seq + LINK_SLOTS < reflector->end_seq)
		reflector->oldest_seq = reflector->end_seq - LINK_SLOTS;
	reflector->oldest_seq = MIN(reflector->oldest_seq, seq);
	return true;
}

enum probe_drop
reflector_receive(struct link *link, const struct probe *probe, const struct stamp *stamp,
		  int64_t now_ns)
{
	struct request *request = request_of(link, probe->seq);
	unsigned int arrived = request->seq == probe->seq ? request->arrived : 0;

	if (!slide(&link->reflector, probe->seq))
		return DROP_LATE;
	if (arrived & 1U << probe->part)
		return DROP_DUPLICATE;
	if (arrived == 0)
		*request = (struct request){
			.seq = probe->seq, .path = probe->path, .first_ns = now_ns};
	request->arrived = arrived |= 1U << probe->part;
	counter_add(&link->received, 1);
	if (request->answered)
		return DROP_LATE;
	if (probe->part != PART_THIRD)
		request->rx[probe->part] = *stamp;
	return arrived == ALL_PARTS ? answer(link, request) : DROP_NONE;
}
