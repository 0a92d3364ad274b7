/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <infiniband/mlx5dv.h>

#include "fake_wire.h"

/*
 * Stands in for libibverbs, with one device, "fake0", whose queue pairs reach each other. It holds
 * its callers to the rules of the real providers.
 */
#define FAKE_GIDS 8
#define FAKE_PKEYS 4

extern struct fake_verbs {
	struct ibv_device_attr_ex abilities;
	struct ibv_port_attr link;
	struct ibv_gid_entry gids[FAKE_GIDS]; /* port_num is 0 in an empty slot */
	uint16_t pkeys[FAKE_PKEYS];
	struct fake_clock clock;
	int open_errno, register_errno, query_errno;
	bool no_clock_read, no_extended_queues, garbled_stamps, sends_fail;
	_Atomic bool peer_dead;   /* making an address handle hangs, and then fails */
	_Atomic bool others_live; /* but only the first */
	_Atomic int hung_count;   /* of such calls so far */
	int64_t completion_late_ns;
	uint32_t inline_bytes_max;
	bool no_interrupts;
	uint8_t routers; /* that each packet crosses */
	const char *sysfs_folder;
	/* With these it is a ConnectX. */
	bool is_mlx5, hides_clock, real_time;
	uint8_t bond_members;
	struct mlx5dv_clock_info scale; /* from its counter to its PHC */

	/* What it was asked for. */
	_Atomic int objects; /* made and not yet destroyed */
	uint16_t pkey_index;
	struct ibv_ah_attr last_way; /* of a packet that was sent */
	unsigned int last_member, last_send_flags;
	unsigned int port_queries, clock_queries;
} fake_verbs;

/* Tells every user of the device that something has changed. */
void fake_verbs_announce(void);

uint64_t fake_verbs_ticks_at(int64_t raw_ns);
