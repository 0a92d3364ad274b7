/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/udp/port.h"

void
udp_describe_flows(const struct port *port, struct port_flows *flows)
{
	const struct udp_port *udp = udp_port_of(port);

	flows->kind = FLOWS_UDP;
	flows->address = address_flow_end(&udp->interface.address).address;
	for (unsigned int path = 0; path < port->settings.paths; path++) {
		flows->udp_ports[path] = udp->senders[path].udp_port;
		flows->flow_labels[path] = udp->senders[path].flow_label;
	}
}

bool
udp_trace_send(struct port *port, const struct trace_packet *packet)
{
	struct udp_port *udp = udp_port_of(port);
	const struct udp_sender *sender = &udp->senders[packet->path];
	const struct trace_flow flow = {sender->fd, sender->udp_port, sender->flow_label,
					((const struct udp_route *)packet->route)->to};

	return trace_sockets_send(&udp->traces, &flow, packet);
}

unsigned int
udp_trace_collect(struct port *port, struct trace_answer *answers, unsigned int room)
{
	return trace_sockets_collect(&udp_port_of(port)->traces, answers, room);
}
