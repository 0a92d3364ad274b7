/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/clock/correlator.h"
#include "port/dpdk/device.h"

#define DPDK_CLOCKS_MAX 3

/* The clocks that a device's stamps may be on. No call tells which, so real packets decide. */
struct dpdk_clocks {
	struct correlator *correlators[DPDK_CLOCKS_MAX]; /* the cheapest to read first */
	unsigned int count;
	bool timesync; /* then correlators[0] is the clock of the transmit latch */
	uint16_t id;
};

/* Adds those that can be read and that run. The device must be started. */
void dpdk_clocks_open(struct dpdk_clocks *clocks, struct dpdk_device *device);
void dpdk_clocks_close(struct dpdk_clocks *clocks);

/* For drivers. The second adds the clock of rte_eth_read_clock(). */
bool dpdk_clocks_add(struct dpdk_clocks *clocks, const struct dpdk_device *device,
		     struct foreign_clock foreign);
void dpdk_clocks_add_ethdev(struct dpdk_clocks *clocks, const struct dpdk_device *device);

/* What the timesync calls give, as a count. A driver's junk must not overflow a signed one. */
static inline uint64_t
timespec_ticks(const struct timespec *time)
{
	return (uint64_t)time->tv_sec * NS_PER_S + time->tv_nsec;
}
