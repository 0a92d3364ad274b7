/* SPDX-License-Identifier: BSD-3-Clause */
/* The `ports` of the telemetry. */
#include "base/phrase.h"
#include "sonded/dataplane/ports.h"

static json_t *
proven_source(enum stamp_source source)
{
	return text_or_null(source != STAMP_NONE ? stamp_source_names[source] : NULL);
}

static json_t *
describe_open_port(const struct daemon_port *port)
{
	const struct port_status *status = &port->status;
	int64_t interval_ns = status->stamp_interval_ns,
		uncertainty_ns = status->nic_clock_uncertainty_ns;
	json_t *counters = json_object(), *drops = json_object();

	for (int i = 0; i < PORT_COUNTERS; i++)
		json_object_set_new(counters, port_counter_names[i],
				    json_integer(port_count(port->polled.port, i)));
	for (int i = DROP_NONE + 1; i < PROBE_DROPS; i++)
		json_object_set_new(drops, probe_drop_names[i],
				    json_integer(engine_drops(port->polled.engine, i)));
	return OBJECT(
		{"stamps", OBJECT({"tx", proven_source(status->tx_stamps)},
				  {"rx", proven_source(status->rx_stamps)})},
		{"paths", json_integer(status->paths)},
		{"stamp_interval_ns", interval_ns > 0 ? json_integer(interval_ns) : NULL},
		{"nic_clock_doubt_ns", uncertainty_ns >= 0 ? json_integer(uncertainty_ns) : NULL},
		{"note", status->note[0] != '\0' ? phrase("%s", status->note) : NULL},
		{"counters", counters}, {"drops", drops});
}

json_t *
ports_describe(const struct dataplane *plane)
{
	json_t *ports = json_array();

	for (unsigned int i = 0; i < plane->port_count; i++) {
		const struct daemon_port *port = &plane->ports[i];
		const char *state = !daemon_port_is_open(port) ? "down"
				    : port->status.link_up     ? "up"
							       : "no_link";
		json_t *description = json_pack("{ss ss ss si sI}", "port", port->spec.name, "rail",
						port->spec.rail, "state", state, "cpu",
						plane->cores[port->core].settings.cpu, "reopenings",
						(json_int_t)port->reopenings);

		json_array_append_new(ports, description);
		if (daemon_port_is_open(port))
			json_object_update_new(description, describe_open_port(port));
		else
			json_object_set_new(description, "note", json_string(port->trouble.text));
	}
	return ports;
}
