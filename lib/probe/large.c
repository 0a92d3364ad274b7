/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Large probes, which find links that carry only small packets.
 *
 * In a trial, both ends follow the third part of one exchange with a large probe on the same path.
 * A path keeps its packets in order, so a later exchange on it shows what became of them. A trial
 * counts only if both exchanges complete, and a missing probe only if no host may have dropped it.
 */

#include "probe/session.h"

#define TRIAL_PERIOD_NS (8 * NS_PER_S)
#define RETRY_NS NS_PER_S /* after a loss, or a trial that came to nothing */

static bool
is_short(const struct session *session)
{
	return session->settings.large_at_once;
}

uint8_t
large_begin(struct session *session, const struct attempt *attempt, uint64_t seq)
{
	unsigned int path = attempt->exchange.path, paths = session->settings.paths;
	struct large_trial *trial = &session->large.trials[path];

	if (session->prober.started < paths)
		trial->due_ns = attempt->began_ns +
				(is_short(session) ? 0 : TRIAL_PERIOD_NS * path / paths);
	if (attempt->began_ns < trial->due_ns || trial->stage != TRIAL_IDLE || trial->path_fails)
		return 0;
	*trial = (struct large_trial){
		.seq = seq,
		.stage = TRIAL_BEGUN,
		.began_ns = attempt->began_ns,
		.due_ns = attempt->began_ns + RETRY_NS,
		.overflowed = {attempt->overflowed[FORWARD], attempt->overflowed[BACKWARD]}};
	/* A short session has no second chance to tell a stray loss from a black hole. */
	return is_short(session) ? LARGE_BOTH : 1;
}

/* Adaptive routing can reorder a path's packets after all, so a missing probe gets some time. */
static bool
has_waited(const struct session *session, const struct large_trial *trial,
	   const struct attempt *attempt, uint32_t exchanges_since)
{
	return attempt->began_ns - trial->began_ns >= EXCHANGE_TIMEOUT_NS ||
	       (is_short(session) && exchanges_since >= session->settings.limit / 4);
}

void
large_judge(struct session *session, struct attempt *attempt)
{
	struct exchange *exchange = &attempt->exchange;
	struct large_trial *trial = &session->large.trials[exchange->path];
	const struct large_fate *told = &attempt->large_fate;
	int32_t since =
		(int32_t)(exchange->seq - (uint32_t)(trial->seq - session->settings.first_seq));

	trial->path_fails = !exchange->completed;
	if (trial->stage == TRIAL_BEGUN && since == 0) {
		trial->stage = exchange->completed ? TRIAL_COMPLETED : TRIAL_IDLE;
		session->large.uncertain |= 1U << exchange->path;
	}
	if (trial->stage != TRIAL_COMPLETED || since <= 0 || !exchange->completed)
		return;

	const uint8_t left[] = {trial->left, told->left};
	const uint8_t missing[] = {trial->left & ~told->arrived, told->left & ~trial->arrived};

	if (!told->certain && (told->left == 0 || missing[FORWARD] + missing[BACKWARD] > 0))
		return;
	if (missing[FORWARD] + missing[BACKWARD] > 0 &&
	    (session->large.uncertain >> exchange->path & 1 ||
	     !has_waited(session, trial, attempt, since)))
		return;
	for (int way = 0; way < DIRECTIONS; way++) {
		if (missing[way] != 0 && session->ledger.overflowed[way] != trial->overflowed[way])
			continue;
		exchange->large_sent[way] = __builtin_popcount(left[way]);
		exchange->large_lost[way] = __builtin_popcount(missing[way]);
	}
	trial->stage = TRIAL_IDLE;
	if (is_short(session))
		trial->due_ns = TIME_NEVER;
	else if (exchange->large_lost[FORWARD] + exchange->large_lost[BACKWARD] == 0)
		trial->due_ns = trial->began_ns + TRIAL_PERIOD_NS;
}

void
large_follow_third(struct session *session, struct probe *third)
{
	struct large_probes *large = &session->large;
	struct large_trial *trial = &large->trials[third->path];

	if (third->reply)
		third->large_fate = (struct large_fate){
			.arrived = trial->arrived_seq == trial->seq ? trial->arrived : 0,
			.left = trial->left,
			.certain = !(large->uncertain >> third->path & 1)};
	if (third->large_follow == 0 || third->seq < trial->seq)
		return;
	large->owed = third->large_follow;
	large->owed_path = third->path;
	trial->seq = third->seq;
	trial->left = 0;
}

void
large_next(struct session *session, struct probe *probe)
{
	struct large_probes *large = &session->large;
	struct large_trial *trial = &large->trials[large->owed_path];
	unsigned int index = __builtin_ctz(large->owed);

	large->owed &= ~(1U << index);
	large->uncertain |= 1U << large->owed_path;
	trial->left |= 1U << index;
	*probe = (struct probe){.reply = !session_probes(session),
				.part = PART_LARGE,
				.path = large->owed_path,
				.seq = trial->seq,
				.large_index = index};
}

void
large_refused(struct session *session, const struct probe *probe)
{
	session->large.trials[probe->path].left &= ~(1U << probe->large_index);
}

void
large_receive(struct session *session, const struct probe *probe)
{
	struct large_trial *trial = &session->large.trials[probe->path];

	if (!probe->reply && probe->seq > trial->arrived_seq) {
		trial->arrived_seq = probe->seq;
		trial->arrived = 0;
	}
	if (probe->seq == (probe->reply ? trial->seq : trial->arrived_seq))
		trial->arrived |= 1U << probe->large_index;
}
