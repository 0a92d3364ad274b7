/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/pmd/af_packet_stamps.h"

#include <glib.h>
#include <linux/errqueue.h>
#include <linux/if_packet.h>
#include <linux/net_tstamp.h>
#include <sys/mman.h>

#include "port/dpdk/packets.h"

#define HEADERS_MAX 64

/* The kernel maps only the whole, in which a transmit ring of the same size follows. */
static size_t
mapped_bytes(const struct af_packet *state)
{
	return 2 * state->slot_bytes * state->slots;
}

int
af_packet_stamps_open(struct dpdk_device *device, struct error *err)
{
	struct af_packet *state = device->driver_state;
	size_t bytes =
		HEADERS_MAX + MAX(device->settings->payload_bytes, device->settings->large_bytes);
	void *ring = mmap(NULL, mapped_bytes(state), PROT_READ, MAP_SHARED, device->socket_fd, 0);
	int rc;

	if (ring == MAP_FAILED)
		return error_errno(err, errno, "cannot map the driver's ring");
	state->ring = ring;
	state->frame_bytes = g_malloc0_n(AF_PACKET_REPORTS, bytes);
	for (unsigned int i = 0; i < AF_PACKET_REPORTS; i++) {
		state->frames[i] = (struct iovec){state->frame_bytes + i * bytes, bytes};
		state->reports[i].msg_hdr = (struct msghdr){
			.msg_iov = &state->frames[i],
			.msg_iovlen = 1,
			.msg_control = state->control[i],
			.msg_controllen = sizeof(state->control[i]),
		};
	}
	rc = correlator_create(&correlator_wall, &device->settings->clock, 0, &state->wall);
	return rc == 0 ? 0 : error_errno(err, -rc, "cannot follow the wall clock");
}

void
af_packet_stamps_close(struct af_packet *state)
{
	if (state->ring != NULL)
		munmap((void *)state->ring, mapped_bytes(state));
	correlator_destroy(state->wall);
	g_free(state->frame_bytes);
}

/*
 * The kernel writes its stamp into each slot, and until DPDK 24.11 the driver leaves it there. The
 * stamps are read first, since the kernel may reuse a slot once the driver has been there.
 */
unsigned int
af_packet_rx_burst(struct dpdk_port *dpdk)
{
	struct af_packet *state = dpdk->device.driver_state;
	const struct dpdk_rx_field *field = &dpdk->stamps.rx;
	unsigned int count = 0, at = state->next_slot;
	uint64_t unix_ns[PACKET_BURST];

	for (; count < MIN(state->slots, PACKET_BURST); at = at + 1 < state->slots ? at + 1 : 0) {
		const struct tpacket2_hdr *slot =
			(const void *)(state->ring + at * state->slot_bytes);

		/* Pairs with the barrier in the kernel's tpacket_rcv(). */
		if ((__atomic_load_n(&slot->tp_status, __ATOMIC_ACQUIRE) & TP_STATUS_USER) == 0)
			break;
		unix_ns[count++] = (uint64_t)slot->tp_sec * NS_PER_S + slot->tp_nsec;
	}
	if (count == 0)
		return 0;

	unsigned int taken = rte_eth_rx_burst(dpdk->device.id, DPDK_QUEUE, dpdk->received, count);

	state->next_slot = (state->next_slot + taken) % state->slots;
	for (unsigned int i = 0; field->flag != 0 && i < MIN(taken, count); i++) {
		*RTE_MBUF_DYNFIELD(dpdk->received[i], field->offset, uint64_t *) = unix_ns[i];
		dpdk->received[i]->ol_flags |= field->flag;
	}
	return taken;
}

/* After every send, and before sleeping: a report that is left keeps the socket ready for ever. */
void
af_packet_fetch_reports(struct dpdk_port *dpdk)
{
	struct af_packet *state = dpdk->device.driver_state;
	int count;

	if (!state->stamping)
		return;
	for (unsigned int i = 0; i < state->report_count; i++)
		state->reports[i].msg_hdr.msg_controllen = sizeof(state->control[i]);
	count = recvmmsg(dpdk->device.socket_fd, state->reports, AF_PACKET_REPORTS, MSG_ERRQUEUE,
			 NULL);
	state->report_count = MAX(count, 0);
	if (count > 0)
		correlator_read(state->wall);
}

/* A packet socket does not number its reports, so each is known by the frame that it holds. */
static int
find_stamp(const struct af_packet *state, const struct packet_out *packet, struct stamp *stamp)
{
	for (unsigned int i = 0; i < state->report_count; i++) {
		const struct cmsghdr *item = CMSG_FIRSTHDR(&state->reports[i].msg_hdr);
		const uint8_t *frame = state->frames[i].iov_base;
		unsigned int bytes = state->reports[i].msg_len;

		if (item == NULL || item->cmsg_level != SOL_SOCKET ||
		    item->cmsg_type != SCM_TIMESTAMPING || bytes < packet->length ||
		    memcmp(frame + bytes - packet->length, packet->payload, packet->length) != 0)
			continue;

		const struct scm_timestamping *stamps = (const void *)CMSG_DATA(item);

		return correlator_convert(state->wall, timespec_ns(&stamps->ts[0]), stamp);
	}
	return -ENODATA;
}

/*
 * The driver has no transmit stamps as of DPDK 26.07. The kernel's leave the system call out of a
 * packet's delay, which is most of it, and differs from core to core. Only those that are there
 * when the send returns are used.
 */
unsigned int
af_packet_send(struct dpdk_port *dpdk, const struct packet_out *packets, unsigned int count,
	       struct dpdk_burst *burst)
{
	/* With the second, arrivals are stamped at the device, and not as late as the socket. */
	static const int flags = SOF_TIMESTAMPING_TX_SOFTWARE | SOF_TIMESTAMPING_RX_SOFTWARE |
				 SOF_TIMESTAMPING_SOFTWARE;
	struct af_packet *state = dpdk->device.driver_state;
	struct stamp_trial *trial = &dpdk->stamps.tx.trial;
	struct stamp user, stamp;
	unsigned int sent;

	dpdk_write_burst(dpdk, packets, count, burst, NULL);
	sent = stamp_and_transmit(dpdk, burst, &user);
	af_packet_fetch_reports(dpdk);
	if (burst->count == 0 || !burst->wants_stamps)
		return sent;
	/* Not sooner, since it slows every frame, and a flood wants no stamps. */
	if (!state->stamping)
		setsockopt(dpdk->device.socket_fd, SOL_SOCKET, SO_TIMESTAMPING, &flags,
			   sizeof(flags));
	state->stamping = true;
	for (unsigned int i = 0; i < sent; i++) {
		const struct packet_out *packet = &packets[burst->places[i]];

		if (packet->cookie == COOKIE_NONE)
			continue;

		/* The payload's mbuf is free, but only this thread takes from the pool. */
		int rc = find_stamp(state, packet, &stamp);

		if (rc < 0)
			stamp = user;
		if (stamp_taken(&stamp) && stamp_trial_saw(trial, stamp.source)) {
			report_stamp(dpdk, packet->cookie, &stamp);
			continue;
		}
		port_tally(&dpdk->port,
			   rc == -ESTALE ? PORT_STAMP_ACROSS_STEP : PORT_TX_STAMP_MISSING, 1);
		stamp_trial_missed(trial, port_now_ns(&dpdk->port));
	}
	return sent;
}
