/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/pmd/memif_packets.h"

#include "port/dpdk/packets.h"

static inline unsigned int
fetch_burst(struct dpdk_port *dpdk, struct memif_view *view)
{
	dpdk->received_count =
		rte_eth_rx_burst(dpdk->device.id, DPDK_QUEUE, dpdk->received, PACKET_BURST);
	if (view->whole)
		memif_view_note_rx(view, dpdk->received_count);
	return dpdk->received_count;
}

unsigned int
memif_rx_burst(struct dpdk_port *dpdk)
{
	struct memif_link *link = dpdk->device.driver_state;

	if (!poll_gate_enter(&link->gate))
		return 0;
	fetch_burst(dpdk, &link->view);
	poll_gate_leave(&link->gate);
	return dpdk->received_count;
}

unsigned int
memif_tx_burst(struct dpdk_port *dpdk, struct rte_mbuf **mbufs, unsigned int count)
{
	struct memif_link *link = dpdk->device.driver_state;

	if (!poll_gate_enter(&link->gate))
		return 0;
	count = rte_eth_tx_burst(dpdk->device.id, DPDK_QUEUE, mbufs, count);
	poll_gate_leave(&link->gate);
	return count;
}

static inline void
prefetch_rx(void *view, UNUSED unsigned int frame)
{
	memif_view_fetch_next_rx(view);
}

static inline unsigned int
receive_then_stamp(struct dpdk_port *dpdk, struct memif_view *view, struct packet_in *packets)
{
	if (view->whole)
		memif_view_fetch_rx(view);
	if (fetch_burst(dpdk, view) == 0)
		return 0;
	return read_burst(dpdk, packets,
			  &(struct stamp){.ns = port_now_ns(&dpdk->port), .source = STAMP_USER},
			  prefetch_rx, view);
}

/*
 * A frame has arrived once the peer has put it in the ring, so the driver's copy is left out of its
 * delay. An idle driver is not called: each call of a client's takes a cache line from the peer.
 */
static inline unsigned int
stamp_then_receive(struct dpdk_port *dpdk, struct memif_view *view, struct packet_in *packets)
{
	struct stamp stamp = {.source = STAMP_USER};
	uint16_t filled = memif_view_filled(view), since;
	unsigned int count;

	if (filled == view->rx_filled && view->rx_drained)
		return 0;
	stamp.ns = port_now_ns(&dpdk->port);
	view->rx_filled = filled;
	memif_view_fetch_rx(view);
	view->rx_drained = fetch_burst(dpdk, view) < PACKET_BURST;
	since = memif_view_filled(view) - filled;
	count = read_burst(dpdk, packets, &stamp, prefetch_rx, view);
	/* That many frames at the end may have come after the stamp. */
	if (since > 0) {
		int64_t later_ns = port_now_ns(&dpdk->port);

		for (unsigned int i = count - MIN(since, count); i < count; i++)
			packets[i].stamp.ns = later_ns;
	}
	return count;
}

unsigned int
memif_receive(struct dpdk_port *dpdk, struct packet_in *packets)
{
	struct memif_link *link = dpdk->device.driver_state;
	struct memif_view *view = &link->view;
	unsigned int count;

	if (unlikely(!poll_gate_enter(&link->gate)))
		return 0;
	if (unlikely(atomic_load_explicit(&link->poll_again, memory_order_relaxed))) {
		link->poll_again = false;
		view->rx_drained = false;
	}
	if (view->whole && !memif_view_backlogged(view))
		count = stamp_then_receive(dpdk, view, packets);
	else
		count = receive_then_stamp(dpdk, view, packets);
	poll_gate_leave(&link->gate);
	return count;
}

static inline void
prefetch_tx(void *context, unsigned int frame)
{
	const struct memif_view *view = context;

	if (view->whole)
		memif_view_fetch_next_tx(view, frame);
}

unsigned int
memif_send(struct dpdk_port *dpdk, const struct packet_out *packets, unsigned int count,
	   struct dpdk_burst *burst)
{
	struct memif_link *link = dpdk->device.driver_state;
	struct memif_view *view = &link->view;
	struct stamp stamp;
	unsigned int sent;

	if (unlikely(!poll_gate_enter(&link->gate))) {
		port_tally(&dpdk->port, PORT_TX_REFUSED, count);
		return 0;
	}
	if (view->whole)
		memif_view_fetch_tx(view, count);
	write_burst(dpdk, packets, count, burst, prefetch_tx, view);
	sent = stamp_and_transmit(dpdk, burst, &stamp);
	if (view->whole)
		memif_view_note_tx(view, sent);
	poll_gate_leave(&link->gate);
	report_burst(dpdk, packets, burst, sent, &stamp);
	return sent;
}
