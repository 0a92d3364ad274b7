/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/dpdk/driver.h"
#include "port/dpdk/pmd/memif_rings.h"
#include "port/dpdk/pmd/poll_gate.h"

/* What the poll core sees of a memif link. The device's `driver_state` begins with it. */
struct memif_link {
	struct poll_gate gate; /* open while the driver's queues and the rings may be used */
	bool zero_copy; /* such a client's buffers are its mbufs, so the driver moves its frames */
	int64_t arrived_ns; /* by when the frames that are being read had come */
	struct memif_rings rings;
};

/* The operations of these names in struct dpdk_driver. */
unsigned int memif_rx_burst(struct dpdk_port *dpdk);
unsigned int memif_tx_burst(struct dpdk_port *dpdk, struct rte_mbuf **mbufs, unsigned int count);
unsigned int memif_receive(struct dpdk_port *dpdk, struct packet_in *packets);
unsigned int memif_send(struct dpdk_port *dpdk, const struct packet_out *packets,
			unsigned int count, struct dpdk_burst *burst);
