/* SPDX-License-Identifier: BSD-3-Clause */
#include <string.h>

#include "base/log.h"
#include "node/node.h"
#include "node/node_state.h"

/* An edge whose newest sample is older than this, and than a few cadences, has no live offset. */
#define FRESH_NS (1500 * NS_PER_MS)

struct edge *
edge_add(struct node *node, struct peer *peer, bool probes, unsigned int port,
	 const char *peer_port)
{
	struct edge *edge = g_new(struct edge, 1);

	*edge = (struct edge){.peer = peer, .probes = probes, .port = port, .nonce = random_id()};
	g_strlcpy(edge->peer_port, peer_port, sizeof(edge->peer_port));
	LIST_INSERT_HEAD(&peer->edges, edge, entry);
	node->port_edges[port]++;
	peer_greet_soon(node, peer);
	return edge;
}

static void
stop_session(struct node *node, struct edge *edge)
{
	if (edge->session == NULL)
		return;
	edge->session->edge = NULL;
	node->actions->stop_edge(node->context, edge->session->handle);
	edge->session = NULL;
}

void
edge_remove(struct node *node, struct edge *edge, const char *why)
{
	/* A measurement that has started is answered by node_session_stopped() instead. */
	bool unanswered = edge->measurement.done != NULL && edge->session == NULL;

	stop_session(node, edge);
	LIST_REMOVE(edge, entry);
	node->port_edges[edge->port]--;
	/* A peer that has withdrawn its offer need not be told. */
	if (edge->probes || why != NULL)
		peer_greet_soon(node, edge->peer);
	if (unanswered)
		edge->measurement.done(edge->measurement.context,
				       edge->trouble[0] != '\0' ? edge->trouble : why);
	g_free(edge);
}

static void
keep_last_record(const struct node *node, struct edge *edge, const struct edge_record *record)
{
	edge->has_record = true;
	edge->last_record = *record;
	edge->last_record_ns = node->now_ns;
}

static void
publish_window(void *context, const struct edge_record *record)
{
	struct node_session *session = context;
	struct node *node = session->node;

	if (session->edge != NULL) {
		keep_last_record(node, session->edge, record);
		node_send(node, record->dst, MESSAGE_WINDOW, record);
	}
	node->actions->journal(node->context, edge_record_to_json(record), true);
}

void
edge_take_window(struct node *node, uint32_t member, const struct message *message)
{
	const struct edge_record *record = &message->window;

	for (struct edge *edge = first_edge_with(node, member); edge; edge = LIST_NEXT(edge, entry))
		if (!edge->probes && strcmp(edge->peer_port, record->src_port) == 0 &&
		    strcmp(node->ports[edge->port].name, record->dst_port) == 0)
			keep_last_record(node, edge, record);
}

enum fit_status
edge_live(const struct node *node, const struct edge *edge, struct offset *offset)
{
	enum fit_status status = edge_tracker_live(edge->session->tracker, offset);

	if (status == FIT_OK &&
	    node->now_ns - offset->t_ns > FRESH_NS + 4 * edge->session->cadence_ns)
		return FIT_NO_SAMPLES;
	return status;
}

static void
start_session(struct node *node, struct edge *edge, struct edge_order *order)
{
	struct node_session *session = g_new(struct node_session, 1);
	struct error err = {"out of memory"};

	order->port = edge->port;
	*session = (struct node_session){.node = node,
					 .edge = edge,
					 .peer_boot_id = edge->peer->boot_id,
					 .cadence_ns = order->session.cadence_ns,
					 .measurement = edge->measurement};
	if (order->standing)
		session->tracker =
			edge_tracker_create(&order->fit, order->identity, publish_window, session);
	if (!order->standing || session->tracker != NULL)
		session->handle = node->actions->start_edge(node->context, session, order, &err);
	if (session->handle != NULL) {
		edge->session = session;
		edge->trouble[0] = '\0';
		return;
	}
	edge_tracker_destroy(session->tracker);
	g_free(session);
	if (strncmp(edge->trouble, err.text, sizeof(edge->trouble) - 1) != 0)
		log_warning("no edge between %s and %s of node %s: %s",
			    node->ports[edge->port].name, edge->peer_port, edge->peer->name,
			    err.text);
	g_strlcpy(edge->trouble, err.text, sizeof(edge->trouble));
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

int64_t
refresh_ns(const struct node *node)
{
	/* At a slow cadence, hurrying brings no news and only loads a starting fleet. */
	bool hurried =
		node->now_ns < node->hurry_until_ns && usual_cadence_ns(node) < HURRIED_REFRESH_NS;

	return hurried ? HURRIED_REFRESH_NS : REFRESH_NS;
}

/* What was asked for, slowed to both ends' budgets and to the rate at which their NICs stamp. */
static int64_t
cadence_ns(const struct node *node, const struct edge *edge, const struct greeting_port *far)
{
	int64_t wanted_ns =
		node->ports[edge->port].sleeps ? usual_cadence_ns(node) : node->settings.cadence_ns;

	if (!edge_standing(edge))
		wanted_ns = edge->measurement.cadence_ns;
	else if (node->settings.keeps_to_budgets && far->sleeps)
		wanted_ns = MAX(wanted_ns, edge->peer->budget_cadence_ns);
	return MAX(wanted_ns, MAX(far->least_cadence_ns, port_least_cadence_ns(node, edge->port)));
}

void
edge_update_cadence(struct node *node, struct edge *edge, const struct greeting_port *far)
{
	int64_t due_ns = cadence_ns(node, edge, far);

	if (edge->session->cadence_ns != due_ns)
		node->actions->set_cadence(node->context, edge->session->handle, due_ns);
	edge->session->cadence_ns = due_ns;
}

unsigned int
edge_probe_bytes(const struct node *node, const struct edge *edge)
{
	return edge->measurement.probe_bytes
		       ?: MIN(node->settings.probe_bytes, edge->peer->probe_bytes);
}

/* A port sends longer probes than the daemon's own in the way that it sends large ones. */
static unsigned int
probe_bytes_max(const struct node *node, unsigned int port)
{
	return MAX(node->settings.probe_bytes, node->ports[port].large_bytes);
}

static unsigned int
large_bytes(const struct node *node, const struct edge *edge, const struct greeting_port *far,
	    unsigned int probe_bytes)
{
	unsigned int bytes = MIN(node->ports[edge->port].large_bytes, far->large_bytes);

	return bytes > probe_bytes ? bytes : 0;
}

void
edge_start_probing(struct node *node, struct edge *edge, const struct greeting_port *far,
		   const struct greeting_answer *answer)
{
	const struct greeting_port *own = &node->ports[edge->port];
	struct edge_record identity = {.boot_id = node->settings.boot_id,
				       .dst_boot_id = edge->peer->boot_id,
				       .simulated = node->settings.simulated};
	struct edge_order order = {
		.peer_address = far->address,
		.session = {.key = greeting_session_key(answer),
			    .gap_ns = node->settings.gap_ns,
			    .paths = MAX(own->paths, 1),
			    .probe_bytes = edge_probe_bytes(node, edge),
			    .large_bytes = edge_standing(edge) || edge->measurement.large_probes
						   ? large_bytes(node, edge, far,
								 edge_probe_bytes(node, edge))
						   : 0,
			    .large_at_once = edge->measurement.large_probes,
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

	/* A random phase, or edges that start together on a spinning core would always collide. */
	order.session.start_ns =
		node->now_ns + edge->nonce % CLAMPED(order.session.cadence_ns, 1, 10 * NS_PER_MS);
	if (order.standing)
		node->hurry_until_ns = node->now_ns + HURRY_NS;
	memccpy(identity.src, own_name(node), '\0', sizeof(identity.src));
	memccpy(identity.dst, edge->peer->name, '\0', sizeof(identity.dst));
	memccpy(identity.src_port, own->name, '\0', sizeof(identity.src_port));
	memccpy(identity.dst_port, far->name, '\0', sizeof(identity.dst_port));
	stop_session(node, edge);
	edge->peer_nonce = answer->nonce;
	start_session(node, edge, &order);
}

void
edge_start_reflecting(struct node *node, struct edge *edge, const struct greeting_port *far,
		      const struct greeting_offer *offer)
{
	struct edge_order order = {
		.peer_address = far->address,
		.session = {.gap_ns = offer->gap_ns,
			    .paths = MAX(node->ports[edge->port].paths, 1),
			    .probe_bytes =
				    MIN(offer->probe_bytes, probe_bytes_max(node, edge->port)),
			    .large_bytes = large_bytes(node, edge, far, offer->probe_bytes)},
	};

	edge->peer_nonce = offer->nonce;
	edge->answer = (struct greeting_answer){.offer_nonce = offer->nonce, .nonce = edge->nonce};
	randombytes_buf(edge->answer.key, sizeof(edge->answer.key));
	order.session.key = greeting_session_key(&edge->answer);
	start_session(node, edge, &order);
	if (edge->session != NULL)
		peer_greet_soon(node, edge->peer);
}

void
node_session_slice(struct node_session *session, const struct slice *slice)
{
	g_autofree struct slice *excused = NULL;

	if (node_is_under_load(session->node))
		load_notice_excuse(excused = g_memdup2(slice, sizeof(*slice)));
	edge_tracker_add(session->tracker, excused ?: slice);
}

bool
node_session_peer(const struct node_session *session, const char **peer, const char **port)
{
	if (session->edge == NULL || !is_standing_at_either_end(session->edge))
		return false;
	*peer = session->edge->peer->name;
	*port = session->edge->peer_port;
	return true;
}

void
node_session_finished(struct node_session *session)
{
	if (session->edge != NULL)
		edge_remove(session->node, session->edge, NULL);
}

void
node_session_stopped(struct node_session *session)
{
	if (session->tracker != NULL)
		edge_tracker_flush(session->tracker);
	if (session->measurement.done != NULL)
		session->measurement.done(session->measurement.context, NULL);
	edge_tracker_destroy(session->tracker);
	g_free(session);
}

int
node_measure(struct node *node, const struct measurement *measurement, struct error *err)
{
	uint32_t member = members_find(&node->plan->members, measurement->peer);
	struct peer *peer;
	struct edge *edge;

	if (member == MEMBER_NONE)
		return error_set(err, EINVAL, "%s is not a member", measurement->peer);
	if (node->stopping || measurement->port >= node->port_count ||
	    !node->ports[measurement->port].open)
		return error_set(err, ENETDOWN, "the port is not open");
	if (member == node->plan->self &&
	    strcmp(measurement->peer_port, node->ports[measurement->port].name) == 0)
		return error_set(err, EINVAL, "a port cannot probe itself");
	if (measurement->probe_bytes > probe_bytes_max(node, measurement->port))
		return error_set(err, EMSGSIZE, "the port sends probes of at most %u bytes",
				 probe_bytes_max(node, measurement->port));
	peer = peer_find_or_add(node, member);
	edge = edge_add(node, peer, true, measurement->port, measurement->peer_port);
	/* The connection may have closed while idle. This resets the greetings' backoff. */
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
			if (edge_standing(edge) && edge->session != NULL &&
			    edge_tracker_recent(edge->session->tracker, &record))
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
			if (edge->session != NULL && edge->session->tracker != NULL)
				oldest_ns = MIN(oldest_ns,
						edge_tracker_pending_ns(edge->session->tracker));
	return oldest_ns;
}

static void
show_edge(const struct node *node, const struct edge *edge, struct edge_watch *watch,
	  int64_t now_ns)
{
	const struct greeting_port *far = far_port(edge);
	const struct edge_tracker *tracker = edge->session->tracker;
	bool heard = node->now_ns - edge->peer->heard_ns < HEARD_FOR_NS;
	struct edge_sighting sighting = {
		.probes = edge->probes,
		.session = edge->nonce ^ edge->peer_nonce,
		.round_trips =
			node->actions->count_round_trips(node->context, edge->session->handle),
		.cadence_ns = edge->probes ? edge->session->cadence_ns : edge->offered_cadence_ns,
		.wanted_cadence_ns = node->settings.keeps_to_budgets ? edge->session->cadence_ns
								     : node->settings.cadence_ns,
		.far_run = edge->peer->run_id,
		.greetings = edge->peer->serial,
		.presence = edge->peer->hung_up ? PEER_HUNG_UP
			    : heard             ? PEER_HEARD
						: PEER_SILENT,
		.far_port_down = far == NULL || !far->open || far->condition.link_down,
		.far_reach_percent = far != NULL ? far->condition.reach_percent : REACH_UNKNOWN,
		.far_stalled_ratio = edge->peer->stalled_percent / 100.0,
	};
	struct edge_record recent;
	bool measured = tracker != NULL && edge_tracker_recent(tracker, &recent);

	memcpy(sighting.port, node->ports[edge->port].name, sizeof(sighting.port));
	memcpy(sighting.peer, edge->peer->name, sizeof(sighting.peer));
	if (far != NULL)
		memcpy(sighting.far_address, far->address, sizeof(sighting.far_address));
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
			if (edge->session != NULL && is_standing_at_either_end(edge))
				show_edge(node, edge, watch, now_ns);
	edge_watch_sweep(watch, now_ns);
}
