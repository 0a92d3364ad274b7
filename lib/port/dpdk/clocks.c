/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/clocks.h"

static int
read_timesync(void *context, struct clock_bracket *bracket)
{
	const struct dpdk_clocks *clocks = context;
	struct timespec time = {0};
	int rc;

	bracket->before_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	rc = rte_eth_timesync_read_time(clocks->id, &time);
	bracket->after_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	bracket->ticks = timespec_ticks(&time);
	return rc == 0 ? 0 : -EIO;
}

static int
read_ethdev(void *context, struct clock_bracket *bracket)
{
	const struct dpdk_clocks *clocks = context;
	int rc;

	bracket->before_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	rc = rte_eth_read_clock(clocks->id, &bracket->ticks);
	bracket->after_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	return rc == 0 ? 0 : -EIO; /* a driver may fail with a positive errno */
}

bool
dpdk_clocks_add(struct dpdk_clocks *clocks, const struct dpdk_device *device,
		struct foreign_clock foreign)
{
	const struct port_settings *settings = device->settings;

	if (correlator_create(&foreign, &settings->clock, settings->max_wander_ppb_per_s,
			      &clocks->correlators[clocks->count]) < 0)
		return false;
	clocks->count++;
	return true;
}

void
dpdk_clocks_add_ethdev(struct dpdk_clocks *clocks, const struct dpdk_device *device)
{
	dpdk_clocks_add(clocks, device,
			(struct foreign_clock){read_ethdev, clocks, .source = STAMP_NIC});
}

/* Timesync is preferred, and is never disabled again: pmd/ice.c gives a reason for each. */
void
dpdk_clocks_open(struct dpdk_clocks *clocks, struct dpdk_device *device)
{
	const struct foreign_clock timesync = {read_timesync, clocks, .source = STAMP_NIC,
					       .stamp_mask = device->driver->stamp_mask};

	*clocks = (struct dpdk_clocks){.id = device->id};
	if (device->driver->add_clocks != NULL) {
		device->driver->add_clocks(device, clocks);
	} else if (device->physical) {
		clocks->timesync = rte_eth_timesync_enable(device->id) == 0 &&
				   dpdk_clocks_add(clocks, device, timesync);
		if (!clocks->timesync && device->stamps_rx)
			dpdk_clocks_add_ethdev(clocks, device);
	}
}

void
dpdk_clocks_close(struct dpdk_clocks *clocks)
{
	for (unsigned int i = 0; i < clocks->count; i++)
		correlator_destroy(clocks->correlators[i]);
}
