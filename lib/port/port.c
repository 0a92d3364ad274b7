/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/port.h"

#include <glib.h>

#include "port/port_driver.h"
#include "port/trace/packet.h"

const char *const port_counter_names[PORT_COUNTERS] = {
	[PORT_TX_PACKETS] = "tx_packets",
	[PORT_RX_PACKETS] = "rx_packets",
	[PORT_TX_REFUSED] = "tx_refused",
	[PORT_TX_NO_NEIGHBOUR] = "tx_no_neighbour",
	[PORT_TX_STAMP_MISSING] = "tx_stamp_missing",
	[PORT_TX_STAMP_STALE] = "tx_stamp_stale",
	[PORT_RX_STAMP_MISSING] = "rx_stamp_missing",
	[PORT_STAMP_ACROSS_STEP] = "stamp_across_step",
	[PORT_RX_OVERFLOW] = "rx_overflow",
	[PORT_RX_NOT_OURS] = "rx_not_ours",
	[PORT_RX_TRUNCATED] = "rx_truncated",
	[PORT_RX_BAD_HEADER] = "rx_bad_header",
	[PORT_RX_BAD_CHECKSUM] = "rx_bad_checksum",
	[PORT_RX_FRAGMENT] = "rx_fragment",
};

void
port_library_plan(const struct port_spec *spec)
{
	if (spec->transport == TRANSPORT_DPDK)
		dpdk_library_plan(spec);
}

static int
name_failure(const struct port_spec *spec, int rc, struct error *err)
{
	return rc < 0 ? error_set(err, -rc, "%s: %s", spec->name, err->text) : 0;
}

int
port_open(const struct port_settings *settings, struct port **opened, struct error *err)
{
	static const struct port_ops *const transports[] = {
		[TRANSPORT_DPDK] = &dpdk_port_ops,
		[TRANSPORT_VERBS] = &verbs_port_ops,
		[TRANSPORT_UDP] = &udp_port_ops,
	};
	const struct port_ops *ops = transports[settings->spec.transport];
	struct port *port = g_malloc0(ops->bytes);
	int rc;

	*port = (struct port){.ops = ops, .settings = *settings, .wait_fd = -1};
	rc = ops->open(port, err);
	if (rc < 0)
		port_close(port);
	else
		*opened = port;
	return name_failure(&settings->spec, rc, err);
}

void
port_close(struct port *port)
{
	if (port != NULL)
		port->ops->close(port);
	g_free(port);
}

void
port_library_close(void)
{
	dpdk_library_close();
}

int
port_check(struct port *port, struct port_status *status, struct error *err)
{
	*status = (struct port_status){.nic_clock_uncertainty_ns = -1};
	return name_failure(&port->settings.spec, port->ops->check(port, status, err), err);
}

int
port_route_open(struct port *port, const struct port_address *peer, struct route **route,
		struct error *err)
{
	struct address inside;

	memcpy(&inside, peer, sizeof(inside));
	return name_failure(&port->settings.spec, port->ops->route_open(port, &inside, route, err),
			    err);
}

void
port_route_close(struct port *port, struct route *route)
{
	port->ops->route_close(port, route);
}

int
port_wait_fd(const struct port *port)
{
	return port->wait_fd;
}

uint8_t *const *
port_send_buffers(const struct port *port)
{
	return port->send_buffers;
}

uint64_t
port_count(const struct port *port, enum port_counter counter)
{
	return counter_read(&port->counters[counter]);
}

uint32_t
port_send(struct port *port, const struct packet_out *packets, unsigned int count)
{
	return port->ops->send(port, packets, count);
}

unsigned int
port_collect_stamps(struct port *port, struct packet_sent sent[PACKET_BURST])
{
	return port->ops->collect_stamps(port, sent);
}

unsigned int
port_receive(struct port *port, struct packet_in packets[PACKET_BURST])
{
	return port->ops->receive(port, packets);
}

bool
port_has_backlog(const struct port *port)
{
	return port->has_backlog;
}

int64_t
port_prepare_wait(struct port *port)
{
	return port->ops->prepare_wait(port);
}

void
port_finish_wait(struct port *port, bool ready)
{
	if (port->ops->finish_wait != NULL)
		port->ops->finish_wait(port, ready);
}

void
port_describe_flows(const struct port *port, struct port_flows *flows)
{
	*flows = (struct port_flows){0};
	port->ops->describe_flows(port, flows);
}

struct flow_end
address_flow_end(const struct address *address)
{
	struct flow_end end = {.udp_port = address->kind == ADDRESS_ROCE
						   ? ROCE_UDP_PORT
						   : ntohs(address->udp_port)};

	if (address->kind == ADDRESS_UDP4)
		end.address = mapped_ipv4(address->ip);
	else
		memcpy(&end.address, address->ip, sizeof(end.address));
	return end;
}

struct flow_end
port_address_flow_end(const struct port_address *peer)
{
	struct address inside;

	memcpy(&inside, peer, sizeof(inside));
	return address_flow_end(&inside);
}

bool
port_trace_send(struct port *port, const struct trace_packet *packet)
{
	return port->ops->trace_send(port, packet);
}

unsigned int
port_trace_collect(struct port *port, struct trace_answer *answers, unsigned int room)
{
	return port->ops->trace_collect(port, answers, room);
}
