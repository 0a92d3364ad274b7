/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/route_service.h"

#include "base/phrase.h"
#include "base/vector.h"
#include "fabric/trace/arrivals.h"
#include "port/port_trace.h"
#include "sonded/dataplane/ports.h"
#include "sonded/dataplane/sessions.h"

#define ANSWERS_PER_TICK 512 /* of one port */

struct route_service {
	const struct setup *setup;
	struct node *node;
	struct channel *channel;
	struct dataplane *plane;
	struct journal_io *journal;
	const struct cable_watch *cables;
	struct tracer *tracer;
};

static struct ip_address
ip_of(const struct in6_addr *address)
{
	struct ip_address ip;

	memcpy(&ip, address, sizeof(ip));
	return ip;
}

static void
send_trace(UNUSED void *context, const struct trace_question *question)
{
	const struct polled_session *session = question->handle;

	port_trace_send(session->port->port,
			&(struct trace_packet){session->route, question->path, question->hop_limit,
					       question->token});
}

static void
write_record(void *context, json_t *record)
{
	journal_io_write(((struct route_service *)context)->journal, record);
}

static void
publish(void *context, GBytes *packed_routes)
{
	node_set_status(((struct route_service *)context)->node, STATUS_ROUTES, packed_routes,
			false);
}

static void
update_port(struct route_service *service, unsigned int number)
{
	const struct daemon_port *port = &service->plane->ports[number];
	struct trace_port told = {.tracing = TRACING_UNAVAILABLE};
	struct port_flows flows;

	g_strlcpy(told.name, port->spec.name, sizeof(told.name));
	g_strlcpy(told.rail, port->spec.rail, sizeof(told.rail));
	if (daemon_port_is_open(port)) {
		port_describe_flows(port->polled.port, &flows);
		told.tracing = flows.kind == FLOWS_NOT_ROUTED ? TRACING_NOT_ROUTED : TRACING_ON;
		told.address = ip_of(&flows.address);
		told.guid = flows.guid;
		told.traffic_class = port->spec.traffic_class;
		told.must_not_arrive = flows.kind == FLOWS_ROCE;
		told.path_count = MAX(port->status.paths, 1);
		memcpy(told.udp_ports, flows.udp_ports, sizeof(told.udp_ports));
		memcpy(told.flow_labels, flows.flow_labels, sizeof(told.flow_labels));
	}
	told.cabling = cable_watch_port(service->cables, number);
	tracer_set_port(service->tracer, number, &told);
}

static void
collect_answers(struct route_service *service, unsigned int number, int64_t now_ns)
{
	struct trace_answer answers[ANSWERS_PER_TICK];
	unsigned int count = port_trace_collect(service->plane->ports[number].polled.port, answers,
						ARRAY_SIZE(answers));

	FOR_EACH(answer, answers, count)
		tracer_take_reply(service->tracer,
				  &(struct trace_reply){number, ip_of(&answer->router),
							ip_of(&answer->to.address),
							answer->to.udp_port, answer->path,
							answer->token},
				  now_ns);
}

/* False unless the session is that of a standing edge. */
static bool
target_of(const struct route_service *service, struct polled_session *session,
	  struct trace_target *target)
{
	struct flow_end end = port_address_flow_end(&session->peer);

	*target = (struct trace_target){session_port(session) - service->plane->ports,
					.address = ip_of(&end.address), end.udp_port, session};
	return node_session_peer(session->owner, &target->node, &target->node_port);
}

/* The far end is told even if this end does not trace, for that one may. */
static void
tend_session(struct route_service *service, struct polled_session *session, int64_t now_ns)
{
	struct trace_target target;
	struct arrivals seen = {0};
	struct trace_peer *peer;

	if (!target_of(service, session, &target))
		return;
	peer = tracer_keep_peer(service->tracer, &target, now_ns);

	uint32_t lossy = atomic_exchange(&session->lossy_paths[FORWARD], 0);

	for (unsigned int path = 0; path < PATHS_MAX; path++) {
		seen.hop_limits[path] = session_hop_limit(session->end, path);
		if (peer != NULL && lossy >> path & 1)
			tracer_take_loss(peer, path, now_ns);
	}
	seen.lossy_paths = atomic_exchange(&session->lossy_paths[BACKWARD], 0);
	if (arrivals_are_due(&session->arrivals, &seen, now_ns) &&
	    channel_send(service->channel, target.node,
			 arrivals_message(&session->arrivals, session_port(session)->spec.name,
					  target.node_port)))
		arrivals_note_told(&session->arrivals, now_ns);
}

static void
tick(void *state, int64_t now_ns)
{
	struct route_service *service = state;
	struct polled_session *session;

	for (unsigned int i = 0; i < service->plane->port_count; i++) {
		update_port(service, i);
		if (daemon_port_is_open(&service->plane->ports[i]))
			collect_answers(service, i, now_ns);
	}
	LIST_FOREACH(session, &service->plane->sessions, entry)
		tend_session(service, session, now_ns);
	tracer_tick(service->tracer, now_ns);
}

static enum message_outcome
on_message(void *state, const json_t *json)
{
	struct route_service *service = state;
	int64_t now_ns = local_now(service->setup);
	struct arrivals_message message;
	struct polled_session *session;
	struct trace_target target;

	if (!text_is(json, "type", ARRIVALS_MESSAGE_TYPE))
		return MESSAGE_UNKNOWN_TYPE;
	if (!arrivals_message_read(json, &message))
		return MESSAGE_MALFORMED;
	LIST_FOREACH(session, &service->plane->sessions, entry) {
		if (strcmp(session_port(session)->spec.name, message.sender_port) != 0 ||
		    !target_of(service, session, &target) || !text_is(json, "from", target.node) ||
		    strcmp(target.node_port, message.port) != 0)
			continue;
		/* The session may be newer than the last tick, and be gone by the next. */
		update_port(service, target.port);
		target.handle = NULL;

		struct trace_peer *peer = tracer_keep_peer(service->tracer, &target, now_ns);

		if (peer != NULL)
			arrivals_apply(&message.arrivals, peer, now_ns);
		break;
	}
	return MESSAGE_TAKEN;
}

static json_t *
answer_routes(void *state, UNUSED struct query *query)
{
	const struct route_service *service = state;
	struct host_routes routes = {0};
	json_t *reply = reply_success();

	tracer_routes(service->tracer, local_now(service->setup), &routes);
	json_object_update_new(reply, host_routes_to_json(&routes));
	host_routes_free(&routes);
	return reply;
}

static void
describe(void *state, json_t *telemetry)
{
	struct tracer_counts counts = tracer_counts(((struct route_service *)state)->tracer);

	json_object_set_new(telemetry, "tracing", fields_to_json(tracer_counts_fields, &counts));
}

static void
stop(void *state)
{
	tracer_destroy(((struct route_service *)state)->tracer);
	g_free(state);
}

void
route_service_start(struct services *services, struct node *node, struct channel *channel,
		    struct dataplane *plane, struct journal_io *journal,
		    const struct cable_watch *cables)
{
	static const struct tracer_actions actions = {send_trace, write_record, publish};
	static const struct query_type types[] = {{"routes", NULL, true, answer_routes}, {0}};
	const struct setup *setup = services->setup;
	const struct tracer_settings settings = {setup->config.name, setup->boot_id,
						 setup->config.trace_rate_per_s};
	struct route_service *service = g_new(struct route_service, 1);

	*service = (struct route_service){setup,
					  node,
					  channel,
					  plane,
					  journal,
					  cables,
					  tracer_create(&settings, &actions, service)};
	services_add(services, &(struct service){service, stop, tick, .on_message = on_message,
						 .describe = describe});
	query_register(&services->queries, types, service, NULL);
}
