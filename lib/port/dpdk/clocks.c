/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/clocks.h"

#include <unistd.h>

#include "port/verbs/clock.h"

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
	return rc == 0 ? 0 : -EIO; /* mlx5 can fail with a positive errno */
}

static bool
correlator(struct dpdk_clocks *clocks, const struct dpdk_device *device,
	   struct foreign_clock foreign)
{
	const struct port_settings *settings = device->settings;

	if (correlator_create(&foreign, &settings->clock, settings->max_wander_ppb_per_s,
			      &clocks->correlators[clocks->count]) < 0)
		return false;
	clocks->count++;
	return true;
}

static struct ibv_context *
open_verbs_device(const char *interface)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;

	if (devices == NULL)
		return NULL;
	for (struct ibv_device **each = devices; *each != NULL && context == NULL; each++) {
		char path[PATH_MAX];

		snprintf(path, sizeof(path), "%s/device/net/%s", (*each)->ibdev_path, interface);
		if (access(path, F_OK) == 0)
			context = ibv_open_device(*each);
	}
	ibv_free_device_list(devices);
	return context;
}

static void
correlate_bifurcated(struct dpdk_clocks *clocks, const struct dpdk_device *device)
{
	struct foreign_clock nic = {.read = read_ethdev, .context = clocks, .source = STAMP_NIC};
	int phc_index = kernel_link_phc_index(&device->link);
	struct ibv_device_attr_ex attributes;
	struct error ignored;

	/* With packet pacing it gives the time of the last pacing tick instead. */
	if (strstr(device->devargs, "tx_pp=") == NULL)
		correlator(clocks, device, nic);
	clocks->verbs = open_verbs_device(device->link.name);
	if (clocks->verbs != NULL && ibv_query_device_ex(clocks->verbs, NULL, &attributes) == 0) {
		nic.read = verbs_clock_read;
		nic.context = clocks->verbs;
		nic.mask = attributes.completion_timestamp_mask;
		correlator(clocks, device, nic);
	}
	if (phc_index >= 0 && phc_open(phc_index, &clocks->phc, &ignored) == 0)
		correlator(clocks, device, phc_clock(clocks->phc));
}

/*
 * Timesync is never disabled again, which on ice would halt the card's other ports' clock. Where it
 * works, rte_eth_read_clock() is passed over: some releases of igc and ice give the host's there.
 */
static void
correlate_owned(struct dpdk_clocks *clocks, const struct dpdk_device *device)
{
	struct foreign_clock nic = {.read = read_timesync, .context = clocks, .source = STAMP_NIC};
	struct rte_eth_dev_info info;

	/* ice takes a stamp out of order for a wrap, and stays wrong until traffic pauses. */
	if (rte_eth_dev_info_get(device->id, &info) == 0 &&
	    strcmp(info.driver_name, "net_ice") == 0)
		nic.stamp_mask = UINT32_MAX;
	clocks->timesync =
		rte_eth_timesync_enable(device->id) == 0 && correlator(clocks, device, nic);
	nic.read = read_ethdev;
	nic.stamp_mask = 0; /* a few bits could fit the wrong clock by chance */
	if (!clocks->timesync && device->stamps_rx)
		correlator(clocks, device, nic);
}

void
dpdk_clocks_open(struct dpdk_clocks *clocks, const struct dpdk_device *device)
{
	*clocks = (struct dpdk_clocks){.id = device->id};
	if (device->driver == &dpdk_af_packet && device->stamps_rx)
		correlator(clocks, device, correlator_wall);
	else if (device->driver == &dpdk_bifurcated && device->stamps_rx)
		correlate_bifurcated(clocks, device);
	else if (device->physical && device->kernel_role == KERNEL_ABSENT)
		correlate_owned(clocks, device);
}

void
dpdk_clocks_close(struct dpdk_clocks *clocks)
{
	for (unsigned int i = 0; i < clocks->count; i++)
		correlator_destroy(clocks->correlators[i]);
	if (clocks->verbs != NULL)
		ibv_close_device(clocks->verbs);
	if (clocks->phc != NULL)
		phc_close(clocks->phc);
}
