/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/port_types.h"

/*
 * What sysfs says about a PCI device before DPDK is given it. `device` is an EAL device string.
 * Like DPDK, this looks under $SYSFS_PCI_DEVICES if that is set.
 */

struct dpdk_pci_name {
	char text[PORT_DEVICE_SIZE];
};

/* "0000:3b:00.0" for any spelling of a PCI address; empty for other devices. */
struct dpdk_pci_name dpdk_pci_full_name(const char *device);

/* Such a device works with physical addresses, and so needs hugepages. */
bool dpdk_pci_uses_uio(const char *device);

/* Names what stands between this process and the device. Other buses' devices pass. */
int dpdk_pci_check(const char *device, bool hugepages, struct error *err);

bool dpdk_hugepages_free(void);
