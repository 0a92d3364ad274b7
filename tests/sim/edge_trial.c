/* SPDX-License-Identifier: BSD-3-Clause */
#include "edge_trial.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "estimate/reducer.h"
#include "estimate/select_rank.h"

#define REFRESH_NS (250 * NS_PER_MS)
#define CARRY_NS (500 * NS_PER_MS)

struct run {
	struct trial *trial;
	const struct sim_host *src, *dst;
	const struct fit_settings *settings;
	struct reducer *reducer;
	struct edge_tracker *tracker;
	int64_t now_ns;
};

void
score_add(struct score *score, const struct offset *offset, struct sim_truth truth)
{
	if (score->given < SCORE_WIDTHS_MAX)
		score->half_widths_ns[score->given] = (double)(offset->hi_ns - offset->lo_ns) / 2;
	score->given++;
	score->square_ns2 += pow((double)(offset->ns - truth.ns), 2);
	score->drift_square_ppb2 += pow(offset->drift_ppb - truth.drift_ppb, 2);
	score->worst_miss_ns =
		MAX(score->worst_miss_ns, MAX(offset->lo_ns - truth.ns, truth.ns - offset->hi_ns));
	score->wrong += truth.ns < offset->lo_ns || truth.ns > offset->hi_ns ||
			truth.drift_ppb < offset->drift_lo_ppb ||
			truth.drift_ppb > offset->drift_hi_ppb;
}

double
score_rms_ns(const struct score *score)
{
	return sqrt(score->square_ns2 / score->given);
}

double
score_drift_rms_ppb(const struct score *score)
{
	return sqrt(score->drift_square_ppb2 / score->given);
}

double
score_median_half_width_ns(const struct score *score)
{
	struct score copy = *score;
	unsigned count = MIN(score->given, SCORE_WIDTHS_MAX);

	return count == 0 ? NAN : select_rank(copy.half_widths_ns, count, count / 2);
}

/* Whether a step may be unnoticed at true_ns for want of stamps after it. */
static bool
step_is_fresh(const struct run *run, int64_t known_ns, int64_t true_ns)
{
	const struct sim_clock *clocks[] = {&run->src->clock, &run->dst->clock};
	int64_t notice_ns = MAX(run->trial->notice_ns, REFRESH_NS);

	for (unsigned i = 0; i < ARRAY_SIZE(clocks); i++)
		if (clocks[i]->step_ns != 0 && clocks[i]->step_at_ns <= true_ns &&
		    clocks[i]->step_at_ns + notice_ns >= known_ns)
			return true;
	return false;
}

static void
on_exchange(void *context, const struct exchange *exchange)
{
	struct run *run = context;
	const struct slice *slice = reducer_add(run->reducer, exchange);

	if (slice != NULL)
		edge_tracker_add(run->tracker, slice);
}

static void
score_window(const struct run *run, const struct edge_record *record)
{
	const struct sim_clock *clock = &run->src->clock;
	int64_t true_ns = sim_clock_when(clock, record->offset.t_ns);
	struct sim_truth truth = sim_truth_at(clock, &run->dst->clock, true_ns);
	int64_t at_step_ns = sim_clock_read(clock, clock->step_at_ns - 1, 0);
	bool skipped = llabs(truth.t_ns - record->offset.t_ns) > 2;
	bool shown_twice = record->offset.t_ns < at_step_ns &&
			   record->offset.t_ns >= at_step_ns + clock->step_ns;

	if (!skipped && !shown_twice &&
	    !step_is_fresh(run, sim_clock_when(clock, record->end_ns), true_ns))
		score_add(&run->trial->windows, &record->offset, truth);
	else
		run->trial->windows.unscored++;
}

static void
on_record(void *context, const struct edge_record *record)
{
	const struct run *run = context;
	const struct sim_host *src = run->src, *dst = run->dst;
	struct trial *trial = run->trial;

	trial->windows.asked++;
	trial->nic.asked++;
	for (unsigned status = 0; status < ARRAY_SIZE(trial->statuses); status++)
		trial->statuses[status] += strcmp(record->status, fit_status_name(status)) == 0;
	if (record->has_offset)
		score_window(run, record);
	if (record->has_nic)
		score_add(&trial->nic, &record->nic,
			  sim_truth_when(&src->nic_clock, &dst->nic_clock, record->nic.t_ns));
	if (record->end_ns - record->start_ns == run->settings->window_ns)
		trial->last_whole = *record;
	trial->last = *record;
}

static void
score_live(struct run *run, struct score *score, const struct offset *live, int64_t true_ns)
{
	const struct sim_clock *src = &run->src->clock, *dst = &run->dst->clock;
	struct sim_truth truth = sim_truth_at(src, dst, true_ns);
	struct offset carried = offset_carry(live, truth.t_ns, run->settings->max_wander_ppb_per_s);

	if (!step_is_fresh(run, run->now_ns, true_ns))
		score_add(score, &carried, truth);
	else
		score->unscored++;
}

static void
read_live(struct run *run)
{
	struct trial *trial = run->trial;
	struct offset live;

	trial->live.asked++;
	trial->carried.asked++;
	if (edge_tracker_live(run->tracker, &live) != FIT_OK)
		return;
	if (trial->first_live_ns == 0)
		trial->first_live_ns = run->now_ns;
	score_live(run, &trial->live, &live, run->now_ns);
	score_live(run, &trial->carried, &live,
		   run->now_ns + (trial->carry_ns > 0 ? trial->carry_ns : CARRY_NS));
}

void
trial_run(struct trial *trial, const struct sim_world *world, const struct fit_settings *settings,
	  int64_t duration_ns, struct seeded *random)
{
	struct run run = {trial, &world->hosts[FORWARD], &world->hosts[BACKWARD], settings,
			  .reducer = reducer_create(settings)};
	struct sim_edge *edge = sim_edge_create(world, random, on_exchange, &run);
	const struct slice *slice;

	run.tracker = edge_tracker_create(settings, &(struct edge_record){0}, on_record, &run);
	cr_assert(run.reducer != NULL && run.tracker != NULL);
	trial->first_live_ns = 0;
	while (run.now_ns < duration_ns) {
		run.now_ns = MIN(run.now_ns + REFRESH_NS, duration_ns);
		sim_edge_run_until(edge, run.now_ns);
		read_live(&run);
	}
	edge_tracker_recent(run.tracker, &trial->recent);
	slice = reducer_flush(run.reducer);
	if (slice != NULL)
		edge_tracker_add(run.tracker, slice);
	edge_tracker_flush(run.tracker);

	sim_edge_destroy(edge);
	edge_tracker_destroy(run.tracker);
	reducer_destroy(run.reducer);
}

static void
print_score(struct score *score, const char *name, const char *kind)
{
	if (score->given > 0)
		fprintf(stderr,
			"%s, %s: %u of %u, %u wrong, RMS %.1f ns and %.1f ppb, half-width %.0f "
			"ns\n",
			name, kind, score->given, score->asked, score->wrong, score_rms_ns(score),
			score_drift_rms_ppb(score), score_median_half_width_ns(score));
}

void
trial_print(struct trial *trial, const char *name)
{
	print_score(&trial->windows, name, "windows");
	print_score(&trial->nic, name, "NIC to NIC");
	print_score(&trial->live, name, "live");
	print_score(&trial->carried, name, "carried");
}
