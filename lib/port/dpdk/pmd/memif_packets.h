/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/dpdk/driver.h"
#include "port/dpdk/pmd/memif_view.h"
#include "port/dpdk/pmd/poll_gate.h"

/* What the poll core sees of a memif link. The device's `driver_state` begins with it. */
struct memif_link {
	struct poll_gate gate;  /* open while the driver's queues and the view may be used */
	atomic_bool poll_again; /* even if nothing new has come: the driver may have lacked mbufs */
	struct memif_view view;
};

/* The operations of these names in struct dpdk_driver. */
unsigned int memif_rx_burst(struct dpdk_port *dpdk);
unsigned int memif_tx_burst(struct dpdk_port *dpdk, struct rte_mbuf **mbufs, unsigned int count);
unsigned int memif_receive(struct dpdk_port *dpdk, struct packet_in *packets);
unsigned int memif_send(struct dpdk_port *dpdk, const struct packet_out *packets,
			unsigned int count, struct dpdk_burst *burst);
