/* SPDX-License-Identifier: BSD-3-Clause */
/* The end that receives listens, until its peer has shown the secret on each stream. */
#include <glib.h>
#include <ifaddrs.h>
#include <linux/tcp.h>
#include <poll.h>
#include <sodium.h>
#include <unistd.h>

#include "base/nanotime.h"
#include "port/transfer/carrier.h"
#include "port/udp/interface.h"

#define CHUNK_BYTES (256 << 10)
#define NAP_MS 5
#define BACKLOG 128
#define DEFER_ACCEPT_S 10

struct tcp_transfer {
	struct transfer transfer;
	struct udp_interface interface;
	int listener, fds[TRANSFER_STREAMS_MAX];
};

static char zeroes[CHUNK_BYTES];

static struct tcp_transfer *
tcp_of(const struct transfer *transfer)
{
	return CONTAINER_OF(transfer, struct tcp_transfer, transfer);
}

static void
close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static bool
has_ip(const struct sockaddr *from, const struct address *address)
{
	const union socket_address *given = (const union socket_address *)from;

	if (address->kind == ADDRESS_UDP4)
		return from->sa_family == AF_INET &&
		       memcmp(&given->v4.sin_addr, address->ip, sizeof(struct in_addr)) == 0;
	return from->sa_family == AF_INET6 &&
	       memcmp(&given->v6.sin6_addr, address->ip, sizeof(struct in6_addr)) == 0;
}

/* A `dpdk` port names no interface, so there it is the one that has the port's address. */
static int
find_interface(struct tcp_transfer *tcp, struct error *err)
{
	const struct port_spec *spec = &tcp->transfer.settings.spec;
	struct udp_interface *interface = &tcp->interface;
	struct ifaddrs *list;

	interface->address = tcp->transfer.own.address;
	if (spec->transport == TRANSPORT_UDP) {
		interface->index = if_nametoindex(spec->device);
	} else if (getifaddrs(&list) == 0) {
		for (const struct ifaddrs *entry = list; entry != NULL; entry = entry->ifa_next)
			if (entry->ifa_addr != NULL && has_ip(entry->ifa_addr, &interface->address))
				interface->index = if_nametoindex(entry->ifa_name);
		freeifaddrs(list);
	}
	if (if_indextoname(interface->index, interface->name) == NULL)
		return error_set(err, EOPNOTSUPP,
				 "TCP needs a kernel interface with the port's address, and there "
				 "is none; test the NIC as a udp or verbs port");
	return 0;
}

/* Bound to the port's interface and address, so that the load takes the way of the probes. */
static int
open_socket(const struct tcp_transfer *tcp, struct error *err)
{
	struct address own = tcp->interface.address;
	int traffic_class = (int)tcp->transfer.settings.spec.traffic_class;

	own.udp_port = 0;

	union socket_address address = udp_interface_reach(&tcp->interface, &own);
	int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	bool v4 = own.kind == ADDRESS_UDP4;

	/* Without lingering, what is still unsent at the end does not leak into the next round. */
	if (fd >= 0 &&
	    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1}, sizeof(struct linger)) ==
		    0 &&
	    setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, tcp->interface.name, IF_NAMESIZE) == 0 &&
	    set_option(fd, v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? IP_TOS : IPV6_TCLASS,
		       traffic_class) == 0 &&
	    bind(fd, &address.any, sizeof(address)) == 0)
		return fd;

	int rc = error_errno(err, errno, "cannot open a TCP socket on %s", tcp->interface.name);

	close_fd(&fd);
	return rc;
}

static int
tcp_open(struct transfer *transfer, struct error *err)
{
	struct tcp_transfer *tcp = tcp_of(transfer);
	union socket_address bound = {0};
	int rc;

	tcp->listener = -1;
	memset(tcp->fds, -1, sizeof(tcp->fds));
	rc = find_interface(tcp, err);
	if (rc < 0 || transfer->settings.sends)
		return rc;
	tcp->listener = open_socket(tcp, err);
	if (tcp->listener < 0)
		return tcp->listener;
	/* A caller that says nothing never gets as far as accept(2), so it holds nobody up. */
	if (set_option(tcp->listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, DEFER_ACCEPT_S) != 0 ||
	    listen(tcp->listener, BACKLOG) != 0 ||
	    getsockname(tcp->listener, &bound.any, &(socklen_t){sizeof(bound)}) != 0)
		return error_errno(err, errno, "cannot listen on %s", tcp->interface.name);
	transfer->own.address.udp_port = bound.v4.sin_port; /* where sin6_port is, too */
	randombytes_buf(transfer->own.secret, sizeof(transfer->own.secret));
	return 0;
}

static bool
nap(int fd, short events)
{
	return poll(&(struct pollfd){fd, events}, 1, NAP_MS) > 0;
}

static int
call(struct stream *stream, int *fd)
{
	const struct transfer *transfer = stream->transfer;
	const struct tcp_transfer *tcp = tcp_of(transfer);
	const struct contact *peer = &transfer->peer;
	union socket_address to = udp_interface_reach(&tcp->interface, &peer->address);
	int code = 0;

	*fd = open_socket(tcp, &stream->err);
	if (*fd < 0)
		return *fd;
	if (connect(*fd, &to.any, sizeof(to)) != 0 && errno != EINPROGRESS)
		code = errno;
	while (code == 0 && !nap(*fd, POLLOUT))
		code = transfer_step_is_over(transfer) ? ETIMEDOUT : 0;
	if (code == 0 && send(*fd, peer->secret, sizeof(peer->secret), MSG_NOSIGNAL) < 0)
		code = errno;
	return code == 0 ? 0
			 : error_errno(&stream->err, code,
				       "no TCP connection to port %u, which a firewall may close",
				       ntohs(peer->address.udp_port));
}

static int
admit(struct stream *stream, int *fd)
{
	const struct transfer *transfer = stream->transfer;
	int listener = tcp_of(transfer)->listener;
	uint8_t shown[sizeof(transfer->own.secret)];

	while (!transfer_step_is_over(transfer)) {
		union socket_address from = {0};

		*fd = accept4(listener, &from.any, &(socklen_t){sizeof(from)},
			      SOCK_NONBLOCK | SOCK_CLOEXEC);
		if (*fd < 0 && errno != EAGAIN && errno != ECONNABORTED)
			return error_errno(&stream->err, errno, "cannot accept a TCP connection");
		if (*fd < 0)
			nap(listener, POLLIN);
		else if (has_ip(&from.any, &transfer->peer.address) &&
			 recv(*fd, shown, sizeof(shown), 0) == sizeof(shown) &&
			 sodium_memcmp(shown, transfer->own.secret, sizeof(shown)) == 0)
			return 0;
		close_fd(fd);
	}
	return error_set(&stream->err, ETIMEDOUT,
			 "no TCP connection came to port %u, which a firewall may close",
			 ntohs(transfer->own.address.udp_port));
}

static int
tcp_connect(struct stream *stream)
{
	int *fd = &tcp_of(stream->transfer)->fds[stream->number];

	return stream->transfer->settings.sends ? call(stream, fd) : admit(stream, fd);
}

static int
tcp_pump(struct stream *stream)
{
	int fd = tcp_of(stream->transfer)->fds[stream->number];
	bool sends = stream->transfer->settings.sends;
	/* With MSG_TRUNC the kernel discards the data, and writes nothing to the buffer. */
	ssize_t bytes = sends ? send(fd, zeroes, sizeof(zeroes), MSG_NOSIGNAL)
			      : recv(fd, zeroes, sizeof(zeroes), MSG_TRUNC);

	if (bytes < 0 && errno == EAGAIN)
		nap(fd, sends ? POLLOUT : POLLIN);
	else if (bytes <= 0)
		return sends ? error_errno(&stream->err, errno, "the TCP connection broke") : 1;
	return 0;
}

/* Selective acknowledgements count, or a loss would hold back all that came after it. */
static uint64_t
tcp_count_delivered_bytes(const struct stream *stream)
{
	struct tcp_info info = {0};

	getsockopt(tcp_of(stream->transfer)->fds[stream->number], IPPROTO_TCP, TCP_INFO, &info,
		   &(socklen_t){sizeof(info)});
	return info.tcpi_bytes_acked + (uint64_t)info.tcpi_sacked * info.tcpi_snd_mss;
}

/* Run and waited to run. Unless the network holds it up, one end of a stream is always doing so. */
static int64_t
tcp_count_cpu_ns(UNUSED const struct stream *stream)
{
	g_autofree char *text = NULL;
	int64_t ran_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	char *rest;

	if (!g_file_get_contents("/proc/thread-self/schedstat", &text, NULL, NULL))
		return ran_ns;
	g_ascii_strtoll(text, &rest, 10);
	return ran_ns + g_ascii_strtoll(rest, NULL, 10);
}

static void
tcp_hang_up(struct stream *stream)
{
	close_fd(&tcp_of(stream->transfer)->fds[stream->number]);
}

static void
tcp_stop_listening(struct transfer *transfer)
{
	close_fd(&tcp_of(transfer)->listener);
}

static void
tcp_close(struct transfer *transfer)
{
	tcp_stop_listening(transfer);
	for (unsigned int i = 0; i < TRANSFER_STREAMS_MAX; i++)
		close_fd(&tcp_of(transfer)->fds[i]);
}

const struct carrier tcp_carrier = {
	.bytes = sizeof(struct tcp_transfer),
	.open = tcp_open,
	.close = tcp_close,
	.stop_listening = tcp_stop_listening,
	.connect = tcp_connect,
	.pump = tcp_pump,
	.count_delivered_bytes = tcp_count_delivered_bytes,
	.count_cpu_ns = tcp_count_cpu_ns,
	.hang_up = tcp_hang_up,
};
