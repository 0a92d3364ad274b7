/* SPDX-License-Identifier: BSD-3-Clause */
/* A NIC that DPDK shares with its kernel driver, as mlx5 does. */

#include <glib.h>
#include <unistd.h>

#include "port/dpdk/clocks.h"
#include "port/port_driver.h"
#include "port/verbs/clock.h"

/* Other ways to its clock than ethdev's. */
struct kernel_clocks {
	struct ibv_context *verbs;
	struct phc *phc;
};

static int
probed(struct dpdk_device *device, struct error *err)
{
	/* Started without isolation, it would take all of the host's traffic. */
	if (device->kernel_role == KERNEL_ABSENT)
		return error_set(err, ENODEV,
				 "its kernel interface is not in this network namespace: move it "
				 "here, or use a verbs port");
	/* mlx5 writes the configured MTU to the host's interface (still so in DPDK 26.07). */
	device->mtu = device->link.mtu;
	return 0;
}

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

/*
 * mlx5 stamps with raw ticks or with its PHC's time, as its firmware is set, and does not say
 * which. On an isolated port rte_eth_read_clock() works only if it can read the NIC's registers,
 * and with packet pacing it gives the last pacing tick. Not fixed as of DPDK 26.07.
 */
static void
add_clocks(struct dpdk_device *device, struct dpdk_clocks *clocks)
{
	struct kernel_clocks *kernel = device->driver_state = g_new0(struct kernel_clocks, 1);
	int phc_index = kernel_link_phc_index(&device->link);
	struct ibv_device_attr_ex attributes;
	struct error ignored;

	if (!device->stamps_rx)
		return;
	if (strstr(device->devargs, "tx_pp=") == NULL)
		dpdk_clocks_add_ethdev(clocks, device);

	struct ibv_device **devices = ibv_get_device_list(NULL);

	for (size_t i = 0; devices != NULL && devices[i] != NULL && kernel->verbs == NULL; i++) {
		g_autofree char *path = g_strdup_printf("%s/device/net/%s", devices[i]->ibdev_path,
							device->link.name);

		if (access(path, F_OK) == 0)
			kernel->verbs = ibv_open_device(devices[i]);
	}
	g_clear_pointer(&devices, ibv_free_device_list);
	if (kernel->verbs != NULL && ibv_query_device_ex(kernel->verbs, NULL, &attributes) == 0)
		dpdk_clocks_add(clocks, device,
				(struct foreign_clock){verbs_clock_read, kernel->verbs,
						       .mask = attributes.completion_timestamp_mask,
						       .source = STAMP_NIC});
	if (phc_index >= 0 && phc_open(phc_index, &kernel->phc, &ignored) == 0)
		dpdk_clocks_add(clocks, device, phc_clock(kernel->phc));
}

static void
release(struct dpdk_device *device)
{
	g_autofree struct kernel_clocks *kernel = device->driver_state;

	if (kernel == NULL)
		return;
	g_clear_pointer(&kernel->verbs, ibv_close_device);
	phc_close(kernel->phc);
}

const struct dpdk_driver dpdk_bifurcated = {
	.probed = probed,
	.start = start,
	.add_clocks = add_clocks,
	.release = release,
	.lack = "this NIC stamps transmits only for verbs: and udp: ports, so use one of those",
};
