/* SPDX-License-Identifier: BSD-3-Clause */
#include "host/device_list.h"

#include "base/vector.h"
#include "host/pci.h"

#define DEVICES_MAX 4096

int
device_list_add(struct device_list *list, const struct topology_device *device, struct error *err)
{
	if (list->count == DEVICES_MAX)
		return error_set(err, EINVAL, "there are over %d devices", DEVICES_MAX);
	*APPEND(list->devices, list->count) = *device;
	return 0;
}

struct topology_device *
device_list_find(const struct device_list *list, const struct topology_device *device)
{
	for (size_t i = 0; i < list->count; i++)
		if (topology_devices_share_name(&list->devices[i], device))
			return &list->devices[i];
	return NULL;
}

bool
topology_devices_share_name(const struct topology_device *a, const struct topology_device *b)
{
	return topology_device_is_called(a, b->rdma) || topology_device_is_called(a, b->netdev);
}

bool
topology_is_gpu(const struct topology_device *device)
{
	return pci_is_gpu(device->class_id, device->vendor_id, device->device_id);
}

bool
topology_is_nic(const struct topology_device *device)
{
	return pci_is_network(device->class_id) || topology_is_infiniband(device);
}

int
topology_copy_name(char name[static TOPOLOGY_NAME_SIZE], const char *text, struct error *err)
{
	/* A comma would name a second NIC in the settings of a job. */
	if (strchr(text, ',') != NULL ||
	    snprintf(name, TOPOLOGY_NAME_SIZE, "%s", text) >= TOPOLOGY_NAME_SIZE)
		return error_set(err, EINVAL,
				 "\"%.80s\" cannot name a NIC: use at most %d bytes and no comma",
				 text, TOPOLOGY_NAME_SIZE - 1);
	return 0;
}
