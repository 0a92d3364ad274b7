/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fake_wire.h"

/*
 * One PCI NIC under the real transport, whose cable leads back to itself. Its functions stand in
 * for those of ethdev, libibverbs and the PHC's ioctls; EAL and the mbufs are real. The last eight
 * bytes of a frame are its serial for fake_truth().
 */

#define FAKE_PCI_ADDRESS "0000:3b:00.0"
#define FAKE_INTERFACE "fake0" /* a real veth, which mlx5 takes for its own */
#define FAKE_RAW_HZ 156250000

enum fake_model {
	FAKE_ICE,
	FAKE_MLX5,
	FAKE_IGB,  /* its clock runs, but no stamp ever comes */
	FAKE_BNXT, /* it advertises the receive field, and never fills it */
};

extern struct fake_nic {
	enum fake_model model;
	struct fake_clock oscillator; /* ice's nanoseconds; mlx5 counts it at FAKE_RAW_HZ */
	struct fake_clock phc;
	bool real_time;  /* mlx5 stamps with the PHC's time */
	bool bar_access; /* and rte_eth_read_clock() gives that too */
	bool forbidden, refuses_isolation, removed, link_down;
	int64_t latch_ns;        /* until ice's latch shows a new stamp */
	int tx_stamps_to_lose;   /* the latch keeps its old value */
	int rx_stamps_to_garble; /* the field has a value from long ago */
	uint64_t next_rx_ticks;  /* or this one, once, unless it is 0 */
	uint64_t missed;         /* frames that found its receive queue full */
	/* What the transport did to it: */
	bool probed, started, took_host_traffic;
	unsigned int probes, phc_reads, verbs_reads, checksums;
} fake_nic;

/* Makes a sysfs in the scratch folder, with the device bound to this driver. */
void fake_nic_install(enum fake_model model, const char *kernel_driver);

/* What it writes in a receive stamp at that instant. */
uint64_t fake_nic_ticks_at(int64_t raw_ns);

/* A read across PCIe. Returns the raw time at which the register was sampled. */
int64_t fake_nic_sample(void);
