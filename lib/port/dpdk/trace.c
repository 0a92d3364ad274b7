/* SPDX-License-Identifier: BSD-3-Clause */
#include <netinet/ip_icmp.h>
#include <unistd.h>

#include "port/dpdk/port.h"

#define BACKLOG 256
#define ICMP_FILTER 1 /* from linux/icmp.h, which clashes with the C library's headers */
#define ICMP_BYTES_MAX 1500

int
dpdk_traces_open(struct dpdk_traces *traces, struct error *err)
{
	traces->frames = ring_create(BACKLOG, sizeof(struct trace_frame));
	traces->answers = ring_create(BACKLOG, sizeof(struct time_exceeded));
	return traces->frames != NULL && traces->answers != NULL ? 0 : error_no_memory(err);
}

void
dpdk_traces_close(struct dpdk_traces *traces)
{
	if (traces->icmp_fd >= 0)
		close(traces->icmp_fd);
	ring_destroy(traces->frames);
	ring_destroy(traces->answers);
}

void
dpdk_describe_flows(const struct port *port, struct port_flows *flows)
{
	const struct dpdk_network *network = &dpdk_port_of(port)->network;

	flows->kind = FLOWS_UDP;
	flows->address = mapped_ipv4(&network->self.ip);
	for (unsigned int path = 0; path < port->settings.paths; path++)
		flows->udp_ports[path] = ntohs(network->source_ports[path]);
}

/* It takes CAP_NET_RAW, as does every driver that shares an interface. */
static int
open_icmp_socket(in_addr_t ip)
{
	const struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr = {ip}};
	const uint32_t unwanted = ~(UINT32_C(1) << ICMP_TIME_EXCEEDED);
	int fd = socket(AF_INET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, IPPROTO_ICMP);

	if (fd < 0 || (setsockopt(fd, SOL_RAW, ICMP_FILTER, &unwanted, sizeof(unwanted)) == 0 &&
		       bind(fd, (const struct sockaddr *)&own, sizeof(own)) == 0))
		return fd;
	close(fd);
	return -1;
}

bool
dpdk_trace_send(struct port *port, const struct trace_packet *packet)
{
	struct dpdk_port *dpdk = dpdk_port_of(port);
	const struct dpdk_route *route = (const struct dpdk_route *)packet->route;
	uint64_t mac = route->next_hop_mac;
	uint8_t payload[TRACE_PAYLOAD_BYTES];
	const struct frame_datagram datagram = {payload, sizeof(payload),
						dpdk->network.source_ports[packet->path]};
	struct trace_frame frame = {0};

	if (dpdk->network.resolution == RESOLVE_BY_KERNEL && dpdk->traces.icmp_fd < 0)
		dpdk->traces.icmp_fd = open_icmp_socket(dpdk->network.self.ip);
	if (mac == 0 || dpdk->link_down)
		return false;
	trace_payload_write(payload, packet->token);
	frame.length =
		frame_write(frame.bytes, &route->template, (const struct mac *)&mac, &datagram);
	frame_set_hop_limit(frame.bytes, &route->template, packet->hop_limit);
	if (!ring_push(dpdk->traces.frames, &frame))
		return false;
	dpdk->has_chores = true;
	return true;
}

/* Returns 1 for an answer, 0 for anything else, and -1 if nothing is left. */
static int
take_next(struct dpdk_port *dpdk, struct time_exceeded *read)
{
	uint8_t packet[ICMP_BYTES_MAX];
	ssize_t bytes;

	if (ring_pop(dpdk->traces.answers, read))
		return 1;
	if (dpdk->traces.icmp_fd < 0 ||
	    (bytes = recv(dpdk->traces.icmp_fd, packet, sizeof(packet), 0)) < 0)
		return -1;
	return time_exceeded_read(packet, bytes, dpdk->network.self.ip, read);
}

unsigned int
dpdk_trace_collect(struct port *port, struct trace_answer *answers, unsigned int room)
{
	struct dpdk_port *dpdk = dpdk_port_of(port);
	struct time_exceeded read;
	unsigned int count = 0;

	for (int i = 0; i < BACKLOG && count < room; i++) {
		int found = take_next(dpdk, &read);

		if (found < 0)
			break;
		for (unsigned int path = 0; found > 0 && path < port->settings.paths; path++) {
			if (ntohs(dpdk->network.source_ports[path]) != read.from_udp_port)
				continue;
			read.answer.path = path;
			answers[count++] = read.answer;
			break;
		}
	}
	return count;
}
