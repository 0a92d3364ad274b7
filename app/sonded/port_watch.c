/* SPDX-License-Identifier: BSD-3-Clause */
#include "port_watch.h"

#include <stdlib.h>

#include "feature.h"
#include "log.h"
#include "phrase.h"

#define JUDGE_PERIOD_NS (450 * NS_PER_MS)
#define SHARE_PERIOD_NS (950 * NS_PER_MS)
/* What a peer has not repeated for this long is no evidence. */
#define STALE_NS (2500 * NS_PER_MS)
/* Fewer exchanges give too lucky a median to hold later ones against. */
#define EXCHANGES_FOR_USUAL 20
#define WATCHED_EDGES_MAX 8192

struct watched_edge {
	struct edge_record record;
	int64_t usual_rtt_ns;
	int64_t seen_ns;
	bool own; /* this node probes it */
	struct watched_edge *next;
};

struct port_watch {
	struct daemon *daemon;
	struct watched_edge *edges;
	int64_t judged_ns, shared_ns;
	struct diagnosis diagnosis; /* scratch */
};

static struct watched_edge *
watch_edge(struct port_watch *watch, const struct edge_record *record)
{
	struct watched_edge *edge;
	size_t count = 0;

	for (edge = watch->edges; edge != NULL; edge = edge->next, count++)
		if (strcmp(edge->record.src, record->src) == 0 &&
		    strcmp(edge->record.dst, record->dst) == 0 &&
		    strcmp(edge->record.src_port, record->src_port) == 0 &&
		    strcmp(edge->record.dst_port, record->dst_port) == 0)
			break;
	if (edge == NULL) {
		edge = count < WATCHED_EDGES_MAX ? malloc(sizeof(*edge)) : NULL;
		if (edge == NULL)
			return NULL;
		edge->usual_rtt_ns = DELAY_UNKNOWN;
		edge->next = watch->edges;
		watch->edges = edge;
	}
	edge->record = *record;
	edge->seen_ns = daemon_now(watch->daemon);
	edge->own = strcmp(record->src, watch->daemon->config.name) == 0;
	if (record->rtt.known && record->completed >= EXCHANGES_FOR_USUAL &&
	    (edge->usual_rtt_ns == DELAY_UNKNOWN || record->rtt.p50_ns < edge->usual_rtt_ns))
		edge->usual_rtt_ns = MAX(record->rtt.p50_ns, 0);
	return edge;
}

static void
note_own_edge(void *watch, const struct edge_record *record)
{
	watch_edge(watch, record);
}

static void
refresh(struct port_watch *watch, int64_t now_ns)
{
	node_visit_edges(watch->daemon->node, note_own_edge, watch);
	for (struct watched_edge *edge, **link = &watch->edges; (edge = *link) != NULL;) {
		if (edge->seen_ns >= now_ns - (edge->own ? 0 : STALE_NS)) {
			link = &edge->next;
		} else {
			*link = edge->next;
			free(edge);
		}
	}
}

void
port_watch_visit_edges(const struct daemon *daemon, edge_record_sink *visit, void *context)
{
	const struct watched_edge *edge;

	node_visit_edges(daemon->node, visit, context);
	for (edge = daemon->port_watch->edges; edge != NULL; edge = edge->next)
		if (!edge->own)
			visit(context, &edge->record);
}

static json_t *
describe_edge(const struct watched_edge *edge)
{
	json_t *json = edge_record_to_json(&edge->record);

	json_object_set_new(json, "usual_rtt_ns",
			    integer_if(edge->usual_rtt_ns != DELAY_UNKNOWN, edge->usual_rtt_ns));
	return json;
}

json_t *
port_watch_list_edges(const struct daemon *daemon)
{
	json_t *edges = json_array();
	const struct watched_edge *edge;

	refresh(daemon->port_watch, daemon_now(daemon));
	for (edge = daemon->port_watch->edges; edge != NULL; edge = edge->next)
		if (edge->own)
			json_array_append_new(edges, describe_edge(edge));
	return edges;
}

bool
port_watch_read_edge(const json_t *edge, struct evidence *evidence)
{
	const json_t *usual = json_object_get(edge, "usual_rtt_ns");
	struct edge_record record;
	struct error err;

	if (edge_record_from_json(edge, &record, &err) < 0)
		return false;
	evidence_add_record(evidence, &record,
			    json_is_integer(usual) ? json_integer_value(usual) : DELAY_UNKNOWN);
	return true;
}

static json_t *
describe_port(const struct daemon_port *port)
{
	bool open = port->polled.port != NULL && !port->closing;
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
announce(struct daemon *daemon, const struct daemon_port *port, enum port_state previous)
{
	const struct port_health *health = &port->health;

	if (health->state != PORT_HEALTHY)
		log_warning("port %s is %s: %s", port->spec.name, port_state_names[health->state],
			    health->reason);
	else if (previous != PORT_UNKNOWN)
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

/* The evidence numbers this node's ports as the daemon does, since they come first. */
static void
gather_evidence(const struct port_watch *watch, int64_t now_ns, struct evidence *evidence)
{
	const struct daemon *daemon = watch->daemon;
	json_t *ports = port_watch_list_ports(daemon), *port;
	const struct watched_edge *edge;
	size_t i;

	json_array_foreach(ports, i, port)
		evidence_add_port(evidence, daemon->config.name, port);
	json_decref(ports);
	/* An edge to a peer that has fallen silent says nothing of this end. */
	for (edge = watch->edges; edge != NULL; edge = edge->next)
		if (!edge->own || node_heard_ns(daemon->node, edge->record.dst) > now_ns - STALE_NS)
			evidence_add_record(evidence, &edge->record, edge->usual_rtt_ns);
	for (i = 0; i < evidence->host_count; i++)
		evidence->hosts[i].reported = true;
}

static void
judge(struct port_watch *watch, int64_t now_ns)
{
	struct daemon *daemon = watch->daemon;
	struct evidence evidence = {0};
	bool diagnosed;

	gather_evidence(watch, now_ns, &evidence);
	diagnosed = diagnose(&evidence, &daemon->config.health, &watch->diagnosis) == 0;
	for (unsigned int i = 0; diagnosed && i < MIN(daemon->port_count, evidence.port_count);
	     i++) {
		struct port_verdict verdict = port_verdict_of(&evidence, &watch->diagnosis, i);
		struct daemon_port *port = &daemon->ports[i];
		enum port_state previous = port->health.state;

		port->health_judged_ns = now_ns;
		if (port_health_update(&port->health, &verdict, now_ns))
			announce(daemon, port, previous);
	}
	evidence_free(&evidence);
}

static void
share(struct port_watch *watch)
{
	const struct watched_edge *edge;

	for (edge = watch->edges; edge != NULL; edge = edge->next)
		if (edge->own)
			channel_send(watch->daemon->channel, edge->record.dst,
				     OBJECT({"type", json_string("recent")},
					    {"record", edge_record_to_json(&edge->record)}));
}

static void
tick(void *state, int64_t now_ns)
{
	struct port_watch *watch = state;

	if (now_ns - watch->judged_ns < JUDGE_PERIOD_NS)
		return;
	watch->judged_ns = now_ns;
	refresh(watch, now_ns);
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
	struct edge_record record;
	struct error err;

	if (!text_is(message, "type", "recent"))
		return MESSAGE_UNKNOWN_TYPE;
	if (edge_record_from_json(json_object_get(message, "record"), &record, &err) < 0 ||
	    !text_is(message, "from", record.src) ||
	    strcmp(record.dst, watch->daemon->config.name) != 0)
		return MESSAGE_MALFORMED;
	watch_edge(watch, &record);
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

	for (struct watched_edge *next, *edge = watch->edges; edge != NULL; edge = next) {
		next = edge->next;
		free(edge);
	}
	free(watch);
}

const struct feature port_watch_feature = {
	.start = start, .stop = stop, .tick = tick, .on_message = on_message, .describe = describe};
