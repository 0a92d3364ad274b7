/* SPDX-License-Identifier: BSD-3-Clause */
#include "matrix/bandwidth_rounds.h"

#include "base/vector.h"

/* The probes then take under 1% of a 20 Mb/s link, and the large ones fall in the warm-up. */
#define LOADED_CADENCE_NS (25 * NS_PER_MS)
/* Control messages may have to queue behind the load. */
#define REPORT_GRACE_NS (3 * NS_PER_S)

struct end {
	size_t task;
	enum role role;
};

/* One host's part in the round. */
struct part {
	struct end *ends; /* a vector */
	size_t end_count;
	bool had_order, awaits_transfers, awaits_probes;
};

struct bandwidth_rounds {
	const struct matrix_grid *grid;
	struct bandwidth_grid *bandwidth;
	const struct matrix_leader *leader;
	uint64_t run_id;
	int64_t number; /* of the last order */
	enum bandwidth_step step;
	struct part *parts; /* by host */
	struct transfer_task *tasks;
	size_t task_count, awaited;
	GPtrArray *contacts; /* of each task's two ends */
};

static char **
contact_of(const struct bandwidth_rounds *rounds, size_t task, enum role role)
{
	return (char **)&rounds->contacts->pdata[ROLES * task + role];
}

static void
fail_end(struct bandwidth_rounds *rounds, struct end end, const char *reason, bool port_unfit)
{
	const struct matrix_grid *grid = rounds->grid;
	struct transfer_task *task = &rounds->tasks[end.task];
	g_autofree char *text =
		g_strdup_printf("%s %s: %s", grid->hosts[task->hosts[end.role]].node,
				grid->ports[task->ports[end.role]].name, reason);

	if (task->failure == NULL)
		task->failure = bandwidth_grid_keep_text(rounds->bandwidth, text);
	if (port_unfit)
		bandwidth_grid_exclude(rounds->bandwidth, task->ports[end.role], text);
}

static void
order_transfers(struct bandwidth_rounds *rounds, uint32_t host)
{
	const struct bandwidth_settings *settings = &rounds->grid->settings.bandwidth;
	struct part *part = &rounds->parts[host];
	g_autofree struct end_order *ends = g_new(struct end_order, part->end_count);
	struct bandwidth_order order = {rounds->run_id,
					++rounds->number,
					rounds->step,
					settings->duration_ms * NS_PER_MS,
					settings->include_leased,
					ends,
					part->end_count};
	int64_t timeout_ns = BANDWIDTH_PATIENCE_NS + REPORT_GRACE_NS +
			     (order.step == STEP_RUN ? bandwidth_load_ns(order.duration_ns) : 0);

	for (size_t i = 0; i < part->end_count; i++) {
		struct end end = part->ends[i];
		const struct transfer_task *task = &rounds->tasks[end.task];

		ends[i] = (struct end_order){
			rounds->grid->ports[task->ports[end.role]].name, end.role == SENDER,
			task->streams,
			task->failure == NULL ? *contact_of(rounds, end.task, !end.role) : NULL};
	}
	part->had_order = true;
	part->awaits_transfers = rounds->leader->order_transfers(
		rounds->leader->context, host, rounds->grid->hosts[host].node, &order, timeout_ns);
	rounds->awaited += part->awaits_transfers;
	for (size_t i = 0; !part->awaits_transfers && i < part->end_count; i++)
		fail_end(rounds, part->ends[i], "the leading node is too busy", false);
}

/* Each sender probes its receiver while the load lasts. The report has one for each sender. */
static void
order_probes(struct bandwidth_rounds *rounds, uint32_t host)
{
	const struct matrix_grid *grid = rounds->grid;
	struct part *part = &rounds->parts[host];
	g_autofree struct matrix_probe *probes = g_new(struct matrix_probe, part->end_count);
	int64_t span_ns = BANDWIDTH_WARM_UP_NS + grid->settings.bandwidth.duration_ms * NS_PER_MS;
	struct matrix_order order = {
		rounds->run_id,
		++rounds->number,
		{MIN(span_ns, BANDWIDTH_DURATION_MAX_NS) / LOADED_CADENCE_NS, LOADED_CADENCE_NS},
		probes};

	for (size_t i = 0; i < part->end_count; i++) {
		const struct transfer_task *task = &rounds->tasks[part->ends[i].task];

		if (part->ends[i].role == SENDER)
			probes[order.probe_count++] =
				(struct matrix_probe){grid->ports[task->ports[SENDER]].name,
						      grid->hosts[task->hosts[RECEIVER]].node,
						      grid->ports[task->ports[RECEIVER]].name};
	}
	part->awaits_probes =
		order.probe_count > 0 &&
		rounds->leader->order(rounds->leader->context, host, grid->hosts[host].node, &order,
				      matrix_pace_limit_ns(&order.pace) + REPORT_GRACE_NS);
	rounds->awaited += part->awaits_probes;
}

static void
clear_parts(struct bandwidth_rounds *rounds)
{
	for (uint32_t host = 0; host < rounds->grid->host_count; host++) {
		g_clear_pointer(&rounds->parts[host].ends, g_free);
		rounds->parts[host].end_count = 0;
	}
	g_ptr_array_set_size(rounds->contacts, 0);
}

static void
begin_round(struct bandwidth_rounds *rounds)
{
	clear_parts(rounds);
	rounds->task_count = bandwidth_grid_next_round(rounds->bandwidth, &rounds->tasks);
	rounds->step = rounds->task_count > 0 ? STEP_OPEN : STEP_CLOSE;
	g_ptr_array_set_size(rounds->contacts, (int)(ROLES * rounds->task_count));
	for (size_t i = 0; i < rounds->task_count; i++)
		for (enum role role = 0; role < ROLES; role++) {
			struct part *part = &rounds->parts[rounds->tasks[i].hosts[role]];

			*APPEND(part->ends, part->end_count) = (struct end){i, role};
		}
}

static bool
has_live_end(const struct bandwidth_rounds *rounds, const struct part *part)
{
	for (size_t i = 0; i < part->end_count; i++)
		if (rounds->tasks[part->ends[i].task].failure == NULL)
			return true;
	return false;
}

/* A step begins once all hosts are through the last. So those of an incast start together. */
static void
advance(struct bandwidth_rounds *rounds)
{
	while (rounds->awaited == 0 && rounds->step != STEP_CLOSE) {
		if (rounds->step++ == STEP_RUN)
			begin_round(rounds);
		for (uint32_t host = 0; host < rounds->grid->host_count; host++) {
			if (!has_live_end(rounds, &rounds->parts[host]))
				continue;
			order_transfers(rounds, host);
			if (rounds->step == STEP_RUN)
				order_probes(rounds, host);
		}
	}
}

struct bandwidth_rounds *
bandwidth_rounds_start(const struct matrix_grid *grid, struct bandwidth_grid *bandwidth,
		       const struct matrix_leader *leader, uint64_t run_id, int64_t last_number)
{
	struct bandwidth_rounds *rounds = g_new(struct bandwidth_rounds, 1);

	*rounds = (struct bandwidth_rounds){grid,
					    bandwidth,
					    leader,
					    run_id,
					    last_number,
					    STEP_RUN,
					    g_new0(struct part, grid->host_count),
					    .contacts = g_ptr_array_new_with_free_func(g_free)};
	advance(rounds);
	return rounds;
}

void
bandwidth_rounds_stop(struct bandwidth_rounds *rounds)
{
	clear_parts(rounds);
	rounds->step = STEP_CLOSE;
	for (uint32_t host = 0; host < rounds->grid->host_count; host++)
		if (rounds->parts[host].had_order)
			order_transfers(rounds, host);
	g_ptr_array_unref(rounds->contacts);
	g_free(rounds->parts);
	g_free(rounds);
}

bool
bandwidth_rounds_are_done(const struct bandwidth_rounds *rounds)
{
	return rounds->step == STEP_CLOSE;
}

static void
take_outcome(struct bandwidth_rounds *rounds, struct end end, const struct end_outcome *outcome)
{
	struct transfer_task *task = &rounds->tasks[end.task];

	if (outcome->failure != NULL) {
		fail_end(rounds, end, outcome->failure, outcome->port_unfit);
	} else if (rounds->step == STEP_OPEN) {
		*contact_of(rounds, end.task, end.role) = g_strdup(outcome->contact);
	} else if (rounds->step == STEP_RUN) {
		task->gbps = end.role == SENDER ? outcome->gbps : task->gbps;
		task->cpu_ratio += outcome->cpu_ratio;
	}
}

void
bandwidth_rounds_take_transfers(struct bandwidth_rounds *rounds, uint32_t host,
				const struct bandwidth_report *report)
{
	struct part *part = &rounds->parts[host];

	if (!part->awaits_transfers)
		return;
	part->awaits_transfers = false;
	for (size_t i = 0; i < part->end_count; i++)
		if (report->error != NULL || i >= report->outcome_count)
			fail_end(rounds, part->ends[i], report->error ?: "its report is malformed",
				 true);
		else
			take_outcome(rounds, part->ends[i], &report->outcomes[i]);
	rounds->awaited--;
	advance(rounds);
}

void
bandwidth_rounds_take_probes(struct bandwidth_rounds *rounds, uint32_t host,
			     const struct matrix_report *report)
{
	struct part *part = &rounds->parts[host];

	if (!part->awaits_probes)
		return;
	part->awaits_probes = false;
	for (size_t i = 0, next = 0; i < part->end_count && next < report->outcome_count; i++) {
		const struct matrix_cell *cell = &report->outcomes[next].cell;

		if (part->ends[i].role != SENDER)
			continue;
		rounds->tasks[part->ends[i].task].delay = (struct loaded_delay){
			cell->stamps != STAMP_NONE, cell->sent > 0, cell->rtt_p50_ns,
			cell->rtt_p99_ns, matrix_cell_loss_ratio(cell)};
		next++;
	}
	rounds->awaited--;
	advance(rounds);
}
