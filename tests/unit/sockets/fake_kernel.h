/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <linux/net_tstamp.h>

#include "fake_wire.h"

/*
 * Puts a NIC with a PHC under loopback, and a wall clock that tests can steer under the process.
 * The linker wraps the C library's calls. Packets and their numbers are the real kernel's, and only
 * the times are replaced.
 */
enum phc_ioctl {
	PHC_BASIC,
	PHC_EXTENDED,
	PHC_PRECISE
};

extern struct fake_kernel {
	struct fake_clock wall, phc;
	const char *driver; /* NULL: no NIC, so only the wall clock is replaced */
	enum phc_ioctl best_ioctl;
	struct hwtstamp_config config;
	bool unprivileged, phc_forbidden;
	bool no_software_tx;     /* as mlx5 */
	bool no_hardware_rx;     /* it claims to stamp them, and does not */
	int64_t tx_late_ns;      /* of a hardware stamp, after the wire */
	int64_t latch_ns;        /* it passes over a packet that comes sooner after a stamped one */
	int sends_to_fail;       /* each uses up a number, as one that a firewall drops does */
	int held_bytes;          /* of older packets that wait for ARP */
	int64_t precise_cost_ns; /* as firmware commands take */
	int64_t precise_error_ns; /* in the PHC's time */
	void (*on_phc_read)(void);
	void (*on_raw_read)(int64_t raw_ns);

	/* What it was asked for. */
	unsigned int calls; /* of those that are wrapped, but for reads of the time */
	unsigned int phc_reads[PHC_PRECISE + 1], hardware_stamps;
} fake_kernel;
