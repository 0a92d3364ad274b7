/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "exchange.h"
#include "wire.h"

/* Turns the two ends' running counts into packets lost in each direction. Private to the engine. */
struct loss_ledger {
	struct loss_account {
		uint32_t settled;         /* packets known to be missing */
		int32_t least_unsettled;  /* this period's lowest count of further missing ones */
		uint32_t last_missing;    /* all that were missing when last observed */
		uint32_t overflowed;      /* the receiving port's count, as last heard */
		uint32_t overflow_spent;  /* the part of it that is accounted for */
		uint32_t overflowed_then; /* as it was when the period began */
		uint32_t sent_by_report;  /* what the sender had sent at the last report */
		uint32_t lost, dropped;   /* not yet handed on */
	} accounts[DIRECTIONS];
	int64_t period_end_ns;
	int64_t report_ns;
	bool period_open;
	bool overflow_known;
	bool observed_since_report;
	bool reported;
};

/*
 * After a whole exchange. `sent` counts each end's packets up to its third part, and `received`
 * those that had reached the other end when that triplet was whole.
 */
void loss_observe(struct loss_ledger *ledger, const struct packet_counts *prober,
		  const struct packet_counts *reflector, int64_t now_ns);

/* The reflector's counts have come by another way, with an unknown delay. */
void loss_report(struct loss_ledger *ledger, const struct packet_counts *prober,
		 const struct packet_counts *reflector, int64_t now_ns);

/* No more will be observed, so the last observation holds. */
void loss_close(struct loss_ledger *ledger);

/* Moves what has been settled into the exchange. */
void loss_hand_on(struct loss_ledger *ledger, struct exchange *exchange);
