/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/errors.h"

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

/* Whether a NIC is a compute rail, and if not, why. rails.h has the words. */
enum rail_verdict {
	RAIL_YES,
	RAIL_AWAITS_DRIVER,
	RAIL_AWAITS_ADDRESS,
	RAIL_NO_DEVICE,
	RAIL_NO_DRIVER,
	RAIL_NO_VERBS,
	RAIL_SUBNET_MANAGEMENT,
	RAIL_NVSWITCH,
	RAIL_SPARE_FUNCTION,
	RAIL_SAME_BOND,
	RAIL_SPARE_PORT,
	RAIL_NO_ADDRESS,
	RAIL_DEFAULT_ROUTE,
	RAIL_SLOW_ETHERNET,
	RAIL_NO_RDMA,
	RAIL_OTHER_LAYER,
	RAIL_SLOWER,
	RAIL_OTHER_KIND,
	RAIL_FAR_FROM_GPUS,
};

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
	double pcie_gbps;            /* the most that the card's PCIe link can carry; 0: unknown */
	char address[NIC_TEXT_SIZE]; /* not link-local; its own, or that of `upper` */
	char upper[NIC_NAME_SIZE];   /* the VLAN, bond or bridge above it that holds the address */
	char physical_pci[NIC_TEXT_SIZE]; /* of a virtual function */
	bool virtual_function;            /* a guest cannot tell */
	bool link_up;
	bool link_trained;  /* InfiniBand: it is up, or lacks only a subnet manager */
	bool default_route; /* the mark of a management port */
	bool beside_gpu;    /* they share a PCIe switch */
	bool manages_nvswitch, subnet_management_only, lacks_verbs_file;

	/* From rails_judge(): */
	enum rail_verdict verdict;
	bool fabric;   /* it is a rail, up or not */
	bool expected; /* it works, or was evidently meant to: it is not just a spare socket */
};

/* In PCI order, which is the same on like hosts; then those without a PCI address, by name. */
struct nic_list {
	struct nic *nics;
	size_t count;
	size_t gpu_count;
};

/* Includes virtual interfaces, and PCI network devices that are bound to vfio or to nothing. */
int nic_list_read(const char *root, struct nic_list *list, struct error *err);
void nic_list_free(struct nic_list *list);

/* By any of its names: "mlx5_0", "mlx5_0:1", "eth0", "0000:3b:00.0" or "3b:00.0". NULL if none. */
const struct nic *nic_find(const struct nic_list *list, const char *name);

struct nic *nic_find_netdev(const struct nic_list *list, const char *netdev);

/* By an address's label, which is "eth0", or "eth0:1" for an alias. */
struct nic *nic_find_label(const struct nic_list *list, const char *label);

/* Refuses a glob written like a hostlist: mlx5_[0-11] would match only mlx5_0 and mlx5_1. */
int device_pattern_check(const char *pattern, struct error *err);

bool nic_is_connectx(const struct nic *nic);
bool nic_is_efa(const struct nic *nic);

/* Whether a PCI function is of a make that gets an RDMA device once its drivers are loaded. */
bool nic_will_have_rdma(const struct nic *nic);
