/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>

/* What a PCI function's ids say about it. A class is without its programming interface. */

#define PCI_VENDOR_AMAZON 0x1d0f
#define PCI_VENDOR_AMD 0x1002
#define PCI_VENDOR_CRAY 0x17db
#define PCI_VENDOR_INTEL 0x8086
#define PCI_VENDOR_MELLANOX 0x15b3
#define PCI_VENDOR_NVIDIA 0x10de

#define PCI_CLASS_ETHERNET 0x0200
#define PCI_CLASS_INFINIBAND 0x0207
#define PCI_CLASS_3D 0x0302
#define PCI_CLASS_INFINIBAND_BUS 0x0c06

static inline bool
pci_is_gpu(unsigned int class_id, unsigned int vendor_id, unsigned int device_id)
{
	switch (class_id) {
	case PCI_CLASS_3D:
	case 0x0380: /* other display controller: MI200 */
	case 0x1200: /* processing accelerator: MI300 */
		return true;
	case 0x0300: /* VGA: mostly consoles, among them ATI's ES1000 */
		return vendor_id == PCI_VENDOR_NVIDIA ||
		       (vendor_id == PCI_VENDOR_AMD && device_id != 0x515e);
	default:
		return false;
	}
}

static inline bool
pci_is_network(unsigned int class_id)
{
	return class_id >> 8 == PCI_CLASS_ETHERNET >> 8;
}

static inline bool
pci_is_efa(unsigned int vendor_id, unsigned int device_id)
{
	return vendor_id == PCI_VENDOR_AMAZON && device_id >> 4 == 0xefa;
}
