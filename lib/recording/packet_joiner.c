/* SPDX-License-Identifier: BSD-3-Clause */
#include "recording/packet_joiner.h"

#include <assert.h>
#include <stdlib.h>

/* 20 MB for one edge, which is 65 ms at the shortest cadence. */
#define HELD_MAX 65536
/* Packets with the same `seq` that are further apart belong to separate numberings... */
#define TOGETHER_NS INT64_C(50000000)
/* ...but for an answer: a PTP client sends its Delay_Req up to seconds after the Sync. */
#define ANSWER_WITHIN_NS INT64_C(16000000000)
/* Exchanges that wait so long cost memory, so only a slow cadence may have them. */
#define SLOW_HELD_MAX 256

#define SLOT(direction, part) (1U << (2 * (direction) + (part)))
#define SLOTS_OF(direction) (SLOT(direction, 0) | SLOT(direction, 1))

struct held_exchange {
	struct exchange exchange;
	int64_t seq;
	bool has_seq, timed;
	uint8_t filled; /* SLOT()s */
};

static struct held_exchange *
held_at(const struct packet_joiner *joiner, uint64_t position)
{
	return &joiner->held[position & (joiner->capacity - 1)];
}

static uint64_t *
seq_entry(const struct packet_joiner *joiner, int64_t seq)
{
	return &joiner->position_by_seq[seq & (joiner->capacity - 1)];
}

static int
grow(struct packet_joiner *joiner)
{
	struct packet_joiner grown = *joiner;

	grown.capacity = MAX(2 * joiner->capacity, 4);
	grown.held = calloc(grown.capacity, sizeof(*grown.held));
	grown.position_by_seq = calloc(grown.capacity, sizeof(*grown.position_by_seq));
	if (grown.held == NULL || grown.position_by_seq == NULL) {
		packet_joiner_clear(&grown);
		return -ENOMEM;
	}
	for (uint64_t at = joiner->first; at < joiner->end; at++) {
		*held_at(&grown, at) = *held_at(joiner, at);
		*seq_entry(&grown, held_at(joiner, at)->seq) = at;
	}
	free(joiner->held);
	free(joiner->position_by_seq);
	joiner->held = grown.held;
	joiner->position_by_seq = grown.position_by_seq;
	joiner->capacity = grown.capacity;
	return 0;
}

/* The part that the packet would be in this exchange, or NO_PART if that is taken. */
static int
free_part(const struct held_exchange *held, const struct packet_row *packet,
	  enum direction direction)
{
	int part = packet->part;

	if (!packet->has_seq)
		part = 0;
	else if (part == NO_PART)
		part = (held->filled & SLOT(direction, 0)) != 0;
	return held->filled & SLOT(direction, part) ? NO_PART : part;
}

static bool
fits(const struct held_exchange *held, const struct packet_row *packet, enum direction direction)
{
	const struct stamp *at_src = packet_stamp_at_src(packet, direction);
	int64_t after_ns = at_src->ns - held->exchange.sent_ns;

	return held->has_seq == packet->has_seq && held->seq == packet->seq &&
	       free_part(held, packet, direction) != NO_PART &&
	       (!held->timed || !stamp_taken(at_src) ||
		(after_ns >= -TOGETHER_NS &&
		 after_ns <= (direction == BACKWARD ? ANSWER_WITHIN_NS : TOGETHER_NS)));
}

/* An answer belongs to the last packet that left before it came, and a lost one to the next. */
static struct held_exchange *
find_by_time(struct packet_joiner *joiner, const struct packet_row *answer)
{
	const struct stamp *rx = &answer->passage.rx;
	uint64_t at = MAX(joiner->answered, joiner->first);

	while (stamp_taken(rx) && at + 1 < joiner->end &&
	       held_at(joiner, at + 1)->exchange.sent_ns <= rx->ns)
		at++;
	joiner->answered = at;
	if (at >= joiner->end || !fits(held_at(joiner, at), answer, BACKWARD))
		return NULL;
	joiner->answered++;
	return held_at(joiner, at);
}

int
packet_joiner_add(struct packet_joiner *joiner, const struct packet_row *packet,
		  enum direction direction)
{
	const struct stamp *at_src = packet_stamp_at_src(packet, direction);
	struct held_exchange *held = NULL;
	int part;

	if (joiner->end - joiner->first == joiner->capacity && grow(joiner) < 0)
		return -ENOMEM;

	if (packet->has_seq) {
		uint64_t at = *seq_entry(joiner, packet->seq);

		if (at >= joiner->first && at < joiner->end &&
		    fits(held_at(joiner, at), packet, direction))
			held = held_at(joiner, at);
	} else if (direction == BACKWARD) {
		held = find_by_time(joiner, packet);
	}
	if (held == NULL) {
		held = held_at(joiner, joiner->end);
		*held = (struct held_exchange){
			.exchange = {.sent_ns = joiner->newest_ns,
				     .seq = packet->seq,
				     .path = packet->path},
			.seq = packet->seq,
			.has_seq = packet->has_seq,
		};
		*seq_entry(joiner, packet->seq) = joiner->end++;
	}

	part = free_part(held, packet, direction);
	assert(part != NO_PART);
	held->filled |= SLOT(direction, part);
	held->exchange.passages[direction][part] = packet->passage;
	held->exchange.lost[direction] += !stamp_taken(&packet->passage.rx);
	if (stamp_taken(at_src) && (!held->timed || (direction == FORWARD && part == 0))) {
		held->exchange.sent_ns = at_src->ns;
		held->timed = true;
		joiner->newest_ns = MAX(joiner->newest_ns, at_src->ns);
	}
	return 0;
}

static bool
may_wait(const struct packet_joiner *joiner, const struct held_exchange *held)
{
	int64_t age_ns = joiner->newest_ns - held->exchange.sent_ns;
	uint64_t count = joiner->end - joiner->first;

	return (count < HELD_MAX && age_ns < JOIN_WAIT_NS) ||
	       (count < SLOW_HELD_MAX && age_ns < ANSWER_WITHIN_NS &&
		!(held->filled & SLOTS_OF(BACKWARD)));
}

const struct exchange *
packet_joiner_take(struct packet_joiner *joiner, bool all)
{
	struct held_exchange *held;
	unsigned whole;

	if (joiner->first == joiner->end)
		return NULL;
	held = held_at(joiner, joiner->first);
	whole = held->has_seq ? SLOTS_OF(FORWARD) | SLOTS_OF(BACKWARD)
			      : SLOT(FORWARD, 0) | SLOT(BACKWARD, 0);
	if (!all && held->filled != whole && may_wait(joiner, held))
		return NULL;
	/* Rows that merely stand out of order must not pass for a clock that stepped back. */
	if (joiner->first > 0 && joiner->taken_ns - held->exchange.sent_ns < JOIN_WAIT_NS)
		held->exchange.sent_ns = MAX(held->exchange.sent_ns, joiner->taken_ns);
	joiner->taken_ns = held->exchange.sent_ns;
	joiner->first++;
	held->exchange.completed =
		(held->filled & SLOTS_OF(FORWARD)) && (held->filled & SLOTS_OF(BACKWARD)) &&
		held->exchange.lost[FORWARD] + held->exchange.lost[BACKWARD] == 0;
	return &held->exchange;
}

void
packet_joiner_clear(struct packet_joiner *joiner)
{
	free(joiner->held);
	free(joiner->position_by_seq);
	*joiner = (struct packet_joiner){0};
}
