/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric/trace/tracer.h"

#include "base/map.h"
#include "base/vector.h"
#include "fabric/trace/tracer_state.h"

/* An edge that starts afresh keeps its routes, which a dead path could not show again. */
#define KEEP_NS (60 * NS_PER_S)
/* Enough to tell at once, in most fabrics that spray packets, that they do. */
#define FIRST_CHECKS 3

const struct field tracer_counts_fields[] = {
	{FIELD_OF("sent", COUNT, struct tracer_counts, sent)},
	{FIELD_OF("answered", COUNT, struct tracer_counts, answered)},
	{FIELD_OF("ignored", COUNT, struct tracer_counts, ignored)},
	{FIELD_OF("route_changes", COUNT, struct tracer_counts, changes)},
	{0},
};

static void
free_peer(void *pointer)
{
	struct trace_peer *peer = pointer;

	for (unsigned int path = 0; path < peer->flow_count; path++)
		flow_drop_question(&peer->flows[path]);
	peer->port->tracer->has_news = true;
	g_free(peer->node);
	g_free(peer->node_port);
	g_free(peer);
}

static void
free_port(void *pointer)
{
	struct traced_port *port = pointer;

	g_hash_table_unref(port->peers_by_name);
	g_ptr_array_unref(port->peers);
	g_free(port);
}

struct tracer *
tracer_create(const struct tracer_settings *settings, const struct tracer_actions *actions,
	      void *context)
{
	struct tracer *tracer = g_new(struct tracer, 1);

	*tracer = (struct tracer){*settings,
				  actions,
				  context,
				  g_ptr_array_new_with_free_func(free_port),
				  .lots = g_rand_new_with_seed(settings->boot_id),
				  .ticked_ns = LONG_AGO,
				  .publish_ns = LONG_AGO};
	return tracer;
}

void
tracer_destroy(struct tracer *tracer)
{
	g_ptr_array_unref(tracer->ports);
	g_rand_free(tracer->lots);
	g_free(tracer);
}

static void
forget_routes(struct traced_port *port)
{
	g_hash_table_remove_all(port->peers_by_name);
	g_ptr_array_set_size(port->peers, 0);
	hop_forget(&port->first);
	port->first_varies = port->sprayed = false;
	port->wavering = 0;
	port->refreshed_ns = LONG_AGO;
	for (unsigned int depth = 0; depth < ROUTE_HOPS_MAX; depth++)
		port->depths[depth] = (struct depth){LONG_AGO, FIRST_CHECKS};
}

static bool
same_flows(const struct trace_port *a, const struct trace_port *b)
{
	return strcmp(a->name, b->name) == 0 && ip_equal(&a->address, &b->address) &&
	       a->guid == b->guid && a->traffic_class == b->traffic_class &&
	       a->path_count == b->path_count &&
	       memcmp(a->udp_ports, b->udp_ports, sizeof(a->udp_ports)) == 0 &&
	       memcmp(a->flow_labels, b->flow_labels, sizeof(a->flow_labels)) == 0;
}

void
tracer_set_port(struct tracer *tracer, unsigned int number, const struct trace_port *told)
{
	if (number == tracer->ports->len) {
		struct traced_port *added = g_new(struct traced_port, 1);

		*added = (struct traced_port){tracer, number,
					      .peers = g_ptr_array_new_with_free_func(free_peer),
					      .peers_by_name = name_map_create(NULL)};
		forget_routes(added);
		g_ptr_array_add(tracer->ports, added);
	}

	struct traced_port *port = tracer->ports->pdata[number];
	struct trace_port fresh = *told;

	if (told->tracing == TRACING_UNAVAILABLE && strcmp(told->name, port->told.name) == 0) {
		fresh = port->told;
		fresh.tracing = TRACING_UNAVAILABLE;
		fresh.cabling = told->cabling;
	}
	if (fresh.tracing == TRACING_ON && tracer->settings.rate_per_s == 0)
		fresh.tracing = TRACING_OFF;

	bool same = same_flows(&fresh, &port->told);

	if (!same)
		forget_routes(port);
	tracer->has_news |= !same || fresh.tracing != port->told.tracing ||
			    strcmp(fresh.rail, port->told.rail) != 0 ||
			    memcmp(&fresh.cabling, &port->told.cabling, sizeof(fresh.cabling)) != 0;
	port->told = fresh;
}

static char *
peer_key(const char *node, const char *node_port)
{
	return g_strconcat(node, "\n", node_port, NULL);
}

static void
remove_peer(struct trace_peer *peer)
{
	g_autofree char *key = peer_key(peer->node, peer->node_port);

	g_hash_table_remove(peer->port->peers_by_name, key);
	g_ptr_array_remove_fast(peer->port->peers, peer);
}

static struct trace_peer *
add_peer(struct traced_port *port, const struct trace_target *target, int64_t now_ns)
{
	unsigned int count = port->told.path_count;
	struct trace_peer *peer = g_malloc(sizeof(*peer) + count * sizeof(struct flow));

	*peer = (struct trace_peer){
		.port = port,
		.node = g_strdup(target->node),
		.node_port = g_strdup(target->node_port),
		.address = target->address,
		.udp_port = target->udp_port,
		.added_ns = now_ns,
		.longest = LENGTH_UNKNOWN,
		.news_ns = TIME_NEVER,
		.recorded_ns = now_ns,
		.flow_count = count,
	};
	FOR_EACH(flow, peer->flows, count) {
		*flow = (struct flow){peer, LENGTH_UNKNOWN, .changed_ns = now_ns,
				      .lossy_ns = LONG_AGO};
		for (unsigned int depth = 0; depth < ROUTE_HOPS_MAX; depth++)
			hop_forget(&flow->hops[depth]);
	}
	g_ptr_array_add(port->peers, peer);
	g_hash_table_insert(port->peers_by_name, peer_key(peer->node, peer->node_port), peer);
	port->tracer->has_news = true;
	return peer;
}

struct trace_peer *
tracer_keep_peer(struct tracer *tracer, const struct trace_target *target, int64_t now_ns)
{
	struct traced_port *port =
		target->port < tracer->ports->len ? tracer->ports->pdata[target->port] : NULL;

	if (port == NULL || port->told.tracing != TRACING_ON)
		return NULL;

	g_autofree char *key = peer_key(target->node, target->node_port);
	struct trace_peer *peer = g_hash_table_lookup(port->peers_by_name, key);

	if (peer != NULL &&
	    (!ip_equal(&peer->address, &target->address) || peer->udp_port != target->udp_port))
		remove_peer(g_steal_pointer(&peer));
	if (peer == NULL)
		peer = add_peer(port, target, now_ns);
	peer->handle = target->handle;
	peer->kept_ns = now_ns;
	return peer;
}

void
tracer_tick(struct tracer *tracer, int64_t now_ns)
{
	questions_send(tracer, now_ns);
	for (unsigned int number = 0; number < tracer->ports->len; number++) {
		const struct traced_port *port = tracer->ports->pdata[number];

		for (unsigned int i = port->peers->len; i-- > 0;) {
			struct trace_peer *peer = port->peers->pdata[i];

			peer->handle = NULL;
			if (now_ns - peer->kept_ns >= KEEP_NS)
				remove_peer(peer);
		}
	}
	reports_send(tracer, now_ns);
}

struct tracer_counts
tracer_counts(const struct tracer *tracer)
{
	return tracer->counts;
}
