/* SPDX-License-Identifier: BSD-3-Clause */
/* The end of a session that starts exchanges and gathers their stamps. */
#include "probe/session.h"

/* Triplets missed in a short stall are made up for. After a longer one they would be a flood. */
#define CATCH_UP_NS NS_PER_MS
#define BACKLOG_WAIT_NS NS_PER_MS
#define TICKS_PER_QUESTION 4

static struct attempt *
attempt_of(struct session *session, uint32_t number)
{
	return &session->slots[number % SESSION_SLOTS].attempt;
}

static bool
is_answered(const struct attempt *attempt)
{
	return (attempt->arrived & attempt->peer_arrived) == ALL_PARTS;
}

static void
report(struct session *session, uint32_t number)
{
	struct attempt *attempt = attempt_of(session, number);
	const struct triplet *triplet = session_triplet(session, number);

	for (int part = 0; part < 2; part++)
		attempt->exchange.passages[FORWARD][part].tx = triplet->probe.tx[part];
	attempt->exchange.completed = is_answered(attempt);
	attempt->open = false;
	if (session->settings.large_bytes != 0)
		large_judge(session, attempt);
	session->settings.on_exchange(session->settings.context, &attempt->exchange);
}

static bool
settle_oldest(struct session *session, bool forced)
{
	struct exchange outcome;

	if (!ledger_settle(&session->ledger, session->queued, forced, &outcome))
		return false;
	session->settings.on_exchange(session->settings.context, &outcome);
	return true;
}

/* Reports the stamps that an attempt has, and leaves its outcome to the ledger. */
static void
report_overdue(struct session *session, uint32_t number)
{
	struct attempt *attempt = attempt_of(session, number);
	struct overdue entry = {
		.sent_ns = attempt->exchange.sent_ns,
		.number = number,
		.overflowed = {attempt->overflowed[FORWARD], attempt->overflowed[BACKWARD]},
		.path = attempt->exchange.path,
		.left = {ALL_PARTS & ~session_triplet(session, number)->refused},
		.arrived = {attempt->peer_arrived, attempt->arrived},
		.timed = true,
	};

	attempt->exchange.stage = EXCHANGE_OVERDUE;
	/* Only here are the packets that the port refused told apart. They are no outcome yet. */
	attempt->exchange.uncounted[FORWARD] = PARTS - __builtin_popcount(entry.left[FORWARD]);
	report(session, number);
	for (int way = 0; way < DIRECTIONS; way++) {
		const struct passage *passage = &attempt->exchange.passages[way][PART_SECOND];

		entry.tx_ns[way] = passage->tx.ns;
		entry.tx_source[way] = passage->tx.source;
		entry.rx_ns[way] = passage->rx.ns;
		entry.rx_source[way] = passage->rx.source;
		entry.timed &= stamp_taken(&passage->rx);
	}
	if (ledger_count(&session->ledger) == LEDGER_ENTRIES)
		settle_oldest(session, true);
	ledger_enter(&session->ledger, &entry);
}

static void
retire_oldest(struct session *session)
{
	uint32_t number = session->prober.oldest++;

	if (is_answered(attempt_of(session, number)))
		report(session, number);
	else
		report_overdue(session, number);
}

static const struct attempt *
oldest_open(struct session *session)
{
	struct prober *prober = &session->prober;

	while (prober->oldest != session->queued && !attempt_of(session, prober->oldest)->open)
		prober->oldest++;
	return prober->oldest != session->queued ? attempt_of(session, prober->oldest) : NULL;
}

static bool
oldest_has_left(const struct session *session)
{
	return precedes(session->prober.oldest, session->next[PART_THIRD]);
}

static int64_t
retire_timed_out(struct session *session, int64_t now_ns)
{
	struct prober *prober = &session->prober;
	const struct attempt *attempt;

	while ((attempt = oldest_open(session)) != NULL) {
		/* Once the slots are used up, a loss must not hold up the exchanges behind it. */
		bool in_the_way =
			session->queued - prober->oldest == SESSION_SLOTS &&
			precedes(prober->oldest + SESSION_SLOTS / 2, prober->answered_before);
		/* One that has been answered lacks only its own transmit stamps. */
		int64_t due_ns = is_answered(attempt)
					 ? session_stamps_due_ns(session, prober->oldest)
					 : attempt->began_ns + prober_timeout_ns(session);

		if (now_ns < due_ns && !in_the_way)
			return due_ns;
		/* This host has stalled in the middle of the request. */
		if (!oldest_has_left(session))
			return now_ns + STAMP_WAIT_NS;
		retire_oldest(session);
	}
	return TIME_NEVER;
}

int64_t
prober_expire(struct session *session, bool backlog, int64_t now_ns)
{
	struct prober *prober = &session->prober;
	int64_t next_ns = retire_timed_out(session, now_ns);
	int64_t period_ns = prober_timeout_ns(session) / TICKS_PER_TIMEOUT;
	bool unheard = session->settings.hasty && counter_read(&session->received) == 0;

	if (ledger_count(&session->ledger) == 0) {
		prober->ticking = false;
		return next_ns;
	}
	if (now_ns >= prober->tick_ns && backlog) {
		prober->tick_ns = now_ns + BACKLOG_WAIT_NS;
	} else if (now_ns >= prober->tick_ns) {
		if (prober->ticking)
			session->ledger.tick += now_ns < prober->tick_ns + period_ns ? 1 : 2;
		prober->tick_ns = now_ns + period_ns;
		prober->ticking = true;

		/* Leaves a question about overdue exchanges for the control thread to send. */
		uint32_t number;
		uint64_t count;

		if ((uint16_t)(session->ledger.tick - prober->asked_tick) >= TICKS_PER_QUESTION &&
		    (count = ledger_ask_in_message(&session->ledger, &number)) > 0) {
			uint64_t seq = session->settings.first_seq + prober->started -
				       (session->queued - number);

			prober->asked_tick = session->ledger.tick;
			atomic_store(&session->question, count * PROBE_SEQ_END + seq);
		}
	}
	while (settle_oldest(session, unheard))
		continue;
	return MIN(next_ns, prober->tick_ns);
}

void
prober_close(struct session *session)
{
	while (settle_oldest(session, true))
		continue;
}

/* The nearest multiple of the cadence. */
static int64_t
on_grid(int64_t ns, int64_t cadence_ns)
{
	int64_t past_ns = (ns % cadence_ns + cadence_ns) % cadence_ns;

	return ns - past_ns + (2 * past_ns > cadence_ns ? cadence_ns : 0);
}

int64_t
prober_due_ns(struct session *session)
{
	const struct prober *prober = &session->prober;
	uint32_t number = session->queued;

	/* Whatever frees a slot also brings the session's deadline forward. */
	if (number - prober->oldest == SESSION_SLOTS || session_queue_full(session) ||
	    prober->started == session->settings.limit)
		return TIME_NEVER;
	/* A peer that has stopped answering may have stopped reading, so spare its queue. */
	if ((int32_t)(number - prober->answered_before) >= SESSION_SLOTS &&
	    !session->settings.hasty)
		return MAX(prober->next_ns,
			   attempt_of(session, number - 1)->began_ns + SILENT_CADENCE_NS);
	return prober->next_ns;
}

void
prober_start(struct session *session, int64_t now_ns, int64_t local_ns, int64_t grid_offset_ns)
{
	const struct session_settings *settings = &session->settings;
	struct prober *prober = &session->prober;
	struct ledger *ledger = &session->ledger;
	uint32_t number = session->queued;
	uint16_t path = number % settings->paths;

	*attempt_of(session, number) = (struct attempt){
		.exchange = {.sent_ns = local_ns, .seq = number, .path = path},
		.began_ns = now_ns,
		.overflowed = {ledger->overflowed[FORWARD], ledger->overflowed[BACKWARD]},
		.open = true};
	*session_triplet(session, number) = (struct triplet){
		.probe = {.seq = settings->first_seq + prober->started,
			  .path = path,
			  .arrived = prober->heard_third,
			  .asked_back = ledger_count(ledger) > 0
						? ledger_ask_in_probe(ledger, number)
						: 0}};
	if (settings->large_bytes != 0)
		session_triplet(session, number)->probe.large_follow =
			large_begin(session, attempt_of(session, number),
				    settings->first_seq + prober->started);
	prober->heard_third = false;
	prober->next_ns = MAX(prober->next_ns, now_ns - CATCH_UP_NS) + settings->cadence_ns;
	if (settings->shares_wake_ups)
		prober->next_ns = on_grid(prober->next_ns + grid_offset_ns, settings->cadence_ns) -
				  grid_offset_ns;
	prober->started++;
	session->queued++;
}

static void
complete(struct session *session, const struct attempt *attempt)
{
	const struct attempt *older;

	/* Those that it has overtaken by far go first, so that stamps come nearly in order. */
	while ((older = oldest_open(session)) != NULL && oldest_has_left(session) &&
	       older->began_ns < attempt->began_ns - EXCHANGE_REORDER_NS)
		retire_oldest(session);
	report(session, attempt->exchange.seq);
}

/* A NIC can take longer over a transmit stamp than the peer over its answer. */
bool
prober_stamped(struct session *session, const struct triplet *triplet)
{
	const struct attempt *attempt =
		attempt_of(session, triplet->probe.seq - session->settings.first_seq);

	if (!attempt->open || !is_answered(attempt))
		return false;
	complete(session, attempt);
	return true;
}

static void
take_reply(struct session *session, uint32_t number, const struct probe *probe,
	   const struct stamp *stamp)
{
	struct attempt *attempt = attempt_of(session, number);

	attempt->arrived |= 1U << probe->part;
	if (probe->part != PART_THIRD) {
		attempt->exchange.passages[BACKWARD][probe->part].rx = *stamp;
	} else {
		for (int part = 0; part < 2; part++) {
			attempt->exchange.passages[FORWARD][part].rx = probe->rx[part];
			attempt->exchange.passages[BACKWARD][part].tx = probe->tx[part];
		}
		attempt->peer_arrived = probe->arrived;
		attempt->large_fate = probe->large_fate;
	}
	if (is_answered(attempt) && session_triplet(session, number)->awaited == 0)
		complete(session, attempt);
}

enum probe_drop
prober_receive(struct session *session, const struct probe *probe, const struct stamp *stamp)
{
	struct prober *prober = &session->prober;
	uint64_t index = probe->seq - session->settings.first_seq;
	uint32_t number = index;
	struct attempt *attempt = attempt_of(session, number);
	bool has_slot = prober->started - index <= SESSION_SLOTS;

	if (index >= prober->started)
		return DROP_BAD_FIELD;
	if (has_slot && (attempt->arrived & 1U << probe->part))
		return DROP_DUPLICATE;
	if (probe->part == PART_THIRD)
		ledger_note_overflow(&session->ledger, FORWARD, probe->overflowed);
	if (has_slot && attempt->open)
		take_reply(session, number, probe, stamp);
	else if (prober->started - index > INT32_MAX ||
		 !ledger_take_reply(&session->ledger, number, probe, stamp))
		return DROP_LATE;
	counter_add(&session->received, 1);
	if (precedes(prober->answered_before, number + 1))
		prober->answered_before = number + 1;
	if (probe->part != PART_THIRD)
		return DROP_NONE;
	prober->heard_third = true;
	counter_add(&session->round_trips, 1);
	if (probe->asked_back != 0)
		ledger_take_fates(&session->ledger, number - probe->asked_back, probe->fates,
				  MIN(probe->asked_back, FATES_PER_PROBE));
	return DROP_NONE;
}

void
prober_take_receipt(struct session *session, const struct receipt *receipt)
{
	struct ledger *ledger = &session->ledger;

	ledger_note_overflow(ledger, FORWARD, receipt->overflowed);
	ledger_take_fates(ledger, receipt->about.first_seq - session->settings.first_seq,
			  receipt->fates, receipt->about.count);
}
