/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/health/edge_watch.h"

#include "base/nanotime.h"
#include "base/vector.h"

/* What a peer has not repeated for this long is no evidence. */
#define FIGURES_LAST_NS (2500 * NS_PER_MS)
#define WORKS_FOR_NS (3400 * NS_PER_MS)
#define WORKS_FOR_CADENCES 4
#define SILENT_LOOKS 4
/* For an outage to be settled, leave the figures, and for those to be shared. */
#define EXCUSE_NS (4 * NS_PER_S)

void
edge_watch_free(struct edge_watch *watch)
{
	for (size_t i = 0; i < watch->count; i++)
		free(watch->edges[i].trend);
	free(watch->edges);
	*watch = (struct edge_watch){0};
}

static struct watched_edge *
find_edge(const struct edge_watch *watch, bool probes, const char *port, const char *peer,
	  const char *peer_port)
{
	for (size_t i = 0; i < watch->count; i++) {
		const struct edge_sighting *last = &watch->edges[i].last;

		if (last->probes == probes && strcmp(last->peer, peer) == 0 &&
		    strcmp(last->port, port) == 0 && strcmp(last->peer_port, peer_port) == 0)
			return &watch->edges[i];
	}
	return NULL;
}

static void
begin_session(struct watched_edge *edge, int64_t now_ns)
{
	edge->last.round_trips = 0;
	edge->figures_ns = INT64_MIN;
	if (edge->trend != NULL)
		*edge->trend = (struct edge_trend){0};
	edge->seen_ns = now_ns;
}

static void
follow_trend(struct watched_edge *edge, const struct edge_counts *totals,
	     const struct edge_record *recent, int64_t now_ns)
{
	if (edge->trend == NULL && (edge->trend = calloc(1, sizeof(*edge->trend))) == NULL)
		return;
	edge->figures = edge_trend_add(edge->trend, totals, recent, edge->last.cadence_ns, now_ns);
	edge->recent = *recent;
	edge->figures_ns = now_ns;
}

void
edge_watch_see(struct edge_watch *watch, const struct edge_sighting *sighting,
	       const struct edge_counts *totals, const struct edge_record *recent, int64_t now_ns)
{
	struct watched_edge *edge = find_edge(watch, sighting->probes, sighting->port,
					      sighting->peer, sighting->peer_port);

	if (edge == NULL) {
		edge = APPEND(watch->edges, watch->count);
		if (edge == NULL)
			return;
		edge->worked_ns = edge->excused_ns = INT64_MIN;
	}
	if (sighting->session != edge->last.session)
		begin_session(edge, now_ns);
	/* After a stall of this host, the news may be as old as the last look. */
	if (sighting->round_trips != edge->last.round_trips)
		edge->worked_ns = edge->seen_ns;
	if (sighting->far_port_down)
		edge->excused_ns = now_ns + EXCUSE_NS;
	edge->silent_looks =
		sighting->greetings == edge->last.greetings ? edge->silent_looks + 1 : 0;
	edge->last = *sighting;
	edge->seen_ns = now_ns;
	if (recent != NULL)
		follow_trend(edge, totals, recent, now_ns);
}

void
edge_watch_sweep(struct edge_watch *watch, int64_t now_ns)
{
	size_t kept = 0;

	for (size_t i = 0; i < watch->count; i++)
		if (watch->edges[i].seen_ns != now_ns)
			free(watch->edges[i].trend);
		else if (kept++ != i)
			watch->edges[kept - 1] = watch->edges[i];
	watch->count = kept;
}

json_t *
watched_edge_pack(const struct watched_edge *edge)
{
	struct edge_figures recent = edge_figures_of(&edge->recent, DELAY_UNKNOWN);

	recent.path_count = 0;
	return json_pack("[ssooI]", edge->last.port, edge->last.peer_port,
			 edge_figures_pack(&edge->figures), edge_figures_pack(&recent),
			 (json_int_t)edge->recent.end_ns);
}

bool
edge_watch_hear(struct edge_watch *watch, const char *peer, json_t *packed, int64_t now_ns)
{
	struct edge_figures figures, recent;
	json_t *packed_figures, *packed_recent;
	const char *peer_port, *port;
	struct watched_edge *edge;
	json_int_t end_ns;

	if (json_unpack(packed, "[ssooI]", &peer_port, &port, &packed_figures, &packed_recent,
			&end_ns) < 0 ||
	    !edge_figures_unpack(packed_figures, &figures) ||
	    !edge_figures_unpack(packed_recent, &recent))
		return false;
	edge = find_edge(watch, false, port, peer, peer_port);
	if (edge == NULL)
		return true;
	edge->figures = figures;
	edge->figures_ns = now_ns;
	edge->recent = (struct edge_record){
		.end_ns = end_ns,
		.sent = recent.sent + recent.unconfirmed,
		.completed = recent.completed,
		.lost = {recent.lost[FORWARD], recent.lost[BACKWARD]},
		.rtt = {recent.rtt_ns != DELAY_UNKNOWN, recent.least_rtt_ns, recent.rtt_ns},
		.tx_source = {recent.stamps},
	};
	memcpy(edge->recent.src, edge->last.peer, sizeof(edge->recent.src));
	memcpy(edge->recent.dst_port, edge->last.port, sizeof(edge->recent.dst_port));
	return true;
}

void
edge_watch_add_pace(const struct edge_watch *watch, const char *port, int64_t now_ns,
		    struct pace *pace)
{
	for (size_t i = 0; i < watch->count; i++) {
		const struct watched_edge *edge = &watch->edges[i];
		double per_s;

		if (edge->trend == NULL || strcmp(edge->last.port, port) != 0 ||
		    edge->last.far_stalled_ratio > 0 || !watched_edge_has_figures(edge, now_ns) ||
		    (per_s = edge_trend_pace_per_s(edge->trend)) == 0)
			continue;
		pace->edges++;
		pace->wanted_per_s += (double)NS_PER_S / (double)edge->last.wanted_cadence_ns;
		pace->achieved_per_s += per_s;
	}
}

bool
watched_edge_has_figures(const struct watched_edge *edge, int64_t now_ns)
{
	return edge->figures_ns >= now_ns - FIGURES_LAST_NS;
}

bool
watched_edge_peer_is_silent(const struct watched_edge *edge)
{
	return edge->last.presence == PEER_SILENT && edge->silent_looks >= SILENT_LOOKS;
}

bool
watched_edge_works(const struct watched_edge *edge, int64_t now_ns)
{
	return edge->worked_ns >=
	       now_ns - MAX(WORKS_FOR_NS, WORKS_FOR_CADENCES * edge->last.cadence_ns);
}
