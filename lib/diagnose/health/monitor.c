/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/health/monitor.h"

#include <glib.h>

#include "base/log.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/vector.h"
#include "diagnose/health/port_verdict.h"
#include "diagnose/link_status.h"

/* Just short of two ticks and of four. */
#define JUDGE_PERIOD_NS (450 * NS_PER_MS)
#define SHARE_PERIOD_NS (950 * NS_PER_MS)

struct health_monitor {
	struct health_settings settings;
	const struct health_actions *actions;
	void *context;
	int64_t judged_ns, shared_ns;
	double stalled_ratio; /* of the worst poll core that is overloaded; else 0 */
	bool under_load;
	struct edge_watch edges;
	unsigned int port_count, core_count;
	struct watched_port {
		struct port_facts facts;
		unsigned int core;
		struct port_health health;
	} ports[PORTS_MAX];
	struct watched_core cores[PORTS_MAX];
};

struct health_monitor *
health_monitor_create(const struct health_settings *settings, const struct health_actions *actions,
		      void *context, int64_t now_ns)
{
	struct health_monitor *monitor = g_new(struct health_monitor, 1);

	*monitor =
		(struct health_monitor){*settings, actions, context,
					.judged_ns = now_ns - JUDGE_PERIOD_NS, .shared_ns = now_ns};
	return monitor;
}

void
health_monitor_destroy(struct health_monitor *monitor)
{
	edge_watch_free(&monitor->edges);
	g_free(monitor);
}

void
health_monitor_set_port(struct health_monitor *monitor, unsigned int number,
			const struct port_facts *facts, unsigned int core)
{
	struct watched_port *port = &monitor->ports[number];

	if (strcmp(port->facts.name, facts->name) != 0)
		port->health = (struct port_health){0};
	port->facts = *facts;
	port->facts.health = port->health.state;
	port->core = core;
	monitor->port_count = MAX(monitor->port_count, number + 1);
}

void
health_monitor_set_core(struct health_monitor *monitor, unsigned int number,
			const struct watched_core *core)
{
	monitor->cores[number] = *core;
	monitor->core_count = MAX(monitor->core_count, number + 1);
}

void
health_monitor_set_under_load(struct health_monitor *monitor, bool under_load)
{
	monitor->under_load = under_load;
}

/* Takes over `fields`. */
static void
journal(struct health_monitor *monitor, const char *type, json_t *fields)
{
	json_t *record = OBJECT({"type", json_string(type)}, {"v", json_integer(RECORD_VERSION)},
				{"node", json_string(monitor->settings.node)},
				{"boot_id", id_to_json(monitor->settings.boot_id)},
				{"t_ns", json_integer(monitor->judged_ns)});

	json_object_update_new(record, fields);
	monitor->actions->journal(monitor->context, record);
}

static void
judge_core(struct health_monitor *monitor, unsigned int number, int64_t now_ns)
{
	const struct watched_core *core = &monitor->cores[number];
	struct core_meter *meter = core->meter;
	bool was_overloaded = meter->overloaded, kept_up = core_meter_keeps_up(meter);
	struct pace pace = {0};

	if (monitor->under_load) {
		meter->count = 0;
		return;
	}
	for (unsigned int i = 0; i < monitor->port_count; i++)
		if (monitor->ports[i].core == number)
			edge_watch_add_pace(&monitor->edges, monitor->ports[i].facts.name, now_ns,
					    &pace);
	if (!core_meter_add(meter, core->stalled_ns, &pace, now_ns))
		return;
	if (meter->overloaded && !was_overloaded)
		log_warning("the poll core on CPU %d is kept from running for %.0f%% of the time: "
			    "give the daemon more CPU, or other --cores",
			    core->cpu, 100 * meter->stalled_ratio);
	else if (meter->misses_cadence && kept_up)
		log_warning("the poll core on CPU %d probes every %s, and not every %s as asked",
			    core->cpu, duration_text(meter->achieved_cadence_ns).text,
			    duration_text(meter->cadence_ns).text);
	else if (core_meter_keeps_up(meter))
		log_info("the poll core on CPU %d keeps up again", core->cpu);
	journal(monitor, "core", core_meter_describe(meter, core->cpu, core->is_stalled));
}

static void
take_verdict(struct health_monitor *monitor, struct watched_port *port,
	     const struct port_verdict *verdict, int64_t now_ns)
{
	struct port_health *health = &port->health;
	const char *name = port->facts.name, *previous = port_state_names[health->state];
	bool was_judged = health->since_ns != 0;

	if (!port_health_update(health, verdict, now_ns))
		return;
	port->facts.health = health->state;
	if (health->state == PORT_UNKNOWN)
		log_info("the health of port %s is unknown: %s", name, health->reason);
	else if (health->state != PORT_HEALTHY)
		log_warning("port %s is %s: %s", name, port_state_names[health->state],
			    health->reason);
	else if (was_judged)
		log_info("port %s is healthy again", name);
	journal(monitor, "health",
		OBJECT({"port", text_or_null(name)},
		       {"state", json_string(port_state_names[health->state])},
		       {"previous", json_string(previous)},
		       {"reason", text_or_null(health->reason)}));
}

static void
judge_ports(struct health_monitor *monitor, int64_t now_ns)
{
	struct judged_port judged[PORTS_MAX];
	const struct judged_host host = {monitor->settings.node, monitor->stalled_ratio,
					 &monitor->edges, judged, monitor->port_count};

	for (unsigned int i = 0; i < monitor->port_count; i++)
		judged[i].facts = &monitor->ports[i].facts;
	if (ports_judge(&host, monitor->settings.limits, now_ns) < 0)
		return;
	for (unsigned int i = 0; i < monitor->port_count; i++) {
		monitor->actions->set_condition(monitor->context, i, judged[i].verdict.first_hand,
						judged[i].reach_percent);
		if (!monitor->under_load || judged[i].verdict.first_hand)
			take_verdict(monitor, &monitor->ports[i], &judged[i].verdict, now_ns);
	}
}

void
health_monitor_tick(struct health_monitor *monitor, int64_t now_ns)
{
	if (now_ns - monitor->judged_ns < JUDGE_PERIOD_NS)
		return;
	monitor->judged_ns = now_ns;
	monitor->actions->show_edges(monitor->context, &monitor->edges, now_ns);

	monitor->stalled_ratio = 0;
	for (unsigned int i = 0; i < monitor->core_count; i++) {
		const struct core_meter *meter = monitor->cores[i].meter;

		judge_core(monitor, i, now_ns);
		if (meter->overloaded)
			monitor->stalled_ratio = MAX(monitor->stalled_ratio, meter->stalled_ratio);
	}
	monitor->actions->set_stalled(monitor->context, monitor->stalled_ratio);
	judge_ports(monitor, now_ns);

	if (now_ns - monitor->shared_ns >= SHARE_PERIOD_NS) {
		monitor->shared_ns = now_ns;
		edge_watch_share(&monitor->edges, now_ns, monitor->actions->send, monitor->context);
	}
}

bool
health_monitor_receive(struct health_monitor *monitor, const json_t *message, int64_t now_ns)
{
	return edge_watch_hear(&monitor->edges, message, now_ns);
}

const struct port_health *
health_monitor_port(const struct health_monitor *monitor, unsigned int number)
{
	return &monitor->ports[number].health;
}

int64_t
health_monitor_judged_ns(const struct health_monitor *monitor)
{
	return monitor->judged_ns;
}

void
health_monitor_visit_edges(const struct health_monitor *monitor, int64_t now_ns,
			   edge_record_sink *visit, void *context)
{
	FOR_EACH_EDGE(edge, &monitor->edges)
		if (!edge->last.probes && watched_edge_has_figures(edge, now_ns))
			visit(context, &edge->recent);
}

json_t *
health_monitor_list_ports(const struct health_monitor *monitor)
{
	json_t *ports = json_array();

	for (unsigned int i = 0; i < monitor->port_count; i++)
		json_array_append_new(ports,
				      fields_to_json(port_facts_fields, &monitor->ports[i].facts));
	return ports;
}

GBytes *
health_monitor_links(const struct health_monitor *monitor)
{
	g_autoptr(GPtrArray) packed = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
	struct link_status status = {monitor->stalled_ratio};
	GBytes *bytes;

	for (unsigned int i = 0; i < monitor->port_count; i++)
		*APPEND(status.ports, status.port_count) = monitor->ports[i].facts;
	FOR_EACH_EDGE(edge, &monitor->edges) {
		const struct edge_sighting *ends = &edge->last;
		unsigned int port = 0;

		while (port < monitor->port_count &&
		       strcmp(monitor->ports[port].facts.name, ends->port) != 0)
			port++;
		if (port == monitor->port_count || !ends->probes ||
		    !watched_edge_has_figures(edge, monitor->judged_ns))
			continue;
		g_ptr_array_add(packed, bytes = edge_figures_pack(&edge->figures));
		*APPEND(status.edges, status.edge_count) = (struct probed_edge){
			port, ends->peer,
			strcmp(ends->peer_port, ends->port) != 0 ? ends->peer_port : NULL,
			blob_of(bytes)};
	}
	bytes = fields_pack(link_status_fields, &status);
	fields_free(link_status_fields, &status);
	return bytes;
}
