/* SPDX-License-Identifier: BSD-3-Clause */
/* The end of a link that starts exchanges and gathers their stamps. */
#include "link.h"

/* Triplets missed in a short stall are made up for. After a longer one they would be a flood. */
#define CATCH_UP_NS NS_PER_MS

static struct attempt *
attempt_of(struct link *link, uint32_t number)
{
	return &link->prober.attempts[number % LINK_SLOTS];
}

static void
finish(struct link *link, uint32_t number)
{
	struct attempt *attempt = attempt_of(link, number);
	const struct triplet *triplet = link_triplet(link, number);

	for (int part = 0; part < 2; part++)
		attempt->exchange.passages[FORWARD][part].tx = triplet->probe.tx[part];
	attempt->open = false;
	link->prober.any_failed |= !attempt->exchange.completed;
	/*
	 * A short link ends within the ledger's period. If all arrived, some were only overtaken.
	 */
	if (++link->prober.finished == link->settings.limit && link->prober.any_failed)
		loss_close(&link->prober.ledger);
	loss_hand_on(&link->prober.ledger, &attempt->exchange);
	link->settings.on_exchange(link->settings.context, &attempt->exchange);
}

int64_t
prober_expire(struct link *link, int64_t now_ns)
{
	struct prober *prober = &link->prober;

	for (; prober->oldest != link->queued; prober->oldest++) {
		const struct attempt *attempt = attempt_of(link, prober->oldest);
		/* Once the slots are used up, a loss must not hold up the exchanges behind it. */
		bool in_the_way =
			link->queued - prober->oldest == LINK_SLOTS &&
			precedes(prober->oldest + LINK_SLOTS / 2, prober->answered_before);

		if (!attempt->open)
			continue;
		if (now_ns < attempt->timeout_ns && !in_the_way)
			return attempt->timeout_ns;
		finish(link, prober->oldest);
	}
	return TIME_NEVER;
}

bool
prober_start(struct link *link, int64_t now_ns, int64_t local_ns, int64_t *again_ns)
{
	const struct link_settings *settings = &link->settings;
	struct prober *prober = &link->prober;
	uint32_t number = link->queued;

	/* Whatever frees a slot also brings the link's deadline forward. */
	if (number - prober->oldest == LINK_SLOTS || link_queue_full(link) ||
	    prober->started == settings->limit) {
		*again_ns = TIME_NEVER;
		return false;
	}
	if (now_ns < prober->next_ns) {
		*again_ns = prober->next_ns;
		return false;
	}

	uint16_t path = number % settings->paths;

	*attempt_of(link, number) =
		(struct attempt){.exchange = {.sent_ns = local_ns, .seq = number, .path = path},
				 .timeout_ns = now_ns + EXCHANGE_TIMEOUT_NS,
				 .open = true};
	link_triplet(link, number)->probe =
		(struct probe){.seq = settings->first_seq + prober->started, .path = path};
	prober->next_ns = MAX(prober->next_ns, now_ns - CATCH_UP_NS) + settings->cadence_ns;
	prober->started++;
	link->queued++;
	return true;
}

static void
take_third(struct attempt *attempt, const struct probe *probe)
{
	for (int part = 0; part < 2; part++) {
		attempt->exchange.passages[FORWARD][part].rx = probe->rx[part];
		attempt->exchange.passages[BACKWARD][part].tx = probe->tx[part];
	}
	attempt->reflector = probe->counts;
	attempt->peer_arrived = probe->arrived;
}

enum probe_drop
prober_receive(struct link *link, const struct probe *probe, const struct stamp *stamp,
	       uint32_t overflowed, int64_t now_ns)
{
	struct prober *prober = &link->prober;
	uint64_t index = probe->seq - link->settings.first_seq;
	uint32_t number = index;
	struct attempt *attempt = attempt_of(link, number);

	if (index >= prober->started)
		return DROP_BAD_FIELD;
	if (prober->started - index > LINK_SLOTS)
		return DROP_LATE;
	if (attempt->arrived & 1U << probe->part)
		return DROP_DUPLICATE;
	attempt->arrived |= 1U << probe->part;
	/* Even too late for its exchange, it was not lost. */
	counter_add(&link->received, 1);
	if (!attempt->open)
		return DROP_LATE;
	if (precedes(prober->answered_before, number + 1))
		prober->answered_before = number + 1;
	if (probe->part == PART_THIRD)
		take_third(attempt, probe);
	else
		attempt->exchange.passages[BACKWARD][probe->part].rx = *stamp;
	if (attempt->arrived != ALL_PARTS)
		return DROP_NONE;
	attempt->exchange.completed = attempt->peer_arrived == ALL_PARTS;
	if (attempt->exchange.completed) {
		struct packet_counts own = {link_triplet(link, number)->probe.counts.sent,
					    counter_read(&link->received), overflowed};

		loss_observe(&prober->ledger, &own, &attempt->reflector, now_ns);
	}
	finish(link, number);
	return DROP_NONE;
}
