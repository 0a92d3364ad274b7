/* SPDX-License-Identifier: BSD-3-Clause */
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

#include "host/nic_source.h"

/* The kernel fills the lowest free slot, but a pod sees the host's slots as empty. */
#define GID_SLOTS_MAX 256
/* A macvlan on a VLAN on a bridge on a bond. */
#define UPPERS_DEEP_MAX 4

static struct sysfs_text
slot_line(const char *port_folder, const char *table, int slot)
{
	return sysfs_line(port_folder, sysfs_path(NULL, "%s/%d", table, slot).text);
}

struct nic_gids
nic_gids_read(const char *port_folder)
{
	struct nic_gids gids = {0};

	if (strcmp(sysfs_line(port_folder, "link_layer").text, "Ethernet") != 0)
		return gids;
	for (int slot = 0; slot < GID_SLOTS_MAX && gids.address[0] == '\0'; slot++) {
		struct in6_addr gid;

		if (inet_pton(AF_INET6, slot_line(port_folder, "gids", slot).text, &gid) != 1)
			break;
		if ((gid.s6_addr32[2] | gid.s6_addr32[3]) == 0)
			continue;
		if (gids.netdev.text[0] == '\0')
			gids.netdev = slot_line(port_folder, "gid_attrs/ndevs", slot);
		if (IN6_IS_ADDR_LINKLOCAL(&gid) ||
		    strcmp(slot_line(port_folder, "gid_attrs/types", slot).text, "RoCE v2") != 0)
			continue;
		if (IN6_IS_ADDR_V4MAPPED(&gid))
			inet_ntop(AF_INET, &gid.s6_addr32[3], gids.address, sizeof(gids.address));
		else
			inet_ntop(AF_INET6, &gid, gids.address, sizeof(gids.address));
	}
	return gids;
}

/* Rails often have default routes too, with higher metrics. Only the one in use counts. */
static void
read_default_route(const char *root, struct nic_list *list)
{
	FILE *routes = fopen(sysfs_path(root, "/proc/net/route").text, "re");
	char line[256], netdev[IF_NAMESIZE + 1], metric[16], mask[16];
	unsigned long least = ULONG_MAX;
	struct nic *best = NULL;

	if (routes == NULL)
		return;
	while (fgets(line, sizeof(line), routes) != NULL)
		if (sscanf(line, "%16s %*s %*s %*s %*s %*s %15s %15s", netdev, metric, mask) == 3 &&
		    strcmp(mask, "00000000") == 0 && strtoul(metric, NULL, 10) < least) {
			least = strtoul(metric, NULL, 10);
			best = nic_find_netdev(list, netdev);
		}
	fclose(routes);
	if (best != NULL)
		best->default_route = true;
}

/* The nearest interface above `netdev` that has an address, or one with the default route. */
static const struct nic *
/* NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it */
find_upper(const char *root, const struct nic_list *list, const char *netdev, int depth)
{
	struct sysfs_names links =
		sysfs_names_read(sysfs_path(root, "/sys/class/net/%s", netdev).text);
	const struct nic *found = NULL;

	for (size_t i = 0; i < links.count && depth < UPPERS_DEEP_MAX; i++) {
		const char *name = links.entries[i]->d_name;
		const struct nic *upper;

		if (strncmp(name, "upper_", strlen("upper_")) != 0)
			continue;
		upper = nic_find_netdev(list, name + strlen("upper_"));
		if (upper != NULL && (upper->address[0] == '\0' || upper->upper[0] != '\0'))
			upper = find_upper(root, list, upper->netdev, depth + 1);
		if (upper != NULL && (found == NULL || upper->default_route))
			found = upper;
	}
	sysfs_names_free(&links);
	return found;
}

int
nic_addresses_read(const char *root, struct nic_list *list, struct error *err)
{
	struct ifaddrs *all;

	if (getifaddrs(&all) < 0)
		return error_errno(err, errno, "cannot list this host's addresses");
	for (const struct ifaddrs *one = all; one != NULL; one = one->ifa_next) {
		struct nic *nic = nic_find_label(list, one->ifa_name);
		const struct sockaddr_in *ipv4 = (const void *)one->ifa_addr;
		const struct sockaddr_in6 *ipv6 = (const void *)one->ifa_addr;

		if (nic == NULL || nic->address[0] != '\0' || one->ifa_addr == NULL)
			continue;
		if (one->ifa_addr->sa_family == AF_INET)
			inet_ntop(AF_INET, &ipv4->sin_addr, nic->address, sizeof(nic->address));
		else if (one->ifa_addr->sa_family == AF_INET6 &&
			 !IN6_IS_ADDR_LINKLOCAL(&ipv6->sin6_addr))
			inet_ntop(AF_INET6, &ipv6->sin6_addr, nic->address, sizeof(nic->address));
	}
	freeifaddrs(all);
	read_default_route(root, list);

	/* A device without an address takes that of an interface above it, or of its GID table. */
	for (size_t i = 0; i < list->count; i++) {
		struct nic *nic = &list->nics[i];
		const struct nic *upper;

		if (nic->address[0] != '\0' || (nic->pci[0] == '\0' && nic->rdma_port == 0))
			continue;
		upper = nic->netdev[0] != '\0' ? find_upper(root, list, nic->netdev, 0) : NULL;
		if (upper != NULL) {
			memmove(nic->address, upper->address, sizeof(nic->address));
			memmove(nic->upper, upper->netdev, sizeof(nic->upper));
			nic->default_route |= upper->default_route;
		} else if (nic->rdma_port > 0) {
			struct sysfs_path port =
				sysfs_path(root, "/sys/class/infiniband/%s/ports/%u", nic->rdma,
					   nic->rdma_port);

			TEXT_COPY(nic->address, nic_gids_read(port.text).address);
		}
	}
	return 0;
}
