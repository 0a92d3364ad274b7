/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The least that a program can do to exchange a `udp` port's packets with the kernel's stamps.
 *
 *	bare_exchanges CADENCE_NS EDGES [ADDRESS]...
 *
 * At each multiple of the cadence it sends a triplet to every ADDRESS, and it answers those of its
 * other edges. It uses one socket for all sends and one system call for a whole batch, and naps
 * while more packets are due, so that one wake-up serves many. It signs, checks, converts and keeps
 * nothing. On SIGTERM it prints how many triplets it sent and received, and how many stamps it got.
 */
#include <arpa/inet.h>
#include <linux/net_tstamp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/nanotime.h"

#define UDP_PORT 7771
#define PAYLOAD_BYTES 144
#define EDGES_MAX 32
#define BATCH (3 * EDGES_MAX)
#define NAP_NS (900 * NS_PER_US) /* the longest that a port naps */

enum kind {
	STAMPED,
	REQUEST_THIRD,
	REPLY_THIRD,
	KINDS
};

struct inbox {
	struct mmsghdr messages[BATCH];
	struct iovec buffers[BATCH];
	struct sockaddr_in senders[BATCH];
	uint8_t payloads[BATCH][PAYLOAD_BYTES];
	_Alignas(struct cmsghdr) char control[BATCH][128];
};

static int listener, sender;
static struct inbox inbox;
static unsigned long triplets_sent, triplets_received, stamps;
static volatile sig_atomic_t stopping;

static void
stop(int number UNUSED)
{
	stopping = true;
}

static void
require(bool holds, const char *what)
{
	if (!holds) {
		perror(what);
		exit(1);
	}
}

static int
open_socket(uint16_t udp_port, int stamp_flags)
{
	struct sockaddr_in own = {AF_INET, htons(udp_port)};
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);

	require(bind(fd, (struct sockaddr *)&own, sizeof(own)) == 0, "bind");
	require(setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){2 << 20}, sizeof(int)) == 0 &&
			setsockopt(fd, SOL_SOCKET, SO_TIMESTAMPING, &stamp_flags, sizeof(int)) == 0,
		"setsockopt");
	return fd;
}

static int
fetch(int fd, int flags)
{
	int count = recvmmsg(fd, inbox.messages, BATCH, flags, NULL);

	for (int i = 0; i < count; i++) {
		struct msghdr *message = &inbox.messages[i].msg_hdr;

		stamps += message->msg_controllen > 0;
		message->msg_controllen = sizeof(inbox.control[i]);
		message->msg_namelen = sizeof(inbox.senders[i]);
	}
	return count;
}

/* Gives each peer in turn these parts, so that it has them all when it wakes. */
static void
send_to_each(struct sockaddr_in *peers, int count, const enum kind *parts, int part_count)
{
	static uint8_t payloads[KINDS][PAYLOAD_BYTES] = {{STAMPED}, {REQUEST_THIRD}, {REPLY_THIRD}};
	static struct iovec buffers[KINDS] = {{payloads[STAMPED], PAYLOAD_BYTES},
					      {payloads[REQUEST_THIRD], PAYLOAD_BYTES},
					      {payloads[REPLY_THIRD], PAYLOAD_BYTES}};
	const uint32_t flags = SOF_TIMESTAMPING_TX_SOFTWARE;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(flags))];
	struct cmsghdr *item = (struct cmsghdr *)control;
	struct mmsghdr messages[2 * BATCH];
	int total = count * part_count;

	*item = (struct cmsghdr){CMSG_LEN(sizeof(flags)), SOL_SOCKET, SO_TIMESTAMPING};
	memcpy(CMSG_DATA(item), &flags, sizeof(flags));
	for (int i = 0; i < total; i++) {
		enum kind kind = parts[i % part_count];

		messages[i].msg_hdr = (struct msghdr){
			.msg_name = &peers[i / part_count],
			.msg_namelen = sizeof(*peers),
			.msg_iov = &buffers[kind],
			.msg_iovlen = 1,
			.msg_control = control,
			.msg_controllen = kind == STAMPED ? item->cmsg_len : 0,
		};
	}
	require(sendmmsg(sender, messages, total, 0) == total, "sendmmsg");
}

/* A reply's third part follows the transmit stamps of the first two, which a real one carries. */
static void
send_triplets(struct sockaddr_in *peers, int count, enum kind third)
{
	const enum kind parts[] = {STAMPED, STAMPED, third};

	if (count == 0)
		return;
	send_to_each(peers, count, parts, third == REQUEST_THIRD ? 3 : 2);
	while (fetch(sender, MSG_ERRQUEUE) == BATCH)
		continue;
	if (third == REPLY_THIRD)
		send_to_each(peers, count, &third, 1);
	triplets_sent += count;
}

/* Returns how many triplets came to an end. */
static int
receive_and_answer(void)
{
	struct sockaddr_in askers[BATCH];
	int count, ended = 0;

	do {
		int asked = 0;

		count = fetch(listener, 0);
		for (int i = 0; i < count; i++) {
			ended += inbox.payloads[i][0] != STAMPED;
			if (inbox.payloads[i][0] == REQUEST_THIRD)
				askers[asked++] = (struct sockaddr_in){AF_INET, htons(UDP_PORT),
								       inbox.senders[i].sin_addr};
		}
		send_triplets(askers, asked, REPLY_THIRD);
	} while (count == BATCH);
	triplets_received += ended;
	return ended;
}

int
main(int argc, char **argv)
{
	struct sockaddr_in peers[EDGES_MAX];
	int peer_count = argc - 3, awaited = 0;

	if (peer_count < 0 || peer_count > EDGES_MAX) {
		fprintf(stderr, "usage: bare_exchanges CADENCE_NS EDGES [ADDRESS]...\n");
		return 2;
	}

	int64_t cadence_ns = strtoll(argv[1], NULL, 10), next_ns = 0;
	int edges = (int)strtol(argv[2], NULL, 10);

	for (int i = 0; i < peer_count; i++)
		peers[i] = (struct sockaddr_in){AF_INET, htons(UDP_PORT), {inet_addr(argv[3 + i])}};
	for (int i = 0; i < BATCH; i++) {
		inbox.buffers[i] = (struct iovec){inbox.payloads[i], PAYLOAD_BYTES};
		inbox.messages[i].msg_hdr = (struct msghdr){
			&inbox.senders[i], sizeof(inbox.senders[i]), &inbox.buffers[i], 1,
			inbox.control[i],  sizeof(inbox.control[i])};
	}
	listener = open_socket(UDP_PORT, SOF_TIMESTAMPING_SOFTWARE | SOF_TIMESTAMPING_RX_SOFTWARE);
	sender = open_socket(0, SOF_TIMESTAMPING_SOFTWARE | SOF_TIMESTAMPING_OPT_ID |
					SOF_TIMESTAMPING_OPT_TSONLY);
	/* Saves the kernel from choosing each packet's IP id. */
	setsockopt(sender, IPPROTO_IP, IP_MTU_DISCOVER, &(int){IP_PMTUDISC_PROBE}, sizeof(int));
	prctl(PR_SET_TIMERSLACK, 1);
	signal(SIGTERM, stop);

	while (!stopping) {
		int64_t now_ns = clock_ns(CLOCK_MONOTONIC);

		if (peer_count > 0 && now_ns >= next_ns) {
			send_triplets(peers, peer_count, REQUEST_THIRD);
			next_ns = (now_ns / cadence_ns + 1) * cadence_ns;
			awaited = edges;
			continue;
		}

		int64_t wait_ns = peer_count > 0 ? next_ns - now_ns : NS_PER_S;
		struct timespec wait = ns_timespec(awaited > 0 ? MIN(wait_ns, NAP_NS) : wait_ns);

		if (ppoll(&(struct pollfd){listener, POLLIN}, awaited <= 0, &wait, NULL) > 0 ||
		    awaited > 0)
			awaited -= receive_and_answer();
	}
	printf("%lu %lu %lu\n", triplets_sent, triplets_received, stamps);
	return 0;
}
