/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/dpdk/bursts.h"

/* The steps of a `dpdk` port's packet path, which a driver may put in an order of its own. */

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

/* STAMP_NONE if no packet wants one, or if `user` stamps are not accepted. */
static inline struct stamp
stamp_burst(struct dpdk_port *dpdk, const struct dpdk_burst *burst)
{
	if (burst->count > 0 && burst->wants_stamps &&
	    dpdk_stamps_allow_user(&dpdk->stamps, &dpdk->stamps.tx.trial))
		return (struct stamp){.ns = port_now_ns(&dpdk->port), .source = STAMP_USER};
	return (struct stamp){.source = STAMP_NONE};
}

/* The frames are ready beforehand, so that only the driver comes between the stamp and the wire. */
static __rte_always_inline unsigned int
stamp_and_transmit(struct dpdk_port *dpdk, struct dpdk_burst *burst, struct stamp *stamp)
{
	*stamp = stamp_burst(dpdk, burst);
	if (unlikely(burst->count == 0)) /* some drivers look at the first mbuf regardless */
		return 0;

	unsigned int sent =
		rte_eth_tx_burst(dpdk->device.id, DPDK_QUEUE, burst->mbufs, burst->count);

	port_tally(&dpdk->port, PORT_TX_PACKETS, sent);
	return sent;
}

static inline void
report_stamp(struct dpdk_port *dpdk, uint64_t cookie, const struct stamp *stamp)
{
	if (unlikely(dpdk->ready_count == DPDK_STAMPS_READY))
		port_tally(&dpdk->port, PORT_TX_STAMP_MISSING, 1);
	else
		dpdk->ready[dpdk->ready_count++] = (struct packet_sent){cookie, *stamp};
}

static inline void
report_burst(struct dpdk_port *dpdk, const struct packet_out *packets,
	     const struct dpdk_burst *burst, unsigned int sent, const struct stamp stamp)
{
	for (size_t i = 0; stamp_taken(&stamp) && i < sent; i++)
		if (packets[burst->places[i]].cookie != COOKIE_NONE)
			report_stamp(dpdk, packets[burst->places[i]].cookie, &stamp);
}

static inline bool
latch_has_work(const struct dpdk_port *dpdk)
{
	return dpdk->stamps.tx.busy || dpdk->held_first != dpdk->held_end;
}
