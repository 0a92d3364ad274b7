/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "errors.h"

/*
 * This host's network ports, each under one identity that joins its PCI, netdev and RDMA names.
 *
 * Wherever lib/host takes a `root`, it is the folder that holds sys/, proc/ and dev/, or NULL for
 * the real ones. It replaces files only: addresses and ethtool answers still come from the kernel.
 */

#define NIC_NAME_SIZE 64
#define NIC_TEXT_SIZE 48

enum link_layer {
	LINK_OTHER,
	LINK_ETHERNET,
	LINK_INFINIBAND,
	LINK_LOOPBACK,
};

/* "other", "ethernet", "infiniband" and "loopback". */
extern const char *const link_layer_names[];

/* Text that is unknown or does not apply is empty. */
struct nic {
	char name[NIC_NAME_SIZE];   /* the first of rdma, netdev and pci that it has */
	char pci[NIC_TEXT_SIZE];    /* "0000:3b:00.0" */
	char netdev[NIC_NAME_SIZE]; /* "eth0" */
	char rdma[NIC_NAME_SIZE];   /* "mlx5_0" */
	unsigned int rdma_port;     /* from 1; 0 without RDMA */
	char driver[NIC_TEXT_SIZE]; /* "mlx5_core", "vfio-pci" */
	char board[NIC_TEXT_SIZE];
	uint16_t vendor_id, device_id;
	int numa_node; /* -1: unknown */
	enum link_layer link_layer;
	double rate_gbps;            /* of the link now; 0: unknown or down */
	char address[NIC_TEXT_SIZE]; /* its first IP address that is not link-local */
	bool virtual_function;
	bool link_up;
	bool default_route; /* the mark of a management port */
	bool expected;      /* it works, or was evidently meant to: it is not just a spare socket */
	bool fabric;        /* expected, and meant for the jobs' own traffic */
};

/* In PCI order, which is the same on like hosts; then those without a PCI address, by name. */
struct nic_list {
	struct nic *nics;
	size_t count;
};

/* Includes virtual interfaces, and PCI network devices that are bound to vfio or to nothing. */
int nic_list_read(const char *root, struct nic_list *list, struct error *err);
void nic_list_free(struct nic_list *list);

/* By any of its names: "mlx5_0", "mlx5_0:1", "eth0", "0000:3b:00.0" or "3b:00.0". NULL if none. */
const struct nic *nic_find(const struct nic_list *list, const char *name);

/* Sets `expected` and `fabric` from the other fields. nic_list_read() has done so already. */
void nic_list_classify(struct nic_list *list);
