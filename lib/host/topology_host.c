/* SPDX-License-Identifier: BSD-3-Clause */
/* Updates a topology from the NICs that this host has now. */
#include <glib.h>
#include <string.h>

#include "host/rails.h"
#include "host/sysfs.h"
#include "host/topology_source.h"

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

/* One PCI function may hold several ports and interfaces. */
static int
preference(const struct topology_device *device, const struct nic *nic)
{
	if (nic == NULL)
		return -1;
	return 4 * nic->fabric + 2 * (nic->rdma_port > 0) +
	       ((int)nic->rdma_port == device->rdma_port);
}

const struct nic *
topology_find_nic(const struct topology *topology, const struct topology_device *device,
		  const struct nic_list *host)
{
	const struct nic *named = NULL, *placed = NULL;

	for (size_t i = 0; i < host->count; i++) {
		const struct nic *nic = &host->nics[i];

		if (bears_name_of(device, nic)) {
			if (preference(device, nic) > preference(device, named))
				named = nic;
		} else if (is_same(device->netdev, nic->netdev) || is_same(device->pci, nic->pci)) {
			/* NCCL lists a card's functions under one address, so names go first. */
			if (preference(device, nic) > preference(device, placed) &&
			    !is_named_in(topology, nic))
				placed = nic;
		}
	}
	return named != NULL ? named : placed;
}

static void
take_facts(struct topology_device *device, const struct nic *nic, const struct nic_list *host)
{
	size_t ports = 0;

	for (size_t i = 0; i < host->count; i++)
		ports += host->nics[i].fabric && is_same(nic->rdma, host->nics[i].rdma);
	device->has_several_ports = ports > 1;
	TEXT_COPY(device->name, nic->name);
	TEXT_COPY(device->rdma, nic->rdma);
	TEXT_COPY(device->netdev, nic->netdev);
	TEXT_COPY(device->upper, nic->upper);
	device->rdma_port = (int)nic->rdma_port;
	device->link_layer = nic->link_layer;
	device->lacks_address = nic->address[0] == '\0';
	if (nic->pci[0] != '\0') {
		TEXT_COPY(device->pci, nic->pci);
		device->vendor_id = nic->vendor_id;
		device->device_id = nic->device_id;
	}
}

/* Adds a rail that the topology lacks, or the settings for jobs would leave it out. */
static int
add_rail(struct topology *topology, const struct nic *nic, const struct nic_list *host,
	 struct error *err)
{
	struct device_list list = {.count = topology->device_count, .devices = topology->devices};
	struct topology_device rail = {.host_bridge = INT_MIN + (int)list.count,
				       .numa_first = nic->numa_node,
				       .numa_count = nic->numa_node >= 0,
				       .class_id = PCI_CLASS_ETHERNET};

	for (size_t i = 0; i < list.count; i++)
		if (is_same(list.devices[i].pci, nic->physical_pci))
			rail = list.devices[i];
	if (rail.role_is_given)
		return 0;
	rail.role = ROLE_FABRIC_NIC;
	rail.role_reason = NULL;
	take_facts(&rail, nic, host);

	int rc = device_list_add(&list, &rail, err);

	topology->devices = list.devices;
	topology->device_count = list.count;
	return rc;
}

int
topology_follow_host(struct topology *topology, const struct nic_list *host, struct error *err)
{
	g_autofree const struct nic **found =
		g_new0(const struct nic *, topology->device_count + 1);
	bool judges = false;
	int rc = 0;

	/* A host without rails leaves the choice as it was, so that its jobs still get a NIC. */
	for (size_t n = 0; n < host->count; n++)
		judges |= host->nics[n].fabric && topology->fabric_nics == NULL;
	/* All are found before any is renamed, since finding one goes by the others' names. */
	for (size_t i = 0; i < topology->device_count; i++)
		if (topology->devices[i].role != ROLE_GPU)
			found[i] = topology_find_nic(topology, &topology->devices[i], host);

	for (size_t i = 0; i < topology->device_count; i++) {
		struct topology_device *device = &topology->devices[i];
		bool is_repeat = false;

		if (found[i] == NULL)
			continue;
		for (size_t j = 0; j < i; j++)
			is_repeat |= found[j] == found[i] &&
				     (judges || topology->devices[j].role == device->role);
		if (is_repeat) {
			device->role = ROLE_MANAGEMENT_NIC;
			device->role_reason = "another name for a NIC that is listed already";
			continue;
		}
		take_facts(device, found[i], host);
		if (judges && !device->role_is_given) {
			device->role = found[i]->fabric ? ROLE_FABRIC_NIC : ROLE_MANAGEMENT_NIC;
			device->role_reason = rail_verdict_reason(found[i]->verdict);
		}
	}

	for (size_t n = 0; n < host->count && judges && rc == 0; n++)
		if (host->nics[n].fabric && !is_named_in(topology, &host->nics[n]))
			rc = add_rail(topology, &host->nics[n], host, err);
	topology_renew_given_roles(topology);

	int indexed = topology_index(topology, err);

	return rc < 0 ? rc : indexed;
}
