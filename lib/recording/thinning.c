/* SPDX-License-Identifier: BSD-3-Clause */
#include "recording/thinning.h"

#include <glib.h>

/* The best exchange so far of a step for which others may still come. */
struct candidate {
	int64_t step;
	struct exchange first, second; /* its reports */
	bool has_second;
};

struct thinning {
	int64_t cadence_ns, origin_ns, next_step; /* steps before next_step are decided */
	exchange_visitor *keep;
	void *context;
	unsigned path_count;
	GQueue candidates;   /* by rising step */
	GHashTable *overdue; /* the seq of each kept exchange that awaits its second report */
	uint64_t left_out;
};

struct thinning *
thinning_create(int64_t cadence_ns, exchange_visitor *keep, void *context)
{
	struct thinning *thinning = g_new(struct thinning, 1);

	*thinning = (struct thinning){.cadence_ns = cadence_ns,
				      .keep = keep,
				      .context = context,
				      .overdue = g_hash_table_new(NULL, NULL)};
	return thinning;
}

void
thinning_destroy(struct thinning *thinning)
{
	if (thinning == NULL)
		return;
	g_queue_clear_full(&thinning->candidates, g_free);
	g_hash_table_destroy(thinning->overdue);
	g_free(thinning);
}

static int64_t
step_at(const struct thinning *thinning, int64_t ns)
{
	return MAX(ns - thinning->origin_ns, 0) / thinning->cadence_ns;
}

static void
decide_before(struct thinning *thinning, int64_t step)
{
	struct candidate *oldest;

	thinning->next_step = MAX(thinning->next_step, step);
	while ((oldest = g_queue_peek_head(&thinning->candidates)) != NULL && oldest->step < step) {
		thinning->keep(thinning->context, &oldest->first);
		if (oldest->has_second)
			thinning->keep(thinning->context, &oldest->second);
		else if (oldest->first.stage == EXCHANGE_OVERDUE)
			g_hash_table_add(thinning->overdue, GUINT_TO_POINTER(oldest->first.seq));
		g_free(g_queue_pop_head(&thinning->candidates));
	}
}

/* The earliest on the path whose turn it is, or else on the next path that the step has. */
static bool
is_better(const struct thinning *thinning, const struct exchange *exchange,
	  const struct candidate *candidate)
{
	unsigned paths = thinning->path_count, turn = candidate->step % paths;
	unsigned wait = (exchange->path + paths - turn) % paths;
	unsigned best_wait = (candidate->first.path + paths - turn) % paths;

	return wait != best_wait ? wait < best_wait : exchange->sent_ns < candidate->first.sent_ns;
}

void
thinning_add(struct thinning *thinning, const struct exchange *exchange)
{
	GList *link = thinning->candidates.tail;
	struct candidate *candidate = NULL;
	int64_t step;

	if (thinning->path_count == 0)
		thinning->origin_ns = exchange->sent_ns;
	thinning->path_count = MAX(thinning->path_count, exchange->path + 1U);
	step = step_at(thinning, exchange->sent_ns);
	while (step >= thinning->next_step && link != NULL && (candidate = link->data)->step > step)
		link = link->prev;
	if (link == NULL || (candidate != NULL && candidate->step != step))
		candidate = NULL;

	if (exchange->stage == EXCHANGE_SETTLED) {
		if (g_hash_table_remove(thinning->overdue, GUINT_TO_POINTER(exchange->seq))) {
			thinning->keep(thinning->context, exchange);
		} else if (candidate != NULL && candidate->first.seq == exchange->seq) {
			candidate->second = *exchange;
			candidate->has_second = true;
		}
		return;
	}

	if (candidate == NULL && step >= thinning->next_step) {
		candidate = g_new(struct candidate, 1);
		*candidate = (struct candidate){step, *exchange};
		g_queue_insert_after(&thinning->candidates, link, candidate);
	} else {
		thinning->left_out++;
		if (candidate != NULL && is_better(thinning, exchange, candidate))
			*candidate = (struct candidate){step, *exchange};
	}
	decide_before(thinning, step_at(thinning, exchange->sent_ns - EXCHANGE_REORDER_NS));
}

uint64_t
thinning_finish(struct thinning *thinning)
{
	decide_before(thinning, INT64_MAX);
	return thinning->left_out;
}
