/* SPDX-License-Identifier: BSD-3-Clause */
#include <string.h>

#include "base/log.h"
#include "node/node.h"
#include "node/node_state.h"

/* A connection takes a moment to open, so a greeting that could not leave is soon tried again. */
#define RETRY_MIN_NS (5 * NS_PER_MS)
#define SILENCE_NS (5 * NS_PER_S)
/* Only for a peer outside the graph. A neighbour's edges outlast any break in control traffic. */
#define FORGET_NS (30 * NS_PER_S)

#define FOREACH_SAFELY(item, head)                                                                 \
	for (__typeof__(item) next_ = LIST_FIRST(head);                                            \
	     ((item) = next_) != NULL && (next_ = LIST_NEXT(item, entry), true);)

static void
remove_peer(struct node *node, struct peer *peer, const char *why)
{
	struct edge *edge;

	FOREACH_SAFELY(edge, &peer->edges)
		edge_remove(node, edge, why);
	LIST_REMOVE(peer, entry);
	g_free(peer->ports);
	g_free(peer);
}

void
peering_free(struct node *node)
{
	struct peer *peer;

	FOREACH_SAFELY(peer, &node->peers)
		remove_peer(node, peer, "the daemon is stopping");
}

void
peering_replan(struct node *node)
{
	struct peer *peer;

	FOREACH_SAFELY(peer, &node->peers) {
		const struct member *member = &node->plan->members.list[peer->member];
		bool has_left = member->state == MEMBER_LEFT && peer->state != MEMBER_LEFT;

		peer->state = member->state;
		if (has_left || strcmp(member->name, peer->name) != 0)
			remove_peer(node, peer, "the node has left");
	}
	node->peers_outdated = true;
}

void
node_set_port(struct node *node, unsigned int number, const struct greeting_port *port)
{
	struct greeting_port *known = &node->ports[number];
	bool renewed = number >= node->port_count || known->open != port->open ||
		       known->large_bytes != port->large_bytes ||
		       memcmp(known->address, port->address, sizeof(port->address)) != 0;
	struct port_condition condition = known->condition;
	struct peer *peer;
	struct edge *edge;

	*known = *port;
	known->condition = condition;
	node->port_count = MAX(node->port_count, number + 1);
	if (!renewed)
		return;
	LIST_FOREACH(peer, &node->peers, entry)
		FOREACH_SAFELY(edge, &peer->edges)
			if (edge->port == number)
				edge_remove(node, edge, "the port has closed");
	LIST_FOREACH(peer, &node->peers, entry)
		peer_greet_soon(node, peer);
	node->peers_outdated = true;
}

void
node_set_condition(struct node *node, unsigned int port, struct port_condition condition)
{
	struct peer *peer;

	if (condition.link_down != node->ports[port].condition.link_down)
		LIST_FOREACH(peer, &node->peers, entry)
			peer_greet_soon(node, peer);
	node->ports[port].condition = condition;
}

void
node_set_stalled(struct node *node, double stalled_ratio)
{
	node->stalled_percent = (int)(100 * stalled_ratio);
}

static unsigned int
count_on_rail(const struct greeting_port *ports, unsigned int count, const char *rail)
{
	unsigned int found = 0;

	for (unsigned int i = 0; i < count; i++)
		found += strcmp(ports[i].rail, rail) == 0;
	return found;
}

static unsigned int
count_rails(const struct greeting_port *ports, unsigned int count)
{
	unsigned int rails = 0;

	for (unsigned int i = 0; i < count; i++)
		rails += count_on_rail(ports, i, ports[i].rail) == 0;
	return rails;
}

/* Several ports on one rail pair off in order. Where one host has more, its rest wrap around. */
static bool
ports_pair(const struct node *node, unsigned int own, const struct peer *peer, unsigned int far)
{
	const char *rail = node->ports[own].rail;
	unsigned int pairs = MIN(count_on_rail(node->ports, node->port_count, rail),
				 count_on_rail(peer->ports, peer->port_count, rail));

	return pairs > 0 && strcmp(peer->ports[far].rail, rail) == 0 &&
	       count_on_rail(node->ports, own, rail) % pairs ==
		       count_on_rail(peer->ports, far, rail) % pairs;
}

static void
want_edge(struct node *node, struct peer *peer, unsigned int own, const char *far)
{
	struct edge *edge;

	LIST_FOREACH(edge, &peer->edges, entry)
		if (edge_standing(edge) && edge->port == own && strcmp(edge->peer_port, far) == 0)
			break;
	if (edge == NULL)
		edge = edge_add(node, peer, true, own, far);
	edge->wanted = true;
}

static void
update_offers(struct node *node, struct peer *peer)
{
	unsigned int rail_count = MIN(count_rails(node->ports, node->port_count),
				      count_rails(peer->ports, peer->port_count));
	struct edge *edge;

	LIST_FOREACH(edge, &peer->edges, entry)
		edge->wanted = !edge_standing(edge);
	for (unsigned int own = 0; own < node->port_count && rail_count > 0; own++) {
		GHashTable *roles =
			neighbours_on_rail(&node->neighbours, node->ports[own].rail, rail_count);
		enum edge_role role =
			GPOINTER_TO_INT(g_hash_table_lookup(roles, GUINT_TO_POINTER(peer->member)));
		bool probes = role == EDGE_PROBES || (role == EDGE_REFLECTS && !peer->probes);

		if (!probes || !node->ports[own].open || node->settings.cadence_ns == 0)
			continue;
		for (unsigned int far = 0; far < peer->port_count; far++)
			if (ports_pair(node, own, peer, far))
				want_edge(node, peer, own, peer->ports[far].name);
	}
	FOREACH_SAFELY(edge, &peer->edges)
		if (!edge->wanted)
			edge_remove(node, edge, NULL);
}

static void
update_peers(struct node *node)
{
	unsigned int rail_count = count_rails(node->ports, node->port_count);
	struct peer *peer;

	node->peers_outdated = false;
	LIST_FOREACH(peer, &node->peers, entry)
		peer->neighbour = false;
	for (unsigned int i = 0; i < node->port_count; i++) {
		GHashTableIter neighbours;
		void *member;

		g_hash_table_iter_init(
			&neighbours,
			neighbours_on_rail(&node->neighbours, node->ports[i].rail, rail_count));
		while (g_hash_table_iter_next(&neighbours, &member, NULL))
			peer_find_or_add(node, GPOINTER_TO_UINT(member))->neighbour = true;
	}
	LIST_FOREACH(peer, &node->peers, entry) {
		update_offers(node, peer);
		if (peer->neighbour && peer->greet_ns == TIME_NEVER) {
			peer->heard_ns = node->now_ns;
			peer_greet_soon(node, peer);
		}
	}
}

static void
list_edge(struct node *node, const struct edge *edge, struct greeting *greeting)
{
	const struct greeting_port *far = far_port(edge);

	if (edge->probes && far != NULL && greeting->offer_count < GREETING_EDGES_MAX) {
		greeting->offers[greeting->offer_count++] = (struct greeting_offer){
			.nonce = edge->nonce,
			.port = edge->port,
			.answer_port = far - edge->peer->ports,
			.probe_bytes = edge_probe_bytes(node, edge),
			.gap_ns = node->settings.gap_ns,
			.cadence_ns = !edge_standing(edge)    ? 0
				      : edge->session != NULL ? edge->session->cadence_ns
							      : node->settings.cadence_ns,
		};
	} else if (!edge->probes && edge->session != NULL &&
		   greeting->answer_count < GREETING_EDGES_MAX) {
		greeting->answers[greeting->answer_count++] = edge->answer;
	}
}

static void
greet(struct node *node, struct peer *peer)
{
	struct greeting *greeting = &node->scratch.hello;
	int64_t waited_ns = node->now_ns - peer->heard_ns;
	struct edge *edge;
	bool reached;

	greeting->run_id = node->run_id;
	greeting->serial = ++node->serial;
	greeting->boot_id = node->settings.boot_id;
	greeting->plan_id = node->plan->rules.id;
	greeting->heard_run = peer->run_id;
	greeting->probes = node->settings.cadence_ns > 0;
	greeting->budget_cadence_ns = budget_cadence_ns(node);
	greeting->stalled_percent = node->stalled_percent;
	greeting->probe_bytes = node->settings.probe_bytes;
	greeting->load_serial = node->load_serial;
	greeting->load_left_ns = load_notice_left_ns(node);
	greeting->port_count = node->port_count;
	greeting->offer_count = greeting->answer_count = 0;
	for (unsigned int i = 0; i < node->port_count; i++) {
		greeting->ports[i] = node->ports[i];
		greeting->ports[i].least_cadence_ns = port_least_cadence_ns(node, i);
	}
	LIST_FOREACH(edge, &peer->edges, entry)
		list_edge(node, edge, greeting);
	reached = node_send(node, peer->name, MESSAGE_HELLO, greeting);
	peer->hung_up |= peer->reached && !reached && waited_ns < HEARD_FOR_NS;
	peer->reached = reached;
	if (!peer->neighbour && LIST_EMPTY(&peer->edges))
		peer->greet_ns = TIME_NEVER;
	else if (peer->reached)
		peer->greet_ns = node->now_ns + GREETING_PERIOD_NS;
	else
		peer->greet_ns =
			node->now_ns + CLAMPED(waited_ns / 2, RETRY_MIN_NS, GREETING_PERIOD_NS);
}

static int64_t
tend_peer(struct node *node, struct peer *peer)
{
	int64_t next_ns = node->now_ns + GREETING_PERIOD_NS;
	bool measuring = false;
	struct edge *edge;

	FOREACH_SAFELY(edge, &peer->edges) {
		if (edge->measurement.done == NULL)
			continue;
		if (node->now_ns >= edge->measurement.deadline_ns) {
			edge_remove(node, edge, "the peer did not answer in time");
		} else {
			next_ns = MIN(next_ns, edge->measurement.deadline_ns);
			measuring = true;
		}
	}
	if (!peer->neighbour && !measuring && node->now_ns > peer->heard_ns + FORGET_NS) {
		remove_peer(node, peer, NULL);
		return next_ns;
	}
	if (peer->neighbour && !peer->silent && node->now_ns > peer->heard_ns + SILENCE_NS) {
		const struct member *member = &node->plan->members.list[peer->member];

		log_warning("node %s does not answer at %s port %u; still trying", peer->name,
			    member->address.host ?: "an unknown address", member->address.port);
		peer->silent = true;
	}
	if (node->now_ns >= peer->greet_ns)
		greet(node, peer);
	return MIN(next_ns, peer->greet_ns);
}

int64_t
peering_tick(struct node *node)
{
	int64_t next_ns = TIME_NEVER;
	struct peer *peer;

	if (node->peers_outdated)
		update_peers(node);
	if (node->now_ns < node->peering_ns)
		return node->peering_ns;
	FOREACH_SAFELY(peer, &node->peers) {
		int64_t peer_ns = tend_peer(node, peer);

		next_ns = MIN(next_ns, peer_ns);
	}
	return node->peering_ns = next_ns;
}

static void
take_answers(struct node *node, struct peer *peer, const struct greeting *greeting)
{
	struct edge *edge;

	LIST_FOREACH(edge, &peer->edges, entry) {
		const struct greeting_port *far = edge->probes ? far_port(edge) : NULL;

		for (unsigned int i = 0; far != NULL && i < greeting->answer_count; i++) {
			const struct greeting_answer *answer = &greeting->answers[i];

			if (answer->offer_nonce != edge->nonce)
				continue;
			if (edge->session == NULL ||
			    (edge->peer_nonce != answer->nonce && edge_standing(edge)))
				edge_start_probing(node, edge, far, answer);
			else if (edge->peer_nonce == answer->nonce)
				edge_update_cadence(node, edge, far);
		}
	}
}

static void
take_offers(struct node *node, struct peer *peer, const struct greeting *greeting)
{
	struct edge *edge;

	LIST_FOREACH(edge, &peer->edges, entry)
		edge->wanted = edge->probes;
	for (unsigned int i = 0; i < greeting->offer_count; i++) {
		const struct greeting_offer *offer = &greeting->offers[i];
		const struct greeting_port *far = &peer->ports[offer->port];

		if (offer->answer_port >= node->port_count || !node->ports[offer->answer_port].open)
			continue;
		LIST_FOREACH(edge, &peer->edges, entry)
			if (!edge->probes && edge->peer_nonce == offer->nonce &&
			    edge->port == offer->answer_port)
				break;
		if (edge == NULL)
			edge = edge_add(node, peer, false, offer->answer_port, far->name);
		edge->wanted = true;
		edge->offered_cadence_ns = offer->cadence_ns;
		if (edge->session == NULL)
			edge_start_reflecting(node, edge, far, offer);
	}
	FOREACH_SAFELY(edge, &peer->edges)
		if (!edge->wanted)
			edge_remove(node, edge, NULL);
}

void
peering_take_hello(struct node *node, uint32_t member, const struct message *message)
{
	const struct greeting *greeting = &message->hello;
	struct peer *peer = peer_find_or_add(node, member);
	bool plan_differs = greeting->plan_id != 0 && greeting->plan_id != node->plan->rules.id;

	/* Two connections can deliver out of order. */
	if (greeting->run_id == peer->run_id && greeting->serial <= peer->serial)
		return;
	if (greeting->run_id != peer->run_id || greeting->heard_run != node->run_id ||
	    !peer->reached)
		peer_greet_soon(node, peer);
	if (plan_differs && !peer->plan_differs)
		log_warning(
			"node %s lays out its edges by other rules than ours: give every node the "
			"same --graph, --degree and --edge",
			peer->name);
	if (peer->silent)
		log_info("node %s answers", peer->name);

	peer->silent = peer->hung_up = false;
	peer->plan_differs = plan_differs;
	peer->heard_ns = node->now_ns;
	peer->run_id = greeting->run_id;
	peer->serial = greeting->serial;
	peer->boot_id = greeting->boot_id;
	peer->probes = greeting->probes;
	peer->budget_cadence_ns = greeting->budget_cadence_ns;
	peer->stalled_percent = greeting->stalled_percent;
	peer->probe_bytes = greeting->probe_bytes;
	peer->port_count = greeting->port_count;
	g_free(peer->ports);
	peer->ports = g_memdup2(greeting->ports, greeting->port_count * sizeof(*peer->ports));

	load_notice_take(node, greeting->load_serial, greeting->load_left_ns);
	update_offers(node, peer);
	take_answers(node, peer, greeting);
	/* Offers made before this daemon restarted may number its ports differently. */
	if (greeting->heard_run == node->run_id)
		take_offers(node, peer, greeting);
}
