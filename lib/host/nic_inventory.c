/* SPDX-License-Identifier: BSD-3-Clause */
/* Builds the list of this host's NICs from sysfs. */
#include <net/if_arp.h>
#include <stdlib.h>
#include <string.h>

#include "base/vector.h"
#include "host/nic_source.h"
#include "host/nic_verbs.h"
#include "host/pci.h"
#include "host/rails.h"

#define RDMA_PORT_INIT 2
#define RDMA_PORT_ACTIVE 4

static struct nic *
append(struct nic_list *list)
{
	struct nic *nic = APPEND(list->nics, list->count);

	nic->numa_node = -1;
	return nic;
}

/* `folder` is a netdev's or an RDMA device's. virtio puts a device between it and the function. */
static void
read_parent_device(struct nic *nic, const char *folder)
{
	static const char *const parents[] = {"device", "device/.."};
	char real[PATH_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(parents) && nic->pci[0] == '\0'; i++)
		if (realpath(sysfs_path(folder, "/%s", parents[i]).text, real) != NULL &&
		    strcmp(sysfs_link_name(real, "subsystem").text, "pci") == 0)
			nic_pci_read(nic, real, basename(real));
	if (sysfs_link_name(folder, "device/driver").text[0] != '\0')
		TEXT_COPY(nic->driver, sysfs_link_name(folder, "device/driver").text);
	/* A sub-function is a virtual one that has no PCI address of its own. */
	if (sysfs_exists(folder, "device/sfnum")) {
		nic->virtual_function = true;
		memcpy(nic->physical_pci, nic->pci, sizeof(nic->pci));
	}
}

static void
add_netdev(const char *root, struct nic_list *list, const char *name)
{
	struct sysfs_path folder = sysfs_path(root, "/sys/class/net/%s", name);
	struct nic *nic;
	int64_t type;

	if (!sysfs_exists(folder.text, "type")) /* bonding_masters is a plain file */
		return;
	nic = append(list);
	TEXT_COPY(nic->netdev, name);
	read_parent_device(nic, folder.text);
	type = sysfs_integer(folder.text, "type", -1);
	nic->link_layer = type == ARPHRD_ETHER        ? LINK_ETHERNET
			  : type == ARPHRD_INFINIBAND ? LINK_INFINIBAND
			  : type == ARPHRD_LOOPBACK   ? LINK_LOOPBACK
						      : LINK_OTHER;
	nic->link_up = sysfs_integer(folder.text, "carrier", 0) == 1;
	nic->rate_gbps = nic->link_up ? (double)sysfs_integer(folder.text, "speed", 0) / 1000 : 0;
	nic->rate_gbps = MAX(nic->rate_gbps, 0);
}

static struct nic *
netdev_of_function(const char *root, struct nic_list *list, const struct nic *port)
{
	for (size_t i = 0; i < list->count && port->pci[0] != '\0'; i++) {
		struct nic *nic = &list->nics[i];
		struct sysfs_path folder = sysfs_path(root, "/sys/class/net/%s", nic->netdev);

		if (nic->rdma_port == 0 && strcmp(nic->pci, port->pci) == 0 &&
		    sysfs_integer(folder.text, "dev_port", 0) == port->rdma_port - 1)
			return nic;
	}
	return NULL;
}

/* Done last, so that an idle port takes no netdev that another port of the card names. */
static void
join_by_function(const char *root, struct nic_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		struct nic *port = &list->nics[i], *netdev;

		if (port->netdev[0] != '\0' || port->subnet_management_only ||
		    (netdev = netdev_of_function(root, list, port)) == NULL)
			continue;
		memcpy(port->netdev, netdev->netdev, sizeof(port->netdev));
		if (port->link_layer == LINK_ETHERNET && port->link_up && netdev->rate_gbps > 0)
			port->rate_gbps = netdev->rate_gbps;
		/* Netdevs come first in the list, so this moves the present entry down too. */
		list->count--;
		memmove(netdev, netdev + 1, (list->nics + list->count - netdev) * sizeof(*netdev));
		i--;
	}
}

static void
add_rdma_port(const char *root, struct nic_list *list, const char *device, unsigned int port)
{
	struct sysfs_path folder = sysfs_path(device, "/ports/%u", port);
	struct sysfs_text layer = sysfs_line(folder.text, "link_layer");
	int64_t state = sysfs_integer(folder.text, "state", 0);
	struct sysfs_text netdev = nic_gids_read(folder.text).netdev;
	struct nic *nic;

	/* RoCE names its netdev in the GID table, but only while that is enabled. */
	if (netdev.text[0] == '\0')
		netdev = sysfs_line(device, "parent"); /* Soft-RoCE */
	nic = nic_find_netdev(list, netdev.text);
	if (nic == NULL || nic->rdma_port != 0)
		nic = append(list);

	TEXT_COPY(nic->rdma, basename(device));
	TEXT_COPY(nic->board, sysfs_line(device, "board_id").text);
	nic->rdma_port = port;
	read_parent_device(nic, device);
	nic->link_layer = strcmp(layer.text, "InfiniBand") == 0 ? LINK_INFINIBAND
			  : strcmp(layer.text, "Ethernet") == 0 ? LINK_ETHERNET
								: LINK_OTHER;
	nic->link_up = state == RDMA_PORT_ACTIVE;
	nic->link_trained = nic->link_layer == LINK_INFINIBAND && state >= RDMA_PORT_INIT;
	nic->lacks_verbs_file = !sysfs_exists(root ?: "", nic_verbs_file(root, nic).text);
	/* ConnectX-8 names them so; the kernel gives them no verbs. */
	nic->subnet_management_only = nic->lacks_verbs_file && strncmp(nic->rdma, "smi", 3) == 0;
	/* A port that is down reports a default rate. On Ethernet the netdev's is the exact one. */
	if (!nic->link_up && !nic->link_trained)
		nic->rate_gbps = 0;
	else if (nic->link_layer != LINK_ETHERNET || nic->rate_gbps == 0)
		nic->rate_gbps = strtod(sysfs_line(folder.text, "rate").text, NULL);
}

static void
add_rdma_device(const char *root, struct nic_list *list, const char *name)
{
	struct sysfs_path device = sysfs_path(root, "/sys/class/infiniband/%s", name);
	struct sysfs_names ports = sysfs_names_read(sysfs_path(device.text, "/ports").text);

	for (size_t i = 0; i < ports.count; i++)
		add_rdma_port(root, list, device.text, strtoul(ports.entries[i]->d_name, NULL, 10));
	sysfs_names_free(&ports);
}

/* One that has a net/ or infiniband/ folder, and is not listed, is another namespace's. */
static void
add_bare_pci_function(const char *root, struct nic_list *list, const char *address)
{
	struct sysfs_path folder = sysfs_path(root, "/sys/bus/pci/devices/%s", address);
	unsigned int class_id = sysfs_integer(folder.text, "class", 0) >> 8;
	struct nic *nic;

	if (!pci_is_network(class_id) || nic_find(list, address) != NULL ||
	    sysfs_exists(folder.text, "net") || sysfs_exists(folder.text, "infiniband") ||
	    strcmp(sysfs_link_name(folder.text, "driver").text, "virtio-pci") == 0)
		return;
	nic = append(list);
	nic_pci_read(nic, folder.text, address);
	if (class_id == PCI_CLASS_INFINIBAND)
		nic->link_layer = LINK_INFINIBAND;
}

static void
add_each(const char *root, struct nic_list *list, const char *folder,
	 void (*add)(const char *root, struct nic_list *list, const char *name))
{
	struct sysfs_names names = sysfs_names_read(sysfs_path(root, "%s", folder).text);

	for (size_t i = 0; i < names.count; i++)
		add(root, list, names.entries[i]->d_name);
	sysfs_names_free(&names);
}

static int
compare_nics(const void *left, const void *right)
{
	const struct nic *a = left, *b = right;
	int order = (a->pci[0] == '\0') - (b->pci[0] == '\0');

	if (order == 0)
		order = strcmp(a->pci, b->pci);
	if (order == 0)
		order = strverscmp(a->name, b->name);
	return order != 0 ? order : (int)a->rdma_port - (int)b->rdma_port;
}

int
nic_list_read(const char *root, struct nic_list *list, struct error *err)
{
	struct sysfs_path netdevs = sysfs_path(root, "/sys/class/net");
	int rc;

	*list = (struct nic_list){0};
	if (!sysfs_exists(netdevs.text, "."))
		return error_errno(err, errno, "cannot list the NICs; is sysfs mounted? %s",
				   netdevs.text);
	add_each(root, list, "/sys/class/net", add_netdev);
	add_each(root, list, "/sys/class/infiniband", add_rdma_device);
	add_each(root, list, "/sys/bus/pci/devices", add_bare_pci_function);
	join_by_function(root, list);
	rc = nic_addresses_read(root, list, err);
	if (rc < 0) {
		nic_list_free(list);
		return rc;
	}
	nic_pci_place(root, list);
	for (size_t i = 0; i < list->count; i++) {
		struct nic *nic = &list->nics[i];
		const char *plain = nic->netdev[0] != '\0' ? nic->netdev : nic->pci;
		const char *name = nic->rdma[0] != '\0' ? nic->rdma : plain;

		memmove(nic->name, name, strlen(name) + 1);
	}
	if (list->count > 0)
		qsort(list->nics, list->count, sizeof(*list->nics), compare_nics);
	rails_judge(list);
	return 0;
}
