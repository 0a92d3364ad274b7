/* SPDX-License-Identifier: BSD-3-Clause */
#include "host/nic_stamps.h"

#include <linux/net_tstamp.h>
#include <string.h>

#include "host/ethtool_query.h"
#include "host/nic_verbs.h"
#include "host/pci.h"

static const struct nic_stamps unusable = {STAMP_NONE, STAMP_NONE, -1};
static const struct nic_stamps in_user_space = {STAMP_USER, STAMP_USER, -1};
static const struct nic_stamps on_the_nic = {STAMP_NIC, STAMP_NIC, -1};

/* By its ids, since a port that is bound to vfio no longer names the ice driver. */
static bool
is_e810(const struct nic *nic)
{
	return nic->vendor_id == PCI_VENDOR_INTEL &&
	       ((nic->device_id >= 0x1591 && nic->device_id <= 0x1593) ||
		(nic->device_id >= 0x1599 && nic->device_id <= 0x159b));
}

static struct nic_stamps
udp_stamps(const struct nic *nic)
{
	struct ethtool_ts_info info = {.cmd = ETHTOOL_GET_TS_INFO};
	struct nic_stamps stamps = {STAMP_USER, STAMP_KERNEL, -1};

	if (nic->netdev[0] == '\0')
		return unusable;
	if (ethtool_query_once(nic->netdev, &info) < 0)
		return stamps;
	stamps.phc_index = info.phc_index;
	if (info.so_timestamping & SOF_TIMESTAMPING_TX_SOFTWARE)
		stamps.tx = STAMP_KERNEL;
	if (info.phc_index < 0)
		return stamps;
	if ((info.so_timestamping & SOF_TIMESTAMPING_TX_HARDWARE) &&
	    (info.tx_types & (1U << HWTSTAMP_TX_ON)))
		stamps.tx = STAMP_NIC;
	/* Probes are not PTP frames, so no narrower filter will do. */
	if ((info.so_timestamping & SOF_TIMESTAMPING_RX_HARDWARE) &&
	    (info.rx_filters & (1U << HWTSTAMP_FILTER_ALL)))
		stamps.rx = STAMP_NIC;
	return stamps;
}

struct nic_stamps
nic_stamps_offered(const struct nic *nic, enum transport transport)
{
	struct nic_verbs verbs;

	if (transport == TRANSPORT_UDP)
		return udp_stamps(nic);

	if (transport == TRANSPORT_VERBS) {
		if (nic->rdma_port == 0 || nic->subnet_management_only ||
		    (nic->link_layer == LINK_OTHER && !nic_is_efa(nic)))
			return unusable;
		/* Only ConnectX's completion stamps are times; irdma takes the flag in vain. */
		if (!nic_is_connectx(nic) ||
		    (nic_verbs_query(nic, &verbs) == 0 && !verbs.completion_stamps))
			return in_user_space;
		return on_the_nic;
	}

	if (nic->link_layer == LINK_INFINIBAND ||
	    (nic->link_layer == LINK_OTHER && strcmp(nic->name, nic->pci) != 0))
		return unusable;
	if (strcmp(nic->driver, "mlx5_core") == 0)
		return (struct nic_stamps){STAMP_USER, STAMP_NIC, -1};
	/* The kernel keeps such a NIC, and DPDK shares it through af_packet. */
	if (nic->netdev[0] != '\0')
		return (struct nic_stamps){MIN(udp_stamps(nic).tx, STAMP_KERNEL), STAMP_KERNEL, -1};
	return is_e810(nic) ? on_the_nic : in_user_space;
}

enum transport
nic_best_transport(const struct nic *nic)
{
	bool verbs_is_best = nic->link_layer == LINK_INFINIBAND || nic_is_connectx(nic) ||
			     nic->netdev[0] == '\0';

	return nic->rdma_port > 0 && verbs_is_best ? TRANSPORT_VERBS : TRANSPORT_UDP;
}
