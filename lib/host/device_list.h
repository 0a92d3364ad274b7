/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "host/topology.h"

/* The PCI devices that one source of a topology lists. */
struct device_list {
	bool filled;  /* a source was read, though it may have held nothing */
	bool is_live; /* hwloc read this host, and no file that its environment named */
	bool is_one_of_several_hosts;
	size_t count;
	struct topology_device *devices;
};

int device_list_add(struct device_list *list, const struct topology_device *device,
		    struct error *err);

/* The first that shares a name with `device`, or NULL. */
struct topology_device *device_list_find(const struct device_list *list,
					 const struct topology_device *device);

bool topology_devices_share_name(const struct topology_device *a, const struct topology_device *b);
bool topology_is_gpu(const struct topology_device *device);
bool topology_is_nic(const struct topology_device *device);

/* Copies an interface's name, or refuses one that no kernel would give. */
int topology_copy_name(char name[static TOPOLOGY_NAME_SIZE], const char *text, struct error *err);
