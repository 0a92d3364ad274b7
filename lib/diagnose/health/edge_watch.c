/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/health/edge_watch.h"

#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/vector.h"

/* What a peer has not repeated for this long is no evidence. */
#define FIGURES_LAST_NS (2500 * NS_PER_MS)
#define WORKS_FOR_NS (3400 * NS_PER_MS)
#define WORKS_FOR_CADENCES 4
#define SILENT_LOOKS 4
/* For an outage to be settled, leave the figures, and for those to be shared. */
#define EXCUSE_NS (4 * NS_PER_S)
/* Loss can stay in the figures for the whole span of a trend. */
#define ISOLATED_NS (10 * NS_PER_S)

/* The figures of one edge, as the end that probes sends them. */
struct shared_edge {
	const char *src_port, *dst_port;
	struct edge_figures trend, recent;
	int64_t end_ns;
};

struct shared_edges {
	const char *from;
	struct shared_edge *edges;
	size_t count;
};

#define EDGE(key, kind, member) FIELD_OF(key, kind, struct shared_edge, member), .required = true

static const struct field shared_edge_fields[] = {
	{EDGE("src_port", TEXT, src_port)},
	{EDGE("dst_port", TEXT, dst_port)},
	{EDGE("trend", CUSTOM, trend), .codec = &edge_figures_codec},
	{EDGE("recent", CUSTOM, recent), .codec = &edge_figures_codec},
	{EDGE("end_ns", INTEGER, end_ns)},
	{0},
};

static const struct field message_fields[] = {
	{FIELD_OF("from", TEXT, struct shared_edges, from), .required = true,
	 .unset = UNSET_OMITTED},
	{ARRAY_OF("edges", shared_edge_fields, struct shared_edges, edges, count)},
	{0},
};

static void
free_edge(struct watched_edge *edge)
{
	g_free(edge->trend);
	g_free(edge->history);
}

void
edge_watch_free(struct edge_watch *watch)
{
	FOR_EACH(edge, watch->edges, watch->count)
		free_edge(edge);
	g_free(watch->edges);
	*watch = (struct edge_watch){0};
}

static struct watched_edge *
find_edge(const struct edge_watch *watch, bool probes, const char *port, const char *peer,
	  const char *peer_port)
{
	FOR_EACH(edge, watch->edges, watch->count)
		if (edge->last.probes == probes && strcmp(edge->last.peer, peer) == 0 &&
		    strcmp(edge->last.port, port) == 0 &&
		    strcmp(edge->last.peer_port, peer_port) == 0)
			return edge;
	return NULL;
}

void
edge_watch_see(struct edge_watch *watch, const struct edge_sighting *sighting,
	       const struct edge_counts *totals, const struct edge_record *recent, int64_t now_ns)
{
	struct watched_edge *edge = find_edge(watch, sighting->probes, sighting->port,
					      sighting->peer, sighting->peer_port);

	if (edge == NULL) {
		edge = APPEND(watch->edges, watch->count);
		edge->worked_ns = edge->excused_ns = edge->isolated_until_ns = INT64_MIN;
	}
	/* A port that has been opened again has other UDP ports, and so its paths other routes. */
	if (sighting->far_run != edge->last.far_run ||
	    memcmp(sighting->far_address, edge->last.far_address, FAR_ADDRESS_BYTES) != 0)
		edge->moved = true;
	if (sighting->session != edge->last.session) {
		if (edge->moved)
			g_clear_pointer(&edge->history, g_free);
		edge->moved = false;
		g_clear_pointer(&edge->trend, g_free);
		if (edge->history != NULL)
			flow_history_new_session(edge->history);
		edge->last.round_trips = 0;
		edge->figures_ns = INT64_MIN;
		edge->seen_ns = now_ns;
	}
	edge->new_round_trips = sighting->round_trips - edge->last.round_trips;
	/* This host may have stalled, so the round trips are dated at the previous look. */
	if (sighting->round_trips != edge->last.round_trips)
		edge->worked_ns = edge->seen_ns;
	if (sighting->far_port_down)
		edge->excused_ns = now_ns + EXCUSE_NS;
	if (sighting->far_reach_percent == 0 && edge->figures.completed < edge->figures.sent)
		edge->isolated_until_ns = now_ns + ISOLATED_NS;
	edge->silent_looks =
		sighting->greetings == edge->last.greetings ? edge->silent_looks + 1 : 0;
	edge->last = *sighting;
	edge->seen_ns = now_ns;
	if (recent == NULL)
		return;
	if (edge->trend != NULL && !edge_trend_leads_to(edge->trend, totals)) {
		g_clear_pointer(&edge->trend, g_free);
		g_clear_pointer(&edge->history, g_free);
	}
	edge->trend = edge->trend ?: g_new0(struct edge_trend, 1);
	edge->figures = edge_trend_add(edge->trend, totals, recent, sighting->cadence_ns, now_ns);
	edge->history = edge->history ?: g_new0(struct flow_history, 1);
	flow_history_add(edge->history, totals, now_ns, &edge->figures);
	edge->recent = *recent;
	edge->figures_ns = now_ns;
}

void
edge_watch_sweep(struct edge_watch *watch, int64_t now_ns)
{
	size_t kept = 0;

	for (size_t i = 0; i < watch->count; i++)
		if (watch->edges[i].seen_ns != now_ns)
			free_edge(&watch->edges[i]);
		else if (kept++ != i)
			watch->edges[kept - 1] = watch->edges[i];
	watch->count = kept;
}

void
edge_watch_share(const struct edge_watch *watch, int64_t now_ns,
		 void (*send)(void *context, const char *to, json_t *message), void *context)
{
	g_autoptr(GHashTable) by_peer =
		g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
	struct shared_edges *shared;

	FOR_EACH(edge, watch->edges, watch->count) {
		if (!edge->last.probes || !watched_edge_has_figures(edge, now_ns))
			continue;
		shared = g_hash_table_lookup(by_peer, edge->last.peer);
		if (shared == NULL) {
			shared = g_new0(struct shared_edges, 1);
			g_hash_table_insert(by_peer, edge->last.peer, shared);
		}

		struct shared_edge *added = APPEND(shared->edges, shared->count);

		*added = (struct shared_edge){edge->last.port, edge->last.peer_port, edge->figures,
					      edge_figures_of(&edge->recent, DELAY_UNKNOWN),
					      edge->recent.end_ns};
		added->recent.path_count = 0;
	}
	FOR_EACH(edge, watch->edges, watch->count) {
		if ((shared = g_hash_table_lookup(by_peer, edge->last.peer)) == NULL)
			continue;
		send(context, edge->last.peer,
		     fields_write(OBJECT({"type", json_string(HEALTH_MESSAGE_TYPE)}),
				  message_fields, shared));
		g_free(shared->edges);
		g_hash_table_remove(by_peer, edge->last.peer);
	}
}

static void
take_shared(struct watched_edge *edge, const struct shared_edge *shared, int64_t now_ns)
{
	const struct edge_figures *recent = &shared->recent;

	edge->figures = shared->trend;
	edge->figures_ns = now_ns;
	edge->recent = (struct edge_record){
		.end_ns = shared->end_ns,
		.sent = recent->sent + recent->unconfirmed,
		.completed = recent->completed,
		.lost = {recent->lost[FORWARD], recent->lost[BACKWARD]},
		.rtt = {recent->rtt_ns != DELAY_UNKNOWN, recent->least_rtt_ns, recent->rtt_ns},
		.tx_source = {recent->stamps},
	};
	memcpy(edge->recent.src, edge->last.peer, sizeof(edge->recent.src));
	memcpy(edge->recent.dst_port, edge->last.port, sizeof(edge->recent.dst_port));
}

bool
edge_watch_hear(struct edge_watch *watch, const json_t *message, int64_t now_ns)
{
	struct shared_edges heard = {0};
	struct error err;
	bool valid = fields_read(message, message_fields, &heard, &err) == 0;

	for (size_t i = 0; valid && i < heard.count; i++) {
		const struct shared_edge *shared = &heard.edges[i];
		struct watched_edge *edge =
			find_edge(watch, false, shared->dst_port, heard.from, shared->src_port);

		if (edge != NULL)
			take_shared(edge, shared, now_ns);
	}
	fields_free(message_fields, &heard);
	return valid;
}

void
edge_watch_add_pace(const struct edge_watch *watch, const char *port, int64_t now_ns,
		    struct pace *pace)
{
	FOR_EACH(edge, watch->edges, watch->count) {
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

bool
watched_edge_is_evidence(const struct watched_edge *edge, int64_t now_ns)
{
	return now_ns > edge->excused_ns && watched_edge_has_figures(edge, now_ns) &&
	       (edge->last.presence == PEER_HEARD || watched_edge_works(edge, now_ns));
}
