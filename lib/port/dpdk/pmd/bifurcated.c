/* SPDX-License-Identifier: BSD-3-Clause */
/* A NIC that DPDK shares with its kernel driver, as mlx5 does. */

#include "port/dpdk/device.h"

#define ROCE_UDP_PORT 4791

static const char *
reason(const struct rte_flow_error *error)
{
	return error->message != NULL ? error->message : rte_strerror(rte_errno);
}

/* Stopping the port removes the rule, and so does the kernel if the process dies. */
static int
steer_probes(const struct dpdk_device *device, const struct station *self, struct error *err)
{
	const struct rte_flow_item_vlan vlan = {.hdr.vlan_tci = htons(self->vlan)};
	const struct rte_flow_item_vlan vlan_mask = {.hdr.vlan_tci = RTE_BE16(0x0fff)};
	const struct rte_flow_item_ipv4 ip = {.hdr.dst_addr = self->ip};
	const struct rte_flow_item_ipv4 ip_mask = {.hdr.dst_addr = UINT32_MAX};
	const struct rte_flow_item_udp udp = {.hdr.dst_port = self->udp_port};
	const struct rte_flow_item_udp udp_mask = {.hdr.dst_port = UINT16_MAX};
	const struct rte_flow_item pattern[] = {
		{.type = RTE_FLOW_ITEM_TYPE_ETH},
		{.type = self->vlan != 0 ? RTE_FLOW_ITEM_TYPE_VLAN : RTE_FLOW_ITEM_TYPE_VOID,
		 .spec = &vlan,
		 .mask = &vlan_mask},
		{.type = RTE_FLOW_ITEM_TYPE_IPV4, .spec = &ip, .mask = &ip_mask},
		{.type = RTE_FLOW_ITEM_TYPE_UDP, .spec = &udp, .mask = &udp_mask},
		{.type = RTE_FLOW_ITEM_TYPE_END},
	};
	const struct rte_flow_action_queue queue = {.index = DPDK_QUEUE};
	const struct rte_flow_action actions[] = {
		{.type = RTE_FLOW_ACTION_TYPE_QUEUE, .conf = &queue},
		{.type = RTE_FLOW_ACTION_TYPE_END},
	};
	const struct rte_flow_attr ingress = {.ingress = 1};
	struct rte_flow_error error = {0};

	if (rte_flow_create(device->id, &ingress, pattern, actions, &error) == NULL)
		return error_set(
			err, EIO,
			"cannot steer probes to DPDK (%s): run with CAP_NET_RAW, or use udp:%s",
			reason(&error), device->link.name);
	return 0;
}

static int
start(struct dpdk_device *device, const struct station *self, bool arp, struct error *err)
{
	const char *name = device->link.name;
	struct rte_flow_error error = {0};
	int rc;

	if (arp)
		return error_set(
			err, EADDRNOTAVAIL,
			"the kernel does ARP for %s, so it must have the port's address and "
			"VLAN: add them with `ip`, or leave them out",
			name);
	if (ntohs(self->udp_port) == ROCE_UDP_PORT)
		return error_set(err, EINVAL, "UDP port %d is RoCE's: choose another",
				 ROCE_UDP_PORT);
	/* Without this, starting takes every frame away from the host. */
	if (rte_flow_isolate(device->id, 1, &error) != 0)
		return error_set(err, ENOTSUP,
				 "the driver cannot leave the host its traffic (%s): use udp:%s",
				 reason(&error), name);
	rc = dpdk_device_configure(device, err);
	if (rc == 0)
		rc = dpdk_device_run(device, err);
	return rc < 0 ? rc : steer_probes(device, self, err);
}

const struct dpdk_driver dpdk_bifurcated = {.start = start};
