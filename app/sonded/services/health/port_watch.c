/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/health/port_watch.h"

#include <glib.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/phrase.h"
#include "diagnose/health/port_verdict.h"
#include "host/sysfs.h"
#include "sonded/dataplane/core_watch.h"
#include "sonded/dataplane/ports.h"

#define JUDGE_PERIOD_NS (450 * NS_PER_MS)
#define SHARE_PERIOD_NS (950 * NS_PER_MS)

struct port_watch {
	const struct setup *setup;
	struct node *node;
	struct channel *channel;
	struct dataplane *plane;
	struct journal_io *journal;
	struct edge_watch edges;
	int64_t judged_ns, shared_ns;
	char names[PORTS_MAX][PORT_NAME_SIZE];
	struct port_health healths[PORTS_MAX];
	double stalled_ratio; /* of the worst poll core that is overloaded; else 0 */
};

#define FOR_EACH_EDGE(each, watch)                                                                 \
	for (const struct watched_edge *(each) = (watch)->edges.edges;                             \
	     (each) != NULL && (each) < (watch)->edges.edges + (watch)->edges.count; (each)++)

void
port_watch_visit_edges(const struct port_watch *watch, edge_record_sink *visit, void *context)
{
	node_visit_edges(watch->node, visit, context);
	FOR_EACH_EDGE(edge, watch)
		if (!edge->last.probes && watched_edge_has_figures(edge, local_now(watch->setup)))
			visit(context, &edge->recent);
}

static bool
has_own_figures(const struct port_watch *watch, const struct watched_edge *edge)
{
	return edge->last.probes && watched_edge_has_figures(edge, watch->judged_ns);
}

json_t *
port_watch_links(const struct port_watch *watch)
{
	json_t *edges = json_array();

	FOR_EACH_EDGE(edge, watch)
		if (has_own_figures(watch, edge))
			json_array_append_new(
				edges, OBJECT({"src_port", text_or_null(edge->last.port)},
					      {"dst", text_or_null(edge->last.peer)},
					      {"dst_port", text_or_null(edge->last.peer_port)},
					      {"figures", edge_figures_pack(&edge->figures)}));
	return OBJECT({"status", json_string("success")}, {"ports", port_watch_list_ports(watch)},
		      {"edges", edges}, {"stalled_ratio", json_real(watch->stalled_ratio)},
		      {"plan_id", id_to_json(watch->setup->plan.id)});
}

const struct port_health *
port_watch_health(const struct port_watch *watch, unsigned int number)
{
	return &watch->healths[number];
}

int64_t
port_watch_judged_ns(const struct port_watch *watch)
{
	return watch->judged_ns;
}

struct port_facts
port_watch_facts(const struct port_watch *watch, unsigned int number)
{
	const struct daemon_port *port = &watch->plane->ports[number];
	struct port_facts facts = {.kernel_has_address = port->status.kernel_has_address,
				   .drops_own_packets = port->status.drops_own_packets,
				   .health = watch->healths[number].state};

	TEXT_COPY(facts.name, port->spec.name);
	TEXT_COPY(facts.rail, port->spec.rail);
	if (daemon_port_is_open(port))
		facts.link = port->status.link_up ? PORT_LINK_UP : PORT_LINK_DOWN;
	else
		facts.trouble = port->trouble;
	return facts;
}

/* A port that takes over another's number starts with a clean record. */
static void
ports_changed(void *state)
{
	struct port_watch *watch = state;

	for (unsigned int i = 0; i < watch->plane->port_count; i++) {
		if (strcmp(watch->names[i], watch->plane->ports[i].spec.name) != 0)
			watch->healths[i] = (struct port_health){0};
		TEXT_COPY(watch->names[i], watch->plane->ports[i].spec.name);
	}
}

json_t *
port_watch_list_ports(const struct port_watch *watch)
{
	json_t *ports = json_array();

	for (unsigned int i = 0; i < watch->plane->port_count; i++) {
		struct port_facts facts = port_watch_facts(watch, i);

		json_array_append_new(ports, fields_to_json(port_facts_fields, &facts));
	}
	return ports;
}

static void
announce(struct port_watch *watch, unsigned int number, enum port_state previous, bool was_judged)
{
	const struct daemon_port *port = &watch->plane->ports[number];
	const struct port_health *health = &watch->healths[number];

	if (health->state == PORT_UNKNOWN)
		log_info("the health of port %s is unknown: %s", port->spec.name, health->reason);
	else if (health->state != PORT_HEALTHY)
		log_warning("port %s is %s: %s", port->spec.name, port_state_names[health->state],
			    health->reason);
	else if (was_judged)
		log_info("port %s is healthy again", port->spec.name);
	journal_io_write(watch->journal,
			 object_of((const struct named_value[]){
				 {"type", json_string("health")},
				 {"v", json_integer(RECORD_VERSION)},
				 {"node", json_string(watch->setup->config.name)},
				 {"port", text_or_null(port->spec.name)},
				 {"boot_id", id_to_json(watch->setup->boot_id)},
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
	struct judged_port judged[PORTS_MAX];
	const struct judged_host host = {watch->setup->config.name, watch->stalled_ratio,
					 &watch->edges, judged, watch->plane->port_count};

	for (unsigned int i = 0; i < watch->plane->port_count; i++) {
		const struct daemon_port *port = &watch->plane->ports[i];

		judged[i] = (struct judged_port){port->spec.name};
		if (!daemon_port_is_open(port))
			snprintf(judged[i].outage, sizeof(judged[i].outage), OUTAGE_CLOSED "%.140s",
				 port->trouble.text);
		else if (!port->status.link_up)
			TEXT_COPY(judged[i].outage, OUTAGE_LINK_DOWN);
	}
	if (ports_judge(&host, &watch->setup->config.health, now_ns) < 0)
		return;
	for (unsigned int i = 0; i < watch->plane->port_count; i++) {
		struct port_health *health = &watch->healths[i];
		enum port_state previous = health->state;
		bool was_judged = health->since_ns != 0;

		node_set_condition(watch->node, i,
				   (struct port_condition){judged[i].verdict.first_hand,
							   judged[i].reach_percent});
		if (port_health_update(health, &judged[i].verdict, now_ns))
			announce(watch, i, previous, was_judged);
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
			watch->channel, peer,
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
	node_show_edges(watch->node, &watch->edges, now_ns);
	watch->stalled_ratio = cores_review(watch->plane, watch->journal, &watch->edges, now_ns);
	node_set_stalled(watch->node, watch->stalled_ratio);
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
				     local_now(watch->setup)))
			return MESSAGE_MALFORMED;
	return MESSAGE_TAKEN;
}

static void
describe(void *state, json_t *telemetry)
{
	const struct port_watch *watch = state;

	for (unsigned int i = 0; i < watch->plane->port_count; i++) {
		const struct port_health *health = &watch->healths[i];

		json_object_update_new(
			json_array_get(json_object_get(telemetry, "ports"), i),
			OBJECT({"health", json_string(port_state_names[health->state])},
			       {"health_reason", text_or_null(health->reason)},
			       {"unhealthy_for_ns",
				integer_if(health->state > PORT_HEALTHY,
					   local_now(watch->setup) - health->unhealthy_since_ns)}));
	}
}

static void
stop(void *state)
{
	struct port_watch *watch = state;

	edge_watch_free(&watch->edges);
	g_free(watch);
}

struct port_watch *
port_watch_start(struct services *services, struct node *node, struct channel *channel,
		 struct dataplane *plane, struct journal_io *journal)
{
	struct port_watch *watch = g_new(struct port_watch, 1);

	*watch = (struct port_watch){services->setup, node,
				     channel,         plane,
				     journal,         .shared_ns = local_now(services->setup)};
	watch->judged_ns = watch->shared_ns - JUDGE_PERIOD_NS;
	ports_changed(watch);
	services_add(services, &(struct service){watch, stop, tick, ports_changed,
						 .on_message = on_message, .describe = describe});
	return watch;
}
