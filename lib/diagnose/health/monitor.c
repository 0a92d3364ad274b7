/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/health/monitor.h"

#include <glib.h>

#include "base/log.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/vector.h"
#include "diagnose/health/outage_watch.h"
#include "diagnose/health/port_verdict.h"
#include "diagnose/link_status.h"
#include "host/sysfs.h"

/* Just short of two ticks and of four. */
#define JUDGE_PERIOD_NS (450 * NS_PER_MS)
#define SHARE_PERIOD_NS (950 * NS_PER_MS)
/* A flapping port that stays out for longer is diagnosed as dead. */
#define DROP_LASTS_NS (10 * NS_PER_S)

struct health_monitor {
	struct health_settings settings;
	const struct health_actions *actions;
	void *context;
	int64_t judged_ns, shared_ns;
	double stalled_ratio; /* of the worst poll core that is overloaded; else 0 */
	bool under_load;
	struct edge_watch edges;
	struct port_flaps flaps;
	unsigned int port_count, core_count;
	struct watched_port {
		struct port_facts facts;
		unsigned int core;
		struct port_health judged; /* by the last seconds alone */
		struct port_health health; /* that, or degraded while it is flapping */
		bool flapping;
		bool link_failed; /* and it has not been healthy since */
		struct outage_watch outages;
		struct drop_watch drops;
		uint64_t drop_count;
		int64_t worked_ns; /* when it was last not out */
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
	port_flaps_free(&monitor->flaps);
	g_free(monitor);
}

void
health_monitor_set_port(struct health_monitor *monitor, unsigned int number,
			const struct port_facts *facts, unsigned int core)
{
	struct watched_port *port = &monitor->ports[number];

	if (strcmp(port->facts.name, facts->name) != 0)
		*port = (struct watched_port){.worked_ns = monitor->judged_ns};
	port->facts = *facts;
	drop_watch_see_link(&port->drops, facts->link == PORT_LINK_UP, facts->lost_link);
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
				{"node", json_string(monitor->settings.name)},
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
		log_warning("the poll core on CPU %d probes every %.2f us, and not every %.2f us: "
			    "raise --cadence, or add --cores",
			    core->cpu, (double)meter->achieved_cadence_ns / NS_PER_US,
			    (double)meter->cadence_ns / NS_PER_US);
	else if (core_meter_keeps_up(meter))
		log_info("the poll core on CPU %d keeps up again", core->cpu);
	journal(monitor, "core", core_meter_describe(meter, core->cpu, core->is_stalled));
}

static int64_t
hold_left_ns(const struct port_record *record, int64_t now_ns)
{
	return record != NULL ? flap_history_hold_left_ns(&record->history, now_ns) : 0;
}

static void
announce_health(struct health_monitor *monitor, const struct watched_port *port,
		const struct port_health *before)
{
	const struct port_health *health = &port->health;
	const char *name = port->facts.name;

	if (health->state == PORT_UNKNOWN)
		log_info("the health of port %s is unknown: %s", name, health->reason);
	else if (health->state != PORT_HEALTHY)
		log_warning("port %s is %s: %s", name, port_state_names[health->state],
			    health->reason);
	else if (before->since_ns != 0)
		log_info("port %s is healthy again", name);
	journal(monitor, "health",
		OBJECT({"port", text_or_null(name)},
		       {"state", json_string(port_state_names[health->state])},
		       {"previous", json_string(port_state_names[before->state])},
		       {"reason", text_or_null(health->reason)}));
}

static void
update_health(struct health_monitor *monitor, struct watched_port *port, int64_t now_ns)
{
	const struct port_record *record = port_flaps_find(&monitor->flaps, port->facts.name);
	const struct port_health before = port->health;
	struct port_health *health = &port->health;
	bool was_flapping = port->flapping;
	char text[FLAPPING_TEXT_SIZE];

	port->flapping = hold_left_ns(record, now_ns) > 0;
	health->state = port->judged.state;
	TEXT_COPY(health->reason, port->judged.reason);
	if (port->flapping && health->state != PORT_DOWN) {
		health->state = PORT_DEGRADED;
		port_record_describe(record, text);
		snprintf(health->reason, sizeof(health->reason), "flapping: %s", text);
	}
	if (health->state == before.state &&
	    (health->state != PORT_DEGRADED || port->flapping == was_flapping))
		return;
	health->since_ns = now_ns;
	if (before.state <= PORT_HEALTHY)
		health->unhealthy_since_ns = now_ns;
	announce_health(monitor, port, &before);
}

void
health_monitor_review_flaps(struct health_monitor *monitor, int64_t now_ns)
{
	for (unsigned int i = 0; i < monitor->port_count; i++)
		update_health(monitor, &monitor->ports[i], now_ns);
}

static void
count_drops(struct health_monitor *monitor, struct watched_port *port, int64_t now_ns)
{
	bool is_out = port->facts.link != PORT_LINK_UP || outage_watch_is_out(&port->outages);
	struct port_record *record = port_flaps_find(&monitor->flaps, port->facts.name);
	enum drop_sign sign = SIGN_PROBES;
	unsigned int drops = drop_watch_tick(&port->drops, is_out, &sign);

	if (!is_out)
		port->worked_ns = now_ns;
	else if (record != NULL)
		flap_history_still_out(&record->history, now_ns);
	if (drops == 0 || now_ns < monitor->settings.booted_ns)
		return;
	record = port_flaps_add(&monitor->flaps, port->facts.name);
	record->sign = sign;
	monitor->flaps.changed = true;
	for (port->drop_count += drops; drops > 0; drops--)
		flap_history_add_drop(&record->history, monitor->settings.flap_limits, now_ns);
}

static void
judge_ports(struct health_monitor *monitor, int64_t now_ns)
{
	const struct health_settings *settings = &monitor->settings;
	struct judged_port judged[PORTS_MAX];
	const struct judged_host host = {monitor->settings.name, monitor->stalled_ratio,
					 &monitor->edges, judged, monitor->port_count};

	for (unsigned int i = 0; i < monitor->port_count; i++)
		judged[i].facts = &monitor->ports[i].facts;
	if (ports_judge(&host, monitor->settings.limits, now_ns) < 0)
		return;
	for (unsigned int i = 0; i < monitor->port_count; i++) {
		struct watched_port *port = &monitor->ports[i];
		const struct port_verdict *verdict = &judged[i].verdict;

		settings->node_actions->set_condition(settings->node, i, verdict->first_hand,
						      judged[i].reach_percent);
		/* Under load only the link counts, but so does its return. */
		port->link_failed = verdict->first_hand ||
				    (port->link_failed && port->judged.state != PORT_HEALTHY);
		if (!monitor->under_load || port->link_failed)
			port_health_update(&port->judged, verdict, now_ns);
		if (!monitor->under_load &&
		    outage_watch_look(&port->outages, &monitor->edges, port->facts.name, now_ns))
			drop_watch_see_outage(&port->drops);
		update_health(monitor, port, now_ns);
	}
}

void
health_monitor_take_counters(struct health_monitor *monitor, unsigned int number,
			     const struct nic_sample *sample, int64_t now_ns)
{
	drop_watch_see_counters(&monitor->ports[number].drops, sample, now_ns);
}

struct port_flaps *
health_monitor_flaps(struct health_monitor *monitor)
{
	return &monitor->flaps;
}

void
health_monitor_tick(struct health_monitor *monitor, int64_t now_ns)
{
	const struct health_settings *settings = &monitor->settings;

	for (unsigned int i = 0; i < monitor->port_count; i++)
		count_drops(monitor, &monitor->ports[i], now_ns);
	if (now_ns - monitor->judged_ns < JUDGE_PERIOD_NS)
		return;
	monitor->judged_ns = now_ns;
	settings->node_actions->show_edges(settings->node, &monitor->edges, now_ns);

	monitor->stalled_ratio = 0;
	for (unsigned int i = 0; i < monitor->core_count; i++) {
		const struct core_meter *meter = monitor->cores[i].meter;

		judge_core(monitor, i, now_ns);
		if (meter->overloaded)
			monitor->stalled_ratio = MAX(monitor->stalled_ratio, meter->stalled_ratio);
	}
	settings->node_actions->set_stalled(settings->node, monitor->stalled_ratio);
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

json_t *
health_monitor_describe_port(const struct health_monitor *monitor, unsigned int number,
			     int64_t now_ns)
{
	const struct watched_port *port = &monitor->ports[number];
	const struct port_health *health = &port->health;
	int64_t left_ns = hold_left_ns(port_flaps_find(&monitor->flaps, port->facts.name), now_ns);

	return OBJECT({"health", json_string(port_state_names[health->state])},
		      {"health_reason", text_or_null(health->reason)},
		      {"unhealthy_for_ns", integer_if(health->state > PORT_HEALTHY,
						      now_ns - health->unhealthy_since_ns)},
		      {"flaps", json_integer(port->drop_count)},
		      {"flapping", json_boolean(port->flapping)},
		      {"hold_left_ns", integer_if(port->flapping, left_ns)});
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
	FOR_EACH(edge, monitor->edges.edges, monitor->edges.count)
		if (!edge->last.probes && watched_edge_has_figures(edge, now_ns))
			visit(context, &edge->recent);
}

/* With what the monitor has found. */
static struct port_facts
facts_of(const struct health_monitor *monitor, const struct watched_port *port)
{
	const struct port_record *record = port_flaps_find(&monitor->flaps, port->facts.name);
	struct port_facts facts = port->facts;

	facts.health = port->health.state;
	if (port->flapping && record != NULL &&
	    monitor->judged_ns - port->worked_ns < DROP_LASTS_NS) {
		port_record_describe(record, facts.flapping);
		facts.flaps_by_probes = record->sign == SIGN_PROBES;
	}
	return facts;
}

json_t *
health_monitor_list_ports(const struct health_monitor *monitor)
{
	json_t *ports = json_array();

	for (unsigned int i = 0; i < monitor->port_count; i++) {
		struct port_facts facts = facts_of(monitor, &monitor->ports[i]);

		json_array_append_new(ports, fields_to_json(port_facts_fields, &facts));
	}
	return ports;
}

GBytes *
health_monitor_links(const struct health_monitor *monitor)
{
	g_autoptr(GPtrArray) packed = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
	struct link_status status = {monitor->stalled_ratio};
	GBytes *bytes;

	for (unsigned int i = 0; i < monitor->port_count; i++)
		*APPEND(status.ports, status.port_count) = facts_of(monitor, &monitor->ports[i]);
	FOR_EACH(edge, monitor->edges.edges, monitor->edges.count) {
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
