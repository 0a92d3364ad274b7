/* SPDX-License-Identifier: BSD-3-Clause */
#include "host/nic.h"

#include <net/if_arp.h>
#include <stdlib.h>
#include <string.h>

#include "host/nic_address.h"
#include "host/nic_pci.h"
#include "host/nic_verbs.h"
#include "host/rails.h"
#include "host/sysfs.h"

#define PCI_CLASS_NETWORK 0x02
#define PCI_CLASS_INFINIBAND 0x0207
#define RDMA_PORT_INIT 2
#define RDMA_PORT_ACTIVE 4
#define VENDOR_AMAZON 0x1d0f
#define VENDOR_MELLANOX 0x15b3

const char *const link_layer_names[] = {"other", "ethernet", "infiniband", "loopback"};

struct inventory {
	const char *root;
	struct nic_list *list;
};

static struct nic *
append(struct nic_list *list)
{
	struct nic *nics = reallocarray(list->nics, list->count + 1, sizeof(*nics));

	if (nics == NULL)
		return NULL;
	list->nics = nics;
	nics[list->count] = (struct nic){.numa_node = -1};
	return &nics[list->count++];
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

static enum link_layer
netdev_link_layer(const char *folder)
{
	switch (sysfs_integer(folder, "type", -1)) {
	case ARPHRD_ETHER:
		return LINK_ETHERNET;
	case ARPHRD_INFINIBAND:
		return LINK_INFINIBAND;
	case ARPHRD_LOOPBACK:
		return LINK_LOOPBACK;
	default:
		return LINK_OTHER;
	}
}

static int
add_netdev(const struct inventory *inventory, const char *name)
{
	struct sysfs_path folder = sysfs_path(inventory->root, "/sys/class/net/%s", name);
	struct nic *nic;

	if (!sysfs_exists(folder.text, "type")) /* bonding_masters is a plain file */
		return 0;
	nic = append(inventory->list);
	if (nic == NULL)
		return -ENOMEM;
	TEXT_COPY(nic->netdev, name);
	read_parent_device(nic, folder.text);
	nic->link_layer = netdev_link_layer(folder.text);
	nic->link_up = sysfs_integer(folder.text, "carrier", 0) == 1;
	nic->rate_gbps = nic->link_up ? (double)sysfs_integer(folder.text, "speed", 0) / 1000 : 0;
	nic->rate_gbps = MAX(nic->rate_gbps, 0);
	return 0;
}

/* RoCE names its netdev in the GID table, but only while that is enabled. */
static struct nic *
netdev_named_by_port(const struct inventory *inventory, const char *device, unsigned int port)
{
	struct sysfs_text named = nic_gids_read(sysfs_path(device, "/ports/%u", port).text).netdev;
	struct nic *nic;

	if (named.text[0] == '\0')
		named = sysfs_line(device, "parent"); /* Soft-RoCE */
	nic = nic_find_netdev(inventory->list, named.text);
	return nic != NULL && nic->rdma_port == 0 ? nic : NULL;
}

static struct nic *
netdev_of_function(const struct inventory *inventory, const struct nic *port)
{
	for (size_t i = 0; i < inventory->list->count && port->pci[0] != '\0'; i++) {
		struct nic *nic = &inventory->list->nics[i];
		struct sysfs_path folder =
			sysfs_path(inventory->root, "/sys/class/net/%s", nic->netdev);

		if (nic->rdma_port == 0 && strcmp(nic->pci, port->pci) == 0 &&
		    sysfs_integer(folder.text, "dev_port", 0) == port->rdma_port - 1)
			return nic;
	}
	return NULL;
}

/* Done last, so that an idle port takes no netdev that another port of the card names. */
static void
join_by_function(const struct inventory *inventory)
{
	struct nic_list *list = inventory->list;

	for (size_t i = 0; i < list->count; i++) {
		struct nic *port = &list->nics[i], *netdev;

		if (port->netdev[0] != '\0' || port->subnet_management_only ||
		    (netdev = netdev_of_function(inventory, port)) == NULL)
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

static int
add_rdma_port(const struct inventory *inventory, const char *device, unsigned int port)
{
	struct sysfs_path folder = sysfs_path(device, "/ports/%u", port);
	struct sysfs_text layer = sysfs_line(folder.text, "link_layer");
	int64_t state = sysfs_integer(folder.text, "state", 0);
	struct nic *nic = netdev_named_by_port(inventory, device, port);

	if (nic == NULL && (nic = append(inventory->list)) == NULL)
		return -ENOMEM;
	TEXT_COPY(nic->rdma, basename(device));
	TEXT_COPY(nic->board, sysfs_line(device, "board_id").text);
	nic->rdma_port = port;
	read_parent_device(nic, device);
	nic->link_layer = strcmp(layer.text, "InfiniBand") == 0 ? LINK_INFINIBAND
			  : strcmp(layer.text, "Ethernet") == 0 ? LINK_ETHERNET
								: LINK_OTHER;
	nic->link_up = state == RDMA_PORT_ACTIVE;
	nic->link_trained = nic->link_layer == LINK_INFINIBAND && state >= RDMA_PORT_INIT;
	nic->lacks_verbs_file =
		!sysfs_exists(inventory->root ?: "", nic_verbs_file(inventory->root, nic).text);
	/* ConnectX-8 names them so; the kernel gives them no verbs. */
	nic->subnet_management_only = nic->lacks_verbs_file && strncmp(nic->rdma, "smi", 3) == 0;
	/* A port that is down reports a default rate. On Ethernet the netdev's is the exact one. */
	if (!nic->link_up && !nic->link_trained)
		nic->rate_gbps = 0;
	else if (nic->link_layer != LINK_ETHERNET || nic->rate_gbps == 0)
		nic->rate_gbps = strtod(sysfs_line(folder.text, "rate").text, NULL);
	return 0;
}

static int
add_rdma_device(const struct inventory *inventory, const char *name)
{
	struct sysfs_path device = sysfs_path(inventory->root, "/sys/class/infiniband/%s", name);
	struct sysfs_names ports = sysfs_names_read(sysfs_path(device.text, "/ports").text);
	int rc = 0;

	for (size_t i = 0; i < ports.count && rc == 0; i++)
		rc = add_rdma_port(inventory, device.text,
				   strtoul(ports.entries[i]->d_name, NULL, 10));
	sysfs_names_free(&ports);
	return rc;
}

/* A function with a net/ or infiniband/ folder and no device here belongs to another network
 * namespace. */
static int
add_bare_pci_function(const struct inventory *inventory, const char *address)
{
	struct sysfs_path folder = sysfs_path(inventory->root, "/sys/bus/pci/devices/%s", address);
	struct nic *nic;

	if (sysfs_integer(folder.text, "class", 0) >> 16 != PCI_CLASS_NETWORK ||
	    nic_find(inventory->list, address) != NULL || sysfs_exists(folder.text, "net") ||
	    sysfs_exists(folder.text, "infiniband") ||
	    strcmp(sysfs_link_name(folder.text, "driver").text, "virtio-pci") == 0)
		return 0;
	nic = append(inventory->list);
	if (nic == NULL)
		return -ENOMEM;
	nic_pci_read(nic, folder.text, address);
	if (sysfs_integer(folder.text, "class", 0) >> 8 == PCI_CLASS_INFINIBAND)
		nic->link_layer = LINK_INFINIBAND;
	return 0;
}

static int
add_each(const struct inventory *inventory, const char *folder,
	 int (*add)(const struct inventory *inventory, const char *name))
{
	struct sysfs_names names = sysfs_names_read(sysfs_path(inventory->root, "%s", folder).text);
	int rc = 0;

	for (size_t i = 0; i < names.count && rc == 0; i++)
		rc = add(inventory, names.entries[i]->d_name);
	sysfs_names_free(&names);
	return rc;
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
	const struct inventory inventory = {root, list};
	struct sysfs_path netdevs = sysfs_path(root, "/sys/class/net");
	int rc = 0;

	*list = (struct nic_list){0};
	if (!sysfs_exists(netdevs.text, "."))
		return error_errno(err, errno, "cannot list the NICs; is sysfs mounted? %s",
				   netdevs.text);
	if (add_each(&inventory, "/sys/class/net", add_netdev) < 0 ||
	    add_each(&inventory, "/sys/class/infiniband", add_rdma_device) < 0 ||
	    add_each(&inventory, "/sys/bus/pci/devices", add_bare_pci_function) < 0)
		rc = error_no_memory(err);
	if (rc == 0) {
		join_by_function(&inventory);
		rc = nic_addresses_read(root, list, err);
	}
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

void
nic_list_free(struct nic_list *list)
{
	free(list->nics);
	*list = (struct nic_list){0};
}

static bool
answers_to(const struct nic *nic, const char *name)
{
	char with_port[NIC_NAME_SIZE + 16];

	snprintf(with_port, sizeof(with_port), "%s:%u", nic->rdma, nic->rdma_port);
	return strcmp(name, nic->netdev) == 0 || strcmp(name, nic->rdma) == 0 ||
	       (nic->rdma_port > 0 && strcmp(name, with_port) == 0) ||
	       strcasecmp(name, nic->pci) == 0 ||
	       (strncmp(nic->pci, "0000:", 5) == 0 && strcasecmp(name, nic->pci + 5) == 0);
}

const struct nic *
nic_find(const struct nic_list *list, const char *name)
{
	for (size_t i = 0; i < list->count && name[0] != '\0'; i++)
		if (answers_to(&list->nics[i], name))
			return &list->nics[i];
	return NULL;
}

struct nic *
nic_find_netdev(const struct nic_list *list, const char *netdev)
{
	for (size_t i = 0; i < list->count && netdev[0] != '\0'; i++)
		if (strcmp(list->nics[i].netdev, netdev) == 0)
			return &list->nics[i];
	return NULL;
}

bool
nic_is_connectx(const struct nic *nic)
{
	return strcmp(nic->driver, "mlx5_core") == 0 || strcmp(nic->driver, "mlx4_core") == 0;
}

bool
nic_is_efa(const struct nic *nic)
{
	return nic->vendor_id == VENDOR_AMAZON && nic->device_id >> 4 == 0xefa;
}

bool
nic_will_have_rdma(const struct nic *nic)
{
	return nic->vendor_id == VENDOR_MELLANOX || nic->link_layer == LINK_INFINIBAND ||
	       nic_is_efa(nic);
}
