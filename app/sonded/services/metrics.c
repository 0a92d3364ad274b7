/* SPDX-License-Identifier: BSD-3-Clause */
/* Passes the telemetry on: to a file for node_exporter, and to DPDK's own telemetry. */
#include "sonded/services/metrics.h"

#include <fnmatch.h>
#include <glib.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/draft_file.h"
#include "base/log.h"
#include "base/phrase.h"
#include "port/dpdk/telemetry.h"
#include "sonded/control/loop_worker.h"
#include "sonded/services/metrics_text.h"

struct metrics {
	const struct setup *setup;
	const struct telemetry *telemetry;
	const struct scheduler *scheduler;
	json_t *edge_totals; /* by the edge's name */
	int64_t due_ns;
	char *path;
	struct loop_worker writer; /* not started without a file */
	bool was_failing;
	/* The writer's, for as long as `figures` is set: */
	json_t *figures;
	int rc;
	struct error err;
};

static void
count_window(void *state, json_t *record)
{
	static const char *const names[] = {"sent",          "completed",       "lost_forward",
					    "lost_backward", "dropped_forward", "dropped_backward"};
	struct metrics *metrics = state;
	char edge[2 * PORT_NAME_SIZE + NODE_NAME_SIZE];
	json_t *counts;

	if (!record_is(record, "edge"))
		return;
	snprintf(edge, sizeof(edge), "%s %s %s", text_of(record, "src_port"),
		 text_of(record, "dst"), text_of(record, "dst_port"));
	if (json_object_get(metrics->edge_totals, edge) == NULL)
		json_object_set_new(metrics->edge_totals, edge,
				    OBJECT({"src_port", field_of(record, "src_port")},
					   {"dst", field_of(record, "dst")},
					   {"dst_port", field_of(record, "dst_port")},
					   {"counts", json_object()}));
	counts = json_object_get(json_object_get(metrics->edge_totals, edge), "counts");
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		json_object_set_new(
			counts, names[i],
			json_integer(json_integer_value(json_object_get(counts, names[i])) +
				     json_integer_value(json_object_get(record, names[i]))));
}

/* They share nothing with the daemon, so that another thread may read them. */
static json_t *
gather_figures(const struct metrics *metrics)
{
	json_t *telemetry = telemetry_describe(metrics->telemetry);
	json_t *stats = scheduler_bandwidth_stats(metrics->scheduler);
	json_t *totals = json_array(), *total, *figures;
	const char *edge;

	json_object_foreach(metrics->edge_totals, edge, total)
		json_array_append(totals, total);
	json_object_set_new(telemetry, "edge_totals", totals);
	json_object_set_new(telemetry, "resources", field_of(stats, "resources"));
	figures = json_deep_copy(telemetry);
	json_decref(telemetry);
	json_decref(stats);
	return figures;
}

static void
offer_to_dpdk(const struct metrics *metrics, const json_t *figures)
{
	json_t *node = OBJECT({"control", field_of(figures, "control")},
			      {"journal", field_of(figures, "journal")});
	json_t *ports = json_object(), *edges = json_object(), *item, *all;
	const char *name;
	size_t i;

	json_array_foreach(json_object_get(figures, "ports"), i, item) {
		json_t *counters = OBJECT({"reopenings", field_of(item, "reopenings")});

		json_object_update(counters, json_object_get(item, "counters"));
		json_object_update(counters, json_object_get(item, "drops"));
		json_object_set_new(ports, text_of(item, "port"), counters);
	}
	json_object_foreach(metrics->edge_totals, name, item)
		json_object_set_new(edges, name, field_of(item, "counts"));
	all = OBJECT({"node", node}, {"port", ports}, {"edge", edges});
	dpdk_telemetry_publish(all);
	json_decref(all);
}

static void
write_file(void *context)
{
	struct metrics *metrics = context;
	struct draft_file draft;

	metrics->rc = draft_file_open_literal(metrics->path, &draft, &metrics->err);
	if (metrics->rc < 0)
		return;
	metrics_print(draft.stream, metrics->figures);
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
	json_decref(metrics->figures);
	metrics->figures = NULL;
}

static void
tick(void *state, int64_t now_ns)
{
	struct metrics *metrics = state;
	bool writes = metrics->writer.worker != NULL && metrics->figures == NULL;
	json_t *figures;

	if (now_ns < metrics->due_ns || !(writes || dpdk_telemetry_is_on()))
		return;
	metrics->due_ns = now_ns + metrics->setup->config.metrics_interval_ns;
	figures = gather_figures(metrics);
	if (dpdk_telemetry_is_on())
		offer_to_dpdk(metrics, figures);
	if (writes && figures != NULL) {
		metrics->figures = figures;
		worker_submit(metrics->writer.worker,
			      &(struct task){write_file, finish_file, metrics});
	} else {
		json_decref(figures);
	}
}

static int
start_writer(struct metrics *metrics, const char *path, struct error *err)
{
	struct draft_file trial;

	if (fnmatch("*.prom", path, 0) != 0)
		return error_set(err, EINVAL,
				 "--metrics-file: node_exporter reads only names that end with "
				 ".prom, such as sonde.prom in its textfile folder");
	if (draft_file_open_literal(path, &trial, err) < 0)
		return error_set(err, EINVAL, "--metrics-file: %s", err->text);
	draft_file_discard(&trial);
	metrics->path = g_strdup(path);
	return loop_worker_start(&metrics->writer, metrics->setup->loop, "sonde-metrics", NULL,
				 err);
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
	json_decref(metrics->edge_totals);
	g_free(metrics->path);
	g_free(metrics);
}

int
metrics_start(struct services *services, const struct telemetry *telemetry,
	      const struct scheduler *scheduler, struct error *err)
{
	struct metrics *metrics = g_new(struct metrics, 1);
	const char *path = services->setup->config.metrics_file;

	*metrics = (struct metrics){services->setup, telemetry, scheduler, json_object(),
				    local_now(services->setup)};
	services_add(services, &(struct service){metrics, stop, tick, .on_record = count_window});
	return path != NULL ? start_writer(metrics, path, err) : 0;
}
