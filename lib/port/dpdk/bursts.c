/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/bursts.h"

#include "base/wide_vectors.h"
#include "port/dpdk/frame_usual.h"

#define SUMS_MASK (RTE_MBUF_F_RX_IP_CKSUM_MASK | RTE_MBUF_F_RX_L4_CKSUM_MASK)
#define SUMS_GOOD (RTE_MBUF_F_RX_IP_CKSUM_GOOD | RTE_MBUF_F_RX_L4_CKSUM_GOOD)

static const struct dpdk_ahead nothing_ahead;

/* --- Sending --- */

static inline void
lend(struct dpdk_port *dpdk, size_t place, struct rte_mbuf *mbuf, size_t header_bytes)
{
	dpdk->lent[place] = mbuf;
	dpdk->lent_payloads[place] = rte_pktmbuf_mtod_offset(mbuf, uint8_t *, header_bytes);
}

int
dpdk_lend_first_buffers(struct dpdk_port *dpdk, struct error *err)
{
	if (rte_pktmbuf_alloc_bulk(dpdk->device.pool, dpdk->lent, PACKET_BURST) != 0)
		return error_no_memory(err);
	for (size_t i = 0; i < PACKET_BURST; i++)
		lend(dpdk, i, dpdk->lent[i], frame_header_bytes(&dpdk->network.self));
	dpdk->port.send_buffers = dpdk->lent_payloads;
	return 0;
}

/*
 * Takes the first mbufs that were lent, and lends others in their places. Those just received are
 * spared the way through the pool. Not a NIC's, though: its driver may have attached them to
 * buffers of its own.
 */
static inline bool
take_lent(struct dpdk_port *dpdk, struct rte_mbuf **taken, size_t count)
{
	size_t reused = dpdk->device.driver->copies ? MIN(count, dpdk->received_count) : 0;
	size_t header_bytes = frame_header_bytes(&dpdk->network.self);
	struct rte_mbuf **received, *fresh[PACKET_BURST];

	if (reused < count && rte_pktmbuf_alloc_bulk(dpdk->device.pool, fresh, count - reused) != 0)
		return false;
	dpdk->received_count -= reused;
	received = dpdk->received + dpdk->received_count;
	for (size_t i = 0; i < reused; i++) {
		struct rte_mbuf *mbuf = received[i];

		if (unlikely(mbuf->nb_segs > 1)) {
			rte_pktmbuf_free(mbuf->next);
			rte_pktmbuf_reset(mbuf);
		}
		mbuf->ol_flags = 0;
		mbuf->data_off = RTE_PKTMBUF_HEADROOM;
		taken[i] = dpdk->lent[i];
		lend(dpdk, i, mbuf, header_bytes);
	}
	for (size_t i = reused; i < count; i++) {
		taken[i] = dpdk->lent[i];
		lend(dpdk, i, fresh[i - reused], header_bytes);
	}
	return true;
}

bool
dpdk_write_frame(struct dpdk_port *dpdk, const struct packet_out *packet, struct rte_mbuf *mbuf)
{
	const struct dpdk_route *route = (const struct dpdk_route *)packet->route;
	uint64_t mac = atomic_load_explicit(&route->next_hop_mac, memory_order_relaxed);
	const struct frame_datagram datagram = {
		packet->payload, packet->length,
		dpdk->network.source_ports[packet->path % PATHS_MAX]};

	if (mac == 0 || (packet->length > dpdk->port.settings.payload_bytes &&
			 packet->length > dpdk->device.large_bytes)) {
		port_tally(&dpdk->port, mac == 0 ? PORT_TX_NO_NEIGHBOUR : PORT_TX_REFUSED, 1);
		return false;
	}
	set_length(mbuf, frame_write(rte_pktmbuf_mtod(mbuf, uint8_t *), &route->template,
				     (const struct mac *)&mac, &datagram));
	return true;
}

/* bnxt ignores a request to stamp a frame whose checksum it must make (as of DPDK 26.07). */
static inline bool
may_use_latch(const struct dpdk_port *dpdk, const struct packet_out *packet)
{
	return packet->cookie != COOKIE_NONE && stamps_from_device(&dpdk->stamps.tx.trial);
}

/* With the template's checksum field, this is what the drivers' rte_eth_tx_prepare() would do. */
static inline void
ask_for_checksum(struct rte_mbuf *mbuf, size_t header_bytes)
{
	mbuf->ol_flags = RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_UDP_CKSUM;
	mbuf->tx_offload = rte_mbuf_tx_offload(header_bytes - FRAME_UDP_BYTES - FRAME_IP_BYTES,
					       FRAME_IP_BYTES, FRAME_UDP_BYTES, 0, 0, 0, 0);
	mbuf->packet_type = RTE_PTYPE_L4_NONFRAG; /* ena learns of the DF flag from this */
}

static __rte_always_inline void
wrap_frames(struct dpdk_port *dpdk, const struct packet_out *packets, size_t count,
	    struct dpdk_burst *burst, const struct dpdk_ahead *ahead)
{
	const size_t header_bytes = frame_header_bytes(&dpdk->network.self);
	const size_t ahead_count = ahead->count;
	const bool can_sum = dpdk->device.sums_tx;
	uint64_t cookies = COOKIE_NONE;
	size_t written = 0;

	for (size_t i = 0; i < count; i++) {
		const struct packet_out *packet = &packets[i];
		const struct dpdk_route *route = (const struct dpdk_route *)packet->route;
		uint64_t mac = atomic_load_explicit(&route->next_hop_mac, memory_order_relaxed);
		struct rte_mbuf *mbuf = burst->mbufs[i];
		uint8_t *frame = rte_pktmbuf_mtod(mbuf, uint8_t *);

		if (i < ahead_count)
			FRAME_PREFETCH(ahead->buffers[i], 1);
		if (likely(packet->payload == frame + header_bytes &&
			   packet->length == FRAME_USUAL_PAYLOAD_BYTES && mac != 0)) {
			bool nic_sums = can_sum && !may_use_latch(dpdk, packet);

			frame_wrap_usual(frame, header_bytes, &route->template,
					 (const struct mac *)&mac,
					 dpdk->network.source_ports[packet->path % PATHS_MAX],
					 packet->padding_bytes, nic_sums);
			set_length(mbuf, header_bytes + FRAME_USUAL_PAYLOAD_BYTES);
			if (nic_sums)
				ask_for_checksum(mbuf, header_bytes);
		} else if (!dpdk_write_frame(dpdk, packet, mbuf)) {
			rte_pktmbuf_free(mbuf);
			continue;
		}
		cookies |= packet->cookie;
		burst->mbufs[written] = mbuf;
		burst->places[written++] = i;
	}
	burst->count = written;
	burst->wants_stamps = cookies != COOKIE_NONE;
}

static FOR_WIDE_VECTORS void
wrap_frames_wide(struct dpdk_port *dpdk, const struct packet_out *packets, size_t count,
		 struct dpdk_burst *burst, const struct dpdk_ahead *ahead)
{
	wrap_frames(dpdk, packets, count, burst, ahead);
}

void
dpdk_wrap_burst(struct dpdk_port *dpdk, const struct packet_out *packets, unsigned int count,
		struct dpdk_burst *burst, const struct dpdk_ahead *ahead)
{
	if (wide_vectors)
		wrap_frames_wide(dpdk, packets, count, burst, ahead ?: &nothing_ahead);
	else
		wrap_frames(dpdk, packets, count, burst, ahead ?: &nothing_ahead);
}

void
dpdk_write_burst(struct dpdk_port *dpdk, const struct packet_out *packets, unsigned int count,
		 struct dpdk_burst *burst, const struct dpdk_ahead *ahead)
{
	if (likely(take_lent(dpdk, burst->mbufs, count)))
		dpdk_wrap_burst(dpdk, packets, count, burst, ahead);
	else
		port_tally(&dpdk->port, PORT_TX_REFUSED, count);
}

/* --- Receiving --- */

/* False if any frame is not a usual one. */
static __rte_always_inline bool
read_usual(struct dpdk_port *dpdk, struct packet_in *packets, const struct stamp *stamp,
	   const struct dpdk_ahead *ahead)
{
	const size_t header_bytes = frame_header_bytes(&dpdk->network.self);
	const size_t count = dpdk->received_count, ahead_count = ahead->count;
	const struct frame_filter filter = dpdk->filter;
	const struct stamp arrival = *stamp;
	frame_vector odd = {0};

	for (size_t i = 0; i < count; i++) {
		const struct rte_mbuf *mbuf = dpdk->received[i];
		const uint8_t *frame = rte_pktmbuf_mtod(mbuf, const uint8_t *);
		const uint8_t *payload = frame + header_bytes;

		if (i < ahead_count)
			FRAME_PREFETCH(ahead->buffers[i], 0);
		if (unlikely(mbuf->data_len < header_bytes + FRAME_USUAL_PAYLOAD_BYTES))
			return false;
		frame_match_usual(frame, header_bytes, &filter, &odd);
		if ((mbuf->ol_flags & SUMS_MASK) != SUMS_GOOD &&
		    unlikely(!frame_usual_sums_hold(frame, header_bytes)))
			return false;
		packets[i].payload = payload;
		packets[i].stamp = arrival;
		packets[i].length = FRAME_USUAL_PAYLOAD_BYTES;
		packets[i].hop_limit =
			(payload - FRAME_UDP_BYTES - FRAME_IP_BYTES)[offsetof(struct iphdr, ttl)];
	}
	return (odd[0] | odd[1] | odd[2] | odd[3]) == 0;
}

static FOR_WIDE_VECTORS bool
read_usual_wide(struct dpdk_port *dpdk, struct packet_in *packets, const struct stamp *stamp,
		const struct dpdk_ahead *ahead)
{
	return read_usual(dpdk, packets, stamp, ahead);
}

static unsigned int
read_any(struct dpdk_port *dpdk, struct packet_in *packets, const struct stamp *stamp)
{
	struct station self = dpdk->network.self;
	unsigned int count = 0;

	for (unsigned int i = 0; i < dpdk->received_count; i++) {
		struct rte_mbuf *mbuf = dpdk->received[i];
		union frame_content content;
		enum frame_kind kind;

		/* A guest's NIC vouches for another's unfinished frame. CKSUM_NONE has this bit. */
		self.unfinished_checksums = dpdk->network.self.unfinished_checksums ||
					    mbuf->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_GOOD;
		kind = frame_read(rte_pktmbuf_mtod(mbuf, const uint8_t *), mbuf->data_len, &self,
				  &content);
		if (kind == FRAME_DATAGRAM) {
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
	return count;
}

unsigned int
dpdk_read_burst(struct dpdk_port *dpdk, struct packet_in *packets, const struct stamp *stamp,
		const struct dpdk_ahead *ahead)
{
	bool usual = wide_vectors ? read_usual_wide(dpdk, packets, stamp, ahead ?: &nothing_ahead)
				  : read_usual(dpdk, packets, stamp, ahead ?: &nothing_ahead);
	unsigned int count = likely(usual) ? dpdk->received_count : read_any(dpdk, packets, stamp);

	port_tally(&dpdk->port, PORT_RX_PACKETS, count);
	return count;
}
