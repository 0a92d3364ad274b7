/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/dpdk/port.h"

/* The steps of a `dpdk` port's packet path. They are inline, so that a driver can reorder them. */

/* Frames of one burst, and the place in it of the packet that each was made from. */
struct dpdk_burst {
	struct rte_mbuf *mbufs[PACKET_BURST];
	uint8_t places[PACKET_BURST];
	unsigned int count;
	bool wants_stamps;
};

/* Work for a driver to do between frames. Pass a constant, or NULL, and no call is left. */
typedef void dpdk_frame_step(void *context, unsigned int frame);

/* A thread that EAL does not know has no mempool cache. Joining takes a lock, once. */
static inline void
join_eal(void)
{
	static _Thread_local bool joined;

	if (unlikely(!joined)) {
		joined = true;
		if (rte_lcore_id() == LCORE_ID_ANY)
			rte_thread_register();
	}
}

/* --- Sending --- */

static inline void
set_length(struct rte_mbuf *mbuf, uint16_t length)
{
	mbuf->pkt_len = mbuf->data_len = length;
}

static inline unsigned int
transmit(struct dpdk_port *dpdk, struct rte_mbuf **mbufs, unsigned int count)
{
	if (dpdk->device.driver->tx_burst != NULL)
		return dpdk->device.driver->tx_burst(dpdk, mbufs, count);
	return rte_eth_tx_burst(dpdk->device.id, DPDK_QUEUE, mbufs, count);
}

static inline bool
send_one(struct dpdk_port *dpdk, struct rte_mbuf *mbuf)
{
	if (transmit(dpdk, &mbuf, 1) == 1)
		return true;
	rte_pktmbuf_free(mbuf);
	return false;
}

static inline bool
write_frame(struct dpdk_port *dpdk, const struct packet_out *packet, struct rte_mbuf *mbuf)
{
	const struct dpdk_route *route = (const struct dpdk_route *)packet->route;
	uint64_t mac = atomic_load_explicit(&route->next_hop_mac, memory_order_relaxed);
	const struct frame_datagram datagram = {
		packet->payload, packet->length,
		dpdk->network.source_ports[packet->path % PATHS_MAX]};

	if (unlikely(mac == 0 || (packet->length > dpdk->port.settings.payload_bytes &&
				  packet->length > dpdk->device.large_bytes))) {
		port_tally(&dpdk->port, mac == 0 ? PORT_TX_NO_NEIGHBOUR : PORT_TX_REFUSED, 1);
		return false;
	}
	set_length(mbuf, frame_write(rte_pktmbuf_mtod(mbuf, uint8_t *), &route->template,
				     (const struct mac *)&mac, &datagram));
	return true;
}

/*
 * Reuses the mbufs just received, which spares them the way through the pool. Not a NIC's, though:
 * its driver may have attached them to buffers of its own.
 */
static inline bool
take_mbufs(struct dpdk_port *dpdk, struct rte_mbuf **mbufs, unsigned int count)
{
	unsigned int reused = dpdk->device.driver->copies ? MIN(count, dpdk->received_count) : 0;

	if (reused < count &&
	    rte_pktmbuf_alloc_bulk(dpdk->device.pool, mbufs + reused, count - reused) != 0)
		return false;
	dpdk->received_count -= reused;
	for (unsigned int i = 0, kept = dpdk->received_count; i < reused; i++) {
		struct rte_mbuf *mbuf = mbufs[i] = dpdk->received[kept + i];

		if (unlikely(mbuf->nb_segs > 1)) {
			rte_pktmbuf_free(mbuf->next);
			rte_pktmbuf_reset(mbuf);
		}
		mbuf->ol_flags = 0;
		rte_pktmbuf_reset_headroom(mbuf);
	}
	return true;
}

static __rte_always_inline void
write_burst(struct dpdk_port *dpdk, const struct packet_out *packets, unsigned int count,
	    struct dpdk_burst *burst, dpdk_frame_step *before_frame, void *context)
{
	unsigned int written = 0;
	uint64_t cookies = COOKIE_NONE;

	if (unlikely(!take_mbufs(dpdk, burst->mbufs, count))) {
		port_tally(&dpdk->port, PORT_TX_REFUSED, count);
		return;
	}
	for (unsigned int i = 0; i < count; i++) {
		if (before_frame != NULL)
			before_frame(context, i);
		if (likely(write_frame(dpdk, &packets[i], burst->mbufs[written]))) {
			burst->places[written++] = i;
			cookies |= packets[i].cookie;
		}
	}
	burst->count = written;
	burst->wants_stamps = cookies != COOKIE_NONE;
	if (unlikely(written < count))
		rte_pktmbuf_free_bulk(burst->mbufs + written, count - written);
}

/*
 * The frames are ready beforehand, so that only the driver comes between the stamp and the wire.
 * The stamp is STAMP_NONE if no packet wants one, or if `user` stamps are not accepted.
 */
static __rte_always_inline unsigned int
stamp_and_transmit(struct dpdk_port *dpdk, struct dpdk_burst *burst, struct stamp *stamp)
{
	*stamp = (struct stamp){.source = STAMP_NONE};
	if (unlikely(burst->count == 0)) /* some drivers look at the first mbuf regardless */
		return 0;
	if (burst->wants_stamps && dpdk_stamps_allow_user(&dpdk->stamps, &dpdk->stamps.tx.trial))
		*stamp = (struct stamp){.ns = port_now_ns(&dpdk->port), .source = STAMP_USER};

	unsigned int sent =
		rte_eth_tx_burst(dpdk->device.id, DPDK_QUEUE, burst->mbufs, burst->count);

	port_tally(&dpdk->port, PORT_TX_PACKETS, sent);
	return sent;
}

static inline void
report_stamp(struct dpdk_port *dpdk, uint64_t cookie, const struct stamp *stamp)
{
	if (unlikely(dpdk->ready_end - dpdk->ready_first == DPDK_STAMPS_READY))
		port_tally(&dpdk->port, PORT_TX_STAMP_MISSING, 1);
	else
		dpdk->ready[dpdk->ready_end++ % DPDK_STAMPS_READY] =
			(struct packet_sent){cookie, *stamp};
}

static inline void
report_burst(struct dpdk_port *dpdk, const struct packet_out *packets,
	     const struct dpdk_burst *burst, unsigned int sent, const struct stamp *stamp)
{
	for (unsigned int i = 0; stamp_taken(stamp) && i < sent; i++)
		if (packets[burst->places[i]].cookie != COOKIE_NONE)
			report_stamp(dpdk, packets[burst->places[i]].cookie, stamp);
}

static inline bool
latch_has_work(const struct dpdk_port *dpdk)
{
	return dpdk->stamps.tx.busy || dpdk->held_first != dpdk->held_end;
}

/* --- Receiving --- */

void dpdk_hear_arp(struct dpdk_port *dpdk, const struct frame_arp *arp);

/* Moves the mbufs that hold datagrams to the front, in order, and returns how many do. */
static __rte_always_inline unsigned int
read_burst(struct dpdk_port *dpdk, struct packet_in *packets, const struct stamp *stamp,
	   dpdk_frame_step *after_frame, void *context)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < dpdk->received_count; i++) {
		struct rte_mbuf *mbuf = dpdk->received[i];
		union frame_content content;
		enum frame_kind kind = frame_read(rte_pktmbuf_mtod(mbuf, const uint8_t *),
						  mbuf->data_len, &dpdk->network.self, &content);

		if (after_frame != NULL)
			after_frame(context, i);
		if (likely(kind == FRAME_DATAGRAM)) {
			packets[count] = (struct packet_in){content.datagram.payload, *stamp,
							    content.datagram.length,
							    content.datagram.hop_limit};
			dpdk->received[i] = dpdk->received[count];
			dpdk->received[count++] = mbuf;
		} else if (kind == FRAME_ARP) {
			dpdk_hear_arp(dpdk, &content.arp);
		} else if (kind == FRAME_TIME_EXCEEDED) {
			ring_push(dpdk->traces.answers, &content.time_exceeded);
		} else {
			port_tally(&dpdk->port, content.drop, 1);
		}
	}
	port_tally(&dpdk->port, PORT_RX_PACKETS, count);
	return count;
}
