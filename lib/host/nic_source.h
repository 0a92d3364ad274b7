/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "host/nic.h"
#include "host/sysfs.h"

/* The parts of nic_list_read(). Private to nic_*.c. */

/* Fills in what a PCI function's folder says of it. */
void nic_pci_read(struct nic *nic, const char *folder, const char *address);

/* Counts the GPUs, and marks the NICs that sit beside one or manage the NVSwitches. */
void nic_pci_place(const char *root, struct nic_list *list);

/* Sets each NIC's `address`, `upper` and `default_route`. */
int nic_addresses_read(const char *root, struct nic_list *list, struct error *err);

/* What a RoCE port's GID table says. Both are empty for other ports. */
struct nic_gids {
	struct sysfs_text netdev;    /* of the first GID that this network namespace can see */
	char address[NIC_TEXT_SIZE]; /* of the first routable RoCE v2 GID */
};

struct nic_gids nic_gids_read(const char *port_folder);
