/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "host/nic.h"
#include "host/sysfs.h"

/* Part of nic_list_read(): sets each NIC's `address`, `upper` and `default_route`. */
int nic_addresses_read(const char *root, struct nic_list *list, struct error *err);

/* What a RoCE port's GID table says. Both are empty for other ports. */
struct nic_gids {
	struct sysfs_text netdev;    /* of the first GID that this network namespace can see */
	char address[NIC_TEXT_SIZE]; /* of the first routable RoCE v2 GID */
};

struct nic_gids nic_gids_read(const char *port_folder);
