/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <criterion/criterion.h>

#include "base/phrase.h"
#include "base/reply.h"
#include "sched/alloc/allocator.h"
#include "sched/alloc/grant_reply.h"

/* A topology that a test puts together in memory. */
struct model_host {
	struct topology topology;
	struct topology_device devices[64];
};

static inline struct topology_device *
model_add(struct model_host *host, enum device_role role, int numa, int host_bridge,
	  int pcie_switch)
{
	struct topology *topology = &host->topology;
	struct topology_device *device = &host->devices[topology->device_count++];

	*device = (struct topology_device){
		.role = role,
		.numa_first = numa,
		.numa_count = 1,
		.host_bridge = 100 * numa + host_bridge,
		.switch_count = pcie_switch > 0,
		.switches = {pcie_switch},
		.rdma_port = 1,
	};
	snprintf(device->pci, sizeof(device->pci), "0000:%02x:00.0", (int)topology->device_count);
	topology->devices = host->devices;
	if (role == ROLE_GPU) {
		topology->gpus[topology->gpu_count++] = device;
		return device;
	}
	snprintf(device->name, sizeof(device->name), "mlx5_%zu", topology->nic_count);
	snprintf(device->rdma, sizeof(device->rdma), "mlx5_%zu", topology->nic_count);
	topology->nics[topology->nic_count++] = device;
	return device;
}

/* From the "nics" of a reply. */
static inline int
channels_on(const json_t *reply, const char *nic)
{
	const json_t *entry;
	size_t i;

	json_array_foreach(json_object_get(reply, "nics"), i, entry)
		if (strcmp(text_of(entry, "nic"), nic) == 0)
			return (int)json_integer_value(json_object_get(entry, "channels"));
	return 0;
}
