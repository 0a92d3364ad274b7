/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/packets.h"
#include "port/dpdk/raw.h"

#define NAP_NS (100 * NS_PER_US)    /* between polls of a device that cannot wake us */
#define CHORES_NS (100 * NS_PER_MS) /* the longest that ARP and traces wait for a sleeper */
#define ARP_REQUESTS_AT_ONCE 16
#define TRACES_AT_ONCE 16

static void
send_traces(struct dpdk_port *dpdk)
{
	struct trace_frame frame;

	for (int i = 0; i < TRACES_AT_ONCE; i++) {
		struct rte_mbuf *mbuf;

		if (!ring_pop(dpdk->traces.frames, &frame) ||
		    (mbuf = rte_pktmbuf_alloc(dpdk->device.pool)) == NULL)
			return;
		memcpy(rte_pktmbuf_mtod(mbuf, void *), frame.bytes, frame.length);
		set_length(mbuf, frame.length);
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
	if (dpdk->device.driver->count_drops != NULL)
		dpdk_port_note_drops(dpdk, dpdk->device.driver->count_drops(&dpdk->device));
	failures = counter_read(&dpdk->tx_failures);
	port_tally(&dpdk->port, PORT_TX_REFUSED, failures - dpdk->tx_failures_counted);
	dpdk->tx_failures_counted = failures;
	send_traces(dpdk);
	if (dpdk->network.resolution != RESOLVE_BY_ARP)
		return;

	for (int i = 0; i < ARP_REQUESTS_AT_ONCE; i++) {
		struct rte_mbuf *mbuf;
		in_addr_t ip;

		if (!ring_pop(dpdk->network.arp_questions, &ip))
			return;
		mbuf = rte_pktmbuf_alloc(dpdk->device.pool);
		if (mbuf == NULL)
			return;
		set_length(mbuf, frame_write_arp_request(rte_pktmbuf_mtod(mbuf, uint8_t *),
							 &dpdk->network.self, ip));
		send_one(dpdk, mbuf);
	}
	dpdk->has_chores = true;
}

void
dpdk_hear_arp(struct dpdk_port *dpdk, const struct frame_arp *arp)
{
	const struct dpdk_network *network = &dpdk->network;
	struct rte_mbuf *reply;

	if (network->resolution != RESOLVE_BY_ARP) {
		port_tally(&dpdk->port, PORT_RX_NOT_OURS, 1);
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

static inline void
free_received(struct dpdk_port *dpdk)
{
	if (dpdk->received_count > 0)
		rte_pktmbuf_free_bulk(dpdk->received, dpdk->received_count);
	dpdk->received_count = 0;
}

static inline bool
fetch_burst(struct dpdk_port *dpdk)
{
	if (dpdk->device.driver->rx_burst != NULL)
		dpdk->received_count = dpdk->device.driver->rx_burst(dpdk);
	else
		dpdk->received_count =
			rte_eth_rx_burst(dpdk->device.id, DPDK_QUEUE, dpdk->received, PACKET_BURST);
	return dpdk->received_count > 0;
}

static inline unsigned int
receive_with_user_stamps(struct dpdk_port *dpdk, struct packet_in *packets)
{
	unsigned int count = 0;

	if (dpdk->device.driver->receive != NULL) {
		count = dpdk->device.driver->receive(dpdk, packets);
	} else if (fetch_burst(dpdk)) {
		struct stamp stamp = {.ns = port_now_ns(&dpdk->port), .source = STAMP_USER};

		count = dpdk_read_burst(dpdk, packets, &stamp, NULL);
	}
	if (count > 0 && !dpdk_stamps_allow_user(&dpdk->stamps, &dpdk->stamps.rx.trial))
		for (unsigned int i = 0; i < count; i++)
			packets[i].stamp = (struct stamp){.source = STAMP_NONE};
	return count;
}

static unsigned int
receive_with_device_stamps(struct dpdk_port *dpdk, struct packet_in *packets)
{
	int64_t polled_ns = port_now_ns(&dpdk->port);
	unsigned int count =
		fetch_burst(dpdk) ? dpdk_read_burst(dpdk, packets, &(struct stamp){0}, NULL) : 0;

	if (count > 0)
		dpdk_rx_field_read(&dpdk->stamps, dpdk->received, packets, count);
	/* A driver may return less than it has, but not nothing. */
	if (dpdk->received_count == 0)
		dpdk->stamps.rx.drained_ns = polled_ns;
	return count;
}

/* A queue that overflowed holds rx_capacity frames, so asking after so many finds every drop. */
static inline void
note_backlog(struct dpdk_port *dpdk)
{
	unsigned int count = dpdk->received_count;
	/* A NIC's driver may return less than it has, but not nothing. */
	bool more = count == PACKET_BURST || (count > 0 && dpdk->device.physical);

	dpdk->backlog = count == PACKET_BURST;
	dpdk->since_counted += count;
	if (unlikely(dpdk->since_counted >= dpdk->device.rx_capacity)) {
		dpdk->since_counted = 0;
		/* Reading a NIC's counters may block, so that waits for the next port_check(). */
		if (dpdk->device.driver->count_drops != NULL)
			dpdk_port_note_drops(dpdk, dpdk->device.driver->count_drops(&dpdk->device));
		else
			dpdk->countings_wanted = roundup(dpdk->countings, 2) + 2;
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

	join_eal();
	free_received(dpdk);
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
	return count;
}

int64_t
dpdk_port_prepare_wait(struct port *port)
{
	struct dpdk_port *dpdk = dpdk_port_of(port);

	if (dpdk->ready_count > 0 || latch_has_work(dpdk))
		return 0;
	if (dpdk->device.socket_fd < 0)
		return dpdk->backlog ? 0 : NAP_NS;
	if (dpdk->device.driver->prepare_wait != NULL)
		dpdk->device.driver->prepare_wait(dpdk);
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
	join_eal();
	free_received(dpdk);
	fetch_burst(dpdk);
	return dpdk->received_count;
}
