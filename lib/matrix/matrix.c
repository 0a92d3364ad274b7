/* SPDX-License-Identifier: BSD-3-Clause */
#include "matrix/matrix.h"

#include <glib.h>
#include <inttypes.h>

#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/reply.h"
#include "base/vector.h"
#include "matrix/bandwidth_rounds.h"
#include "matrix/matrix_coverage.h"
#include "matrix/matrix_grid.h"

#define REPORT_GRACE_NS NS_PER_S
#define PORTS_PER_CELL 4 /* in a page of a sample; as many findings */

enum run_state {
	RUN_RUNNING,
	RUN_COMPLETED,
	RUN_TIMED_OUT,
	RUN_CANCELLED,
};

static const char *const run_state_names[] = {"running", "completed", "timed_out", "cancelled"};

/* A round, or as much of one as may run at once. Those under way have no host in common. */
struct batch {
	struct matrix_task *tasks;
	uint32_t *hosts;
	size_t host_count, ordered; /* the first hosts have had their orders */
	size_t awaited;             /* reports; 0 while the batch is not under way */
};

/* One host's part in a batch. It has no tasks if it only answers probes. */
struct share {
	struct batch *batch; /* NULL while the host is free */
	const struct matrix_task *tasks;
	size_t task_count;
	bool awaited, reported;
	struct matrix_report report; /* kept until the batch ends, for its clock */
};

struct matrix {
	struct matrix_leader leader;
	uint64_t run_id;
	char id[sizeof("0123456789abcdef")];
	int64_t orders_given;
	struct matrix_grid grid;
	json_t *findings;
	enum run_state state;
	int64_t deadline_ns, ended_ns;
	size_t awaited, next_count; /* the next tasks are the grid's, and wait for their hosts */
	struct batch *batches;      /* as many as the grid's rounds_at_once */
	struct share *shares;       /* by host */
	struct bandwidth_grid *bandwidth; /* NULL unless that is tested */
	struct bandwidth_rounds *loading; /* while it is */
};

void
matrix_report_free(struct matrix_report *report)
{
	for (size_t i = 0; i < report->outcome_count; i++) {
		g_free(report->outcomes[i].cell.paths);
		g_free(report->outcomes[i].failure);
	}
	g_free(report->outcomes);
	g_free(report->error);
	*report = (struct matrix_report){0};
}

/* Two hosts that probe each other need one connection, and a handshake costs as much as a burst. */
static bool
peer_calls(const struct matrix *matrix, const struct matrix_task *task)
{
	const struct share *peer = &matrix->shares[task->peer_host];

	for (size_t i = 0; task->peer_host < task->host && i < peer->task_count; i++)
		if (peer->tasks[i].peer_host == task->host)
			return true;
	return false;
}

static bool
give_order(struct matrix *matrix, uint32_t host, size_t task_count)
{
	const struct matrix_grid *grid = &matrix->grid;
	g_autofree struct matrix_probe *probes = g_new(struct matrix_probe, task_count);
	struct matrix_order order = {matrix->run_id, ++matrix->orders_given, grid->settings.pace,
				     probes, task_count};

	for (size_t i = 0; i < task_count; i++) {
		const struct matrix_task *task = &matrix->shares[host].tasks[i];
		const struct matrix_pair *pair = &grid->plan.pairs[task->cell];

		probes[i] = (struct matrix_probe){.port = grid->ports[pair->src].name,
						  .peer = grid->hosts[task->peer_host].node,
						  .peer_port = grid->ports[pair->dst].name,
						  .peer_calls = peer_calls(matrix, task),
						  .hasty = task->hasty};
	}
	return matrix->leader.order(matrix->leader.context, host, grid->hosts[host].node, &order,
				    matrix_pace_limit_ns(&order.pace) + REPORT_GRACE_NS);
}

static void
file_report(struct matrix *matrix, uint32_t host)
{
	const struct share *share = &matrix->shares[host];
	const struct matrix_report *own = &share->report;

	/* Its pairs stay unmeasured, and so get further attempts. */
	if (!share->reported || own->busy)
		return;
	if (own->error != NULL)
		matrix_grid_lose_host(&matrix->grid, host, own->error);
	for (size_t i = 0; i < share->task_count; i++) {
		const struct matrix_task *task = &share->tasks[i];
		const struct matrix_report *peer = &matrix->shares[task->peer_host].report;
		struct matrix_outcome *outcome;

		if (own->error != NULL || i >= own->outcome_count) {
			matrix_grid_fail(&matrix->grid, task->cell, own->error);
			continue;
		}
		outcome = &own->outcomes[i];
		if (outcome->cell.sent <= 0) {
			matrix_grid_fail(&matrix->grid, task->cell, outcome->failure);
			continue;
		}
		if (own->has_clock && peer->has_clock &&
		    own->clock.timescale_id == peer->clock.timescale_id)
			matrix_cell_use_cluster_time(&outcome->cell, &own->clock.cluster,
						     &peer->clock.cluster,
						     matrix->leader.max_wander_ppb_per_s);
		matrix_grid_fill(&matrix->grid, task->cell, &outcome->cell);
	}
}

/* All reports are filed before any is freed, since a pair needs the clocks of both ends. */
static void
close_batch(struct matrix *matrix, struct batch *batch)
{
	for (size_t i = 0; i < batch->host_count; i++)
		file_report(matrix, batch->hosts[i]);
	for (size_t i = 0; i < batch->host_count; i++) {
		matrix_report_free(&matrix->shares[batch->hosts[i]].report);
		matrix->shares[batch->hosts[i]] = (struct share){0};
	}
	g_free(batch->tasks);
	g_free(batch->hosts);
	*batch = (struct batch){0};
}

static void
end_run(struct matrix *matrix, enum run_state state, int64_t now_ns)
{
	if (matrix->state != RUN_RUNNING)
		return;
	matrix->state = state;
	matrix->ended_ns = now_ns;
	g_clear_pointer(&matrix->loading, bandwidth_rounds_stop);
	for (uint32_t host = 0; host < matrix->grid.host_count; host++)
		if (matrix->shares[host].awaited)
			give_order(matrix, host, 0);
	for (size_t i = 0; i < matrix->grid.rounds_at_once; i++)
		close_batch(matrix, &matrix->batches[i]);
}

/* A host answers probes without an order, so the two ends of a pair need not get theirs at once. */
static void
give_more_orders(struct matrix *matrix, struct batch *batch)
{
	while (batch->ordered < batch->host_count && batch->awaited < MATRIX_ORDERS_AT_ONCE) {
		uint32_t host = batch->hosts[batch->ordered++];
		struct share *share = &matrix->shares[host];

		share->awaited = give_order(matrix, host, share->task_count);
		batch->awaited += share->awaited;
		matrix->awaited += share->awaited;
		for (size_t i = 0; !share->awaited && i < share->task_count; i++)
			matrix_grid_fail(&matrix->grid, share->tasks[i].cell,
					 "the leading node is too busy");
	}
}

static struct share *
enlist(struct matrix *matrix, struct batch *batch, uint32_t host)
{
	if (matrix->shares[host].batch == NULL)
		*APPEND(batch->hosts, batch->host_count) = host;
	matrix->shares[host].batch = batch;
	return &matrix->shares[host];
}

/* Hosts that only answer probes get an order too, so that one which has stalled is found out. */
static void
start_batch(struct matrix *matrix, struct batch *batch, int64_t now_ns)
{
	batch->tasks = g_memdup2(matrix->grid.tasks, matrix->next_count * sizeof(*batch->tasks));
	for (size_t i = 0; i < matrix->next_count; i++) {
		struct share *share = enlist(matrix, batch, batch->tasks[i].host);

		if (share->task_count++ == 0)
			share->tasks = &batch->tasks[i];
	}
	for (size_t i = 0; i < matrix->next_count; i++)
		enlist(matrix, batch, batch->tasks[i].peer_host);
	matrix->next_count = 0;
	give_more_orders(matrix, batch);
	/* Nobody can be asked while the daemon stops, and later rounds would fare no better. */
	if (batch->awaited == 0)
		end_run(matrix, RUN_CANCELLED, now_ns);
}

static bool
next_hosts_are_free(const struct matrix *matrix)
{
	for (size_t i = 0; i < matrix->next_count; i++)
		if (matrix->shares[matrix->grid.tasks[i].host].batch != NULL ||
		    matrix->shares[matrix->grid.tasks[i].peer_host].batch != NULL)
			return false;
	return true;
}

static void
end_if_loaded(struct matrix *matrix, int64_t now_ns)
{
	if (matrix->loading == NULL || bandwidth_rounds_are_done(matrix->loading))
		end_run(matrix, RUN_COMPLETED, now_ns);
}

static void
end_probing(struct matrix *matrix, int64_t now_ns)
{
	if (matrix->bandwidth != NULL)
		matrix->loading =
			bandwidth_rounds_start(&matrix->grid, matrix->bandwidth, &matrix->leader,
					       matrix->run_id, matrix->orders_given);
	end_if_loaded(matrix, now_ns);
}

/* Starts a round in each batch that is not under way, for as long as one can start. */
static void
advance(struct matrix *matrix, int64_t now_ns)
{
	for (size_t i = 0; i < matrix->grid.rounds_at_once && matrix->state == RUN_RUNNING; i++) {
		if (matrix->batches[i].awaited > 0)
			continue;
		if (matrix->next_count == 0)
			matrix->next_count =
				matrix_grid_next_round(&matrix->grid, matrix->awaited > 0);
		if (matrix->next_count == 0 && matrix->awaited == 0)
			end_probing(matrix, now_ns);
		if (matrix->next_count == 0 || !next_hosts_are_free(matrix))
			return;
		if (now_ns >= matrix->deadline_ns)
			end_run(matrix, RUN_TIMED_OUT, now_ns);
		else
			start_batch(matrix, &matrix->batches[i], now_ns);
	}
}

void
matrix_take_report(struct matrix *matrix, uint32_t host, struct matrix_report *report,
		   int64_t now_ns)
{
	struct share *share = &matrix->shares[host];

	if (matrix->loading != NULL) {
		bandwidth_rounds_take_probes(matrix->loading, host, report);
		end_if_loaded(matrix, now_ns);
	}
	if (!share->awaited) {
		matrix_report_free(report);
		return;
	}
	share->awaited = false;
	share->reported = true;
	share->report = *report;
	matrix->awaited--;
	share->batch->awaited--;
	give_more_orders(matrix, share->batch);
	if (share->batch->awaited > 0)
		return;
	close_batch(matrix, share->batch);
	advance(matrix, now_ns);
}

void
matrix_take_transfers(struct matrix *matrix, uint32_t host, const struct bandwidth_report *report,
		      int64_t now_ns)
{
	if (matrix->loading == NULL)
		return;
	bandwidth_rounds_take_transfers(matrix->loading, host, report);
	end_if_loaded(matrix, now_ns);
}

void
matrix_tick(struct matrix *matrix, int64_t now_ns)
{
	if (now_ns >= matrix->deadline_ns)
		end_run(matrix, RUN_TIMED_OUT, now_ns);
}

void
matrix_cancel(struct matrix *matrix, int64_t now_ns)
{
	end_run(matrix, RUN_CANCELLED, now_ns);
}

int
matrix_create(const struct matrix_settings *settings, const struct check *check, uint64_t run_id,
	      struct matrix **created, struct error *err)
{
	struct matrix *matrix = g_new0(struct matrix, 1);
	int rc = matrix_grid_init(&matrix->grid, settings, check, run_id, err);

	if (rc == 0 && settings->tests_bandwidth &&
	    (matrix->bandwidth = bandwidth_grid_create(&matrix->grid)) == NULL)
		rc = error_no_memory(err);
	if (rc < 0) {
		matrix_destroy(matrix);
		return rc;
	}
	matrix->run_id = run_id;
	snprintf(matrix->id, sizeof(matrix->id), "%016" PRIx64, run_id);
	matrix->findings = check_list_findings(check);
	matrix->batches = g_new0(struct batch, matrix->grid.rounds_at_once);
	matrix->shares = g_new0(struct share, matrix->grid.host_count);
	*created = matrix;
	return 0;
}

void
matrix_start(struct matrix *matrix, const struct matrix_leader *leader, int64_t now_ns)
{
	matrix->leader = *leader;
	matrix->deadline_ns = leader->asked_ns + matrix->grid.settings.timeout_ms * NS_PER_MS;
	advance(matrix, now_ns);
}

void
matrix_destroy(struct matrix *matrix)
{
	if (matrix == NULL)
		return;
	bandwidth_grid_destroy(matrix->bandwidth);
	matrix_grid_free(&matrix->grid);
	json_decref(matrix->findings);
	g_free(matrix->batches);
	g_free(matrix->shares);
	g_free(matrix);
}

bool
matrix_is_running(const struct matrix *matrix)
{
	return matrix->state == RUN_RUNNING;
}

const char *
matrix_id(const struct matrix *matrix)
{
	return matrix->id;
}

json_t *
matrix_progress(const struct matrix *matrix, int64_t now_ns)
{
	const struct matrix_grid *grid = &matrix->grid;
	const struct matrix_settings *settings = &grid->settings;
	bool running = matrix->state == RUN_RUNNING;
	int64_t elapsed_ns = (running ? now_ns : matrix->ended_ns) - matrix->leader.asked_ns;
	json_t *hosts = json_array();

	for (uint32_t i = 0; i < grid->host_count; i++) {
		struct host_row host = grid->hosts[i];

		if (host.error != NULL)
			host.state = HOST_ERROR;
		else if (host.pairs_done == host.pairs &&
			 (matrix->bandwidth == NULL || matrix->state == RUN_COMPLETED))
			host.state = HOST_COMPLETED;
		else
			host.state = running ? HOST_RUNNING : HOST_STOPPED;
		json_array_append_new(hosts, fields_to_json(host_row_fields, &host));
	}
	return OBJECT({"status", json_string("success")}, {"run", json_string(matrix->id)},
		      {"state", json_string(run_state_names[matrix->state])},
		      {"started_wall_ns",
		       integer_if(matrix->leader.asked_wall_ns != 0, matrix->leader.asked_wall_ns)},
		      {"elapsed_ns", json_integer(elapsed_ns)},
		      {"pattern", json_string(matrix_pattern_names[settings->pattern])},
		      {"exchanges", json_integer(settings->pace.exchanges)},
		      {"cadence_ns", json_integer(settings->pace.cadence_ns)},
		      {"probe_bytes",
		       integer_if(settings->pace.probe_bytes > 0, settings->pace.probe_bytes)},
		      {"bandwidth", matrix->bandwidth != NULL
					    ? bandwidth_grid_describe(matrix->bandwidth)
					    : NULL},
		      {"threshold_ns", json_integer(settings->limits.threshold_ns)},
		      {"max_loss", json_real(settings->limits.max_loss)},
		      {"rounds", json_integer(grid->plan.rounds)},
		      {"pairs", json_integer(grid->plan.count)},
		      {"pairs_done", json_integer(grid->pairs_done)},
		      {"coverage", matrix_coverage(grid)}, {"hosts", hosts});
}

static void
add_ports_and_findings(json_t *page, const struct matrix *matrix, size_t first, size_t most)
{
	const struct matrix_grid *grid = &matrix->grid;
	json_t *ports = json_array(), *findings = json_array();

	for (size_t i = first; i < grid->port_count && i - first < most; i++) {
		const char *node = grid->hosts[grid->seats[i].host].node;
		json_t *port = json_pack("{ss sn}", "node", node, "port");

		if (grid->ports[i].name[0] != '\0') {
			struct port_facts facts = matrix_grid_port(grid, i);
			struct port_row row = {grid->ports[i].nic};

			if (matrix->bandwidth != NULL)
				bandwidth_grid_fill_port(matrix->bandwidth, i, &row);
			fields_write(port, port_facts_fields, &facts);
			fields_write(port, port_row_fields, &row);
		}
		json_array_append_new(ports, port);
	}
	for (size_t i = first; i < json_array_size(matrix->findings) && i - first < most; i++)
		json_array_append(findings, json_array_get(matrix->findings, i));
	json_object_set_new(page, "ports", ports);
	json_object_set_new(page, "findings", findings);
}

json_t *
matrix_page(const struct matrix *matrix, size_t cursor, size_t most, int64_t now_ns)
{
	const struct matrix_grid *grid = &matrix->grid;
	json_t *reply = cursor == 0 ? matrix_progress(matrix, now_ns) : reply_success();
	json_t *cells = json_array();
	size_t listed = MAX(grid->port_count, json_array_size(matrix->findings));
	size_t end = grid->plan.count;

	if (grid->plan.count < grid->plan.possible) {
		end = MAX(end, (listed + PORTS_PER_CELL - 1) / PORTS_PER_CELL);
		add_ports_and_findings(reply, matrix, cursor * PORTS_PER_CELL,
				       MIN(most, end) * PORTS_PER_CELL);
	} else if (cursor == 0) {
		add_ports_and_findings(reply, matrix, 0, listed);
	}
	for (; cursor < end && most > 0; cursor++, most--)
		if (cursor < grid->plan.count) {
			struct cell_row row = matrix_grid_row(grid, grid->listing[cursor]);

			if (matrix->bandwidth != NULL)
				bandwidth_grid_fill_cell(matrix->bandwidth, grid->listing[cursor],
							 &row);
			json_array_append_new(cells, fields_to_json(cell_row_fields, &row));
		}
	json_object_set_new(reply, "cells", cells);
	json_object_set_new(reply, "cursor", integer_if(cursor < end, cursor));
	return reply;
}
