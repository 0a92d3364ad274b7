/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/packets.h"

/* Takes the latch's stamp if it has come, and sends the frames that were waiting for that. */
static void
serve_latch(struct dpdk_port *dpdk)
{
	struct dpdk_tx_latch *latch = &dpdk->stamps.tx;
	struct packet_sent sent;

	if (latch->busy && dpdk_tx_latch_poll(&dpdk->stamps, &sent))
		report_stamp(dpdk, sent.cookie, &sent.stamp);
	for (; dpdk->held_first != dpdk->held_end; dpdk->held_first++) {
		const struct held_frame *frame = &dpdk->held[dpdk->held_first % DPDK_FRAMES_HELD];
		bool wanted = frame->cookie != COOKIE_NONE;
		bool armed = wanted && !latch->busy && stamps_from_device(&latch->trial);

		/* A latch that is still on trial holds nobody up. */
		if (wanted && !armed && latch->trial.chosen == STAMP_NIC)
			return;
		if (armed)
			dpdk_tx_latch_arm(&dpdk->stamps, frame->mbuf, frame->cookie);
		if (send_one(dpdk, frame->mbuf)) {
			port_tally(&dpdk->port, PORT_TX_PACKETS, 1);
			port_tally(&dpdk->port, PORT_TX_STAMP_MISSING, wanted && !armed);
		} else {
			port_tally(&dpdk->port, PORT_TX_REFUSED, 1);
			latch->busy &= !armed;
		}
	}
}

static unsigned int
send_through_latch(struct dpdk_port *dpdk, const struct packet_out *packets,
		   const struct dpdk_burst *burst)
{
	unsigned int taken =
		MIN(burst->count, DPDK_FRAMES_HELD - (dpdk->held_end - dpdk->held_first));

	for (unsigned int i = 0; i < taken; i++)
		dpdk->held[dpdk->held_end++ % DPDK_FRAMES_HELD] =
			(struct held_frame){burst->mbufs[i], packets[burst->places[i]].cookie};
	serve_latch(dpdk);
	return taken;
}

uint32_t
dpdk_port_send(struct port *port, const struct packet_out *packets, unsigned int count)
{
	struct dpdk_port *dpdk = dpdk_port_of(port);
	uint32_t refused = (UINT64_C(1) << count) - 1;
	struct dpdk_burst burst;
	unsigned int sent;

	if (count == 0)
		return 0;
	if (unlikely(atomic_load_explicit(&dpdk->link_down, memory_order_relaxed))) {
		port_tally(&dpdk->port, PORT_TX_REFUSED, count);
		return refused;
	}
	join_eal();
	burst.count = 0;
	if (dpdk->device.driver->send != NULL) {
		sent = dpdk->device.driver->send(dpdk, packets, count, &burst);
	} else {
		struct stamp stamp;

		dpdk_write_burst(dpdk, packets, count, &burst, NULL);
		if (stamps_from_device(&dpdk->stamps.tx.trial)) {
			sent = send_through_latch(dpdk, packets, &burst);
		} else {
			sent = stamp_and_transmit(dpdk, &burst, &stamp);
			report_burst(dpdk, packets, &burst, sent, stamp);
		}
	}
	if (likely(sent == count))
		return 0;
	port_tally(&dpdk->port, PORT_TX_REFUSED, burst.count - sent);
	rte_pktmbuf_free_bulk(burst.mbufs + sent, burst.count - sent);
	for (unsigned int i = 0; i < sent; i++)
		refused &= ~(UINT32_C(1) << burst.places[i]);
	return refused;
}

unsigned int
dpdk_port_collect_stamps(struct port *port, struct packet_sent sent[PACKET_BURST])
{
	struct dpdk_port *dpdk = dpdk_port_of(port);
	unsigned int count;

	if (latch_has_work(dpdk))
		serve_latch(dpdk);
	count = MIN(dpdk->ready_count, PACKET_BURST);
	if (count == 0)
		return 0;
	memcpy(sent, dpdk->ready, count * sizeof(*sent));
	dpdk->ready_count -= count;
	if (unlikely(dpdk->ready_count > 0))
		memmove(dpdk->ready, dpdk->ready + count, dpdk->ready_count * sizeof(*sent));
	return count;
}
