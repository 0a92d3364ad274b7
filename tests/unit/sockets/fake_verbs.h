/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <infiniband/verbs.h>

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

	/* What it was asked for. */
	_Atomic int objects; /* made and not yet destroyed */
	uint16_t pkey_index;
	struct ibv_ah_attr last_way; /* of a packet that was sent */
} fake_verbs;
