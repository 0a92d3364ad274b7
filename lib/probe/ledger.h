/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/exchange.h"
#include "probe/wire.h"

/*
 * A prober's overdue exchanges, until it knows what became of each packet. Private to the engine.
 *
 * An entry first waits for its request to arrive, however late. Then the reflector is asked, and
 * answers only after reading all that reached it before the question. Then the entry waits for the
 * reply in the same way. What is still missing was lost, unless the receiving port overflowed.
 *
 * The waits are counted in ticks, and a stall of this host counts as two at most.
 * Exchanges are known by their number in the session, which wraps.
 */

#define LEDGER_ENTRIES 1024
#define TICKS_PER_TIMEOUT 2

struct overdue {
	int64_t sent_ns;
	/* The second packet each way, for the round trip of an exchange that was only late. */
	int64_t tx_ns[DIRECTIONS], rx_ns[DIRECTIONS];
	uint8_t tx_source[DIRECTIONS], rx_source[DIRECTIONS];
	uint32_t number;
	uint32_t overflowed[DIRECTIONS]; /* at each receiving port, as known when it began */
	uint16_t entered_tick, told_tick;
	uint8_t path;
	uint8_t left[DIRECTIONS], arrived[DIRECTIONS]; /* a bit for each part */
	bool told;                                     /* a receipt has given its fate */
	bool timed;                                    /* its round trip has been reported */
};

struct ledger {
	uint32_t first, end; /* entries, in order of number */
	uint32_t next_asked;
	uint16_t tick;
	uint32_t overflowed[DIRECTIONS]; /* at each receiving port, as last heard */
	struct overdue entries[LEDGER_ENTRIES];
};

/* Whether one wrapping number comes before another. */
static inline bool
precedes(uint32_t first, uint32_t second)
{
	return (int32_t)(first - second) < 0;
}

static inline uint32_t
ledger_count(const struct ledger *ledger)
{
	return ledger->end - ledger->first;
}

/* Counts can be heard out of order. */
static inline void
ledger_note_overflow(struct ledger *ledger, enum direction way, uint32_t overflowed)
{
	if (precedes(ledger->overflowed[way], overflowed))
		ledger->overflowed[way] = overflowed;
}

/* Numbers must rise, and the ledger must not be full. */
void ledger_enter(struct ledger *ledger, const struct overdue *overdue);

/* A part of a reply has come late. False if its exchange is not here, or it is a duplicate. */
bool ledger_take_reply(struct ledger *ledger, uint32_t number, const struct probe *reply,
		       const struct stamp *stamp);

void ledger_take_fates(struct ledger *ledger, uint32_t first_number, const uint8_t *fates,
		       unsigned int count);

/* How far back from exchange `number` its probe should ask, or 0 if there is nothing to ask. */
uint16_t ledger_ask_in_probe(struct ledger *ledger, uint32_t number);

/* What probes have failed to learn. Returns how many exchanges to ask about. */
unsigned int ledger_ask_in_message(struct ledger *ledger, uint32_t *first_number);

/*
 * Takes out the oldest entry if its outcome is final, or in any case if `forced`. `newest` is the
 * number of the latest exchange.
 */
bool ledger_settle(struct ledger *ledger, uint32_t newest, bool forced, struct exchange *outcome);
