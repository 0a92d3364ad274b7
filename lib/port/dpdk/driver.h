/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/dpdk/api.h"
#include "port/dpdk/frame.h"

/*
 * What one poll-mode driver needs beyond the ethdev calls. Each has a file under pmd/, whose
 * comments name its faults and the DPDK release that fixes them. Any member may be left out.
 */

struct dpdk_burst;
struct dpdk_clocks;
struct dpdk_device;
struct dpdk_port;

/* Running counts. */
struct dpdk_drops {
	uint64_t rx_overflows;
	uint64_t tx_failures; /* of frames that the driver had accepted */
};

struct dpdk_driver {
	const char *prefix;      /* of a virtual device's name */
	const char *const *keys; /* that its devargs may have */

	/* Before probing; it may rewrite `devargs`. */
	int (*prepare)(struct dpdk_device *device, const struct rte_kvargs *given,
		       struct error *err);
	int (*probed)(struct dpdk_device *device, struct error *err);
	/* In place of configuring and running it. `arp` says whether ARP frames are wanted too. */
	int (*start)(struct dpdk_device *device, const struct station *self, bool arp,
		     struct error *err);
	/* In place of the clocks that ethdev offers. */
	void (*add_clocks)(struct dpdk_device *device, struct dpdk_clocks *clocks);
	void (*check)(struct dpdk_device *device, struct port_status *status);
	/* Before the device is stopped, however far it got. */
	void (*release)(struct dpdk_device *device);
	/* After it is gone, in place of freeing the pool. */
	void (*clean_up)(struct dpdk_device *device);

	/* The poll core makes these calls, at most once for a burst. */

	/* In place of the ethdev calls. The first fills `received`. */
	unsigned int (*rx_burst)(struct dpdk_port *dpdk);
	unsigned int (*tx_burst)(struct dpdk_port *dpdk, struct rte_mbuf **mbufs,
				 unsigned int count);
	/* Fetches and reads a burst, with `user` stamps. */
	unsigned int (*receive)(struct dpdk_port *dpdk, struct packet_in *packets);
	/* Fills an empty burst, transmits it and reports its stamps. Returns how many left. */
	unsigned int (*send)(struct dpdk_port *dpdk, const struct packet_out *packets,
			     unsigned int count, struct dpdk_burst *burst);
	void (*prepare_wait)(struct dpdk_port *dpdk);
	/* Must not block. Without it, the control thread reads ethdev's counters. */
	struct dpdk_drops (*count_drops)(struct dpdk_device *device);

	const char *lack;         /* why it has no better stamps, and the remedy */
	uint64_t stamp_mask;      /* the bits of a NIC stamp that can be trusted, if not all */
	uint64_t latch_mask;      /* those that a new transmit stamp must change, if not just any */
	unsigned int rx_buffers;  /* how many it holds on to, if not the usual number */
	bool sends_kernel_stamps; /* its `send` tries for them, and else reports `user` ones */
	bool copies;              /* a CPU moves its frames into and out of the port's own mbufs */
	bool owns_link; /* `check` tells the link's state, and it refuses sends while down */
};

extern const struct dpdk_driver dpdk_af_packet, dpdk_af_xdp, dpdk_memif, dpdk_bifurcated, dpdk_ice;
