/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/clock/correlator.h"
#include "port/dpdk/device.h"

/* The kernel's stamps for the frames of net_af_packet, which the driver does not pass on. */

#define AF_PACKET_REPORTS (2 * PACKET_BURST) /* each device of a stack reports again */

/* The device's `driver_state`. */
struct af_packet {
	/* A second, read-only mapping of the driver's receive ring. */
	const uint8_t *ring;
	size_t slot_bytes;
	unsigned int slots;
	unsigned int next_slot; /* the driver takes them in turn, one for each mbuf */
	uint64_t overflows;

	/* The frames last sent, as the socket's error queue returns them with their stamps. */
	bool stamping;
	struct correlator *wall;
	unsigned int report_count;
	struct mmsghdr reports[AF_PACKET_REPORTS];
	struct iovec frames[AF_PACKET_REPORTS];
	_Alignas(struct cmsghdr) char control[AF_PACKET_REPORTS][128];
	uint8_t *frame_bytes;
};

/* Set the ring's two sizes first. The driver must not have received yet. Close it in any case. */
int af_packet_stamps_open(struct dpdk_device *device, struct error *err);
void af_packet_stamps_close(struct af_packet *state);

/* The operations `rx_burst`, `send` and `prepare_wait` of struct dpdk_driver. */
unsigned int af_packet_rx_burst(struct dpdk_port *dpdk);
unsigned int af_packet_send(struct dpdk_port *dpdk, const struct packet_out *packets,
			    unsigned int count, struct dpdk_burst *burst);
void af_packet_fetch_reports(struct dpdk_port *dpdk);
