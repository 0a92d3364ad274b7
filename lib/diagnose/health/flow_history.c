/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/health/flow_history.h"

#include "base/nanotime.h"

void
flow_history_new_session(struct flow_history *history)
{
	history->session_start = history->newest;
}

/* Age 0 is the newest. */
static struct flow_mark *
mark_of_age(struct span_marks *span, unsigned int age)
{
	return &span->marks[(span->count - 1 - age) % ARRAY_SIZE(span->marks)];
}

/* A span takes only marks that the shorter one has too, so that it never begins after that. */
static void
leave_marks(struct flow_history *history)
{
	for (enum span i = 0; i < SPANS; i++) {
		struct span_marks *span = &history->spans[i];

		if (span->count > 0 && history->newest.at_ns - mark_of_age(span, 0)->at_ns <
					       span_lengths_ns[i] / MARKS_PER_SPAN)
			return;
		span->count++;
		*mark_of_age(span, 0) = history->newest;
	}
}

/* The newest mark that is old enough, or else the oldest. */
static const struct flow_mark *
start_of(struct flow_history *history, enum span i)
{
	struct span_marks *span = &history->spans[i];
	unsigned int age = 0, oldest = MIN(span->count, ARRAY_SIZE(span->marks)) - 1;

	while (age < oldest &&
	       history->newest.at_ns - mark_of_age(span, age)->at_ns < span_lengths_ns[i])
		age++;
	return mark_of_age(span, age);
}

static void
take_totals(struct flow_history *history, const struct edge_counts *totals)
{
	for (unsigned int i = 0; i < PATHS_MAX; i++) {
		const struct path_counts *path = &totals->paths[i];

		if (path->sent != 0)
			history->path_count = MAX(history->path_count, i + 1);
		for (int way = 0; way < DIRECTIONS; way++) {
			const struct flow_counts *base = &history->session_start.sums[i][way];

			if (base->lost + path->lost[way] != history->newest.sums[i][way].lost)
				history->lost_ns[i][way] = history->newest.at_ns;
			history->newest.sums[i][way] =
				(struct flow_counts){base->sent + PACKETS_PER_TRIPLET * path->sent -
							     path->uncounted[way],
						     base->lost + path->lost[way],
						     base->large_sent + path->large_sent[way],
						     base->large_lost + path->large_lost[way]};
		}
	}
}

static struct flow_counts
counts_between(const struct flow_counts *from, const struct flow_counts *to)
{
	return (struct flow_counts){to->sent - from->sent, to->lost - from->lost,
				    to->large_sent - from->large_sent,
				    to->large_lost - from->large_lost};
}

void
flow_history_add(struct flow_history *history, const struct edge_counts *totals, int64_t now_ns,
		 struct edge_figures *figures)
{
	history->newest.at_ns = now_ns;
	if (history->spans[0].count == 0)
		leave_marks(history);
	take_totals(history, totals);
	leave_marks(history);

	while (figures->path_count < history->path_count)
		figures->paths[figures->path_count++] = (struct path_figures){
			.rtt_ns = DELAY_UNKNOWN,
			.flows = {{.delay_ns = DELAY_UNKNOWN}, {.delay_ns = DELAY_UNKNOWN}}};
	for (enum span span = 0; span < SPANS; span++) {
		const struct flow_mark *start = start_of(history, span);

		for (unsigned int i = 0; i < figures->path_count; i++)
			for (int way = 0; way < DIRECTIONS; way++)
				figures->paths[i].flows[way].spans[span] = counts_between(
					&start->sums[i][way], &history->newest.sums[i][way]);
	}
	for (unsigned int i = 0; i < figures->path_count; i++)
		for (int way = 0; way < DIRECTIONS; way++) {
			struct flow_figures *flow = &figures->paths[i].flows[way];
			int64_t age_ds = (now_ns - history->lost_ns[i][way]) / (NS_PER_S / 10);

			flow->loss_age_ds =
				flow->spans[SPANS - 1].lost > 0 ? MIN(age_ds, UINT16_MAX) : 0;
		}
}
