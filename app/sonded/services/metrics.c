/* SPDX-License-Identifier: BSD-3-Clause */
/* Passes the telemetry on: to a file for node_exporter, and to DPDK's own telemetry. */
#include "sonded/services/metrics.h"

#include <unistd.h>

#include "base/draft_file.h"
#include "base/log.h"
#include "base/phrase.h"
#include "base/vector.h"
#include "port/dpdk/telemetry.h"
#include "sonded/control/loop_worker.h"
#include "sonded/services/metrics_summary.h"
#include "sonded/services/metrics_text.h"

/* In a fleet that changes, the counts of edges that have ended would pile up for ever. */
#define EDGE_KEPT_WINDOWS 16

struct metrics {
	const struct setup *setup;
	const struct telemetry *telemetry;
	const struct load_watch *load;
	const struct overview *overview;
	GTree *edge_totals; /* by the edge's name */
	int64_t due_ns;
	char *path;
	struct loop_worker writer; /* not started without a file */
	bool was_failing;
	/* The writer's, while it has a task: */
	struct figures figures;
	int rc;
	struct error err;
};

static void
count_window(void *state, json_t *record)
{
	static const struct field fields[] = {
		{FIELD_OF("src_port", TEXT, struct edge_total, port)},
		{FIELD_OF("dst", TEXT, struct edge_total, peer)},
		{FIELD_OF("dst_port", TEXT, struct edge_total, peer_port)},
		{.type = FIELD_TABLE, .table = edge_counter_fields},
		{0},
	};
	struct metrics *metrics = state;
	struct edge_total window = {0}, *total;
	struct error err;

	if (!record_is(record, "edge") || fields_read(record, fields, &window, &err) < 0)
		return;

	g_autofree char *name = g_strjoin(" ", window.port, window.peer, window.peer_port, NULL);

	total = g_tree_lookup(metrics->edge_totals, name);
	for (int i = 0; total != NULL && i < EDGE_COUNTERS; i++)
		window.counts[i] += total->counts[i];
	window.counted_ns = local_now(metrics->setup);
	g_tree_insert(metrics->edge_totals, g_steal_pointer(&name),
		      g_memdup2(&window, sizeof(window)));
}

static void
forget_ended_edges(struct metrics *metrics, int64_t now_ns)
{
	int64_t oldest_ns = now_ns - EDGE_KEPT_WINDOWS * metrics->setup->config.fit.window_ns;
	g_autoptr(GPtrArray) ended = g_ptr_array_new();

	for (GTreeNode *at = g_tree_node_first(metrics->edge_totals); at; at = g_tree_node_next(at))
		if (((struct edge_total *)g_tree_node_value(at))->counted_ns < oldest_ns)
			g_ptr_array_add(ended, g_tree_node_key(at));
	for (unsigned int i = 0; i < ended->len; i++)
		g_tree_remove(metrics->edge_totals, ended->pdata[i]);
}

static void
offer_to_dpdk(const struct metrics *metrics, const json_t *telemetry)
{
	json_t *node = OBJECT({"control", field_of(telemetry, "control")},
			      {"journal", field_of(telemetry, "journal")});
	json_t *ports = json_object(), *edges = json_object(), *port;
	json_auto_t *all = OBJECT({"node", node}, {"port", ports}, {"edge", edges});
	size_t i;

	json_array_foreach(json_object_get(telemetry, "ports"), i, port) {
		json_t *counters = OBJECT({"reopenings", field_of(port, "reopenings")});

		json_object_update(counters, json_object_get(port, "counters"));
		json_object_update(counters, json_object_get(port, "drops"));
		json_object_set_new(ports, text_of(port, "port"), counters);
	}
	for (GTreeNode *at = g_tree_node_first(metrics->edge_totals); at; at = g_tree_node_next(at))
		json_object_set_new(edges, g_tree_node_key(at),
				    fields_to_json(edge_counter_fields, g_tree_node_value(at)));
	dpdk_telemetry_publish(all);
}

static void
write_file(void *context)
{
	struct metrics *metrics = context;
	struct draft_file draft;

	metrics->rc = draft_file_open_literal(metrics->path, &draft, &metrics->err);
	if (metrics->rc < 0)
		return;
	metrics_sum_up_ports(metrics->figures.telemetry);
	metrics_print(draft.stream, &metrics->figures);
	metrics->rc = draft_file_commit(&draft, &metrics->err);
}

static void
finish_file(void *context)
{
	struct metrics *metrics = context;

	if (metrics->rc < 0 && !metrics->was_failing)
		log_warning("%s; the metrics stand still until it can be", metrics->err.text);
	else if (metrics->rc == 0 && metrics->was_failing)
		log_info("%s is being written again", metrics->path);
	metrics->was_failing = metrics->rc < 0;
	json_decref(metrics->figures.telemetry);
	g_free(metrics->figures.edges);
	g_free(metrics->figures.loads);
}

static void
tick(void *state, int64_t now_ns)
{
	struct metrics *metrics = state;
	bool writes = metrics->writer.worker != NULL && worker_pending(metrics->writer.worker) == 0;
	json_auto_t *telemetry = NULL;
	struct figures *figures = &metrics->figures;
	struct advice advice;

	forget_ended_edges(metrics, now_ns);
	if (now_ns < metrics->due_ns || !(writes || dpdk_telemetry_is_on()))
		return;
	metrics->due_ns = now_ns + metrics->setup->config.metrics_interval_ns;
	telemetry = telemetry_describe(metrics->telemetry);
	if (dpdk_telemetry_is_on())
		offer_to_dpdk(metrics, telemetry);
	if (!writes)
		return;

	*figures = (struct figures){metrics->setup->config.name, json_deep_copy(telemetry),
				    metrics->setup->config.metrics_set == METRICS_FULL};
	metrics_add_faults(figures->telemetry, overview_open_faults(metrics->overview));
	for (GTreeNode *at = g_tree_node_first(metrics->edge_totals); at; at = g_tree_node_next(at))
		*APPEND(figures->edges, figures->edge_count) =
			*(struct edge_total *)g_tree_node_value(at);
	for (int i = 0; (advice = load_watch_advice(metrics->load, i)).resource != NULL; i++) {
		if (!isnan(advice.utilization)) {
			struct resource_load *load = APPEND(figures->loads, figures->load_count);

			g_strlcpy(load->name, advice.resource, sizeof(load->name));
			load->utilization = utilization_rounded(advice.utilization);
		}
	}
	worker_submit(metrics->writer.worker, &(struct task){write_file, finish_file, metrics});
}

/* node_exporter would go on serving a file that was left. */
static void
stop(void *state)
{
	struct metrics *metrics = state;

	loop_worker_stop(&metrics->writer);
	if (metrics->path != NULL)
		unlink(metrics->path);
	dpdk_telemetry_publish(NULL);
	g_tree_destroy(metrics->edge_totals);
	g_free(metrics->path);
	g_free(metrics);
}

static int
by_name(const void *a, const void *b, UNUSED void *context)
{
	return strcmp(a, b);
}

int
metrics_start(struct services *services, const struct telemetry *telemetry,
	      const struct scheduler *scheduler, const struct overview *overview, struct error *err)
{
	struct metrics *metrics = g_new(struct metrics, 1);
	const char *path = services->setup->config.metrics_file;
	struct draft_file trial;

	*metrics = (struct metrics){services->setup,
				    telemetry,
				    scheduler_load(scheduler),
				    overview,
				    g_tree_new_full(by_name, NULL, g_free, g_free),
				    local_now(services->setup)};
	services_add(services, &(struct service){metrics, stop, tick, .on_record = count_window});
	if (path == NULL)
		return 0;

	if (draft_file_open_literal(path, &trial, err) < 0)
		return error_set(err, EINVAL, "--metrics-file: %s", err->text);
	draft_file_discard(&trial);
	metrics->path = g_strdup(path);
	return loop_worker_start(&metrics->writer, metrics->setup->loop, "sonde-metrics", NULL,
				 err);
}
