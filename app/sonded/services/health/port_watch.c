/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/health/port_watch.h"

#include <glib.h>

#include "base/phrase.h"
#include "host/sysfs.h"
#include "node/node_health.h"
#include "sonded/dataplane/core_watch.h"
#include "sonded/dataplane/ports.h"

/* A host that boots sets MTUs and queues, each of which resets a link. */
#define BOOTING_NS (120 * NS_PER_S)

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

struct health_monitor *
port_watch_monitor(const struct port_watch *watch)
{
	return watch->monitor;
}

int64_t
port_watch_judged_ns(const struct port_watch *watch)
{
	return health_monitor_judged_ns(watch->monitor);
}

static struct port_facts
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
	facts.lost_link = facts.link == PORT_LINK_DOWN ||
			  (facts.link == PORT_LINK_CLOSED &&
			   (port->failure == -ENETDOWN || port->failure == -ENODEV));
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

	for (unsigned int i = 0; i < watch->plane->port_count; i++)
		json_object_update_new(
			json_array_get(json_object_get(telemetry, "ports"), i),
			health_monitor_describe_port(watch->monitor, i, local_now(watch->setup)));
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
	static const struct health_actions actions = {send_message, write_record};
	const struct setup *setup = services->setup;
	const struct health_settings settings = {
		.name = setup->config.name,
		.limits = &setup->config.health,
		.flap_limits = &setup->config.flaps,
		.boot_id = setup->boot_id,
		.booted_ns = local_now(setup) - clock_ns(CLOCK_BOOTTIME) + BOOTING_NS,
		.node_actions = &node_health_actions,
		.node = node,
	};
	struct port_watch *watch = g_new(struct port_watch, 1);

	*watch = (struct port_watch){setup, node, channel, plane, journal};
	watch->monitor = health_monitor_create(&settings, &actions, watch, local_now(setup));
	update_ports(watch);
	services_add(services, &(struct service){watch, stop, tick, ports_changed,
						 .on_message = on_message, .describe = describe});
	return watch;
}
