/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/dpdk/port.h"

/* What the sending and the receiving side of a `dpdk` port share. */

static inline void
count_as(struct dpdk_port *dpdk, enum port_counter counter, unsigned int amount)
{
	counter_add(&dpdk->port.counters[counter], amount);
}

static inline int64_t
now_ns(const struct dpdk_port *dpdk)
{
	return local_clock_now(&dpdk->port.settings.clock);
}

/* A thread that EAL does not know has no mempool cache. Joining takes a lock, once. */
static inline bool
enter(struct dpdk_port *dpdk)
{
	static _Thread_local bool introduced;

	if (unlikely(!introduced)) {
		introduced = true;
		if (rte_lcore_id() == LCORE_ID_ANY)
			rte_thread_register();
	}
	return poll_gate_enter(&dpdk->device.gate);
}

static inline void
set_length(struct rte_mbuf *mbuf, uint16_t length)
{
	mbuf->pkt_len = mbuf->data_len = length;
}

static inline bool
send_one(struct dpdk_port *dpdk, struct rte_mbuf *mbuf)
{
	if (rte_eth_tx_burst(dpdk->device.id, DPDK_QUEUE, &mbuf, 1) == 1)
		return true;
	rte_pktmbuf_free(mbuf);
	return false;
}

static inline bool
write_frame(struct dpdk_port *dpdk, const struct packet_out *packet, struct rte_mbuf *mbuf)
{
	const struct dpdk_route *route = (const struct dpdk_route *)packet->route;
	uint64_t mac = atomic_load_explicit(&route->next_hop_mac, memory_order_relaxed);
	const struct frame_datagram datagram = {packet->payload, packet->length,
						dpdk->source_ports[packet->path % PATHS_MAX]};

	if (unlikely(mac == 0 || packet->length > dpdk->port.settings.payload_bytes)) {
		count_as(dpdk, mac == 0 ? PORT_TX_NO_NEIGHBOUR : PORT_TX_REFUSED, 1);
		return false;
	}
	set_length(mbuf, frame_write(rte_pktmbuf_mtod(mbuf, uint8_t *), &route->template,
				     (const struct mac *)&mac, &datagram));
	return true;
}

static inline bool
latch_has_work(const struct dpdk_port *dpdk)
{
	return dpdk->stamps.tx.busy || dpdk->held_first != dpdk->held_end;
}
