/* SPDX-License-Identifier: BSD-3-Clause */
#include "host/topology.h"

#include <fnmatch.h>
#include <glib.h>

#include "host/pci.h"

const char *const distance_names[] = {"PIX", "PXB", "PHB", "NODE", "SYS", NULL};

void
topology_destroy(struct topology *topology)
{
	if (topology != NULL)
		g_free(topology->devices);
	g_free(topology);
}

bool
topology_pci_address(const char *text, char pci[static TOPOLOGY_PCI_SIZE])
{
	unsigned int domain, bus, slot, function;
	char extra;

	if (sscanf(text, "%8x:%2x:%2x.%1x %c", &domain, &bus, &slot, &function, &extra) != 4) {
		domain = 0;
		if (sscanf(text, "%2x:%2x.%1x %c", &bus, &slot, &function, &extra) != 3)
			return false;
	}
	snprintf(pci, TOPOLOGY_PCI_SIZE, "%04x:%02x:%02x.%x", domain, bus & 0xff, slot & 0xff,
		 function & 0xf);
	return true;
}

bool
topology_device_matches(const struct topology_device *device, const char *pattern)
{
	const char *names[] = {device->rdma, device->netdev, device->pci};
	char pci[TOPOLOGY_PCI_SIZE];

	if (topology_pci_address(pattern, pci))
		pattern = pci;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (names[i][0] != '\0' && fnmatch(pattern, names[i], 0) == 0)
			return true;
	return false;
}

bool
topology_device_is_called(const struct topology_device *device, const char *name)
{
	return name[0] != '\0' &&
	       (strcmp(name, device->rdma) == 0 || strcmp(name, device->netdev) == 0 ||
		strcmp(name, device->pci) == 0);
}

int
topology_switch_hops(const struct topology_device *a, const struct topology_device *b)
{
	int shared = 0;

	while (shared < MIN(a->switch_count, b->switch_count) &&
	       a->switches[shared] == b->switches[shared])
		shared++;
	if (shared == 0 || a->host_bridge != b->host_bridge)
		return 0;
	return (a->switch_count - shared) + (b->switch_count - shared) + 1;
}

enum distance
topology_distance(const struct topology_device *a, const struct topology_device *b)
{
	int hops = topology_switch_hops(a, b);

	if (hops > 0)
		return hops == 1 ? DISTANCE_PIX : DISTANCE_PXB;
	if (a->host_bridge == b->host_bridge)
		return DISTANCE_PHB;
	if (a->numa_first == b->numa_first && a->numa_count == b->numa_count)
		return DISTANCE_NODE;
	return DISTANCE_SYS;
}

int
topology_numa(const struct topology_device *device)
{
	return device->numa_count == 1 ? device->numa_first : -1;
}

bool
topology_is_infiniband(const struct topology_device *device)
{
	return device->class_id == PCI_CLASS_INFINIBAND ||
	       device->class_id == PCI_CLASS_INFINIBAND_BUS;
}

enum nic_access
topology_nic_access(const struct topology_device *nic)
{
	/* udev calls an RDMA device rdmap* when it is of no kind that it knows, as EFA is. */
	if (pci_is_efa(nic->vendor_id, nic->device_id) || g_str_has_prefix(nic->rdma, "efa_") ||
	    ((nic->vendor_id == 0 || nic->vendor_id == PCI_VENDOR_AMAZON) &&
	     g_str_has_prefix(nic->rdma, "rdmap")))
		return ACCESS_EFA;
	if (nic->vendor_id == PCI_VENDOR_CRAY || g_str_has_prefix(nic->rdma, "cxi") ||
	    (nic->rdma[0] == '\0' && g_str_has_prefix(nic->netdev, "hsn")))
		return ACCESS_SLINGSHOT;
	if (nic->rdma[0] != '\0')
		return ACCESS_VERBS;
	return nic->netdev[0] != '\0' && !topology_is_infiniband(nic) ? ACCESS_SOCKETS
								      : ACCESS_UNKNOWN;
}

int
topology_require_pairs(const struct topology *topology, struct error *err)
{
	size_t unidentified = 0;

	if (topology->gpu_count > 0 && topology->nic_count > 0)
		return 0;
	for (size_t i = 0; i < topology->device_count; i++)
		unidentified += topology->devices[i].class_id == 0 &&
				topology->devices[i].role == ROLE_NONE;
	if (unidentified > 0)
		return error_set(err, ENODEV,
				 "%s shows no %s: it gives only the addresses of %zu devices; add "
				 "that host's hwloc XML as a second --topology, or name them with "
				 "--gpu-devices and --fabric-nics",
				 topology->source, topology->gpu_count == 0 ? "GPU" : "NIC",
				 unidentified);
	if (topology->gpu_count == 0)
		return error_set(
			err, ENODEV,
			"%s has no GPU; give a GPU host's --topology, or name the GPUs with "
			"--gpu-devices",
			topology->source);
	return error_set(err, ENODEV,
			 "%s has no NIC for jobs; give a --topology that includes them, or name "
			 "them with --fabric-nics",
			 topology->source);
}
