/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/dpdk/clocks.h"
#include "port/dpdk/pmd/sent_frames.h"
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
	uint32_t last_low_bits;
	uint64_t cookie;
	int64_t sent_ns, deadline_ns;
	struct counter interval_ns;
};

struct dpdk_stamps {
	struct dpdk_rx_field rx;
	struct dpdk_tx_latch tx;
	struct dpdk_clocks clocks;
	struct sent_frames *sent_frames; /* af_packet only; they share the latch's trial */
	struct port *port;               /* for its settings and counters */
	const char *lack;                /* why there may be no better stamps, and the remedy */
};

/* For a started device. Fails if it cannot have the stamps demanded; close it all the same. */
int dpdk_stamps_open(struct dpdk_stamps *stamps, struct port *port,
		     const struct dpdk_device *device, struct error *err);
void dpdk_stamps_close(struct dpdk_stamps *stamps);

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

/* Gives the kernel's stamp from sent_frames_fetch(), or else `user`. False if neither serves. */
bool dpdk_stamps_refine(struct dpdk_stamps *stamps, const struct packet_out *packet,
			const struct stamp *user, struct stamp *stamp);

/* Does for a driver what it should have done. */
static inline void
dpdk_rx_field_write(const struct dpdk_rx_field *rx, struct rte_mbuf *mbuf, uint64_t ticks)
{
	if (rx->flag != 0)
		*RTE_MBUF_DYNFIELD(mbuf, rx->offset, rte_mbuf_timestamp_t *) = ticks;
	mbuf->ol_flags |= rx->flag;
}

/* Stamps packets[i] from mbufs[i], or leaves it with STAMP_NONE and counts that. */
void dpdk_rx_field_read(struct dpdk_stamps *stamps, struct rte_mbuf *const *mbufs,
			struct packet_in *packets, unsigned int count);

/* Asks for the stamp of a frame that is sent next. If that fails, clear `busy`. */
void dpdk_tx_latch_arm(struct dpdk_stamps *stamps, struct rte_mbuf *mbuf, uint64_t cookie);

/* Returns true with a stamp to report. The latch stays busy until that, or until it gives up. */
bool dpdk_tx_latch_poll(struct dpdk_stamps *stamps, struct packet_sent *sent);

/* Keeps the clocks tied while no packets pass. Returns the time until it is next needed. */
int64_t dpdk_stamps_idle(struct dpdk_stamps *stamps);
