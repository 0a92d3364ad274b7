/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/trace/sockets.h"

#include <linux/errqueue.h>
#include <linux/filter.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <poll.h>
#include <unistd.h>

#include "port/trace/packet.h"

#define QUOTED_BYTES_MAX 64
#define ERRORS_PER_VISIT 64 /* of one socket, so that a flood cannot hold the caller */

static bool
is_ipv4(const struct trace_sockets *sockets)
{
	return sockets->interface->address.kind == ADDRESS_UDP4;
}

static int
open_socket(const struct trace_sockets *sockets, const struct trace_flow *flow)
{
	/* Stray datagrams would take the room of errors, which pass no filter. */
	struct sock_filter discard = BPF_STMT(BPF_RET | BPF_K, 0);
	const struct sock_fprog filter = {.len = 1, .filter = &discard};
	int fd = udp_interface_twin(sockets->interface, flow->holder_fd, flow->udp_port);
	int traffic_class = (int)sockets->spec->traffic_class;
	bool failed;

	if (fd < 0)
		return fd;
	/* "Too big" about the probes comes here too. This socket leaves the path MTU alone. */
	if (is_ipv4(sockets))
		failed = set_option(fd, IPPROTO_IP, IP_TOS, traffic_class) ||
			 set_option(fd, IPPROTO_IP, IP_RECVERR, 1) ||
			 set_option(fd, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_INTERFACE);
	else
		failed = set_option(fd, IPPROTO_IPV6, IPV6_TCLASS, traffic_class) ||
			 set_option(fd, IPPROTO_IPV6, IPV6_RECVERR, 1) ||
			 set_option(fd, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_INTERFACE) ||
			 !udp_socket_take_label(sockets->interface, fd, flow->flow_label);
	if (failed || setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) != 0) {
		close(fd);
		return -1;
	}
	/* Refused from 7 on without privilege. It picks a queue, and no route. */
	if (sockets->spec->service_level > 0)
		set_option(fd, SOL_SOCKET, SO_PRIORITY, (int)sockets->spec->service_level);
	return fd;
}

bool
trace_sockets_send(struct trace_sockets *sockets, const struct trace_flow *flow,
		   const struct trace_packet *packet)
{
	struct trace_socket *socket = &sockets->paths[packet->path];
	union socket_address to = flow->to;
	uint8_t payload[TRACE_PAYLOAD_BYTES];
	struct iovec parts[] = {{(void *)flow->header, sockets->header_bytes},
				{payload, sizeof(payload)}};
	const struct msghdr message = {&to, sizeof(to), parts, ARRAY_SIZE(parts)};

	if (!socket->is_open)
		socket->fd = open_socket(sockets, flow);
	socket->is_open = socket->fd >= 0;
	if (!socket->is_open ||
	    udp_socket_set_hop_limit(sockets->interface, socket->fd, packet->hop_limit) != 0)
		return false;
	if (!is_ipv4(sockets))
		to.v6.sin6_flowinfo = htonl(flow->flow_label);
	trace_payload_write(payload, packet->token);
	/* An error that has come since the last send fails one send. */
	for (int tries = 0; tries < 2; tries++)
		if (sendmsg(socket->fd, &message, MSG_DONTWAIT) >= 0)
			return true;
	return false;
}

static struct in6_addr
address_of(const union socket_address *address)
{
	return address->any.sa_family == AF_INET ? mapped_ipv4(&address->v4.sin_addr)
						 : address->v6.sin6_addr;
}

static bool
is_time_exceeded(const struct sock_extended_err *error)
{
	if (error->ee_origin == SO_EE_ORIGIN_ICMP)
		return error->ee_type == ICMP_TIME_EXCEEDED && error->ee_code == ICMP_EXC_TTL;
	return error->ee_origin == SO_EE_ORIGIN_ICMP6 && error->ee_type == ICMP6_TIME_EXCEEDED &&
	       error->ee_code == ICMP6_TIME_EXCEED_TRANSIT;
}

/* Returns 1 for an answer, 0 for any other error, and -1 if none is left. */
static int
take_error(int fd, size_t header_bytes, struct trace_answer *answer)
{
	struct {
		struct sock_extended_err error;
		union socket_address router;
	} report = {0};
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(report))];
	uint8_t quoted[QUOTED_BYTES_MAX];
	struct iovec buffer = {quoted, sizeof(quoted)};
	union socket_address to = {0};
	struct msghdr message = {&to, sizeof(to), &buffer, 1, control, sizeof(control)};
	ssize_t bytes = recvmsg(fd, &message, MSG_ERRQUEUE | MSG_DONTWAIT);
	const struct cmsghdr *item = CMSG_FIRSTHDR(&message);

	if (bytes < 0)
		return -1;
	if (item != NULL)
		memcpy(&report, CMSG_DATA(item), MIN(item->cmsg_len - CMSG_LEN(0), sizeof(report)));
	*answer = (struct trace_answer){address_of(&report.router),
					{address_of(&to), ntohs(to.v4.sin_port)}};
	header_bytes = MIN(header_bytes, (size_t)bytes);
	return is_time_exceeded(&report.error) &&
	       trace_payload_read(quoted + header_bytes, bytes - header_bytes, &answer->token);
}

unsigned int
trace_sockets_collect(struct trace_sockets *sockets, struct trace_answer *answers,
		      unsigned int room)
{
	struct pollfd waits[PATHS_MAX];
	unsigned int count = 0;
	bool any_open = false;

	for (unsigned int path = 0; path < PATHS_MAX; path++) {
		const struct trace_socket *socket = &sockets->paths[path];

		waits[path] = (struct pollfd){.fd = socket->is_open ? socket->fd : -1};
		any_open |= socket->is_open;
	}
	if (!any_open || poll(waits, PATHS_MAX, 0) <= 0)
		return 0;
	for (unsigned int path = 0; path < PATHS_MAX; path++) {
		for (int i = 0; waits[path].revents != 0 && i < ERRORS_PER_VISIT && count < room;
		     i++) {
			int found =
				take_error(waits[path].fd, sockets->header_bytes, &answers[count]);

			if (found < 0)
				break;
			answers[count].path = path;
			count += found;
		}
	}
	return count;
}

void
trace_sockets_close(struct trace_sockets *sockets)
{
	for (unsigned int path = 0; path < PATHS_MAX; path++)
		if (sockets->paths[path].is_open)
			close(sockets->paths[path].fd);
}
