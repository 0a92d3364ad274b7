/* SPDX-License-Identifier: BSD-3-Clause */
/* The `ports` of the telemetry. */
#include "sonded/dataplane/ports.h"

static const char *
proven_source(enum stamp_source source)
{
	return source != STAMP_NONE ? stamp_source_names[source] : NULL;
}

static void
describe_open_port(const struct daemon_port *port, json_t *description)
{
	const struct port_status *status = &port->status;
	json_t *counters = json_object(), *drops = json_object();

	for (int i = 0; i < PORT_COUNTERS; i++)
		json_object_set_new(counters, port_counter_names[i],
				    json_integer(port_count(port->polled.port, i)));
	for (int i = DROP_NONE + 1; i < PROBE_DROPS; i++)
		json_object_set_new(drops, probe_drop_names[i],
				    json_integer(engine_drops(port->polled.engine, i)));
	json_object_update_new(
		description,
		json_pack("{s{ss? ss?} si so* so* ss* so so}", "stamps", "tx",
			  proven_source(status->tx_stamps), "rx", proven_source(status->rx_stamps),
			  "paths", status->paths, "stamp_interval_ns",
			  status->stamp_interval_ns > 0 ? json_integer(status->stamp_interval_ns)
							: NULL,
			  "nic_clock_doubt_ns",
			  status->nic_clock_uncertainty_ns >= 0
				  ? json_integer(status->nic_clock_uncertainty_ns)
				  : NULL,
			  "note", status->note[0] != '\0' ? status->note : NULL, "counters",
			  counters, "drops", drops));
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

		if (daemon_port_is_open(port))
			describe_open_port(port, description);
		else
			json_object_set_new(description, "note", json_string(port->trouble.text));
		json_array_append_new(ports, description);
	}
	return ports;
}
