/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/vector.h"
#include "fabric/trace/tracer.h"
#include "fabric/trace/tracer_state.h"

/* A record waits this long for its routes' gaps to fill, and comes at most this often. */
#define SETTLE_NS (5 * NS_PER_S)
#define RECORD_GAP_NS (2 * NS_PER_S)
/* So that any span of a journal has its routes close by. */
#define REPEAT_NS (120 * NS_PER_S)
#define RECORDS_PER_TICK 16

#define PUBLISH_GAP_NS NS_PER_S
#define PUBLISH_BYTES_PER_S 2000
/* A diagnosis uses only as much of a flow's history as its route is known to have lasted. */
#define NEW_ROUTES_GAP_NS (7 * NS_PER_S)

void
peer_note_news(struct trace_peer *peer, int64_t now_ns)
{
	peer->news_ns = MIN(peer->news_ns, now_ns);
	peer->port->tracer->has_news = true;
}

static uint32_t
seconds_since(int64_t then_ns, int64_t now_ns)
{
	return CLAMPED((now_ns - then_ns) / NS_PER_S, 0, UINT32_MAX);
}

static struct traced_route
describe_flow(struct flow *flow, int64_t now_ns, struct host_routes *routes)
{
	const struct traced_port *port = flow->peer->port;
	unsigned int reach = flow_reach(flow, now_ns);
	int64_t answered_ns = flow->changed_ns;
	struct traced_route route = {
		.src_udp_port = port->told.udp_ports[flow_path(flow)],
		.flow_label = port->told.flow_labels[flow_path(flow)],
		.whole = flow->length != LENGTH_UNKNOWN && flow->length <= ROUTE_HOPS_MAX,
		.rerouted = flow->rerouted,
		.steady_s = seconds_since(flow->changed_ns, now_ns),
	};

	/* Where packets are sprayed, an answer tells of no packet but its own. */
	if (port->sprayed)
		reach = MIN(reach, port->first_varies ? 0 : 1);
	for (unsigned int depth = 0; depth < reach; depth++) {
		const struct hop *hop = flow_hop(flow, depth);

		route.hops[depth] = host_routes_number(routes, &hop->address);
		if (route.hops[depth] != ADDRESS_NONE)
			route.hop_count = depth + 1;
		answered_ns = MAX(answered_ns, hop->answered_ns);
	}
	if (route.whole)
		route.hop_count = flow->length;
	route.age_s = seconds_since(answered_ns, now_ns);
	return route;
}

static void
describe_port(const struct traced_port *port, struct host_routes *routes)
{
	struct route_port *described = APPEND(routes->ports, routes->port_count);

	memcpy(described->name, port->told.name, sizeof(described->name));
	memcpy(described->rail, port->told.rail, sizeof(described->rail));
	described->address = host_routes_number(routes, &port->told.address);
	described->first_hop = host_routes_number(routes, &port->first.address);
	described->guid = port->told.guid;
	described->traffic_class = port->told.traffic_class;
	described->tracing = port->told.tracing;
	described->cabling = port->told.cabling;
}

/* From the port that was described last. */
static void
describe_peer(struct trace_peer *peer, int64_t now_ns, struct host_routes *routes)
{
	struct peer_routes *described = APPEND(routes->peers, routes->peer_count);

	described->port = routes->port_count - 1;
	g_strlcpy(described->dst, peer->node, sizeof(described->dst));
	g_strlcpy(described->dst_port, peer->node_port, sizeof(described->dst_port));
	described->dst_address = host_routes_number(routes, &peer->address);
	described->dst_udp_port = peer->udp_port;
	for (unsigned int path = 0; path < peer->flow_count; path++)
		*APPEND(described->paths, described->path_count) =
			describe_flow(&peer->flows[path], now_ns, routes);
}

static int
compare_peers(const void *left, const void *right)
{
	const struct peer_routes *a = left, *b = right;

	return a->port - b->port ?: strverscmp(a->dst, b->dst) ?: strcmp(a->dst_port, b->dst_port);
}

void
tracer_routes(const struct tracer *tracer, int64_t now_ns, struct host_routes *routes)
{
	g_strlcpy(routes->node, tracer->settings.node, sizeof(routes->node));
	for (unsigned int number = 0; number < tracer->ports->len; number++) {
		const struct traced_port *port = tracer->ports->pdata[number];

		describe_port(port, routes);
		for (unsigned int i = 0; i < port->peers->len; i++)
			describe_peer(port->peers->pdata[i], now_ns, routes);
	}
	if (routes->peer_count > 0)
		qsort(routes->peers, routes->peer_count, sizeof(*routes->peers), compare_peers);
}

static void
journal_peer(struct tracer *tracer, struct trace_peer *peer, int64_t now_ns)
{
	struct host_routes routes = {0};
	json_t *record, *changed = peer->changed_paths != 0 ? json_array() : NULL;

	g_strlcpy(routes.node, tracer->settings.node, sizeof(routes.node));
	describe_port(peer->port, &routes);
	describe_peer(peer, now_ns, &routes);
	record = route_record_create(&routes, routes.peers, tracer->settings.boot_id, now_ns);
	host_routes_free(&routes);
	for (unsigned int path = 0; path < peer->flow_count; path++)
		if (peer->changed_paths >> path & 1)
			json_array_append_new(changed, json_integer(path));
	if (changed != NULL)
		json_object_set_new(record, "changed_paths", changed);
	peer->changed_paths = 0;
	peer->news_ns = TIME_NEVER;
	peer->recorded_ns = now_ns;
	tracer->actions->journal(tracer->context, record);
}

static bool
record_is_due(const struct trace_peer *peer, int64_t now_ns)
{
	if (peer->news_ns == TIME_NEVER)
		return now_ns - peer->recorded_ns >= REPEAT_NS;
	return now_ns - peer->recorded_ns >= RECORD_GAP_NS &&
	       (!peer->unsettled || now_ns - peer->news_ns >= SETTLE_NS);
}

static void
publish(struct tracer *tracer, int64_t now_ns)
{
	struct host_routes routes = {0};

	tracer_routes(tracer, now_ns, &routes);

	struct host_routes part = routes;
	GBytes *packed = host_routes_pack(&part);

	/* Only a host with over a thousand peers has too many. Each port keeps its share. */
	for (size_t step = 2;
	     g_bytes_get_size(packed) > TRACE_STATUS_BYTES_MAX && part.peer_count > 1; step *= 2) {
		g_autofree struct peer_routes *few = NULL;

		part.peer_count = 0;
		for (size_t i = 0; i < routes.peer_count; i += step)
			*APPEND(few, part.peer_count) = routes.peers[i];
		part.peers = few;
		g_bytes_unref(packed);
		packed = host_routes_pack(&part);
	}
	host_routes_free(&routes);
	tracer->has_news = false;
	tracer->published_ns = now_ns;
	tracer->publish_ns = now_ns + MAX(PUBLISH_GAP_NS, (int64_t)g_bytes_get_size(packed) *
								  NS_PER_S / PUBLISH_BYTES_PER_S);
	tracer->actions->publish(tracer->context, packed);
}

void
reports_send(struct tracer *tracer, int64_t now_ns)
{
	unsigned int records = 0;

	for (unsigned int number = 0; number < tracer->ports->len; number++) {
		const struct traced_port *port = tracer->ports->pdata[number];

		for (unsigned int i = 0; i < port->peers->len && records < RECORDS_PER_TICK; i++) {
			if (!record_is_due(port->peers->pdata[i], now_ns))
				continue;
			journal_peer(tracer, port->peers->pdata[i], now_ns);
			records++;
		}
	}
	if (tracer->counts.changes > 0 &&
	    tracer->published_ns - tracer->changed_ns < ROUTE_NEW_S * NS_PER_S)
		tracer->has_news |=
			now_ns - tracer->published_ns >=
			NEW_ROUTES_GAP_NS + (tracer->published_ns - tracer->changed_ns) / 4;
	if (tracer->has_news && now_ns >= tracer->publish_ns)
		publish(tracer, now_ns);
}
