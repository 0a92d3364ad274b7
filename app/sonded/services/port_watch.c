/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/port_watch.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/phrase.h"
#include "diagnose/port_verdict.h"
#include "host/sysfs.h"
#include "sonded/control/feature.h"
#include "sonded/dataplane/core_watch.h"
#include "sonded/dataplane/ports.h"

#define JUDGE_PERIOD_NS (450 * NS_PER_MS)
#define SHARE_PERIOD_NS (950 * NS_PER_MS)

struct port_watch {
	struct daemon *daemon;
	struct edge_watch edges;
	int64_t judged_ns, shared_ns;
	double stalled_ratio; /* of the worst poll core that is overloaded; else 0 */
};

#define FOR_EACH_EDGE(each, watch)                                                                 \
	for (const struct watched_edge *(each) = (watch)->edges.edges;                             \
	     (each) != NULL && (each) < (watch)->edges.edges + (watch)->edges.count; (each)++)

void
port_watch_visit_edges(const struct daemon *daemon, edge_record_sink *visit, void *context)
{
	node_visit_edges(daemon->node, visit, context);
	FOR_EACH_EDGE(edge, daemon->port_watch)
		if (!edge->last.probes && watched_edge_has_figures(edge, daemon_now(daemon)))
			visit(context, &edge->recent);
}

static bool
has_own_figures(const struct port_watch *watch, const struct watched_edge *edge)
{
	return edge->last.probes && watched_edge_has_figures(edge, watch->judged_ns);
}

json_t *
port_watch_links(const struct daemon *daemon)
{
	const struct port_watch *watch = daemon->port_watch;
	json_t *edges = json_array();

	FOR_EACH_EDGE(edge, watch)
		if (has_own_figures(watch, edge))
			json_array_append_new(
				edges, OBJECT({"src_port", text_or_null(edge->last.port)},
					      {"dst", text_or_null(edge->last.peer)},
					      {"dst_port", text_or_null(edge->last.peer_port)},
					      {"figures", edge_figures_pack(&edge->figures)}));
	return OBJECT({"status", json_string("success")}, {"ports", port_watch_list_ports(daemon)},
		      {"edges", edges}, {"stalled_ratio", json_real(watch->stalled_ratio)},
		      {"plan_id", record_id_to_json(daemon->plan.id)});
}

static json_t *
describe_port(const struct daemon_port *port)
{
	bool open = daemon_port_is_open(port);
	const char *link = port->status.link_up ? "up" : "no_link";

	return OBJECT({"port", text_or_null(port->spec.name)},
		      {"rail", text_or_null(port->spec.rail)},
		      {"state", json_string(open ? link : "down")},
		      {"kernel_has_address", port->status.kernel_has_address ? json_true() : NULL},
		      {"drops_own_packets", port->status.drops_own_packets ? json_true() : NULL},
		      {"note", open ? NULL : text_or_null(port->trouble.text)},
		      {"health", json_string(port_state_names[port->health.state])});
}

json_t *
port_watch_list_ports(const struct daemon *daemon)
{
	json_t *ports = json_array();

	for (unsigned int i = 0; i < daemon->port_count; i++)
		json_array_append_new(ports, describe_port(&daemon->ports[i]));
	return ports;
}

static void
announce(struct daemon *daemon, const struct daemon_port *port, enum port_state previous,
	 bool was_judged)
{
	const struct port_health *health = &port->health;

	if (health->state == PORT_UNKNOWN)
		log_info("the health of port %s is unknown: %s", port->spec.name, health->reason);
	else if (health->state != PORT_HEALTHY)
		log_warning("port %s is %s: %s", port->spec.name, port_state_names[health->state],
			    health->reason);
	else if (was_judged)
		log_info("port %s is healthy again", port->spec.name);
	daemon_journal(daemon, object_of((const struct named_value[]){
				       {"type", json_string("health")},
				       {"v", json_integer(RECORD_VERSION)},
				       {"node", json_string(daemon->config.name)},
				       {"port", text_or_null(port->spec.name)},
				       {"boot_id", record_id_to_json(daemon->boot_id)},
				       {"t_ns", json_integer(health->since_ns)},
				       {"state", json_string(port_state_names[health->state])},
				       {"previous", json_string(port_state_names[previous])},
				       {"reason", text_or_null(health->reason)},
				       {0},
			       }));
}

static void
judge(struct port_watch *watch, int64_t now_ns)
{
	struct daemon *daemon = watch->daemon;
	struct judged_port judged[PORTS_MAX];
	const struct judged_host host = {daemon->config.name, watch->stalled_ratio, &watch->edges,
					 judged, daemon->port_count};

	for (unsigned int i = 0; i < daemon->port_count; i++) {
		const struct daemon_port *port = &daemon->ports[i];

		judged[i] = (struct judged_port){port->spec.name};
		if (!daemon_port_is_open(port))
			snprintf(judged[i].outage, sizeof(judged[i].outage), OUTAGE_CLOSED "%.140s",
				 port->trouble.text);
		else if (!port->status.link_up)
			TEXT_COPY(judged[i].outage, OUTAGE_LINK_DOWN);
	}
	if (ports_judge(&host, &daemon->config.health, now_ns) < 0)
		return;
	for (unsigned int i = 0; i < daemon->port_count; i++) {
		struct daemon_port *port = &daemon->ports[i];
		enum port_state previous = port->health.state;
		bool was_judged = port->health.since_ns != 0;

		port->health_judged_ns = now_ns;
		node_set_condition(daemon->node, i,
				   (struct port_condition){judged[i].verdict.first_hand,
							   judged[i].reach_percent});
		if (port_health_update(&port->health, &judged[i].verdict, now_ns))
			announce(daemon, port, previous, was_judged);
	}
}

/* One message for each peer. */
static void
share(struct port_watch *watch)
{
	json_t *by_peer = json_object(), *edges;
	const char *peer;

	FOR_EACH_EDGE(edge, watch) {
		if (!has_own_figures(watch, edge))
			continue;
		if (json_object_get(by_peer, edge->last.peer) == NULL)
			json_object_set_new(by_peer, edge->last.peer, json_array());
		json_array_append_new(json_object_get(by_peer, edge->last.peer),
				      watched_edge_pack(edge));
	}
	json_object_foreach(by_peer, peer, edges)
		channel_send(
			watch->daemon->channel, peer,
			OBJECT({"type", json_string("recent")}, {"edges", json_incref(edges)}));
	json_decref(by_peer);
}

static void
tick(void *state, int64_t now_ns)
{
	struct port_watch *watch = state;

	if (now_ns - watch->judged_ns < JUDGE_PERIOD_NS)
		return;
	watch->judged_ns = now_ns;
	node_show_edges(watch->daemon->node, &watch->edges, now_ns);
	watch->stalled_ratio = cores_review(watch->daemon, &watch->edges, now_ns);
	node_set_stalled(watch->daemon->node, watch->stalled_ratio);
	judge(watch, now_ns);
	if (now_ns - watch->shared_ns >= SHARE_PERIOD_NS) {
		watch->shared_ns = now_ns;
		share(watch);
	}
}

static enum message_outcome
on_message(void *state, const json_t *message)
{
	struct port_watch *watch = state;
	json_t *packed;
	size_t i;

	if (!text_is(message, "type", "recent"))
		return MESSAGE_UNKNOWN_TYPE;
	json_array_foreach(json_object_get(message, "edges"), i, packed)
		if (!edge_watch_hear(&watch->edges, text_of(message, "from"), packed,
				     daemon_now(watch->daemon)))
			return MESSAGE_MALFORMED;
	return MESSAGE_TAKEN;
}

static void
describe(void *state, json_t *telemetry)
{
	const struct daemon *daemon = ((struct port_watch *)state)->daemon;

	for (unsigned int i = 0; i < daemon->port_count; i++) {
		const struct port_health *health = &daemon->ports[i].health;

		json_object_update_new(
			json_array_get(json_object_get(telemetry, "ports"), i),
			OBJECT({"health", json_string(port_state_names[health->state])},
			       {"health_reason", text_or_null(health->reason)},
			       {"unhealthy_for_ns",
				integer_if(health->state > PORT_HEALTHY,
					   daemon_now(daemon) - health->unhealthy_since_ns)}));
	}
}

static int
start(struct daemon *daemon, void **state, struct error *err)
{
	struct port_watch *watch = calloc(1, sizeof(*watch));

	if (watch == NULL)
		return error_no_memory(err);
	watch->daemon = daemon;
	watch->shared_ns = daemon_now(daemon);
	watch->judged_ns = watch->shared_ns - JUDGE_PERIOD_NS;
	*state = daemon->port_watch = watch;
	return 0;
}

static void
stop(void *state)
{
	struct port_watch *watch = state;

	edge_watch_free(&watch->edges);
	free(watch);
}

const struct feature port_watch_feature = {
	.start = start, .stop = stop, .tick = tick, .on_message = on_message, .describe = describe};
