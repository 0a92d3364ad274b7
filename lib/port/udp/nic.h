/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <linux/net_tstamp.h>

#include "port/clock/phc.h"
#include "port/udp/interface.h"

/* Hardware stamping on the NIC under a `udp` port. */
struct udp_nic {
	bool tx, rx;         /* it claims to stamp that direction, and is switched on */
	bool stamps_at_wire; /* or else a transmit stamp may be a completion's, and trail it */
	unsigned int slots;  /* transmit stamps that may be asked of it at one time */
	bool yields_latch;   /* it has one for all users, and gives that up to ptp4l */
	char lack[200];      /* why a direction is not claimed, and the remedy */
	struct phc *phc;
	struct correlator *correlator; /* NULL if neither direction is claimed */
	int phc_index;
	struct hwtstamp_config config; /* as last seen */
};

/*
 * Switches stamping on as far as the NIC and our privileges allow. The switch belongs to the whole
 * device, so it is only ever widened, and never switched back. `fd` is any socket.
 */
void udp_nic_open(struct udp_nic *nic, const struct udp_interface *interface, int fd,
		  const struct port_settings *settings);
void udp_nic_close(struct udp_nic *nic);

/*
 * Widens the switch again if another program narrowed it. Fails if the NIC has another clock, or if
 * ptp4l has come to need its only latch.
 */
int udp_nic_check(struct udp_nic *nic, const struct udp_interface *interface, int fd,
		  struct error *err);
