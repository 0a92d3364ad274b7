/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/packets.h"

static inline uint32_t
mask_below(unsigned int count)
{
	return (UINT64_C(1) << count) - 1;
}

static inline void
report_stamp(struct dpdk_port *dpdk, uint64_t cookie, const struct stamp *stamp)
{
	if (unlikely(dpdk->ready_end - dpdk->ready_first == DPDK_STAMPS_READY))
		count_as(dpdk, PORT_TX_STAMP_MISSING, 1);
	else
		dpdk->ready[dpdk->ready_end++ % DPDK_STAMPS_READY] =
			(struct packet_sent){cookie, *stamp};
}

/* Frames of one burst, and the place in it of the packet that each was made from. */
struct burst {
	struct rte_mbuf *mbufs[PACKET_BURST];
	uint8_t places[PACKET_BURST];
	unsigned int count;
	bool wants_stamps;
};

/*
 * Those just received come first, and need not go by way of the pool. Not so a NIC's: mlx5 may have
 * attached them to a buffer of its own.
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

static inline void
write_burst(struct dpdk_port *dpdk, const struct packet_out *packets, unsigned int count,
	    struct burst *burst)
{
	const struct memif_view *view = &dpdk->device.memif_view;
	bool viewed = view->whole;
	unsigned int written = 0;
	uint64_t cookies = COOKIE_NONE;

	if (viewed)
		memif_view_fetch_tx(view, count);
	burst->count = 0;
	burst->wants_stamps = false;
	if (unlikely(!take_mbufs(dpdk, burst->mbufs, count))) {
		count_as(dpdk, PORT_TX_REFUSED, count);
		return;
	}
	for (unsigned int i = 0; i < count; i++) {
		if (viewed)
			memif_view_fetch_next_tx(view, i);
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

/* The frames are ready beforehand, so that only the driver comes between the stamp and the wire. */
static inline unsigned int
send_with_user_stamps(struct dpdk_port *dpdk, const struct packet_out *packets, struct burst *burst)
{
	bool stamped = burst->wants_stamps &&
		       dpdk_stamps_allow_user(&dpdk->stamps, &dpdk->stamps.tx.trial);
	struct stamp stamp = {.ns = stamped ? now_ns(dpdk) : 0, .source = STAMP_USER};
	unsigned int sent =
		rte_eth_tx_burst(dpdk->device.id, DPDK_QUEUE, burst->mbufs, burst->count);

	if (dpdk->device.memif_view.whole)
		memif_view_note_tx(&dpdk->device.memif_view, sent);
	if (dpdk->stamps.sent_frames != NULL)
		sent_frames_fetch(dpdk->stamps.sent_frames);
	for (unsigned int i = 0; stamped && i < sent; i++) {
		const struct packet_out *packet = &packets[burst->places[i]];
		struct stamp best;

		if (packet->cookie == COOKIE_NONE)
			continue;
		if (dpdk->stamps.sent_frames == NULL)
			report_stamp(dpdk, packet->cookie, &stamp);
		else if (dpdk_stamps_refine(&dpdk->stamps, packet, &stamp, &best))
			report_stamp(dpdk, packet->cookie, &best);
	}
	count_as(dpdk, PORT_TX_PACKETS, sent);
	return sent;
}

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
			count_as(dpdk, PORT_TX_PACKETS, 1);
			count_as(dpdk, PORT_TX_STAMP_MISSING, wanted && !armed);
		} else {
			count_as(dpdk, PORT_TX_REFUSED, 1);
			latch->busy &= !armed;
		}
	}
}

static unsigned int
send_through_latch(struct dpdk_port *dpdk, const struct packet_out *packets,
		   const struct burst *burst)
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
	uint32_t refused = mask_below(count);
	struct burst burst;
	unsigned int sent;

	if (count == 0)
		return 0;
	if (unlikely(atomic_load_explicit(&dpdk->link_down, memory_order_relaxed) ||
		     !enter(dpdk))) {
		count_as(dpdk, PORT_TX_REFUSED, count);
		return refused;
	}
	write_burst(dpdk, packets, count, &burst);
	if (unlikely(burst.count == 0)) /* some drivers look at the first mbuf regardless */
		sent = 0;
	else if (stamps_from_device(&dpdk->stamps.tx.trial))
		sent = send_through_latch(dpdk, packets, &burst);
	else
		sent = send_with_user_stamps(dpdk, packets, &burst);
	poll_gate_leave(&dpdk->device.gate);
	if (likely(sent == count))
		return 0;
	count_as(dpdk, PORT_TX_REFUSED, burst.count - sent);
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

	if (latch_has_work(dpdk) && enter(dpdk)) {
		serve_latch(dpdk);
		poll_gate_leave(&dpdk->device.gate);
	}
	count = MIN(dpdk->ready_end - dpdk->ready_first, PACKET_BURST);
	for (unsigned int i = 0; i < count; i++)
		sent[i] = dpdk->ready[(dpdk->ready_first + i) % DPDK_STAMPS_READY];
	dpdk->ready_first += count;
	/* Its start is all that stays in the cache. */
	if (dpdk->ready_first == dpdk->ready_end)
		dpdk->ready_first = dpdk->ready_end = 0;
	return count;
}
