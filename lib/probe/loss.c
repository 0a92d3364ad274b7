/* SPDX-License-Identifier: BSD-3-Clause */
#include "loss.h"

#include "nanotime.h"

/* A packet that was only overtaken looks missing for a moment, so a period's least count holds. */
#define PERIOD_NS (100 * NS_PER_MS)
/* Reports this close may have queued together; across a longer pause an end may have stalled. */
#define REPORT_SPACING_MIN_NS (500 * NS_PER_MS)
#define REPORT_SPACING_MAX_NS (1500 * NS_PER_MS)

static void
settle(struct loss_account *account, int32_t newly_missing)
{
	if (newly_missing <= 0) {
		/* The port's earlier overflow hit other edges, or other traffic. */
		if ((int32_t)(account->overflowed_then - account->overflow_spent) > 0)
			account->overflow_spent = account->overflowed_then;
	} else {
		uint32_t dropped =
			MIN((uint32_t)newly_missing, account->overflowed - account->overflow_spent);

		account->settled += newly_missing;
		account->overflow_spent += dropped;
		account->dropped += dropped;
		account->lost += newly_missing - dropped;
	}
	account->overflowed_then = account->overflowed;
}

static void
note_overflow(struct loss_ledger *ledger, const struct packet_counts *const receivers[DIRECTIONS])
{
	for (int way = 0; way < DIRECTIONS; way++) {
		struct loss_account *account = &ledger->accounts[way];
		uint32_t overflowed = receivers[way]->overflowed;

		if (!ledger->overflow_known)
			account->overflow_spent = account->overflowed_then = overflowed;
		if (!ledger->overflow_known || (int32_t)(overflowed - account->overflowed) > 0)
			account->overflowed = overflowed;
	}
	ledger->overflow_known = true;
}

void
loss_observe(struct loss_ledger *ledger, const struct packet_counts *prober,
	     const struct packet_counts *reflector, int64_t now_ns)
{
	const struct packet_counts *const senders[DIRECTIONS] = {prober, reflector};
	const struct packet_counts *const receivers[DIRECTIONS] = {reflector, prober};

	note_overflow(ledger, receivers);
	for (int way = 0; way < DIRECTIONS; way++) {
		struct loss_account *account = &ledger->accounts[way];
		int32_t missing = senders[way]->sent - receivers[way]->received - account->settled;

		account->last_missing = account->settled + missing;
		if (!ledger->period_open || missing < account->least_unsettled)
			account->least_unsettled = missing;
	}
	ledger->observed_since_report = true;
	if (!ledger->period_open) {
		ledger->period_open = true;
		ledger->period_end_ns = now_ns + PERIOD_NS;
	} else if (now_ns >= ledger->period_end_ns) {
		for (int way = 0; way < DIRECTIONS; way++)
			settle(&ledger->accounts[way], ledger->accounts[way].least_unsettled);
		ledger->period_open = false;
	}
}

void
loss_report(struct loss_ledger *ledger, const struct packet_counts *prober,
	    const struct packet_counts *reflector, int64_t now_ns)
{
	const struct packet_counts *const senders[DIRECTIONS] = {prober, reflector};
	const struct packet_counts *const receivers[DIRECTIONS] = {reflector, prober};
	int64_t spacing_ns = now_ns - ledger->report_ns;

	if (ledger->reported && spacing_ns < REPORT_SPACING_MIN_NS)
		return;
	note_overflow(ledger, receivers);

	bool silent = ledger->reported && !ledger->observed_since_report &&
		      spacing_ns <= REPORT_SPACING_MAX_NS;

	for (int way = 0; way < DIRECTIONS; way++) {
		struct loss_account *account = &ledger->accounts[way];

		/* What had been sent by the last report has arrived by now, or never will. */
		if (silent)
			settle(account, account->sent_by_report - receivers[way]->received -
						account->settled);
		account->sent_by_report = senders[way]->sent;
	}
	ledger->period_open &= !silent;
	ledger->reported = true;
	ledger->report_ns = now_ns;
	ledger->observed_since_report = false;
}

void
loss_close(struct loss_ledger *ledger)
{
	for (int way = 0; way < DIRECTIONS; way++) {
		struct loss_account *account = &ledger->accounts[way];

		settle(account, account->last_missing - account->settled);
	}
}

void
loss_hand_on(struct loss_ledger *ledger, struct exchange *exchange)
{
	for (int way = 0; way < DIRECTIONS; way++) {
		struct loss_account *account = &ledger->accounts[way];

		exchange->lost[way] = account->lost;
		exchange->dropped[way] = account->dropped;
		account->lost = account->dropped = 0;
	}
}
