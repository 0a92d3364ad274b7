/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/verbs/port.h"

#include <netinet/ip.h>
#include <string.h>

#define NAP_NS NS_PER_MS /* between polls of a device that cannot wake us */
#define LAP_PACKETS 256

struct completion {
	uint64_t id;
	uint64_t ticks;
	uint32_t bytes;
	enum ibv_wc_status status; /* unless it is success, only the id is set */
};

static uint8_t *
receive_slot(const struct verbs_port *verbs, uint32_t slot)
{
	return verbs->memory + (VERBS_SEND_DEPTH + slot) * verbs->slot_bytes;
}

/* A datagram that does not fit would stop the queue pair, so all slots share room for its tail. */
int
verbs_offer_slot(struct verbs_port *verbs, uint32_t slot)
{
	struct ibv_sge parts[] = {
		{(uintptr_t)receive_slot(verbs, slot), verbs->slot_bytes, verbs->region->lkey},
		{(uintptr_t)receive_slot(verbs, VERBS_RECEIVE_DEPTH),
		 verbs_device_mtu_bytes(&verbs->device), verbs->region->lkey},
	};
	struct ibv_recv_wr request = {.wr_id = slot, .sg_list = parts, .num_sge = 2}, *refused;

	return ibv_post_recv(verbs->pairs[0], &request, &refused);
}

static unsigned int
poll_queue(struct verbs_port *verbs, const struct verbs_queue *queue,
	   struct completion done[PACKET_BURST])
{
	struct ibv_cq_ex *extended = queue->extended;
	unsigned int count = 0;

	if (extended == NULL) {
		struct ibv_wc entries[PACKET_BURST];
		int polled = ibv_poll_cq(queue->plain, PACKET_BURST, entries);

		for (int i = 0; i < polled; i++)
			done[count++] = (struct completion){entries[i].wr_id, 0,
							    entries[i].byte_len, entries[i].status};
	} else if (ibv_start_poll(extended, &(struct ibv_poll_cq_attr){0}) == 0) {
		do {
			done[count] = (struct completion){.id = extended->wr_id,
							  .status = extended->status};
			if (extended->status == IBV_WC_SUCCESS) {
				done[count].bytes = ibv_wc_read_byte_len(extended);
				done[count].ticks = ibv_wc_read_completion_ts(extended);
			}
		} while (++count < PACKET_BURST && ibv_next_poll(extended) == 0);
		ibv_end_poll(extended);
	}

	/* Later failures only say that the queue was flushed. */
	for (unsigned int i = 0; i < count; i++)
		if (done[i].status != IBV_WC_SUCCESS && verbs->failure == IBV_WC_SUCCESS)
			verbs->failure = done[i].status;
	return count;
}

/* The NIC's stamp, or else the poll core's `user_ns`, whichever the trial has chosen. */
static int
choose_stamp(const struct verbs_port *verbs, struct stamp_trial *trial, uint64_t ticks,
	     int64_t earliest_ns, int64_t user_ns, struct stamp *stamp)
{
	int rc = verbs->correlator != NULL ? correlator_convert(verbs->correlator, ticks, stamp)
					   : -ENODATA;

	if (rc == 0 && stamp->ns + stamp->slack_ns < earliest_ns)
		rc = -ERANGE;
	if (rc != 0)
		*stamp = (struct stamp){.ns = user_ns, .source = STAMP_USER};
	if (stamp_trial_saw(trial, stamp->source))
		return 0;
	stamp_trial_missed(trial, user_ns);
	*stamp = (struct stamp){.source = STAMP_NONE};
	return rc;
}

/* NULL if the packet is too long even for those, or the NIC may still be reading the next one. */
static uint8_t *
take_large_buffer(struct verbs_port *verbs, const struct packet_out *packet, uint32_t slot)
{
	size_t index = verbs->large_posted % VERBS_LARGE_BUFFERS;

	if (packet->length > verbs_large_bytes(verbs) ||
	    (verbs->large_posted >= VERBS_LARGE_BUFFERS &&
	     verbs->pending[verbs->large_slots[index]].in_flight &&
	     verbs->pending[verbs->large_slots[index]].large))
		return NULL;
	verbs->large_posted++;
	verbs->large_slots[index] = slot;
	return receive_slot(verbs, VERBS_RECEIVE_DEPTH) +
	       (1 + index) * verbs_device_mtu_bytes(&verbs->device);
}

static bool
send_one(struct verbs_port *verbs, const struct packet_out *packet)
{
	struct verbs_route *route = (struct verbs_route *)packet->route;
	uint32_t slot = verbs->posted % VERBS_SEND_DEPTH;
	struct verbs_pending *pending = &verbs->pending[slot];
	unsigned int path = packet->path % verbs->paths;
	bool large = packet->length > verbs->port.settings.payload_bytes;
	uint8_t *buffer = verbs->memory + slot * verbs->slot_bytes;

	if (!route->ready) {
		port_tally(&verbs->port, PORT_TX_NO_NEIGHBOUR, 1);
		return false;
	}
	if (pending->in_flight ||
	    (large && (buffer = take_large_buffer(verbs, packet, slot)) == NULL)) {
		port_tally(&verbs->port, PORT_TX_REFUSED, 1);
		return false;
	}

	struct ibv_sge part = {(uintptr_t)packet->payload, packet->length, verbs->region->lkey};
	struct ibv_send_wr *refused,
		request = {
			.wr_id = verbs->posted,
			.sg_list = &part,
			.num_sge = 1,
			.opcode = IBV_WR_SEND,
			.send_flags = IBV_SEND_SIGNALED,
			.wr.ud = {route->handles[path], route->queue_pair, route->queue_key},
		};

	if (verbs->sends_inline && !large)
		request.send_flags |= IBV_SEND_INLINE;
	else
		part.addr = (uintptr_t)memcpy(buffer, packet->payload, packet->length);
	*pending = (struct verbs_pending){packet->cookie, port_now_ns(&verbs->port), large};
	if (ibv_post_send(verbs->pairs[path % verbs->pair_count], &request, &refused) != 0) {
		port_tally(&verbs->port, PORT_TX_REFUSED, 1);
		return false;
	}
	if (packet->cookie != COOKIE_NONE) {
		verbs->stamps_awaited++;
		verbs->last_stamped_send_ns = pending->before_ns;
	}
	pending->in_flight = true;
	verbs->posted++;
	port_tally(&verbs->port, PORT_TX_PACKETS, 1);
	return true;
}

uint32_t
verbs_send(struct port *port, const struct packet_out *packets, unsigned int count)
{
	uint32_t refused = 0;

	for (unsigned int i = 0; i < count; i++)
		refused |= (uint32_t)!send_one(verbs_port_of(port), &packets[i]) << i;
	return refused;
}

unsigned int
verbs_collect_stamps(struct port *port, struct packet_sent sent[PACKET_BURST])
{
	struct verbs_port *verbs = verbs_port_of(port);
	struct completion done[PACKET_BURST];
	unsigned int taken = 0;

	if (verbs->posted == verbs->completed)
		return 0;

	unsigned int count = poll_queue(verbs, &verbs->sends, done);

	if (count > 0 && verbs->stamps_awaited > 0 && verbs->correlator != NULL)
		correlator_read(verbs->correlator);
	for (unsigned int i = 0; i < count; i++) {
		struct verbs_pending *pending = &verbs->pending[done[i].id % VERBS_SEND_DEPTH];
		struct stamp *stamp = &sent[taken].stamp;
		bool left = done[i].status == IBV_WC_SUCCESS;

		pending->in_flight = false;
		if (!left)
			port_tally(port, PORT_TX_REFUSED, 1);
		if (pending->cookie == COOKIE_NONE)
			continue;
		verbs->stamps_awaited--;

		int rc = left ? choose_stamp(verbs, &verbs->tx, done[i].ticks, pending->before_ns,
					     pending->before_ns, stamp)
			      : -EIO;

		if (rc == 0 && stamp->source == STAMP_NIC)
			correlator_allow_for_lateness(verbs->correlator, pending->before_ns,
						      port->settings.spec.tx_allowance_ns, stamp);
		if (rc == 0 && stamp_taken(stamp))
			sent[taken++].cookie = pending->cookie;
		else if (rc == -ESTALE)
			port_tally(port, PORT_STAMP_ACROSS_STEP, 1);
		else
			port_tally(port,
				   rc == -ERANGE ? PORT_TX_STAMP_STALE : PORT_TX_STAMP_MISSING, 1);
	}
	verbs->completed += count;
	return taken;
}

/*
 * A NIC drops what finds no slot, and keeps no count for one queue pair. So once the queue has run
 * full, what would have come at the usual rate and did not is put down to this host. That
 * is at least one, so that a count which stands still means that nothing was dropped.
 */
static void
estimate_overflow(struct verbs_port *verbs, unsigned int count, int64_t after_ns)
{
	struct verbs_flow *flow = &verbs->flow;

	flow->backlog += count;
	if (count == PACKET_BURST)
		return;
	flow->lap_packets += flow->backlog;

	bool ran_full = flow->backlog >= VERBS_RECEIVE_DEPTH - PACKET_BURST;
	int64_t expected = flow->apart_ns > 0 ? (after_ns - flow->emptied_ns) / flow->apart_ns : 0;

	if (ran_full)
		counter_add(&verbs->port.counters[PORT_RX_OVERFLOW],
			    MAX(expected - flow->backlog, 1));
	if (flow->lap_packets >= LAP_PACKETS) {
		if (!ran_full && flow->lap_ns != 0)
			flow->apart_ns = (after_ns - flow->lap_ns) / flow->lap_packets;
		flow->lap_ns = after_ns;
		flow->lap_packets = 0;
	}
	flow->emptied_ns = after_ns;
	flow->backlog = 0;
}

/* On RoCE a slot begins with the IPv6 header, or has the IPv4 header in the second half of that. */
static uint8_t
hop_limit_of(const struct verbs_port *verbs, const uint8_t *slot)
{
	if (verbs->device.kind != ADDRESS_ROCE)
		return 0;
	return verbs->interface.address.kind == ADDRESS_UDP4
		       ? slot[VERBS_HEADER_BYTES - sizeof(struct iphdr) +
			      offsetof(struct iphdr, ttl)]
		       : slot[offsetof(struct ibv_grh, hop_limit)];
}

unsigned int
verbs_receive(struct port *port, struct packet_in packets[PACKET_BURST])
{
	struct verbs_port *verbs = verbs_port_of(port);
	struct completion done[PACKET_BURST];
	unsigned int taken = 0;

	while (verbs->lent_count > 0)
		if (verbs_offer_slot(verbs, verbs->lent[--verbs->lent_count]) != 0)
			verbs->failure = IBV_WC_GENERAL_ERR;

	unsigned int count = poll_queue(verbs, &verbs->arrivals, done);
	int64_t after_ns = port_now_ns(&verbs->port);

	port->has_backlog = count == PACKET_BURST;
	estimate_overflow(verbs, count, after_ns);
	if (count == 0) {
		if (verbs->correlator != NULL)
			correlator_idle(verbs->correlator);
		return 0;
	}
	if (verbs->correlator != NULL)
		correlator_read(verbs->correlator);
	for (unsigned int i = 0; i < count && done[i].status == IBV_WC_SUCCESS; i++) {
		verbs->lent[verbs->lent_count++] = done[i].id;
		if (done[i].bytes < VERBS_HEADER_BYTES ||
		    done[i].bytes > MAX(verbs->slot_bytes,
					VERBS_HEADER_BYTES + port->settings.large_bytes)) {
			port_tally(port, PORT_RX_TRUNCATED, 1);
			continue;
		}

		struct packet_in *packet = &packets[taken++];

		*packet = (struct packet_in){
			.payload = receive_slot(verbs, done[i].id) + VERBS_HEADER_BYTES,
			.length = MIN(done[i].bytes, verbs->slot_bytes) - VERBS_HEADER_BYTES,
			.hop_limit = hop_limit_of(verbs, receive_slot(verbs, done[i].id)),
		};

		int rc = choose_stamp(verbs, &verbs->rx, done[i].ticks, INT64_MIN, after_ns,
				      &packet->stamp);

		if (rc != 0)
			port_tally(port,
				   rc == -ESTALE ? PORT_STAMP_ACROSS_STEP : PORT_RX_STAMP_MISSING,
				   1);
	}
	port_tally(port, PORT_RX_PACKETS, taken);
	return taken;
}

int64_t
verbs_prepare_wait(struct port *port)
{
	struct verbs_port *verbs = verbs_port_of(port);
	int64_t wait_ns =
		verbs->correlator != NULL ? correlator_idle(verbs->correlator) : TIME_NEVER;

	/* What a full burst left in the queue raises no new event. */
	if (port->has_backlog)
		return 0;
	if (verbs->channel == NULL)
		wait_ns = MIN(wait_ns, NAP_NS);
	if (verbs->stamps_awaited == 0)
		return wait_ns;
	return MIN(wait_ns, port_stamp_wait_ns(port, verbs->last_stamped_send_ns));
}

/* The next event is asked for before the queue is polled, so that no arrival falls in between. */
void
verbs_finish_wait(struct port *port, bool ready)
{
	struct verbs_port *verbs = verbs_port_of(port);
	struct ibv_cq *queue;
	void *context;

	if (!ready || verbs->channel == NULL ||
	    ibv_get_cq_event(verbs->channel, &queue, &context) != 0)
		return;
	verbs->events++;
	ibv_req_notify_cq(queue, 0);
}
