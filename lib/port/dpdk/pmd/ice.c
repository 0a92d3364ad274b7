/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * net_ice, for Intel's E810. None of these faults is fixed as of DPDK 26.07.
 *
 * Two of them shape what clocks.c does for every NIC. Disabling timesync stops the clock that all
 * ports of the card share. And rte_eth_read_clock(), which ice has had since 25.07, returns the
 * host's clock and not the NIC's. So did igc's until 26.03.
 */

#include "port/dpdk/driver.h"

const struct dpdk_driver dpdk_ice = {
	/*
	 * The NIC stamps with 32 bits. The driver takes a receive stamp that is out of order for a
	 * wrap, and its upper bits stay wrong until traffic pauses.
	 */
	.stamp_mask = UINT32_MAX,
	/*
	 * Reading the transmit latch succeeds whether or not it holds a new stamp, and takes these
	 * bits first. If a stamp comes in between, only the others are new.
	 */
	.latch_mask = 0xffffff,
};
