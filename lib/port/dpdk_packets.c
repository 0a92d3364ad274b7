/* SPDX-License-Identifier: BSD-3-Clause */
/* The packet path of a `dpdk` port. */

#include "dpdk_port.h"
#include "dpdk_raw.h"

#define NAP_NS (100 * NS_PER_US)    /* between polls of a device that cannot wake us */
#define CHORES_NS (100 * NS_PER_MS) /* the longest that ARP requests wait for a sleeper */
#define ARP_REQUESTS_AT_ONCE 16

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

static inline uint32_t
mask_below(unsigned int count)
{
	return (UINT64_C(1) << count) - 1;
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

static bool
send_one(struct dpdk_port *dpdk, struct rte_mbuf *mbuf)
{
	if (rte_eth_tx_burst(dpdk->device.id, DPDK_QUEUE, &mbuf, 1) == 1)
		return true;
	rte_pktmbuf_free(mbuf);
	return false;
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
		memif_view_note_tx(&dpdk->device.memif_view);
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
	if (stamps_from_device(&dpdk->stamps.tx.trial))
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

static inline bool
latch_has_work(const struct dpdk_port *dpdk)
{
	return dpdk->stamps.tx.busy || dpdk->held_first != dpdk->held_end;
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

/* The stamps are read first, since the kernel may reuse a slot as soon as the driver has been
 * there. */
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
		memif_view_note_rx(&dpdk->device.memif_view);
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

unsigned int
dpdk_port_receive(struct port *port, struct packet_in packets[PACKET_BURST])
{
	struct dpdk_port *dpdk = dpdk_port_of(port);
	unsigned int count;

	free_received(dpdk);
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

int
dpdk_raw_prepare(struct port *port, struct error *err)
{
	struct dpdk_port *dpdk = dpdk_port_of(port);
	int rc = dpdk_device_add_raw_pool(&dpdk->device, err);

	if (rc == 0 &&
	    rte_mempool_get_bulk(dpdk->device.raw_pool, dpdk->raw_ahead, PACKET_BURST) != 0)
		return error_no_memory(err);
	return rc;
}

/* A zero-copy peer has read the buffers that come back, and would be waited for at each write. */
static struct rte_mbuf *
take_raw_mbuf(struct dpdk_port *dpdk)
{
	void **oldest = &dpdk->raw_ahead[dpdk->raw_next % PACKET_BURST], *newest;
	struct rte_mbuf *mbuf = *oldest;

	if (rte_mempool_get(dpdk->device.raw_pool, &newest) != 0)
		return NULL;
	__builtin_prefetch(newest, 1);
	__builtin_prefetch((char *)newest + RTE_CACHE_LINE_MIN_SIZE, 1);
	MEMIF_FETCH_FRAME((char *)newest + sizeof(*mbuf) + RTE_PKTMBUF_HEADROOM, 1);
	*oldest = newest;
	dpdk->raw_next++;
	rte_pktmbuf_reset(mbuf);
	return mbuf;
}

struct rte_mbuf *
dpdk_raw_frame(struct port *port, const struct packet_out *packet)
{
	struct dpdk_port *dpdk = dpdk_port_of(port);
	struct rte_mbuf *mbuf = take_raw_mbuf(dpdk);

	if (mbuf == NULL || write_frame(dpdk, packet, mbuf))
		return mbuf;
	rte_pktmbuf_free(mbuf);
	return NULL;
}

unsigned int
dpdk_raw_send(struct port *port, struct rte_mbuf **frames, unsigned int count)
{
	struct dpdk_port *dpdk = dpdk_port_of(port);

	if (dpdk->link_down || !enter(dpdk))
		return 0;
	count = rte_eth_tx_burst(dpdk->device.id, DPDK_QUEUE, frames, count);
	poll_gate_leave(&dpdk->device.gate);
	return count;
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
