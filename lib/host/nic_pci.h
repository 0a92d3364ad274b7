/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "host/nic.h"

/* The parts of nic_list_read() that look at the PCI bus. */

/* Fills in what the function's folder says of it. */
void nic_pci_read(struct nic *nic, const char *folder, const char *address);

/* Counts the GPUs, and marks the NICs that sit beside one or manage the NVSwitches. */
void nic_pci_place(const char *root, struct nic_list *list);
