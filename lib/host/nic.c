/* SPDX-License-Identifier: BSD-3-Clause */
#include "host/nic.h"

#include <fnmatch.h>
#include <glib.h>
#include <stdio.h>

#include "host/pci.h"

const char *const link_layer_names[] = {"other", "ethernet", "infiniband", "loopback"};

void
nic_list_free(struct nic_list *list)
{
	g_free(list->nics);
	*list = (struct nic_list){0};
}

const struct nic *
nic_find(const struct nic_list *list, const char *name)
{
	for (size_t i = 0; i < list->count && name[0] != '\0'; i++) {
		const struct nic *nic = &list->nics[i];
		char with_port[NIC_NAME_SIZE + 16];

		snprintf(with_port, sizeof(with_port), "%s:%u", nic->rdma, nic->rdma_port);
		if (strcmp(name, nic->netdev) == 0 || strcmp(name, nic->rdma) == 0 ||
		    (nic->rdma_port > 0 && strcmp(name, with_port) == 0) ||
		    strcasecmp(name, nic->pci) == 0 ||
		    (strncmp(nic->pci, "0000:", 5) == 0 && strcasecmp(name, nic->pci + 5) == 0))
			return nic;
	}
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

struct nic *
nic_find_label(const struct nic_list *list, const char *label)
{
	g_autofree char *netdev = g_strndup(label, strcspn(label, ":"));

	return nic_find_netdev(list, netdev);
}

int
device_pattern_check(const char *pattern, struct error *err)
{
	if (fnmatch("*\\[*[0-9]-[0-9][0-9]*]*", pattern, 0) != 0)
		return 0;
	return error_set(err, EINVAL,
			 "the brackets in %.100s match a single digit; for more, give several "
			 "patterns, such as mlx5_[0-9] and mlx5_1[0-1]",
			 pattern);
}

bool
nic_is_connectx(const struct nic *nic)
{
	return strcmp(nic->driver, "mlx5_core") == 0 || strcmp(nic->driver, "mlx4_core") == 0;
}

bool
nic_is_efa(const struct nic *nic)
{
	return pci_is_efa(nic->vendor_id, nic->device_id);
}

bool
nic_will_have_rdma(const struct nic *nic)
{
	return nic->vendor_id == PCI_VENDOR_MELLANOX || nic->link_layer == LINK_INFINIBAND ||
	       nic_is_efa(nic);
}
