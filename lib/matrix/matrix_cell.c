/* SPDX-License-Identifier: BSD-3-Clause */
#include "matrix/matrix_cell.h"

#include <math.h>
#include <stdlib.h>

#include "base/phrase.h"
#include "base/request.h"
#include "diagnose/symptom.h"
#include "estimate/floors.h"

#define FIGURES_PER_PATH 3

void
matrix_cell_use_cluster_time(struct matrix_cell *cell, const struct offset *src,
			     const struct offset *dst, double max_wander_ppb_per_s)
{
	int64_t *figures = cell->figures;
	struct offset tx = offset_carry(src, figures[CELL_MEDIAN_TX_NS], max_wander_ppb_per_s);
	struct offset rx = offset_carry(dst, figures[CELL_MEDIAN_RX_NS], max_wander_ppb_per_s);
	int64_t ns = ns_minus(ns_plus(rx.t_ns, rx.ns), ns_plus(tx.t_ns, tx.ns));
	/* A stamp's slack bounds it on one side only; on the other it is taken at its word. */
	double slack_ns = figures[CELL_MEDIAN_SLACK_NS] + fabs((double)ns) / 1024 + 1;
	double lo_ns = ns - slack_ns - ns_minus(rx.ns, rx.lo_ns) - ns_minus(tx.hi_ns, tx.ns);
	double hi_ns = ns + slack_ns + ns_minus(rx.hi_ns, rx.ns) + ns_minus(tx.ns, tx.lo_ns);
	double own_hi_ns = figures[CELL_ONE_WAY_HI_NS];

	if (figures[CELL_STAMPS] == STAMP_NONE || hi_ns - lo_ns >= own_hi_ns || hi_ns < 0 ||
	    lo_ns > own_hi_ns)
		return;
	figures[CELL_ONE_WAY_LO_NS] = floor(MAX(lo_ns, 0));
	figures[CELL_ONE_WAY_HI_NS] = ceil(MIN(hi_ns, own_hi_ns));
	figures[CELL_ONE_WAY_NS] =
		CLAMPED(ns, figures[CELL_ONE_WAY_LO_NS], figures[CELL_ONE_WAY_HI_NS]);
}

json_t *
matrix_cell_pack(const struct matrix_cell *cell)
{
	json_t *packed = json_array();

	for (int i = 0; i < CELL_FIGURES; i++)
		json_array_append_new(packed, json_integer(cell->figures[i]));
	for (unsigned int i = 0; i < cell->path_count; i++) {
		json_array_append_new(packed, json_integer(cell->paths[i].sent));
		json_array_append_new(packed, json_integer(cell->paths[i].completed));
		json_array_append_new(packed, json_integer(cell->paths[i].rtt_ns));
	}
	return packed;
}

static int64_t
take_figure(const json_t *packed, size_t *next)
{
	return json_integer_value(json_array_get(packed, (*next)++));
}

bool
matrix_cell_unpack(const json_t *packed, struct matrix_cell *cell)
{
	size_t size = json_array_size(packed), next = 0, paths;

	*cell = (struct matrix_cell){0};
	if (size < CELL_FIGURES || size > CELL_FIGURES + FIGURES_PER_PATH * PATHS_MAX)
		return false;
	for (int i = 0; i < CELL_FIGURES; i++)
		cell->figures[i] = take_figure(packed, &next);
	if (cell->figures[CELL_STAMPS] < STAMP_NONE || cell->figures[CELL_STAMPS] > STAMP_NIC)
		return false;
	paths = (size - next) / FIGURES_PER_PATH;
	if (paths > 0 && (cell->paths = calloc(paths, sizeof(*cell->paths))) != NULL)
		for (; cell->path_count < paths; cell->path_count++) {
			cell->paths[cell->path_count].sent = take_figure(packed, &next);
			cell->paths[cell->path_count].completed = take_figure(packed, &next);
			cell->paths[cell->path_count].rtt_ns = take_figure(packed, &next);
		}
	return true;
}

double
matrix_cell_loss_ratio(const struct matrix_cell *cell)
{
	const int64_t *figures = cell->figures;
	double lost = (double)figures[CELL_LOST_FORWARD] + (double)figures[CELL_LOST_BACKWARD];

	if (figures[CELL_COMPLETED] == 0)
		return 1;
	return MIN(lost / (DIRECTIONS * PACKETS_PER_TRIPLET * (double)figures[CELL_SENT]), 1);
}

static json_t *
delay_json(int64_t ns)
{
	return integer_if(ns != DELAY_UNKNOWN, ns);
}

static json_t *
describe_paths(const struct matrix_cell *cell)
{
	json_t *paths = json_array();

	for (unsigned int i = 0; i < cell->path_count; i++)
		json_array_append_new(paths,
				      OBJECT({"sent", json_integer(cell->paths[i].sent)},
					     {"completed", json_integer(cell->paths[i].completed)},
					     {"rtt_p50_ns", delay_json(cell->paths[i].rtt_ns)}));
	return paths;
}

static const char *const count_names[] = {"sent",          "completed",       "lost_forward",
					  "lost_backward", "dropped_forward", "dropped_backward"};

void
matrix_cell_describe(const struct matrix_cell *cell, json_t *json)
{
	const int64_t *figures = cell->figures;
	bool timed = figures[CELL_STAMPS] != STAMP_NONE;
	int64_t one_way_ns = figures[CELL_ONE_WAY_NS];

	json_object_set_new(json, "rtt_ns",
			    !timed ? json_null()
				   : OBJECT({"min", delay_json(figures[CELL_RTT_MIN_NS])},
					    {"p50", delay_json(figures[CELL_RTT_P50_NS])},
					    {"p99", delay_json(figures[CELL_RTT_P99_NS])},
					    {"max", delay_json(figures[CELL_RTT_MAX_NS])}));
	json_object_set_new(json, "loss_ratio",
			    real_if(figures[CELL_SENT] > 0, matrix_cell_loss_ratio(cell)));
	json_object_set_new(json, "one_way_ns", integer_if(timed, one_way_ns));
	json_object_set_new(
		json, "one_way_doubt_ns",
		integer_if(timed, MAX(ns_minus(figures[CELL_ONE_WAY_HI_NS], one_way_ns),
				      ns_minus(one_way_ns, figures[CELL_ONE_WAY_LO_NS]))));
	json_object_set_new(json, "stamps",
			    text_or_null(timed ? stamp_source_names[figures[CELL_STAMPS]] : NULL));
	for (size_t i = 0; i < ARRAY_SIZE(count_names); i++)
		json_object_set_new(json, count_names[i], json_integer(figures[i]));
	if (figures[CELL_UNCONFIRMED] > 0)
		json_object_set_new(json, "unconfirmed", json_integer(figures[CELL_UNCONFIRMED]));
	if (cell->path_count > 0)
		json_object_set_new(json, "paths", describe_paths(cell));
}

static int
read_delay(const json_t *json, const char *key, struct delay_summary *delay, struct error *err)
{
	int rc;

	delay->p50_ns = DELAY_UNKNOWN;
	rc = request_integer(json, key, 0, INT64_MAX, &delay->p50_ns, err);
	delay->known = delay->p50_ns != DELAY_UNKNOWN;
	return rc;
}

static int
read_count(const json_t *json, const char *key, uint64_t *count, struct error *err)
{
	return request_integer(json, key, 0, UINT32_MAX, (int64_t *)count, err);
}

static int
read_name(const json_t *json, const char *key, char *name, struct error *err)
{
	const char *text = "";
	int rc = request_text(json, key, NODE_NAME_SIZE, &text, err);

	snprintf(name, NODE_NAME_SIZE, "%s", text);
	return rc;
}

static int
read_paths(const json_t *paths, struct edge_record *record, struct error *err)
{
	record->path_count = MIN(json_array_size(paths), PATHS_MAX);
	for (unsigned int i = 0; i < record->path_count; i++) {
		const json_t *path = json_array_get(paths, i);

		if (read_count(path, "sent", &record->paths[i].sent, err) < 0 ||
		    read_count(path, "completed", &record->paths[i].completed, err) < 0 ||
		    read_delay(path, "rtt_p50_ns", &record->paths[i].rtt, err) < 0)
			return -EINVAL;
	}
	return 0;
}

int
matrix_cell_read(const json_t *json, struct edge_record *record, struct error *err)
{
	uint64_t *const counts[] = {
		&record->sent,           &record->completed,        &record->lost[FORWARD],
		&record->lost[BACKWARD], &record->dropped[FORWARD], &record->dropped[BACKWARD]};
	const json_t *rtt = json_object_get(json, "rtt_ns");
	int stamps = STAMP_NONE;

	*record = (struct edge_record){0};
	if (json_object_get(json, "src") == NULL || json_object_get(json, "dst") == NULL ||
	    json_object_get(json, "sent") == NULL)
		return error_set(err, EINVAL, "it needs \"src\", \"dst\" and \"sent\"");
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
		if (read_count(json, count_names[i], counts[i], err) < 0)
			return -EINVAL;
	if (read_count(json, "unconfirmed", &record->unconfirmed, err) < 0 ||
	    read_name(json, "src", record->src, err) < 0 ||
	    read_name(json, "dst", record->dst, err) < 0 ||
	    read_name(json, "src_port", record->src_port, err) < 0 ||
	    read_name(json, "dst_port", record->dst_port, err) < 0 ||
	    read_delay(rtt, "p50", &record->rtt, err) < 0 ||
	    read_delay(json, "one_way_ns", &record->one_way[FORWARD], err) < 0 ||
	    request_integer(rtt, "min", 0, INT64_MAX, &record->rtt.min_ns, err) < 0 ||
	    request_choice(json, "stamps", stamp_source_names, &stamps, err) < 0)
		return -EINVAL;
	record->tx_source[FORWARD] = stamps;
	record->one_way[BACKWARD].known = record->one_way[FORWARD].known && record->rtt.known;
	record->one_way[BACKWARD].p50_ns =
		ns_minus(record->rtt.p50_ns, record->one_way[FORWARD].p50_ns);
	return read_paths(json_object_get(json, "paths"), record, err);
}
