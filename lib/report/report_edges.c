/* SPDX-License-Identifier: BSD-3-Clause */
#include <math.h>
#include <stdlib.h>

#include "base/phrase.h"
#include "report/report.h"
#include "report/report_parts.h"

#define DOTS_OF_AN_EDGE 3000
#define DOTS_OF_THE_PAGE 60000

/* One packet of the scatter. */
struct dot {
	int64_t t_ns;     /* on the clock of src */
	int64_t delay_ns; /* includes the offset between the clocks until `fitted` */
	enum direction direction;
	bool fitted;
};

struct report_edge {
	char src[NODE_NAME_SIZE], dst[NODE_NAME_SIZE];
	char src_port[PORT_NAME_SIZE], dst_port[PORT_NAME_SIZE];
	bool undated;
	double windows, fitted, sent, lost, dropped;
	struct trend *trend;
	struct dot *dots; /* a fair sample of the packets */
	uint64_t packets;
};

#define RTT_P50_COLUMN 1

static const struct trend_column edge_columns[] = {{"rtt_min", TREND_LEAST},
						   {"rtt_p50", TREND_MEDIAN},
						   {"rtt_p99", TREND_MOST},
						   {"forward_floor", TREND_LEAST},
						   {"forward_p50", TREND_MEDIAN},
						   {"backward_floor", TREND_LEAST},
						   {"backward_p50", TREND_MEDIAN},
						   {"loss", TREND_MEAN, 8},
						   {0}};

void
edge_series_free(void *series)
{
	struct report_edge *edge = series;

	trend_destroy(edge->trend);
	g_free(edge->dots);
	g_free(edge);
}

struct report_edge *
report_edge(struct report *report, const struct edge_record *ends)
{
	struct report_edge *edge = series_get(
		report, &report->edges,
		NAME_PARTS(ends->src, ends->src_port, ends->dst, ends->dst_port), sizeof(*edge));

	if (edge != NULL && edge->trend == NULL) {
		memcpy(edge->src, ends->src, sizeof(edge->src));
		memcpy(edge->dst, ends->dst, sizeof(edge->dst));
		memcpy(edge->src_port, ends->src_port, sizeof(edge->src_port));
		memcpy(edge->dst_port, ends->dst_port, sizeof(edge->dst_port));
		edge->trend = trend_create(edge_columns);
	}
	return edge;
}

void
report_add_exchange(struct report *report, struct report_edge *edge,
		    const struct exchange *exchange)
{
	if (edge->dots == NULL)
		edge->dots = g_new0(struct dot, DOTS_OF_AN_EDGE);
	for (int direction = 0; direction < DIRECTIONS; direction++) {
		const struct passage *passage = &exchange->passages[direction][0];
		uint64_t place = edge->packets;

		if (!stamp_taken(&passage->tx) || !stamp_taken(&passage->rx))
			continue;
		if (++edge->packets > DOTS_OF_AN_EDGE)
			place = erand48(report->random) * edge->packets;
		if (place < DOTS_OF_AN_EDGE)
			edge->dots[place] =
				(struct dot){direction == FORWARD ? passage->tx.ns : passage->rx.ns,
					     passage->rx.ns - passage->tx.ns, direction};
	}
}

/* Takes the window's offset out of the delays of the dots that fall in it. */
static void
fit_dots(struct report_edge *edge, const struct edge_record *record)
{
	const struct offset *offset = &record->offset;

	for (size_t i = 0; i < MIN(edge->packets, DOTS_OF_AN_EDGE); i++) {
		struct dot *dot = &edge->dots[i];
		int64_t offset_ns;

		if (dot->fitted || dot->t_ns < record->start_ns || dot->t_ns >= record->end_ns)
			continue;
		offset_ns =
			offset->ns + llround((dot->t_ns - offset->t_ns) * offset->drift_ppb / 1e9);
		dot->delay_ns += dot->direction == FORWARD ? -offset_ns : offset_ns;
		dot->fitted = true;
	}
}

static double
delay_if_known(const struct delay_summary *delays, int64_t ns)
{
	return delays->known ? (double)ns : NAN;
}

static void
note_edge(struct report *report, struct event event, const char *src, const char *dst,
	  const char *what, const char *detail)
{
	char who[2 * NODE_NAME_SIZE + 8];

	snprintf(who, sizeof(who), "%s → %s", src, dst);
	event.who = who;
	report_event(report, event, "%s%s", what, detail);
}

void
report_add_window(struct report *report, const struct edge_record *record, int64_t logged_ns)
{
	const struct delay_summary *rtt = &record->rtt, *forward = &record->one_way[FORWARD],
				   *backward = &record->one_way[BACKWARD];
	struct report_edge *edge = report_edge(report, record);
	double lost = record->lost[FORWARD] + record->lost[BACKWARD];
	bool undated = logged_ns == RECORD_UNDATED;
	struct event event = {record->offset.t_ns, undated ? record->src : NULL, "warning"};

	if (edge == NULL)
		return;
	/* A window is journalled when it ends. */
	if (!undated)
		event.t_ns = logged_ns - (record->end_ns - record->start_ns) / 2;
	report->simulated |= record->simulated;
	edge->undated = undated;
	edge->windows++;
	edge->fitted += record->has_offset;
	edge->sent += record->sent;
	edge->lost += lost;
	edge->dropped += record->dropped[FORWARD] + record->dropped[BACKWARD];
	trend_add(edge->trend, event.t_ns,
		  (double[]){delay_if_known(rtt, rtt->min_ns), delay_if_known(rtt, rtt->p50_ns),
			     delay_if_known(rtt, rtt->p99_ns),
			     delay_if_known(forward, forward->min_ns),
			     delay_if_known(forward, forward->p50_ns),
			     delay_if_known(backward, backward->min_ns),
			     delay_if_known(backward, backward->p50_ns),
			     fmin(lost / (DIRECTIONS * PACKETS_PER_TRIPLET) / MAX(record->sent, 1),
				  1)},
		  MAX(record->sent, 1));
	if (record->has_offset)
		fit_dots(edge, record);
	else
		note_edge(report, event, record->src, record->dst,
			  "a window had no offset: ", record->status);
	if (lost > 0)
		note_edge(report, event, record->src, record->dst, "a window lost packets", "");
}

void
report_add_verdict(struct report *report, const struct verdict_record *record)
{
	note_edge(report, (struct event){record->t_ns, NULL, "warning"}, record->src, record->dst,
		  "the solve did not follow it: ", record->verdict);
}

/* For each direction, one flat array: time, delay, time, delay and so on. */
static json_t *
dots_to_json(const struct report_edge *edge, size_t edge_count, int64_t shift_ns)
{
	size_t kept = MIN(edge->packets, DOTS_OF_AN_EDGE);
	/* The first dots alternate in direction, so an even step would miss one of the two. */
	size_t step = kept * edge_count / DOTS_OF_THE_PAGE | 1;
	json_t *lists[DIRECTIONS] = {json_array(), json_array()};

	for (size_t i = 0; i < kept; i += step) {
		const struct dot *dot = &edge->dots[i];

		if (!dot->fitted)
			continue;
		json_array_append_new(lists[dot->direction],
				      rounded_number((dot->t_ns - edge->dots->t_ns) / 1e6, 1));
		json_array_append_new(lists[dot->direction], json_integer(dot->delay_ns));
	}
	return OBJECT({"t0", rounded_number(((double)edge->dots->t_ns + shift_ns) / 1e6, 1)},
		      {"forward", lists[FORWARD]}, {"backward", lists[BACKWARD]});
}

json_t *
edges_to_json(struct report *report)
{
	json_t *edges = json_array();

	for (size_t i = 0; i < report->edges.count; i++) {
		const struct report_edge *edge = report->edges.items[i];
		int64_t shift_ns = edge->undated ? clock_shift_ns(report, edge->src) : 0;
		const struct named_value fields[] = {
			{"src", text_or_null(edge->src)},
			{"dst", text_or_null(edge->dst)},
			{"src_port", text_or_null(edge->src_port)},
			{"dst_port", text_or_null(edge->dst_port)},
			{"windows", rounded_number(edge->windows, 0)},
			{"fitted", rounded_number(edge->fitted, 0)},
			{"sent", rounded_number(edge->sent, 0)},
			{"lost", rounded_number(edge->lost, 0)},
			{"dropped", rounded_number(edge->dropped, 0)},
			{"rtt", rounded_number(trend_median(edge->trend, RTT_P50_COLUMN), 0)},
			{"trend",
			 trend_to_json(edge->trend, series_points(&report->edges), shift_ns)},
			{"dots", edge->packets > 0
					 ? dots_to_json(edge, report->edges.count, shift_ns)
					 : NULL},
			{0},
		};

		json_array_append_new(edges, object_of(fields));
	}
	return edges;
}
