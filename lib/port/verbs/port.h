/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/port_driver.h"
#include "port/stamp_trial.h"
#include "port/trace/sockets.h"
#include "port/verbs/clock.h"
#include "port/verbs/routes.h"

/* The inside of a `verbs` port, shared by its control calls and its packet path. */

#define VERBS_SEND_DEPTH 256 /* a power of two */
#define VERBS_RECEIVE_DEPTH 1024
#define VERBS_LARGE_BUFFERS 8
#define VERBS_PAIRS_MAX 4
#define VERBS_HEADER_BYTES 40 /* come before every datagram's payload, whether used or not */

struct verbs_queue {
	struct ibv_cq *plain;
	struct ibv_cq_ex *extended; /* the same queue; NULL without stamps */
};

struct verbs_pending {
	uint64_t cookie;
	int64_t before_ns;
	bool large;
	bool in_flight; /* the sends of two queue pairs may complete out of order */
};

struct verbs_port {
	struct port port;
	struct verbs_device device;
	struct address address;
	struct ibv_pd *domain;
	struct ibv_comp_channel *channel; /* NULL unless the poll core sleeps and can be woken */
	struct verbs_queue sends, arrivals;
	struct ibv_qp *pairs[VERBS_PAIRS_MAX]; /* one per bond member; the first receives */
	unsigned int pair_count;
	bool sends_inline;
	struct verbs_routes *routes;
	unsigned int paths;
	bool link_up, link_was_lost;
	int64_t recheck_ns;
	struct udp_interface interface; /* of a RoCE port's GID */
	struct trace_sockets traces;

	/*
	 * Registered: a slot for each send and receive, an MTU for long packets' tails, and one for
	 * each large buffer.
	 */
	uint8_t *memory;
	struct ibv_mr *region;
	size_t slot_bytes;

	struct verbs_clock clock;
	struct correlator *correlator; /* NULL without completion stamps */
	struct error lack;             /* why there are none */
	struct stamp_trial tx, rx;

	struct verbs_pending pending[VERBS_SEND_DEPTH];
	uint32_t posted, completed;
	uint32_t large_posted, large_slots[VERBS_LARGE_BUFFERS]; /* each buffer's last send */
	unsigned int stamps_awaited;
	int64_t last_stamped_send_ns;
	uint32_t lent[PACKET_BURST]; /* receive slots whose payloads the caller may still read */
	unsigned int lent_count;
	struct verbs_flow {
		int64_t emptied_ns;   /* when the receive queue was last seen empty */
		unsigned int backlog; /* packets taken since then */
		int64_t lap_ns;       /* when the present measurement of their rate began */
		unsigned int lap_packets;
		int64_t apart_ns; /* the usual time between packets; 0: unknown */
	} flow;
	unsigned int events;                /* taken from the channel */
	_Atomic enum ibv_wc_status failure; /* of a work request, which stops the queue pair */
};

static inline struct verbs_port *
verbs_port_of(const struct port *port)
{
	return CONTAINER_OF(port, struct verbs_port, port);
}

static inline unsigned int
verbs_large_bytes(const struct verbs_port *verbs)
{
	return MIN(verbs->port.settings.large_bytes, verbs_device_mtu_bytes(&verbs->device));
}

/* In packets.c. The first gives a receive slot to the NIC, and returns a positive errno. */
int verbs_offer_slot(struct verbs_port *verbs, uint32_t slot);
uint32_t verbs_send(struct port *port, const struct packet_out *packets, unsigned int count);
unsigned int verbs_collect_stamps(struct port *port, struct packet_sent sent[PACKET_BURST]);
unsigned int verbs_receive(struct port *port, struct packet_in packets[PACKET_BURST]);
int64_t verbs_prepare_wait(struct port *port);
void verbs_finish_wait(struct port *port, bool ready);

/* In trace.c. */
void verbs_trace_prepare(struct verbs_port *verbs);
void verbs_describe_flows(const struct port *port, struct port_flows *flows);
bool verbs_trace_send(struct port *port, const struct trace_packet *packet);
unsigned int verbs_trace_collect(struct port *port, struct trace_answer *answers,
				 unsigned int room);
