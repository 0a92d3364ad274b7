/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "recording/recording_packet.h"

/*
 * Joins one edge's packets into exchanges, by `seq` or else by time. The two directions may come in
 * blocks, so an exchange waits for its missing packets. Private to recording_foreign.c.
 */

/* How far apart in time the rows of one exchange may stand. */
#define JOIN_WAIT_NS INT64_C(1000000000)

/* All zeroes is an empty one. Positions count exchanges from the first, and wrap in `held`. */
struct packet_joiner {
	struct held_exchange *held;
	uint64_t *position_by_seq; /* a cache, with as many entries */
	uint64_t capacity, first, end;
	uint64_t answered; /* without `seq`: the first position that no answer has passed */
	int64_t newest_ns;
	int64_t taken_ns; /* sent_ns of the last exchange taken, if any */
};

/* When the packet passed the edge's src, if that is known. */
static inline const struct stamp *
packet_stamp_at_src(const struct packet_row *packet, enum direction direction)
{
	return direction == FORWARD ? &packet->passage.tx : &packet->passage.rx;
}

int packet_joiner_add(struct packet_joiner *joiner, const struct packet_row *packet,
		      enum direction direction);

/*
 * The oldest exchange if it is whole or has waited long enough, or with `all` in any case; else
 * NULL. It lasts until the next packet is added.
 */
const struct exchange *packet_joiner_take(struct packet_joiner *joiner, bool all);

void packet_joiner_clear(struct packet_joiner *joiner);
