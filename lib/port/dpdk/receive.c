/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/packets.h"
#include "port/dpdk/raw.h"

#define NAP_NS (100 * NS_PER_US)    /* between polls of a device that cannot wake us */
#define CHORES_NS (100 * NS_PER_MS) /* the longest that ARP requests wait for a sleeper */
#define ARP_REQUESTS_AT_ONCE 16

static void
ask_for_neighbours(struct dpdk_port *dpdk)
{
	const struct dpdk_network *network = &dpdk->network;
	in_addr_t ip;

	for (int i = 0; i < ARP_REQUESTS_AT_ONCE; i++) {
		struct rte_mbuf *mbuf;

		if (!ring_pop(network->arp_questions, &ip))
			return;
		mbuf = rte_pktmbuf_alloc(dpdk->device.pool);
		if (mbuf == NULL)
			return;
		set_length(mbuf, frame_write_arp_request(rte_pktmbuf_mtod(mbuf, uint8_t *),
							 &network->self, ip));
		send_one(dpdk, mbuf);
	}
	dpdk->has_chores = true;
}

/* What the control thread cannot do, since the queue and the counter have one user each. */
static void
do_chores(struct dpdk_port *dpdk)
{
	uint64_t failures;

	dpdk->has_chores = false;
	dpdk->device.memif_view.rx_drained = false; /* the driver may have been short of mbufs */
	if (dpdk->device.driver->count_overflows != NULL)
		dpdk_port_count_drops(dpdk);
	failures = counter_read(&dpdk->tx_failures);
	count_as(dpdk, PORT_TX_REFUSED, failures - dpdk->tx_failures_counted);
	dpdk->tx_failures_counted = failures;
	if (dpdk->network.resolution == RESOLVE_BY_ARP)
		ask_for_neighbours(dpdk);
}

static void
hear_arp(struct dpdk_port *dpdk, const struct frame_arp *arp)
{
	const struct dpdk_network *network = &dpdk->network;
	struct rte_mbuf *reply;

	if (network->resolution != RESOLVE_BY_ARP) {
		count_as(dpdk, PORT_RX_NOT_OURS, 1);
		return;
	}
	ring_push(network->arp_answers, arp);
	reply = arp->asks_for_us ? rte_pktmbuf_alloc(dpdk->device.pool) : NULL;
	if (reply == NULL)
		return;
	set_length(reply,
		   frame_write_arp_reply(rte_pktmbuf_mtod(reply, uint8_t *), &network->self, arp));
	send_one(dpdk, reply);
}

/* Moves the mbufs that hold datagrams to the front, in order, and returns how many do. */
static inline unsigned int
read_burst(struct dpdk_port *dpdk, struct packet_in *packets, const struct stamp *stamp)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < dpdk->received_count; i++) {
		struct rte_mbuf *mbuf = dpdk->received[i];
		union frame_content content;
		enum frame_kind kind = frame_read(rte_pktmbuf_mtod(mbuf, const uint8_t *),
						  mbuf->data_len, &dpdk->network.self, &content);

		memif_view_fetch_next_rx(&dpdk->device.memif_view);
		if (likely(kind == FRAME_DATAGRAM)) {
			packets[count] = (struct packet_in){content.datagram.payload, *stamp,
							    content.datagram.length};
			dpdk->received[i] = dpdk->received[count];
			dpdk->received[count++] = mbuf;
		} else if (kind == FRAME_ARP) {
			hear_arp(dpdk, &content.arp);
		} else {
			count_as(dpdk, content.drop, 1);
		}
	}
	count_as(dpdk, PORT_RX_PACKETS, count);
	return count;
}

static inline void
free_received(struct dpdk_port *dpdk)
{
	if (dpdk->received_count > 0)
		rte_pktmbuf_free_bulk(dpdk->received, dpdk->received_count);
	dpdk->received_count = 0;
	dpdk->backlog = false;
}

/* The stamps are read first: the kernel may reuse a slot once the driver has been there. */
static unsigned int
fetch_with_ring_stamps(struct dpdk_port *dpdk)
{
	struct packet_ring *ring = &dpdk->device.packet_ring;
	uint64_t unix_ns[PACKET_BURST];
	unsigned int count = packet_ring_peek(ring, unix_ns);

	if (count == 0)
		return 0;
	count = rte_eth_rx_burst(dpdk->device.id, DPDK_QUEUE, dpdk->received, count);
	packet_ring_advance(ring, count);
	for (unsigned int i = 0; i < count; i++)
		dpdk_rx_field_write(&dpdk->stamps.rx, dpdk->received[i], unix_ns[i]);
	return count;
}

static inline bool
fetch_burst(struct dpdk_port *dpdk)
{
	dpdk->received_count = dpdk->device.packet_ring.start != NULL
				       ? fetch_with_ring_stamps(dpdk)
				       : rte_eth_rx_burst(dpdk->device.id, DPDK_QUEUE,
							  dpdk->received, PACKET_BURST);
	if (dpdk->device.memif_view.whole)
		memif_view_note_rx(&dpdk->device.memif_view, dpdk->received_count);
	dpdk->backlog = dpdk->received_count == PACKET_BURST;
	return dpdk->received_count > 0;
}

static inline unsigned int
receive_then_stamp(struct dpdk_port *dpdk, struct packet_in *packets)
{
	if (!fetch_burst(dpdk))
		return 0;
	return read_burst(dpdk, packets, &(struct stamp){.ns = now_ns(dpdk), .source = STAMP_USER});
}

/*
 * A frame has arrived once the peer has put it in the ring, so the driver's copy is left out of its
 * delay. An idle driver is not called at all: a client's would take a line from the peer each time.
 */
static inline unsigned int
stamp_then_receive(struct dpdk_port *dpdk, struct packet_in *packets)
{
	struct memif_view *view = &dpdk->device.memif_view;
	struct stamp stamp = {.source = STAMP_USER};
	uint16_t filled, since;
	unsigned int count;

	if (memif_view_backlogged(view)) {
		memif_view_fetch_rx(view);
		return receive_then_stamp(dpdk, packets);
	}
	filled = memif_view_filled(view);
	if (filled == view->rx_filled && view->rx_drained)
		return 0;
	stamp.ns = now_ns(dpdk);
	view->rx_filled = filled;
	memif_view_fetch_rx(view);
	fetch_burst(dpdk);
	view->rx_drained = !dpdk->backlog;
	since = memif_view_filled(view) - filled;
	count = read_burst(dpdk, packets, &stamp);
	/* So many of the last frames may have come after the stamp. */
	if (since > 0) {
		int64_t later_ns = now_ns(dpdk);

		for (unsigned int i = count - MIN(since, count); i < count; i++)
			packets[i].stamp.ns = later_ns;
	}
	return count;
}

static inline unsigned int
receive_with_user_stamps(struct dpdk_port *dpdk, struct packet_in *packets)
{
	unsigned int count = dpdk->device.memif_view.whole ? stamp_then_receive(dpdk, packets)
							   : receive_then_stamp(dpdk, packets);

	if (count > 0 && !dpdk_stamps_allow_user(&dpdk->stamps, &dpdk->stamps.rx.trial))
		for (unsigned int i = 0; i < count; i++)
			packets[i].stamp = (struct stamp){.source = STAMP_NONE};
	return count;
}

static unsigned int
receive_with_device_stamps(struct dpdk_port *dpdk, struct packet_in *packets)
{
	int64_t polled_ns = now_ns(dpdk);
	unsigned int count = fetch_burst(dpdk) ? read_burst(dpdk, packets, &(struct stamp){0}) : 0;

	if (count > 0)
		dpdk_rx_field_read(&dpdk->stamps, dpdk->received, packets, count);
	/* A driver may return less than it has, but not nothing. */
	if (dpdk->received_count == 0)
		dpdk->stamps.rx.drained_ns = polled_ns;
	return count;
}

/* A NIC's counters may take a firmware command, so those wait for the control thread's next check.
 */
static void
ask_for_drops(struct dpdk_port *dpdk)
{
	if (dpdk->device.driver->count_overflows != NULL)
		dpdk_port_count_drops(dpdk);
	else if (dpdk->device.driver != &dpdk_memif)
		dpdk->countings_wanted = roundup(dpdk->countings, 2) + 2;
}

/* A queue that overflowed holds rx_capacity frames, so asking after so many finds every drop. */
static inline void
note_backlog(struct dpdk_port *dpdk)
{
	unsigned int count = dpdk->received_count;
	/* A NIC's driver may return less than it has, but not nothing. */
	bool more = dpdk->backlog || (count > 0 && dpdk->device.physical);

	dpdk->since_counted += count;
	if (unlikely(dpdk->since_counted >= dpdk->device.rx_capacity)) {
		dpdk->since_counted = 0;
		ask_for_drops(dpdk);
	}
	if (!more)
		dpdk->since_counted = 0;
	dpdk->port.has_backlog = more || dpdk->countings < dpdk->countings_wanted;
}

unsigned int
dpdk_port_receive(struct port *port, struct packet_in packets[PACKET_BURST])
{
	struct dpdk_port *dpdk = dpdk_port_of(port);
	unsigned int count;

	free_received(dpdk);
	port->has_backlog = false;
	if (unlikely(!enter(dpdk)))
		return 0;
	if (unlikely(atomic_load_explicit(&dpdk->has_chores, memory_order_relaxed)))
		do_chores(dpdk);
	if (stamps_from_device(&dpdk->stamps.rx.trial)) {
		count = receive_with_device_stamps(dpdk, packets);
		dpdk_stamps_idle(&dpdk->stamps);
	} else {
		count = receive_with_user_stamps(dpdk, packets);
		if (stamps_from_device(&dpdk->stamps.tx.trial))
			dpdk_stamps_idle(&dpdk->stamps);
	}
	note_backlog(dpdk);
	poll_gate_leave(&dpdk->device.gate);
	return count;
}

int64_t
dpdk_port_prepare_wait(struct port *port)
{
	struct dpdk_port *dpdk = dpdk_port_of(port);

	if (dpdk->ready_first != dpdk->ready_end || latch_has_work(dpdk))
		return 0;
	if (dpdk->device.socket_fd < 0)
		return dpdk->backlog ? 0 : NAP_NS;
	if (dpdk->stamps.sent_frames != NULL)
		sent_frames_fetch(dpdk->stamps.sent_frames);
	if (stamps_from_device(&dpdk->stamps.rx.trial))
		return dpdk_stamps_idle(&dpdk->stamps);
	return CHORES_NS;
}

unsigned int
dpdk_raw_drain(struct port *port)
{
	struct dpdk_port *dpdk = dpdk_port_of(port);
	struct packet_in packets[PACKET_BURST];

	if (dpdk->network.resolution == RESOLVE_BY_ARP)
		return dpdk_port_receive(port, packets);
	free_received(dpdk);
	if (enter(dpdk)) {
		fetch_burst(dpdk);
		poll_gate_leave(&dpdk->device.gate);
	}
	return dpdk->received_count;
}
