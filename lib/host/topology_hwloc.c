/* SPDX-License-Identifier: BSD-3-Clause */
#include <hwloc.h>
#include <string.h>

#include "host/topology_source.h"

#define RDMA_PORT_ACTIVE "4"

/* From the top: the host bridge, a root port, then each switch's upstream and downstream port. */
static int
read_bridges(hwloc_obj_t object, struct topology_device *device)
{
	hwloc_obj_t bridge = object->parent;

	if (bridge->type != HWLOC_OBJ_BRIDGE) {
		device->host_bridge = (int)bridge->gp_index;
		return 0;
	}

	int above = read_bridges(bridge, device);

	if (above == 0)
		device->host_bridge = (int)bridge->gp_index;
	else if (above % 2 == 0 && device->switch_count < TOPOLOGY_SWITCHES_MAX)
		device->switches[device->switch_count++] = (int)bridge->gp_index;
	return above + 1;
}

static int
first_active_port(hwloc_obj_t rdma)
{
	for (int port = 1;; port++) {
		char key[32];

		snprintf(key, sizeof(key), "Port%dState", port);

		const char *state = hwloc_obj_get_info_by_name(rdma, key);

		if (state == NULL || strcmp(state, RDMA_PORT_ACTIVE) == 0)
			return state == NULL ? 1 : port;
	}
}

static int
add_device(hwloc_topology_t hwloc, hwloc_obj_t object, struct device_list *list, struct error *err)
{
	const struct hwloc_pcidev_attr_s *pci = &object->attr->pcidev;
	hwloc_obj_t locality = hwloc_get_non_io_ancestor_obj(hwloc, object);
	struct topology_device device = {
		.class_id = pci->class_id,
		.vendor_id = pci->vendor_id,
		.device_id = pci->device_id,
		.gbps = pci->linkspeed > 0 && pci->linkspeed < 1e6 ? 8.0 * pci->linkspeed : 0,
		.numa_first = hwloc_bitmap_first(locality->nodeset),
		.numa_count = hwloc_bitmap_weight(locality->nodeset),
	};
	int rc = 0;

	if (device.class_id == 0)
		return 0;
	snprintf(device.pci, sizeof(device.pci), "%04x:%02x:%02x.%x", pci->domain, pci->bus,
		 pci->dev, pci->func);
	if (hwloc_bitmap_list_snprintf(device.cpus, sizeof(device.cpus), locality->cpuset) >=
	    (int)sizeof(device.cpus))
		device.cpus[0] = '\0';
	read_bridges(object, &device);

	for (hwloc_obj_t child = object->io_first_child; child != NULL && rc == 0;
	     child = child->next_sibling) {
		if (child->type != HWLOC_OBJ_OS_DEVICE || child->name == NULL)
			continue;
		if (child->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS && !device.rdma[0]) {
			device.rdma_port = first_active_port(child);
			rc = topology_copy_name(device.rdma, child->name, err);
		}
		if (child->attr->osdev.type == HWLOC_OBJ_OSDEV_NETWORK && !device.netdev[0])
			rc = topology_copy_name(device.netdev, child->name, err);
	}
	return rc < 0 ? rc : device_list_add(list, &device, err);
}

int
topology_read_hwloc(const char *xml, struct device_list *list, struct error *err)
{
	/*
	 * These only add names, and for that would wake the GPUs' drivers, call an X server, or
	 * search all of pci.ids. hwloc's Linux backend finds the PCI devices by itself. The x86
	 * one would run on every CPU in turn.
	 */
	static const char *const needless[] = {"cuda",   "nvml", "rsmi", "levelzero",
					       "opencl", "gl",   "pci",  "x86"};
	hwloc_topology_t hwloc;
	int rc = 0;

	if (hwloc_topology_init(&hwloc) < 0)
		return error_no_memory(err);
	for (size_t i = 0; i < ARRAY_SIZE(needless); i++)
		hwloc_topology_set_components(hwloc, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
					      needless[i]);
	hwloc_topology_set_io_types_filter(hwloc, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
	/* The answers are for jobs, which may use CPUs that this process may not. */
	hwloc_topology_set_flags(hwloc, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
	if (xml == NULL && hwloc_topology_load(hwloc) < 0)
		rc = error_errno(err, errno, "hwloc cannot read this host; give --topology");
	if (xml != NULL && (hwloc_topology_set_xmlbuffer(hwloc, xml, (int)strlen(xml) + 1) < 0 ||
			    hwloc_topology_load(hwloc) < 0))
		rc = error_set(err, EINVAL,
			       "hwloc " HWLOC_VERSION
			       " refuses it (HWLOC_XML_VERBOSE=1 shows why); "
			       "export it again with lstopo, in the XML format of hwloc 2");
	for (hwloc_obj_t object = NULL;
	     rc == 0 && (object = hwloc_get_next_pcidev(hwloc, object)) != NULL;)
		rc = add_device(hwloc, object, list, err);
	list->filled = true;
	list->is_live = xml == NULL && rc == 0 && hwloc_topology_is_thissystem(hwloc);
	hwloc_topology_destroy(hwloc);
	return rc;
}
