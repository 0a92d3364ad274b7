/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/udp/port.h"

#include <linux/errqueue.h>
#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <string.h>
#include <sys/ioctl.h>

#define STAMP_TIMEOUT_NS (20 * NS_PER_MS)
#define QUIET_NS (500 * NS_PER_US) /* long enough for a turn at each of a core's ports */
#define UNANSWERED_USUAL 4
#define UNANSWERED_MAX 64
#define RETRY_NS (50 * NS_PER_MS)

/* What the kernel attached to a packet or to a transmit report. A time of 0 is absent. */
struct attachments {
	int64_t wall_ns;
	int64_t nic_ns;
	bool is_report;
	uint32_t id;
	uint32_t overflowed;
	int hop_limit;
};

static struct attachments
read_attachments(const struct udp_port *udp, struct msghdr *message)
{
	struct attachments found = {0};

	for (struct cmsghdr *item = CMSG_FIRSTHDR(message); item != NULL;
	     item = CMSG_NXTHDR(message, item)) {
		const struct scm_timestamping *stamps = (const void *)CMSG_DATA(item);
		const struct sock_extended_err *report = (const void *)CMSG_DATA(item);

		if ((item->cmsg_level == IPPROTO_IP && item->cmsg_type == IP_TTL) ||
		    (item->cmsg_level == IPPROTO_IPV6 && item->cmsg_type == IPV6_HOPLIMIT)) {
			memcpy(&found.hop_limit, CMSG_DATA(item), sizeof(found.hop_limit));
		} else if (item->cmsg_level != SOL_SOCKET) { /* IP_RECVERR or IPV6_RECVERR */
			found.is_report = report->ee_origin == SO_EE_ORIGIN_TIMESTAMPING;
			found.id = report->ee_data;
		} else if (item->cmsg_type == SCM_TIMESTAMPING) {
			found.wall_ns = timespec_ns(&stamps->ts[0]);
			found.nic_ns =
				udp->nic.correlator != NULL ? timespec_ns(&stamps->ts[2]) : 0;
		} else if (item->cmsg_type == SO_RXQ_OVFL) {
			memcpy(&found.overflowed, CMSG_DATA(item), sizeof(found.overflowed));
		}
	}
	return found;
}

/* Takes what a socket holds, and then reads the clocks that its stamps are on. */
static unsigned int
fetch(struct udp_port *udp, int fd, int flags, struct udp_burst *burst, unsigned int room,
      struct attachments found[PACKET_BURST])
{
	int count = recvmmsg(fd, burst->messages, room, flags | MSG_DONTWAIT, NULL);
	bool on_wall = false, on_nic = false;

	for (int i = 0; i < count; i++) {
		found[i] = read_attachments(udp, &burst->messages[i].msg_hdr);
		burst->messages[i].msg_hdr.msg_controllen = sizeof(burst->control[i]);
		on_wall |= found[i].wall_ns != 0;
		on_nic |= found[i].nic_ns != 0;
	}
	if (on_wall)
		correlator_read(udp->wall);
	if (on_nic)
		correlator_read(udp->nic.correlator);
	return MAX(count, 0);
}

/* The better of the two stamps that converts. */
static int
convert(const struct udp_port *udp, const struct attachments *found, enum stamp_source least,
	struct stamp *stamp)
{
	int rc = -ENODATA;

	if (found->nic_ns != 0)
		rc = correlator_convert(udp->nic.correlator, found->nic_ns, stamp);
	if (rc != 0 && found->wall_ns != 0 && least < STAMP_NIC)
		rc = correlator_convert(udp->wall, found->wall_ns, stamp);
	return rc;
}

static struct stamp
arrival_stamp(struct udp_port *udp, const struct attachments *found, int64_t after_ns)
{
	struct stamp stamp;
	int rc = convert(udp, found, udp->rx.chosen, &stamp);

	if (rc == 0 && stamp_trial_saw(&udp->rx, stamp.source))
		return stamp;
	if (udp->rx.chosen == STAMP_USER)
		return (struct stamp){.ns = after_ns, .source = STAMP_USER};
	port_tally(&udp->port, rc == -ESTALE ? PORT_STAMP_ACROSS_STEP : PORT_RX_STAMP_MISSING, 1);
	stamp_trial_missed(&udp->rx, after_ns);
	return (struct stamp){.source = STAMP_NONE};
}

static int64_t
keep_correlators_fresh(struct udp_port *udp)
{
	int64_t wait_ns = correlator_idle(udp->wall);
	int64_t nic_wait_ns =
		udp->nic.correlator != NULL ? correlator_idle(udp->nic.correlator) : TIME_NEVER;

	return MIN(wait_ns, nic_wait_ns);
}

/* Sending a triplet takes several turns, and a core that sleeps need not look again in each. */
static void
note_quiet(struct udp_port *udp, bool empty, int64_t seen_ns)
{
	bool may_wait = udp->port.settings.sleeps && udp->rx.chosen > STAMP_USER;

	udp->quiet_until_ns = empty && may_wait ? seen_ns + QUIET_NS : 0;
}

static void
note_drops(struct udp_port *udp, uint32_t overflowed)
{
	int32_t more = (int32_t)(overflowed - udp->overflowed);

	if (more <= 0)
		return;
	port_tally(&udp->port, PORT_RX_OVERFLOW, more);
	udp->overflowed = overflowed;
}

unsigned int
udp_receive(struct port *port, struct packet_in packets[PACKET_BURST])
{
	struct udp_port *udp = udp_port_of(port);
	struct attachments found[PACKET_BURST];
	unsigned int taken = 0;
	int64_t before_ns = port->settings.sleeps ? port_now_ns(&udp->port) : 0;

	if (udp->quiet_until_ns != 0 && before_ns < udp->quiet_until_ns)
		return 0;

	unsigned int count = fetch(udp, udp->listener, 0, &udp->arrivals, PACKET_BURST, found);
	int64_t after_ns = port_now_ns(&udp->port);

	port->has_backlog = count == PACKET_BURST;
	note_quiet(udp, !port->has_backlog, before_ns);

	/*
	 * Each packet reports the drops before it, but none may follow the last drop. A full socket
	 * holds at least `capacity` packets, so asking after that many finds every drop in time.
	 */
	if (count > 0 && found[count - 1].overflowed != 0)
		note_drops(udp, found[count - 1].overflowed);
	udp->since_counted += count;
	if (count > 0 && udp->since_counted >= udp->capacity) {
		uint32_t memory[SK_MEMINFO_VARS];

		udp->since_counted = 0;
		if (getsockopt(udp->listener, SOL_SOCKET, SO_MEMINFO, memory,
			       &(socklen_t){sizeof(memory)}) == 0)
			note_drops(udp, memory[SK_MEMINFO_DROPS]);
	}
	if (count < PACKET_BURST)
		udp->since_counted = 0;

	if (count == 0) {
		keep_correlators_fresh(udp);
		return 0;
	}
	for (unsigned int i = 0; i < count; i++) {
		if (udp->arrivals.messages[i].msg_hdr.msg_flags & MSG_TRUNC)
			port_tally(&udp->port, PORT_RX_TRUNCATED, 1);
		else
			packets[taken++] = (struct packet_in){
				.payload = udp->payloads[i],
				.stamp = arrival_stamp(udp, &found[i], after_ns),
				.length = udp->arrivals.messages[i].msg_len,
				.hop_limit = found[i].hop_limit,
			};
	}
	port_tally(port, PORT_RX_PACKETS, taken);
	return taken;
}

static struct udp_pending *
pending_at(struct udp_sender *sender, uint32_t id)
{
	return &sender->pending[id % UDP_PENDING_MAX];
}

static void
release_slot(struct udp_port *udp, struct udp_pending *pending)
{
	udp->slots_held -= pending->holds_slot;
	pending->holds_slot = false;
}

/* Stops waiting for the oldest stamp. */
static void
give_up(struct udp_port *udp, struct udp_sender *sender)
{
	struct udp_pending *pending = pending_at(sender, sender->first++);
	uint64_t heard = counter_read(&udp->port.counters[PORT_RX_PACKETS]);

	release_slot(udp, pending);
	if (pending->cookie == COOKIE_NONE)
		return;
	port_tally(&udp->port, PORT_TX_STAMP_MISSING, 1);
	if (udp->tx.chosen == STAMP_NIC && pending->route->unanswered < UNANSWERED_MAX / 8)
		counter_add(&udp->skipped, 1);
	/* While all peers are silent, packets may not be leaving at all, which proves nothing. */
	if (heard != udp->heard)
		stamp_trial_missed(&udp->tx, pending->before_ns);
	udp->heard = heard;
}

/* Whether packets of this socket still wait for ARP, in a queue or in the NIC. */
static bool
kernel_holds_packets(const struct udp_sender *sender)
{
	int bytes = 0;

	return ioctl(sender->fd, SIOCOUTQ, &bytes) != 0 || bytes > 0;
}

/* A send that failed may or may not have used up a number, so the numbering starts afresh. */
static void
renumber(struct udp_port *udp, struct udp_sender *sender)
{
	const int flags[] = {0, UDP_SENDER_FLAGS};

	while (sender->first != sender->next)
		give_up(udp, sender);
	sender->first = sender->next = 0;
	sender->numbers_reused = kernel_holds_packets(sender);
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
		setsockopt(sender->fd, SOL_SOCKET, SO_TIMESTAMPING, &flags[i], sizeof(flags[i]));
}

/*
 * Packets for a neighbour that does not answer ARP wait in the kernel, unstamped, and would fill
 * the sockets that other peers share. So such a route gets only a packet now and then.
 */
static bool
holds_back(struct udp_port *udp, const struct packet_out *packet)
{
	const struct udp_route *route = (const struct udp_route *)packet->route;

	return route->unanswered >= UNANSWERED_MAX && udp->tx.chosen != STAMP_USER &&
	       (packet->cookie == COOKIE_NONE ||
		port_now_ns(&udp->port) - route->tried_ns < RETRY_NS);
}

static bool
nic_has_slot(const struct udp_port *udp)
{
	return udp->nic.tx && udp->slots_held < udp->nic.slots;
}

static void
add_to_batch(struct udp_port *udp, const struct udp_sender *sender, const struct packet_out *packet)
{
	struct udp_batch *batch = &udp->batch;
	unsigned int at = batch->count++;
	struct msghdr *message = &batch->messages[at].msg_hdr;

	batch->packets[at] = packet;
	batch->buffers[at] = (struct iovec){(void *)packet->payload, packet->length};
	batch->peers[at] = ((const struct udp_route *)packet->route)->to;
	if (sender->flow_label != 0)
		batch->peers[at].v6.sin6_flowinfo = htonl(sender->flow_label);
	*message = (struct msghdr){&batch->peers[at], sizeof(batch->peers[at]), &batch->buffers[at],
				   .msg_iovlen = 1};
	if (packet->cookie == COOKIE_NONE)
		return;

	/*
	 * The kernel's stamp is always requested. It shows that the packet left, and before Linux
	 * 5.17 no other stamp had a number.
	 */
	uint32_t flags = SOF_TIMESTAMPING_TX_SOFTWARE |
			 (nic_has_slot(udp) ? SOF_TIMESTAMPING_TX_HARDWARE : 0);
	struct cmsghdr *item = message->msg_control = batch->control[at];

	message->msg_controllen = CMSG_LEN(sizeof(flags));
	*item = (struct cmsghdr){message->msg_controllen, SOL_SOCKET, SO_TIMESTAMPING};
	memcpy(CMSG_DATA(item), &flags, sizeof(flags));
}

static void
await_stamp(struct udp_port *udp, struct udp_sender *sender, const struct packet_out *packet,
	    int64_t before_ns)
{
	struct udp_route *route = (struct udp_route *)packet->route;
	/* Packets that wait for ARP have not reached the NIC. */
	bool holds_slot = nic_has_slot(udp) && route->unanswered < UNANSWERED_USUAL;

	if (sender->next - sender->first == UDP_PENDING_MAX)
		give_up(udp, sender);
	*pending_at(sender, sender->next++) =
		(struct udp_pending){packet->cookie, before_ns, route, holds_slot};
	udp->slots_held += holds_slot;
	atomic_store_explicit(&route->unanswered, route->unanswered + 1, memory_order_relaxed);
	route->tried_ns = udp->last_stamped_send_ns = before_ns;
}

/* Returns the bits of those that were refused, by their places in `packets`. */
static uint32_t
send_batch(struct udp_port *udp, struct udp_sender *sender, const struct packet_out *packets)
{
	struct udp_batch *batch = &udp->batch;
	uint32_t refused = 0;

	for (unsigned int at = 0; at < batch->count; at++) {
		int64_t before_ns = port_now_ns(&udp->port);
		int sent =
			sendmmsg(sender->fd, &batch->messages[at], batch->count - at, MSG_DONTWAIT);

		port_tally(&udp->port, PORT_TX_PACKETS, MAX(sent, 0));
		for (; sent > 0; sent--, at++)
			if (batch->packets[at]->cookie != COOKIE_NONE)
				await_stamp(udp, sender, batch->packets[at], before_ns);
		if (at == batch->count)
			break;
		/* The call stops at the first packet that fails. */
		port_tally(&udp->port, PORT_TX_REFUSED, 1);
		refused |= UINT32_C(1) << (batch->packets[at] - packets);
		if (batch->packets[at]->cookie != COOKIE_NONE)
			renumber(udp, sender);
	}
	batch->count = 0;
	return refused;
}

uint32_t
udp_send(struct port *port, const struct packet_out *packets, unsigned int count)
{
	struct udp_port *udp = udp_port_of(port);
	/* Other stamps than the kernel's need a slot, or the time just before their own send. */
	bool singly = udp->nic.tx || udp->tx.chosen != STAMP_KERNEL;
	uint32_t on_path[PATHS_MAX] = {0}, refused = 0;

	for (unsigned int i = 0; i < count; i++)
		on_path[packets[i].path % port->settings.paths] |= UINT32_C(1) << i;
	for (unsigned int path = 0; path < port->settings.paths; path++) {
		struct udp_sender *sender = &udp->senders[path];

		for (uint32_t left = on_path[path]; left != 0; left &= left - 1) {
			const struct packet_out *packet = &packets[__builtin_ctz(left)];

			if (holds_back(udp, packet)) {
				port_tally(port, PORT_TX_NO_NEIGHBOUR, 1);
				refused |= left & -left;
				continue;
			}
			add_to_batch(udp, sender, packet);
			if (singly)
				refused |= send_batch(udp, sender, packets);
		}
		refused |= send_batch(udp, sender, packets);
	}
	return refused;
}

/* Returns whether the report gave its packet a stamp. */
static bool
take_report(struct udp_port *udp, struct udp_sender *sender, const struct attachments *report,
	    struct packet_sent *sent)
{
	struct udp_pending *pending = pending_at(sender, report->id);
	int rc = convert(udp, report, STAMP_NONE, &sent->stamp);
	enum stamp_source source = report->nic_ns != 0 ? STAMP_NIC : STAMP_KERNEL;
	/* Each device of a stack reports again, and the NIC after the kernel. */
	bool awaited = report->id - sender->first < sender->next - sender->first &&
		       pending->cookie != COOKIE_NONE;

	if (pending->route == NULL)
		return false;
	if (source == STAMP_NIC)
		release_slot(udp, pending);
	atomic_store_explicit(&pending->route->unanswered, 0, memory_order_relaxed);
	if (rc == 0 && sent->stamp.ns + sent->stamp.slack_ns < pending->before_ns)
		rc = -ERANGE;
	if (rc != 0 && awaited && source == udp->tx.chosen) {
		port_tally(&udp->port, rc == -ESTALE ? PORT_STAMP_ACROSS_STEP : PORT_TX_STAMP_STALE,
			   1);
		stamp_trial_missed(&udp->tx, pending->before_ns);
		pending->cookie = COOKIE_NONE;
	}
	if (rc != 0 || !stamp_trial_saw(&udp->tx, source) || !awaited)
		return false;
	if (sender->numbers_reused)
		correlator_allow_for_lateness(source == STAMP_NIC ? udp->nic.correlator : udp->wall,
					      pending->before_ns, -1, &sent->stamp);
	else if (source == STAMP_NIC && !udp->nic.stamps_at_wire)
		correlator_allow_for_lateness(udp->nic.correlator, pending->before_ns,
					      udp->port.settings.spec.tx_allowance_ns,
					      &sent->stamp);
	sent->cookie = pending->cookie;
	pending->cookie = COOKIE_NONE;
	return true;
}

static unsigned int
collect_from(struct udp_port *udp, struct udp_sender *sender, struct packet_sent *sent,
	     unsigned int room)
{
	struct attachments found[PACKET_BURST];
	bool old_ones_gone = sender->numbers_reused && !kernel_holds_packets(sender);
	unsigned int count = fetch(udp, sender->fd, MSG_ERRQUEUE, &udp->reports, room, found);
	unsigned int taken = 0;
	/* Stamps that are still queued are not late. */
	int64_t late_ns = count == room ? INT64_MIN : port_now_ns(&udp->port) - STAMP_TIMEOUT_NS;

	for (unsigned int i = 0; i < count; i++)
		taken += found[i].is_report && take_report(udp, sender, &found[i], &sent[taken]);
	if (old_ones_gone && count < room)
		sender->numbers_reused = false;
	while (sender->first != sender->next && taken < room) {
		struct udp_pending *oldest = pending_at(sender, sender->first);

		if (oldest->cookie != COOKIE_NONE && udp->tx.chosen == STAMP_USER) {
			sent[taken++] = (struct packet_sent){
				oldest->cookie, {.ns = oldest->before_ns, .source = STAMP_USER}};
			oldest->cookie = COOKIE_NONE;
		}
		if (oldest->cookie != COOKIE_NONE && oldest->before_ns > late_ns)
			break;
		give_up(udp, sender);
	}
	return taken;
}

unsigned int
udp_collect_stamps(struct port *port, struct packet_sent sent[PACKET_BURST])
{
	struct udp_port *udp = udp_port_of(port);
	unsigned int taken = 0;

	for (unsigned int i = 0; i < port->settings.paths && taken < PACKET_BURST; i++) {
		struct udp_sender *sender = &udp->senders[udp->turn];

		udp->turn = udp->turn + 1 < port->settings.paths ? udp->turn + 1 : 0;
		if (sender->first != sender->next)
			taken += collect_from(udp, sender, &sent[taken], PACKET_BURST - taken);
	}
	return taken;
}

int64_t
udp_prepare_wait(struct port *port)
{
	struct udp_port *udp = udp_port_of(port);
	int64_t wait_ns = keep_correlators_fresh(udp);

	udp->quiet_until_ns = 0;
	for (unsigned int path = 0; path < port->settings.paths; path++)
		if (udp->senders[path].first != udp->senders[path].next)
			return MIN(wait_ns, port_stamp_wait_ns(port, udp->last_stamped_send_ns));
	return wait_ns;
}

void
udp_finish_wait(struct port *port, bool ready)
{
	struct udp_port *udp = udp_port_of(port);

	port->has_backlog &= ready;
	note_quiet(udp, !ready, port_now_ns(&udp->port));
}
