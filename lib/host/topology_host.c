/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds a topology's NICs among those that this host has now. */
#include <string.h>

#include "topology.h"

static bool
is_same(const char *a, const char *b)
{
	return a[0] != '\0' && strcmp(a, b) == 0;
}

static bool
bears_name_of(const struct topology_device *device, const struct nic *nic)
{
	return device->rdma[0] != '\0' ? is_same(device->rdma, nic->rdma)
				       : is_same(device->netdev, nic->netdev);
}

static bool
is_named_in(const struct topology *topology, const struct nic *nic)
{
	for (size_t i = 0; i < topology->device_count; i++)
		if (bears_name_of(&topology->devices[i], nic))
			return true;
	return false;
}

const struct nic *
topology_find_nic(const struct topology *topology, const struct topology_device *device,
		  const struct nic_list *host)
{
	const struct nic *named = NULL, *placed = NULL;

	for (size_t i = 0; i < host->count; i++) {
		const struct nic *nic = &host->nics[i];

		if (bears_name_of(device, nic)) {
			if (named == NULL || (int)nic->rdma_port == device->rdma_port)
				named = nic;
		} else if (is_same(device->netdev, nic->netdev) || is_same(device->pci, nic->pci)) {
			/* NCCL lists a card's functions under one address, so names go first. */
			if ((placed == NULL || (placed->rdma_port == 0 && nic->rdma_port > 0)) &&
			    !is_named_in(topology, nic))
				placed = nic;
		}
	}
	return named != NULL ? named : placed;
}
