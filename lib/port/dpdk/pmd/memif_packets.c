/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/pmd/memif_packets.h"

#include "port/dpdk/packets.h"

/*
 * A frame has arrived once the peer has put it in the ring, so copying it is left out of its delay.
 * While three bursts are known to wait, the peer's line is not read at all.
 */
static inline void
poll_ring(struct dpdk_port *dpdk, struct memif_link *link)
{
	if (memif_queue_left(&link->rings.rx) < 3 * PACKET_BURST && memif_rings_poll(&link->rings))
		link->arrived_ns = port_now_ns(&dpdk->port);
}

/* The port's mbufs never have more than one segment, or any flag, so they need no reset. */
static inline unsigned int
read_ring(struct dpdk_port *dpdk, struct memif_rings *rings)
{
	struct rte_mempool *pool = dpdk->device.pool;
	size_t most = MIN(memif_queue_left(&rings->rx), PACKET_BURST), count;

	if (most == 0 || rte_mempool_get_bulk(pool, (void **)dpdk->received, most) != 0)
		return 0;
	count = memif_rings_read(rings, dpdk->received, most,
				 rte_pktmbuf_data_room_size(pool) - RTE_PKTMBUF_HEADROOM);
	if (unlikely(count < most))
		rte_mempool_put_bulk(pool, (void **)dpdk->received + count, most - count);
	return count;
}

static inline unsigned int
fetch_burst(struct dpdk_port *dpdk, struct memif_link *link)
{
	unsigned int count;

	if (link->zero_copy) {
		count = rte_eth_rx_burst(dpdk->device.id, DPDK_QUEUE, dpdk->received, PACKET_BURST);
		if (count > 0)
			link->arrived_ns = port_now_ns(&dpdk->port);
		return count;
	}
	poll_ring(dpdk, link);
	return read_ring(dpdk, &link->rings);
}

unsigned int
memif_rx_burst(struct dpdk_port *dpdk)
{
	struct memif_link *link = dpdk->device.driver_state;
	unsigned int count;

	if (!poll_gate_enter(&link->gate))
		return 0;
	count = fetch_burst(dpdk, link);
	poll_gate_leave(&link->gate);
	return count;
}

unsigned int
memif_tx_burst(struct dpdk_port *dpdk, struct rte_mbuf **mbufs, unsigned int count)
{
	struct memif_link *link = dpdk->device.driver_state;

	if (!poll_gate_enter(&link->gate))
		return 0;
	if (link->zero_copy) {
		count = rte_eth_tx_burst(dpdk->device.id, DPDK_QUEUE, mbufs, count);
	} else {
		count = memif_rings_write(&link->rings, mbufs, count);
		memif_rings_publish(&link->rings);
		rte_pktmbuf_free_bulk(mbufs, count);
	}
	poll_gate_leave(&link->gate);
	return count;
}

unsigned int
memif_receive(struct dpdk_port *dpdk, struct packet_in *packets)
{
	struct memif_link *link = dpdk->device.driver_state;
	struct dpdk_ahead ahead;

	if (unlikely(!poll_gate_enter(&link->gate)))
		return 0;
	dpdk->received_count = fetch_burst(dpdk, link);
	ahead.count = 0;
	if (dpdk->received_count == PACKET_BURST && !link->zero_copy)
		ahead.count = memif_rings_rx_ahead(&link->rings, PACKET_BURST, ahead.buffers);
	poll_gate_leave(&link->gate);
	if (dpdk->received_count == 0)
		return 0;
	return dpdk_read_burst(dpdk, packets,
			       &(struct stamp){.ns = link->arrived_ns, .source = STAMP_USER},
			       &ahead);
}

/* The stamp follows the copy, since the peer sees no frame before they are published. */
static inline unsigned int
send_to_ring(struct dpdk_port *dpdk, struct memif_rings *rings, const struct packet_out *packets,
	     unsigned int count, struct dpdk_burst *burst, struct stamp *stamp)
{
	struct dpdk_ahead ahead;
	unsigned int sent;

	ahead.count = memif_rings_tx_ahead(rings, count, ahead.buffers);
	dpdk_write_burst(dpdk, packets, count, burst, &ahead);
	sent = memif_rings_write(rings, burst->mbufs, burst->count);
	*stamp = stamp_burst(dpdk, burst);
	memif_rings_publish(rings);
	rte_mempool_put_bulk(dpdk->device.pool, (void **)burst->mbufs, sent);
	port_tally(&dpdk->port, PORT_TX_PACKETS, sent);
	return sent;
}

unsigned int
memif_send(struct dpdk_port *dpdk, const struct packet_out *packets, unsigned int count,
	   struct dpdk_burst *burst)
{
	struct memif_link *link = dpdk->device.driver_state;
	struct stamp stamp;
	unsigned int sent;

	if (unlikely(!poll_gate_enter(&link->gate))) {
		port_tally(&dpdk->port, PORT_TX_REFUSED, count);
		return 0;
	}
	if (link->zero_copy) {
		dpdk_write_burst(dpdk, packets, count, burst, NULL);
		sent = stamp_and_transmit(dpdk, burst, &stamp);
	} else {
		sent = send_to_ring(dpdk, &link->rings, packets, count, burst, &stamp);
	}
	poll_gate_leave(&link->gate);
	report_burst(dpdk, packets, burst, sent, stamp);
	return sent;
}
