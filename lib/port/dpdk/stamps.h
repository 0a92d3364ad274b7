/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/dpdk/clocks.h"
#include "port/stamp_trial.h"

/*
 * A DPDK port's stamps from the NIC or the kernel. Drivers advertise stamps that they never give,
 * and report success with stale values, so each stamp is checked against the poll core's own clock.
 * A direction falls back to `user` stamps only if it fails its trial, and then for good.
 */

/* Stamps that come in a field of each mbuf. */
struct dpdk_rx_field {
	struct stamp_trial trial;
	int offset;
	uint64_t flag;
	struct correlator *_Atomic correlator; /* of the clock that they have proved to be on */
	uint64_t last_ticks;
	int64_t drained_ns; /* what is in the queue came after this */
	int64_t arrived_ns; /* and after this, the earliest that the NIC's last stamp can mean */
};

/* The NIC keeps one transmit stamp, and does not say whose. */
struct dpdk_tx_latch {
	struct stamp_trial trial;
	bool busy;
	bool abandoned; /* the last stamp may have come since, and be in the way */
	bool saw_stale;
	uint64_t mask, last_bits; /* a new stamp differs from the last one in these bits */
	uint64_t cookie;
	int64_t sent_ns, deadline_ns;
	struct counter interval_ns;
};

struct dpdk_stamps {
	struct dpdk_rx_field rx;
	struct dpdk_tx_latch tx;
	struct dpdk_clocks clocks;
	struct port *port; /* for its settings and counters */
	const char *lack;  /* why there may be no better stamps, and the remedy */
};

/* For a started device. Fails if it lacks the stamps demanded. Close `clocks` even then. */
int dpdk_stamps_open(struct dpdk_stamps *stamps, struct port *port, struct dpdk_device *device,
		     struct error *err);

/* Fills in what `status` says of stamps. Fails if a trial has ended below the demand. */
int dpdk_stamps_check(const struct dpdk_stamps *stamps, struct port_status *status,
		      struct error *err);

/* --- The packet path --- */

/* Whether stamps of that direction are to be had, or tried for, from the device. */
static inline bool
stamps_from_device(const struct stamp_trial *trial)
{
	return trial->claimed != STAMP_USER &&
	       atomic_load_explicit(&trial->chosen, memory_order_relaxed) != STAMP_USER;
}

/* Whether the poll core's own reading may serve for a packet of any other direction. */
bool dpdk_stamps_allow_user(const struct dpdk_stamps *stamps, struct stamp_trial *trial);

/* Stamps packets[i] from mbufs[i], or leaves it with STAMP_NONE and counts that. */
void dpdk_rx_field_read(struct dpdk_stamps *stamps, struct rte_mbuf *const *mbufs,
			struct packet_in *packets, unsigned int count);

/* Asks for the stamp of a frame that is sent next. If that fails, clear `busy`. */
void dpdk_tx_latch_arm(struct dpdk_stamps *stamps, struct rte_mbuf *mbuf, uint64_t cookie);

/* Returns true with a stamp to report. The latch stays busy until that, or until it gives up. */
bool dpdk_tx_latch_poll(struct dpdk_stamps *stamps, struct packet_sent *sent);

/* Keeps reading the clocks while no packets pass. Returns the time until it is next needed. */
int64_t dpdk_stamps_idle(struct dpdk_stamps *stamps);
