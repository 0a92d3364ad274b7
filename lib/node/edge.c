/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "node/node_state.h"

/* An edge whose newest sample is older than this, and than a few cadences, has no live offset. */
#define FRESH_NS (1500 * NS_PER_MS)

struct edge *
edge_add(struct node *node, struct peer *peer, bool probes, unsigned int port,
	 const char *peer_port)
{
	struct edge *edge = calloc(1, sizeof(*edge));

	if (edge == NULL)
		return NULL;
	*edge = (struct edge){.peer = peer, .probes = probes, .port = port, .nonce = random_id()};
	snprintf(edge->peer_port, sizeof(edge->peer_port), "%s", peer_port);
	LIST_INSERT_HEAD(&peer->edges, edge, entry);
	node->port_edges[port]++;
	peer_greet_soon(node, peer);
	return edge;
}

static void
stop_run(struct node *node, struct edge *edge)
{
	if (edge->run == NULL)
		return;
	edge->run->edge = NULL;
	node->actions->stop_edge(node->context, edge->run->handle);
	edge->run = NULL;
}

void
edge_remove(struct node *node, struct edge *edge, const char *why)
{
	/* One that ran is answered when its last slices are in. */
	bool unanswered = edge->measurement.done != NULL && edge->run == NULL;

	stop_run(node, edge);
	LIST_REMOVE(edge, entry);
	node->port_edges[edge->port]--;
	/* A peer that has withdrawn its offer need not be told. */
	if (edge->probes || why != NULL)
		peer_greet_soon(node, edge->peer);
	if (unanswered)
		edge->measurement.done(edge->measurement.context,
				       edge->trouble[0] != '\0' ? edge->trouble : why);
	json_decref(edge->last_record);
	free(edge);
}

static void
keep_last_record(struct edge *edge, json_t *record, int64_t now_ns)
{
	edge->last_record_ns = now_ns;
	json_decref(edge->last_record);
	edge->last_record = json_incref(record);
}

static void
take_window(void *context, const struct edge_record *record)
{
	struct node_session *run = context;
	struct node *node = run->node;
	json_t *json = edge_record_to_json(record);

	if (run->edge != NULL) {
		keep_last_record(run->edge, json, node->now_ns);
		node->actions->send(node->context, record->dst,
				    json_pack("{ss sO*}", "type", "window", "record", json));
	}
	node->actions->journal(node->context, json, true);
}

enum fit_status
edge_live(const struct node *node, const struct edge *edge, struct offset *offset)
{
	enum fit_status status = edge_tracker_live(edge->run->tracker, offset);

	if (status == FIT_OK && node->now_ns - offset->t_ns > FRESH_NS + 4 * edge->run->cadence_ns)
		return FIT_NO_SAMPLES;
	return status;
}

bool
edge_take_record(struct node *node, uint32_t member, const json_t *message)
{
	json_t *json = json_object_get(message, "record");
	struct peer *peer = peer_find(node, member);
	struct edge_record record;
	struct error err;

	if (edge_record_from_json(json, &record, &err) < 0)
		return false;
	for (struct edge *edge = peer != NULL ? LIST_FIRST(&peer->edges) : NULL; edge != NULL;
	     edge = LIST_NEXT(edge, entry))
		if (!edge->probes && strcmp(edge->peer_port, record.src_port) == 0 &&
		    strcmp(node->ports[edge->port].name, record.dst_port) == 0)
			keep_last_record(edge, json, node->now_ns);
	return true;
}

static void
note_trouble(struct node *node, struct edge *edge, const char *trouble)
{
	if (strncmp(edge->trouble, trouble, sizeof(edge->trouble) - 1) != 0 && trouble[0] != '\0')
		log_warning("no edge between %s and %s of node %s: %s",
			    node->ports[edge->port].name, edge->peer_port, edge->peer->name,
			    trouble);
	snprintf(edge->trouble, sizeof(edge->trouble), "%.*s", TROUBLE_SIZE - 1, trouble);
}

static void
start_run(struct node *node, struct edge *edge, struct edge_order *order)
{
	struct session_end own = {own_name(node), node->ports[edge->port].name, edge->nonce};
	struct session_end far = {edge->peer->name, edge->peer_port, edge->peer_nonce};
	struct node_session *run = calloc(1, sizeof(*run));
	struct error err = {"out of memory"};

	order->port = edge->port;
	order->session.key = edge->probes ? session_key_derive(node->settings.key, &own, &far)
					  : session_key_derive(node->settings.key, &far, &own);
	if (run != NULL) {
		*run = (struct node_session){.node = node,
					     .edge = edge,
					     .peer_boot_id = edge->peer->boot_id,
					     .cadence_ns = order->session.cadence_ns,
					     .measurement = edge->measurement};
		if (order->standing)
			run->tracker =
				edge_tracker_create(&order->fit, order->identity, take_window, run);
		if (!order->standing || run->tracker != NULL)
			run->handle = node->actions->start_edge(node->context, run, order, &err);
		if (run->handle != NULL) {
			edge->run = run;
			note_trouble(node, edge, "");
			return;
		}
		edge_tracker_destroy(run->tracker);
	}
	free(run);
	note_trouble(node, edge, err.text);
}

int64_t
port_least_cadence_ns(const struct node *node, unsigned int port)
{
	return node->ports[port].least_cadence_ns * MAX(node->port_edges[port], 1);
}

static bool
is_standing_at_either_end(const struct edge *edge)
{
	return edge_standing(edge) || edge->offered_cadence_ns > 0;
}

int64_t
budget_cadence_ns(const struct node *node)
{
	const struct peer *peer;
	const struct edge *edge;
	int64_t edges = 0;

	if (node->settings.probe_budget_per_s == 0)
		return 0;
	LIST_FOREACH(peer, &node->peers, entry)
		LIST_FOREACH(edge, &peer->edges, entry)
			edges += node->ports[edge->port].sleeps && is_standing_at_either_end(edge);
	return MIN(edges * NS_PER_S / node->settings.probe_budget_per_s, BUDGET_CADENCE_MAX_NS);
}

int64_t
usual_cadence_ns(const struct node *node)
{
	return MAX(node->settings.cadence_ns,
		   node->settings.keeps_to_budgets ? budget_cadence_ns(node) : 0);
}

static int64_t
wanted_cadence_ns(const struct node *node, const struct edge *edge, const struct greeting_port *far)
{
	int64_t own_ns =
		node->ports[edge->port].sleeps ? usual_cadence_ns(node) : node->settings.cadence_ns;

	if (!edge_standing(edge))
		return edge->measurement.cadence_ns;
	if (node->settings.keeps_to_budgets && far->sleeps)
		return MAX(own_ns, edge->peer->budget_cadence_ns);
	return own_ns;
}

static int64_t
cadence_ns(const struct node *node, const struct edge *edge, const struct greeting_port *far)
{
	return MAX(wanted_cadence_ns(node, edge, far),
		   MAX(far->least_cadence_ns, port_least_cadence_ns(node, edge->port)));
}

void
edge_update_cadence(struct node *node, struct edge *edge, const struct greeting_port *far)
{
	int64_t due_ns = cadence_ns(node, edge, far);

	if (edge->run->cadence_ns != due_ns)
		node->actions->set_cadence(node->context, edge->run->handle, due_ns);
	edge->run->cadence_ns = due_ns;
}

void
edge_start_probing(struct node *node, struct edge *edge, const struct greeting_port *far,
		   uint64_t peer_nonce)
{
	const struct greeting_port *own = &node->ports[edge->port];
	struct edge_record identity = {.boot_id = node->settings.boot_id,
				       .dst_boot_id = edge->peer->boot_id,
				       .simulated = node->settings.simulated};
	struct edge_order order = {
		.peer_address = far->address,
		.session = {.gap_ns = node->settings.gap_ns,
			    .paths = MAX(own->paths, 1),
			    .probe_bytes = MIN(node->settings.probe_bytes, edge->peer->probe_bytes),
			    .cadence_ns = cadence_ns(node, edge, far),
			    .limit = edge->measurement.exchanges,
			    .shares_wake_ups = own->sleeps && edge_standing(edge),
			    .hasty = edge->measurement.hasty,
			    .first_seq = random_id(),
			    .on_exchange = edge->measurement.on_exchange,
			    .context = edge->measurement.context},
		.fit = node->settings.fit,
		.identity = &identity,
		.standing = edge_standing(edge),
	};

	/* On a spinning core, edges that begin together must not send together for ever after. */
	order.session.start_ns =
		node->now_ns + edge->nonce % MIN(order.session.cadence_ns, 10 * NS_PER_MS);
	if (order.standing)
		node->hurry_until_ns = node->now_ns + HURRY_NS;
	memccpy(identity.src, own_name(node), '\0', sizeof(identity.src));
	memccpy(identity.dst, edge->peer->name, '\0', sizeof(identity.dst));
	memccpy(identity.src_port, own->name, '\0', sizeof(identity.src_port));
	memccpy(identity.dst_port, far->name, '\0', sizeof(identity.dst_port));
	stop_run(node, edge);
	edge->peer_nonce = peer_nonce;
	start_run(node, edge, &order);
}

void
edge_start_reflecting(struct node *node, struct edge *edge, const struct greeting_port *far,
		      const struct greeting_offer *offer)
{
	struct edge_order order = {
		.peer_address = far->address,
		.session = {.gap_ns = offer->gap_ns,
			    .paths = MAX(node->ports[edge->port].paths, 1),
			    .probe_bytes = MIN(offer->probe_bytes, node->settings.probe_bytes)},
	};

	edge->peer_nonce = offer->nonce;
	start_run(node, edge, &order);
	if (edge->run != NULL)
		peer_greet_soon(node, edge->peer);
}

void
node_session_slice(struct node_session *run, const struct slice *slice)
{
	edge_tracker_add(run->tracker, slice);
}

void
node_session_finished(struct node_session *run)
{
	if (run->edge != NULL)
		edge_remove(run->node, run->edge, NULL);
}

void
node_session_stopped(struct node_session *run)
{
	if (run->tracker != NULL)
		edge_tracker_flush(run->tracker);
	if (run->measurement.done != NULL)
		run->measurement.done(run->measurement.context, NULL);
	edge_tracker_destroy(run->tracker);
	free(run);
}

int
node_measure(struct node *node, const struct measurement *measurement, struct error *err)
{
	uint32_t member = members_find(&node->plan->members, measurement->peer);
	struct peer *peer;
	struct edge *edge;

	if (member == MEMBER_NONE)
		return error_set(err, EINVAL, "%.80s is not a member", measurement->peer);
	if (node->stopping || measurement->port >= node->port_count ||
	    !node->ports[measurement->port].open)
		return error_set(err, ENETDOWN, "the port is not open");
	if (member == node->plan->self &&
	    strcmp(measurement->peer_port, node->ports[measurement->port].name) == 0)
		return error_set(err, EINVAL, "a port cannot probe itself");
	peer = peer_find_or_add(node, member);
	edge = peer != NULL ? edge_add(node, peer, true, measurement->port, measurement->peer_port)
			    : NULL;
	if (edge == NULL)
		return error_no_memory(err);
	/* An idle connection has closed, and after a short wait a greeting is retried sooner. */
	if (!peer->neighbour)
		peer->heard_ns = node->now_ns;
	edge->measurement = *measurement;
	edge->measurement.peer = edge->measurement.peer_port = NULL;
	return 0;
}

void
node_cut_measurements(struct node *node, const void *context)
{
	struct peer *peer;
	struct edge *edge;

	LIST_FOREACH(peer, &node->peers, entry)
		LIST_FOREACH(edge, &peer->edges, entry)
			if (edge->measurement.done != NULL && edge->measurement.context == context)
				node->peering_ns = edge->measurement.deadline_ns = node->now_ns;
}

void
node_visit_edges(const struct node *node, edge_record_sink *visit, void *context)
{
	struct edge_record record;
	struct peer *peer;
	struct edge *edge;

	LIST_FOREACH(peer, &node->peers, entry)
		LIST_FOREACH(edge, &peer->edges, entry)
			if (edge_standing(edge) && edge->run != NULL &&
			    edge_tracker_recent(edge->run->tracker, &record))
				visit(context, &record);
}

int64_t
node_pending_window_ns(const struct node *node)
{
	int64_t oldest_ns = TIME_NEVER;
	const struct peer *peer;
	const struct edge *edge;

	LIST_FOREACH(peer, &node->peers, entry)
		LIST_FOREACH(edge, &peer->edges, entry)
			if (edge->run != NULL && edge->run->tracker != NULL)
				oldest_ns =
					MIN(oldest_ns, edge_tracker_pending_ns(edge->run->tracker));
	return oldest_ns;
}

static void
show_edge(const struct node *node, const struct edge *edge, struct edge_watch *watch,
	  int64_t now_ns)
{
	const struct greeting_port *far = far_port(edge);
	const struct edge_tracker *tracker = edge->run->tracker;
	struct edge_sighting sighting = {
		.probes = edge->probes,
		.session = edge->nonce ^ edge->peer_nonce,
		.round_trips = node->actions->count_round_trips(node->context, edge->run->handle),
		.cadence_ns = edge->probes ? edge->run->cadence_ns : edge->offered_cadence_ns,
		.wanted_cadence_ns = node->settings.keeps_to_budgets ? edge->run->cadence_ns
								     : node->settings.cadence_ns,
		.greetings = edge->peer->serial,
		.presence = peer_presence(node, edge->peer),
		.far_port_down = far == NULL || !far->open || far->condition.link_down,
		.far_reach_percent = far != NULL ? far->condition.reach_percent : REACH_UNKNOWN,
		.far_stalled_ratio = edge->peer->stalled_percent / 100.0,
	};
	struct edge_record recent;
	bool measured = tracker != NULL && edge_tracker_recent(tracker, &recent);

	memcpy(sighting.port, node->ports[edge->port].name, sizeof(sighting.port));
	memcpy(sighting.peer, edge->peer->name, sizeof(sighting.peer));
	memcpy(sighting.peer_port, edge->peer_port, sizeof(sighting.peer_port));
	edge_watch_see(watch, &sighting, measured ? edge_tracker_totals(tracker) : NULL,
		       measured ? &recent : NULL, now_ns);
}

void
node_show_edges(const struct node *node, struct edge_watch *watch, int64_t now_ns)
{
	struct peer *peer;
	struct edge *edge;

	LIST_FOREACH(peer, &node->peers, entry)
		LIST_FOREACH(edge, &peer->edges, entry)
			if (edge->run != NULL && is_standing_at_either_end(edge))
				show_edge(node, edge, watch, now_ns);
	edge_watch_sweep(watch, now_ns);
}
