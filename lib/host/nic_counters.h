/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "host/nic.h"

/*
 * A NIC's running counts, each from the best source that it has: the driver's statistics, the RDMA
 * device's files or the netdev's. They may wrap, reset or stand still; that is for the caller.
 * A read can wait for the NIC's firmware, so keep it off the poll cores and the event loop.
 */
struct nic_counters;

enum nic_counter {
	/* Load. RDMA is included; where it cannot be, the count is unknown. */
	NIC_RX_BYTES,
	NIC_TX_BYTES,
	/* Pause and congestion. */
	NIC_RX_PAUSE_FRAMES, /* the switch told this port to wait */
	NIC_TX_PAUSE_FRAMES, /* this port told the switch to wait */
	NIC_RX_PAUSE_US,     /* time spent waiting, summed over priorities */
	NIC_TX_WAIT_TICKS,   /* InfiniBand: it had data to send and no credit */
	NIC_ECN_MARKED,      /* it received congested traffic */
	NIC_CNP_SENT,
	NIC_CNP_HANDLED,        /* it was told to slow down */
	NIC_ALLOWANCE_EXCEEDED, /* a cloud provider throttled it */
	/* Loss, which congestion elsewhere can cause. */
	NIC_RX_DISCARDS,
	NIC_TX_DISCARDS,
	NIC_OUT_OF_BUFFER,
	NIC_OUT_OF_SEQUENCE,
	NIC_ACK_TIMEOUTS,
	/* Faults of the link itself. */
	NIC_RX_ERRORS,
	NIC_TX_ERRORS,
	NIC_SYMBOL_ERRORS,
	NIC_LINK_RECOVERIES,
	NIC_LINK_DOWNS,
	/* Parts of the load, which are cheap to read. They miss other functions of the port. */
	NIC_RX_RDMA_BYTES,
	NIC_TX_RDMA_BYTES,
	NIC_RX_KERNEL_BYTES, /* unknown on an RDMA NIC that does not count the other part */
	NIC_TX_KERNEL_BYTES,
	NIC_COUNTERS,
};

/* Sets of counters, as masks. */
#define NIC_COUNTER_BIT(counter) (UINT32_C(1) << (counter))
#define NIC_COUNTER_RANGE(first, last) (NIC_COUNTER_BIT((last) + 1) - NIC_COUNTER_BIT(first))
#define NIC_LOAD_COUNTERS NIC_COUNTER_RANGE(NIC_RX_BYTES, NIC_TX_BYTES)
#define NIC_LOAD_PART_COUNTERS NIC_COUNTER_RANGE(NIC_RX_RDMA_BYTES, NIC_TX_KERNEL_BYTES)
#define NIC_CONGESTION_COUNTERS NIC_COUNTER_RANGE(NIC_RX_PAUSE_FRAMES, NIC_ALLOWANCE_EXCEEDED)
#define NIC_LOSS_COUNTERS NIC_COUNTER_RANGE(NIC_RX_DISCARDS, NIC_ACK_TIMEOUTS)
#define NIC_FAULT_COUNTERS NIC_COUNTER_RANGE(NIC_RX_ERRORS, NIC_LINK_DOWNS)

/* As replies name them: "rx_bytes", "cnp_handled". */
extern const char *const nic_counter_names[NIC_COUNTERS];

struct nic_sample {
	uint64_t values[NIC_COUNTERS];
	uint32_t known; /* a value whose bit is clear is unknown, not zero */
};

static inline bool
nic_sample_has(const struct nic_sample *sample, enum nic_counter counter)
{
	return (sample->known & NIC_COUNTER_BIT(counter)) != 0;
}

/* Finds the sources of the `wanted` counters and keeps them open. */
struct nic_counters *nic_counters_open(const char *root, const struct nic *nic, uint32_t wanted);
void nic_counters_close(struct nic_counters *counters);

/*
 * Costs a pread for each file, which for an RDMA device is a firmware command or a few. Any counter
 * but the parts of the load may also need the driver's statistics. Those hold the rtnl lock, on
 * mlx5 for about 37 commands, so read them no more than once a second.
 *
 * A source that vanishes is unknown until it is back, and is sought at ever longer intervals.
 */
void nic_counters_read(struct nic_counters *counters, struct nic_sample *sample);

/* Whether a read fetches the driver's statistics. */
bool nic_counters_use_driver_stats(const struct nic_counters *counters);
