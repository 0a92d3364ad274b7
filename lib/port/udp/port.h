/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/exchange.h"
#include "port/port_driver.h"
#include "port/stamp_trial.h"
#include "port/trace/sockets.h"
#include "port/udp/nic.h"

/* The inside of a `udp` port, shared by its control calls and its packet path. */

#define UDP_PENDING_MAX 256 /* transmit stamps awaited on one path; a power of two */
#define UDP_ROUTES_MAX 2048
#define UDP_PAYLOAD_MAX 9216

/* The socket only reports stamps. Each packet that wants one says so itself. */
#define UDP_SENDER_FLAGS                                                                           \
	(SOF_TIMESTAMPING_SOFTWARE | SOF_TIMESTAMPING_RAW_HARDWARE | SOF_TIMESTAMPING_OPT_ID |     \
	 SOF_TIMESTAMPING_OPT_TSONLY | SOF_TIMESTAMPING_OPT_TX_SWHW)

/* Routes belong to the port for good, since an awaited stamp may outlive its route's use. */
struct udp_route {
	union socket_address to;
	bool in_use;                     /* for the control thread */
	_Atomic unsigned int unanswered; /* stamped sends since a stamp last came */
	int64_t tried_ns;
};

struct udp_pending {
	uint64_t cookie; /* COOKIE_NONE once its stamp is handed over */
	int64_t before_ns;
	struct udp_route *route;
	bool holds_slot; /* one of the NIC's, for its stamp */
};

/* One path's socket. The kernel numbers its stamped packets; `first` to `next` are awaited. */
struct udp_sender {
	int fd;
	uint16_t udp_port;
	uint32_t flow_label;
	uint32_t first, next;
	bool numbers_reused; /* a stamp may be that of an older packet which left later */
	struct udp_pending pending[UDP_PENDING_MAX];
};

/* Room for one recvmmsg(2). */
struct udp_burst {
	struct mmsghdr messages[PACKET_BURST];
	struct iovec buffers[PACKET_BURST];
	_Alignas(struct cmsghdr) char control[PACKET_BURST][192];
};

/* The packets of one sendmmsg(2). */
struct udp_batch {
	unsigned int count;
	const struct packet_out *packets[PACKET_BURST];
	struct mmsghdr messages[PACKET_BURST];
	struct iovec buffers[PACKET_BURST];
	union socket_address peers[PACKET_BURST];
	_Alignas(struct cmsghdr) char control[PACKET_BURST][CMSG_SPACE(sizeof(uint32_t))];
};

struct udp_port {
	struct port port;
	struct udp_interface interface;
	struct udp_nic nic;
	struct correlator *wall;
	struct stamp_trial tx, rx;

	int listener;
	int64_t quiet_until_ns; /* it was just seen to hold nothing */
	struct udp_burst arrivals;
	uint32_t overflowed;        /* the socket's own count, which wraps */
	unsigned int capacity;      /* it holds at least this many packets */
	unsigned int since_counted; /* packets taken since it was empty, or asked for its count */
	uint8_t payloads[PACKET_BURST][UDP_PAYLOAD_MAX];

	struct udp_sender senders[PATHS_MAX];
	struct udp_batch batch;
	struct udp_burst reports;
	unsigned int turn; /* the sender whose stamps are collected first */
	int64_t last_stamped_send_ns;
	unsigned int slots_held;
	uint64_t heard;         /* packets received when a missing stamp was last weighed */
	struct counter skipped; /* packets that the NIC passed over while it stamped others */

	/* For the control thread. */
	int events_fd; /* from link_events_open() */
	int64_t recheck_ns;
	uint64_t stamps_lost; /* as of the last check */
	bool link_up, drops_own_packets;
	unsigned int mtu_payload_bytes;
	int64_t stamp_interval_ns;
	uint64_t paced_packets, paced_skipped;
	struct trace_sockets traces;
	struct udp_route routes[UDP_ROUTES_MAX];
};

static inline struct udp_port *
udp_port_of(const struct port *port)
{
	return CONTAINER_OF(port, struct udp_port, port);
}

/* In packets.c. */
uint32_t udp_send(struct port *port, const struct packet_out *packets, unsigned int count);
unsigned int udp_collect_stamps(struct port *port, struct packet_sent sent[PACKET_BURST]);
unsigned int udp_receive(struct port *port, struct packet_in packets[PACKET_BURST]);
int64_t udp_prepare_wait(struct port *port);
void udp_finish_wait(struct port *port, bool ready);

/* In trace.c. */
void udp_describe_flows(const struct port *port, struct port_flows *flows);
bool udp_trace_send(struct port *port, const struct trace_packet *packet);
unsigned int udp_trace_collect(struct port *port, struct trace_answer *answers, unsigned int room);
