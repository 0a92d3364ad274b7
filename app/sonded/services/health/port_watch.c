/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/health/port_watch.h"

#include <glib.h>

#include "base/phrase.h"
#include "host/sysfs.h"
#include "sonded/dataplane/core_watch.h"
#include "sonded/dataplane/ports.h"

struct port_watch {
	const struct setup *setup;
	struct node *node;
	struct channel *channel;
	struct dataplane *plane;
	struct journal_io *journal;
	struct health_monitor *monitor;
};

const struct port_health *
port_watch_health(const struct port_watch *watch, unsigned int number)
{
	return health_monitor_port(watch->monitor, number);
}

int64_t
port_watch_judged_ns(const struct port_watch *watch)
{
	return health_monitor_judged_ns(watch->monitor);
}

struct port_facts
port_watch_facts(const struct port_watch *watch, unsigned int number)
{
	const struct daemon_port *port = &watch->plane->ports[number];
	struct port_facts facts = {.kernel_has_address = port->status.kernel_has_address,
				   .drops_own_packets = port->status.drops_own_packets,
				   .health = port_watch_health(watch, number)->state};

	TEXT_COPY(facts.name, port->spec.name);
	TEXT_COPY(facts.rail, port->spec.rail);
	facts.probe_bytes_max = MAX(watch->setup->config.probe_bytes, port->status.large_bytes);
	if (daemon_port_is_open(port))
		facts.link = port->status.link_up ? PORT_LINK_UP : PORT_LINK_DOWN;
	else
		facts.trouble = port->trouble;
	return facts;
}

static void
update_ports(const struct port_watch *watch)
{
	for (unsigned int i = 0; i < watch->plane->port_count; i++) {
		struct port_facts facts = port_watch_facts(watch, i);

		health_monitor_set_port(watch->monitor, i, &facts, watch->plane->ports[i].core);
	}
}

void
port_watch_visit_edges(const struct port_watch *watch, edge_record_sink *visit, void *context)
{
	node_visit_edges(watch->node, visit, context);
	health_monitor_visit_edges(watch->monitor, local_now(watch->setup), visit, context);
}

json_t *
port_watch_list_ports(const struct port_watch *watch)
{
	update_ports(watch);
	return health_monitor_list_ports(watch->monitor);
}

GBytes *
port_watch_links(const struct port_watch *watch)
{
	return health_monitor_links(watch->monitor);
}

static void
send_message(void *context, const char *to, json_t *message)
{
	channel_send(((struct port_watch *)context)->channel, to, message);
}

static void
write_record(void *context, json_t *record)
{
	journal_io_write(((struct port_watch *)context)->journal, record);
}

static void
show_edges(void *context, struct edge_watch *edges, int64_t now_ns)
{
	node_show_edges(((struct port_watch *)context)->node, edges, now_ns);
}

static void
set_condition(void *context, unsigned int port, bool link_down, int reach_percent)
{
	node_set_condition(((struct port_watch *)context)->node, port,
			   (struct port_condition){link_down, reach_percent});
}

static void
set_stalled(void *context, double stalled_ratio)
{
	node_set_stalled(((struct port_watch *)context)->node, stalled_ratio);
}

static void
ports_changed(void *state)
{
	update_ports(state);
}

static void
tick(void *state, int64_t now_ns)
{
	struct port_watch *watch = state;

	update_ports(watch);
	cores_review(watch->plane, watch->monitor, now_ns);
	health_monitor_set_under_load(watch->monitor, node_is_under_load(watch->node));
	health_monitor_tick(watch->monitor, now_ns);
}

static enum message_outcome
on_message(void *state, const json_t *message)
{
	struct port_watch *watch = state;

	if (!text_is(message, "type", HEALTH_MESSAGE_TYPE))
		return MESSAGE_UNKNOWN_TYPE;
	return health_monitor_receive(watch->monitor, message, local_now(watch->setup))
		       ? MESSAGE_TAKEN
		       : MESSAGE_MALFORMED;
}

static void
describe(void *state, json_t *telemetry)
{
	const struct port_watch *watch = state;

	for (unsigned int i = 0; i < watch->plane->port_count; i++) {
		const struct port_health *health = port_watch_health(watch, i);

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

	health_monitor_destroy(watch->monitor);
	g_free(watch);
}

struct port_watch *
port_watch_start(struct services *services, struct node *node, struct channel *channel,
		 struct dataplane *plane, struct journal_io *journal)
{
	static const struct health_actions actions = {send_message, write_record, show_edges,
						      set_condition, set_stalled};
	const struct setup *setup = services->setup;
	const struct health_settings settings = {setup->config.name, &setup->config.health,
						 setup->boot_id};
	struct port_watch *watch = g_new(struct port_watch, 1);

	*watch = (struct port_watch){setup, node, channel, plane, journal};
	watch->monitor = health_monitor_create(&settings, &actions, watch, local_now(setup));
	update_ports(watch);
	services_add(services, &(struct service){watch, stop, tick, ports_changed,
						 .on_message = on_message, .describe = describe});
	return watch;
}
