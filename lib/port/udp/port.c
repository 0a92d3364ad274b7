/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/udp/port.h"

#include <unistd.h>

#include "host/nic_watch.h"

#define BUFFER_BYTES (2 << 20)
#define PACKET_COST_MAX_BYTES (32 << 10) /* of a socket's buffer, where pages are small */
#define PACING_PACKETS 64 /* the fewest by which the share of skipped stamps is judged */
#define STAMP_INTERVAL_LEAST_NS (25 * NS_PER_US)
#define STAMP_INTERVAL_MOST_NS (3200 * NS_PER_US)

/* Without privilege, as much as the system allows. */
static void
grow_buffer(int fd, int forced_name, int name)
{
	if (set_option(fd, SOL_SOCKET, forced_name, BUFFER_BYTES) != 0)
		set_option(fd, SOL_SOCKET, name, BUFFER_BYTES);
}

static int
open_listener(struct udp_port *udp, struct error *err)
{
	const int flags = SOF_TIMESTAMPING_RX_SOFTWARE | SOF_TIMESTAMPING_SOFTWARE |
			  SOF_TIMESTAMPING_RX_HARDWARE | SOF_TIMESTAMPING_RAW_HARDWARE;
	union socket_address bound = {0};
	socklen_t length = sizeof(bound);
	int buffer_bytes = 0;

	udp->listener =
		udp_interface_socket(&udp->interface, udp->port.settings.spec.udp_port, err);
	if (udp->listener < 0)
		return udp->listener;
	/* Not the senders: a wake-up would come between a packet's stamp and its departure. */
	udp->port.wait_fd = udp->listener;
	grow_buffer(udp->listener, SO_RCVBUFFORCE, SO_RCVBUF);
	if (set_option(udp->listener, SOL_SOCKET, SO_TIMESTAMPING, flags) != 0 ||
	    set_option(udp->listener, SOL_SOCKET, SO_RXQ_OVFL, 1) != 0 ||
	    getsockname(udp->listener, &bound.any, &length) != 0)
		return error_errno(err, errno, "cannot ask for receive stamps");
	if (udp->interface.address.kind == ADDRESS_UDP4)
		set_option(udp->listener, IPPROTO_IP, IP_RECVTTL, 1);
	else
		set_option(udp->listener, IPPROTO_IPV6, IPV6_RECVHOPLIMIT, 1);
	udp->interface.address.udp_port = bound.v4.sin_port; /* where IPv6 has it too */
	getsockopt(udp->listener, SOL_SOCKET, SO_RCVBUF, &buffer_bytes, &(socklen_t){sizeof(int)});
	udp->capacity = buffer_bytes / MAX(2 * getpagesize(), PACKET_COST_MAX_BYTES);
	return 0;
}

/* Some routers hash the label and not the ports, so each path has its own, which traces repeat. */
static void
name_flow(const struct udp_port *udp, struct udp_sender *sender)
{
	union socket_address bound = {0};

	getsockname(sender->fd, &bound.any, &(socklen_t){sizeof(bound)});
	sender->udp_port = ntohs(bound.v4.sin_port);

	/* Scrambled, lest a hash cancel it against the port. Leases are for labels of 19 bits. */
	uint32_t label = sender->udp_port * UINT32_C(0x9e3779b1) >> (32 - 19);

	if (udp->interface.address.kind == ADDRESS_UDP6 &&
	    udp_socket_take_label(&udp->interface, sender->fd, label))
		sender->flow_label = label;
}

static int
open_sender(struct udp_port *udp, struct udp_sender *sender, struct error *err)
{
	/*
	 * Each send names its peer. Connected to its own port's listener, which sends nothing, the
	 * socket gets no stray datagrams to use up the room for stamps, and no ICMP error about a
	 * dead peer to fail a send to a live one.
	 */
	union socket_address self = udp_interface_reach(&udp->interface, &udp->interface.address);
	int priority = (int)udp->port.settings.spec.service_level;
	int traffic_class = (int)udp->port.settings.spec.traffic_class;
	bool failed;

	sender->fd = udp_interface_socket(&udp->interface, 0, err);
	if (sender->fd < 0)
		return sender->fd;
	grow_buffer(sender->fd, SO_SNDBUFFORCE, SO_SNDBUF);
	grow_buffer(sender->fd, SO_RCVBUFFORCE, SO_RCVBUF);
	/*
	 * A fragmented probe would be stamped at one fragment and received at another. Without
	 * RECVERR, a send succeeds though the interface's queue is full and drops the packet.
	 */
	if (udp->interface.address.kind == ADDRESS_UDP4)
		failed = set_option(sender->fd, IPPROTO_IP, IP_TOS, traffic_class) ||
			 set_option(sender->fd, IPPROTO_IP, IP_RECVERR, 1) ||
			 set_option(sender->fd, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE);
	else
		failed = set_option(sender->fd, IPPROTO_IPV6, IPV6_TCLASS, traffic_class) ||
			 set_option(sender->fd, IPPROTO_IPV6, IPV6_RECVERR, 1) ||
			 set_option(sender->fd, IPPROTO_IPV6, IPV6_MTU_DISCOVER,
				    IPV6_PMTUDISC_PROBE);
	name_flow(udp, sender);
	if (failed || udp_socket_set_hop_limit(&udp->interface, sender->fd, PROBE_HOP_LIMIT) != 0 ||
	    connect(sender->fd, &self.any, sizeof(self)) != 0 ||
	    set_option(sender->fd, SOL_SOCKET, SO_TIMESTAMPING, UDP_SENDER_FLAGS) != 0)
		return error_errno(err, errno, "cannot set up a socket");
	if (priority > 0 && set_option(sender->fd, SOL_SOCKET, SO_PRIORITY, priority) != 0)
		return error_set(
			err, EPERM,
			"service level %d needs CAP_NET_ADMIN; grant that, or stay under 7",
			priority);
	return 0;
}

static void
prepare_burst(struct udp_burst *burst, uint8_t (*payloads)[UDP_PAYLOAD_MAX])
{
	for (unsigned int i = 0; i < PACKET_BURST; i++) {
		if (payloads != NULL)
			burst->buffers[i] = (struct iovec){payloads[i], UDP_PAYLOAD_MAX};
		burst->messages[i].msg_hdr = (struct msghdr){
			.msg_iov = &burst->buffers[i],
			.msg_iovlen = payloads != NULL,
			.msg_control = burst->control[i],
			.msg_controllen = sizeof(burst->control[i]),
		};
	}
}

static int
udp_check(struct port *port, struct port_status *status, struct error *err)
{
	struct udp_port *udp = udp_port_of(port);
	const char *lack = udp->nic.lack;
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	bool has_event = udp->events_fd >= 0 && link_events_take(udp->events_fd);
	bool changed = udp->events_fd < 0 || has_event;
	uint64_t lost = counter_read(&port->counters[PORT_TX_STAMP_MISSING]) +
			counter_read(&port->counters[PORT_RX_STAMP_MISSING]);
	int rc = 0;

	/* A change in the NIC's stamping raises no event, but lost stamps hint at one. */
	changed |= udp->nic.correlator != NULL && lost != udp->stamps_lost;
	udp->stamps_lost = lost;
	if (changed || now_ns >= udp->recheck_ns) {
		rc = udp_interface_check(&udp->interface, udp->listener, &udp->link_up, err);
		if (rc == 0 && has_event)
			rc = udp_interface_check_address(&udp->interface, err);
		if (rc == 0)
			rc = udp_nic_check(&udp->nic, &udp->interface, udp->listener, err);
		udp->drops_own_packets = udp_interface_drops_own_packets(&udp->interface);
		udp->mtu_payload_bytes =
			udp_interface_payload_bytes(&udp->interface, udp->listener);
		udp->recheck_ns = rc == 0 ? now_ns + PORT_RECHECK_NS : 0;
	}
	if (lack[0] == '\0')
		lack = "the NIC offers stamps, but gave none that fit its clock; see `ethtool -T`";
	if (rc == 0)
		rc = stamp_trial_report(&udp->tx, &udp->rx, &port->settings.spec, lack, status,
					err);
	if (rc != 0)
		return rc;

	/* A NIC with one transmit latch passes over a packet that follows another too closely. */
	uint64_t packets = counter_read(&port->counters[PORT_TX_PACKETS]) - udp->paced_packets;
	uint64_t skipped = counter_read(&udp->skipped) - udp->paced_skipped;

	if (packets >= PACING_PACKETS) {
		udp->paced_packets += packets;
		udp->paced_skipped += skipped;
		if (skipped * 10 > packets)
			udp->stamp_interval_ns =
				CLAMPED(2 * udp->stamp_interval_ns, STAMP_INTERVAL_LEAST_NS,
					STAMP_INTERVAL_MOST_NS);
	}

	enum stamp_source worse = MIN(status->tx_stamps, status->rx_stamps);

	status->address = port_address_from(&udp->interface.address);
	status->kernel_has_address = true;
	status->link_up = udp->link_up;
	status->drops_own_packets = udp->drops_own_packets;
	status->paths = port->settings.paths;
	status->large_bytes = MIN(port->settings.large_bytes, udp->mtu_payload_bytes);
	status->stamp_interval_ns = status->tx_stamps == STAMP_NIC ? udp->stamp_interval_ns : 0;
	if (MAX(status->tx_stamps, status->rx_stamps) == STAMP_NIC)
		status->nic_clock_uncertainty_ns = correlator_uncertainty_ns(udp->nic.correlator);
	if (udp->nic.phc_index >= 0 && worse != STAMP_NONE && worse != STAMP_NIC)
		snprintf(status->note, sizeof(status->note), "%s", lack);
	return 0;
}

static int
udp_route_open(struct port *port, const struct address *peer, struct route **route,
	       struct error *err)
{
	struct udp_port *udp = udp_port_of(port);

	if (peer->kind != ADDRESS_UDP4 && peer->kind != ADDRESS_UDP6)
		return error_set(err, EPROTONOSUPPORT,
				 "it cannot reach a verbs port; give the rail one transport");
	if (peer->kind != udp->interface.address.kind)
		return error_set(err, EAFNOSUPPORT,
				 "it and its peer differ in IP version; choose with address=");
	for (struct udp_route *spare = udp->routes; spare < udp->routes + UDP_ROUTES_MAX; spare++) {
		if (spare->in_use)
			continue;
		spare->in_use = true;
		spare->unanswered = 0;
		spare->to = udp_interface_reach(&udp->interface, peer);
		*route = (struct route *)spare;
		return 0;
	}
	return error_set(err, ENOSPC, "it has %d peers already", UDP_ROUTES_MAX);
}

static void
udp_route_close(struct port *port UNUSED, struct route *route)
{
	((struct udp_route *)route)->in_use = false;
}

static void
udp_close(struct port *port)
{
	struct udp_port *udp = udp_port_of(port);

	for (unsigned int path = 0; path < PATHS_MAX; path++)
		if (udp->senders[path].fd >= 0)
			close(udp->senders[path].fd);
	if (udp->listener >= 0)
		close(udp->listener);
	if (udp->events_fd >= 0)
		close(udp->events_fd);
	trace_sockets_close(&udp->traces);
	udp_nic_close(&udp->nic);
	correlator_destroy(udp->wall);
}

static int
udp_open(struct port *port, struct error *err)
{
	const struct port_settings *settings = &port->settings;
	struct udp_port *udp = udp_port_of(port);
	int rc;

	udp->listener = -1;
	udp->traces = (struct trace_sockets){&udp->interface, &settings->spec};
	udp->events_fd = link_events_open(false);
	for (unsigned int path = 0; path < PATHS_MAX; path++)
		udp->senders[path].fd = -1;
	if (settings->spec.vlan != 0 || settings->spec.gateway[0] != '\0')
		return error_set(err, EINVAL,
				 "a udp port takes its VLAN and routes from the kernel: leave out "
				 "vlan and gateway, and name the VLAN's interface");
	prepare_burst(&udp->arrivals, udp->payloads);
	prepare_burst(&udp->reports, NULL);
	rc = udp_interface_find(settings, &udp->interface, err);
	if (rc == 0)
		rc = open_listener(udp, err);
	for (unsigned int path = 0; rc == 0 && path < settings->paths; path++)
		rc = open_sender(udp, &udp->senders[path], err);
	if (rc < 0)
		return rc;

	rc = correlator_create(&correlator_wall, &settings->clock, 0, &udp->wall);
	if (rc != 0)
		return error_errno(err, -rc, "cannot follow the wall clock");
	udp_nic_open(&udp->nic, &udp->interface, udp->listener, settings);
	udp->tx.claimed = udp->nic.tx ? STAMP_NIC : STAMP_KERNEL;
	udp->rx.claimed = udp->nic.rx ? STAMP_NIC : STAMP_KERNEL;
	if (settings->spec.stamps > MIN(udp->tx.claimed, udp->rx.claimed))
		return error_set(err, ENOTSUP,
				 "nic stamps are demanded, but %s; or accept the kernel's with "
				 "--stamps kernel",
				 udp->nic.lack);
	return 0;
}

const struct port_ops udp_port_ops = {
	.bytes = sizeof(struct udp_port),
	.open = udp_open,
	.close = udp_close,
	.check = udp_check,
	.route_open = udp_route_open,
	.route_close = udp_route_close,
	.send = udp_send,
	.collect_stamps = udp_collect_stamps,
	.receive = udp_receive,
	.prepare_wait = udp_prepare_wait,
	.finish_wait = udp_finish_wait,
	.describe_flows = udp_describe_flows,
	.trace_send = udp_trace_send,
	.trace_collect = udp_trace_collect,
};
