/* SPDX-License-Identifier: BSD-3-Clause */
/* Puts a topology together from an NCCL file, an hwloc file and this host. */
#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "host/nccl_config.h"
#include "host/sysfs.h"
#include "host/topology_source.h"

/* Where NCCL looks when NCCL_TOPO_FILE is unset. */
#define NCCL_DEFAULT_FILE "/var/run/nvidia-topologyd/virtualTopology.xml"

const struct field topology_options[] = {
	{FIELD_OF("topology", LIST, struct topology_settings, files), "FILE",
	 "hwloc or NCCL XML in place of this host's own; repeat to give one of each"},
	{FIELD_OF("gpu-devices", NAMES, struct topology_settings, gpu_devices), "LIST",
	 "take these PCI devices, and no others, for the GPUs"},
	{FIELD_OF("fabric-nics", NAMES, struct topology_settings, fabric_nics), "LIST",
	 "give jobs these NICs and no others: names, PCI addresses or patterns"},
	{FIELD_OF("management-nics", NAMES, struct topology_settings, management_nics), "LIST",
	 "never give jobs these NICs"},
	{0},
};

static void
fill_gaps(struct topology_device *declared, const struct topology_device *seen)
{
	if (declared->class_id == 0)
		declared->class_id = seen->class_id;
	if (declared->vendor_id == 0) {
		declared->vendor_id = seen->vendor_id;
		declared->device_id = seen->device_id;
	}
	/* The host's names are those that a job will meet. */
	if (seen->rdma[0] != '\0') {
		TEXT_COPY(declared->rdma, seen->rdma);
		declared->rdma_port = seen->rdma_port;
		declared->class_id = seen->class_id;
	}
	if (seen->netdev[0] != '\0')
		TEXT_COPY(declared->netdev, seen->netdev);
	if (declared->cpus[0] == '\0' && topology_numa(seen) == topology_numa(declared))
		TEXT_COPY(declared->cpus, seen->cpus);
	if (declared->gbps == 0)
		declared->gbps = seen->gbps;
}

/* Whether the file has one of the host's GPUs. If not, its addresses mean nothing there. */
static bool
describes(const struct device_list *file, const struct device_list *host)
{
	for (size_t i = 0; i < host->count; i++)
		for (size_t j = 0; j < file->count && topology_is_gpu(&host->devices[i]); j++)
			if (strcmp(file->devices[j].pci, host->devices[i].pci) == 0)
				return true;
	return false;
}

/* Completes the NCCL file's devices from the host's, and adds those that it leaves out. */
static int
merge(struct device_list *nccl, const struct device_list *host, struct error *err)
{
	size_t declared_count = nccl->count;
	int rc = 0;

	for (size_t i = 0; i < host->count && rc == 0; i++) {
		struct topology_device seen = host->devices[i];

		seen.undeclared = true;
		for (size_t j = 0; j < declared_count; j++) {
			struct topology_device *declared = &nccl->devices[j];

			/*
			 * NCCL lists a card's functions under the address of its first, so that
			 * decides only where neither source knows the other's name for the device.
			 */
			if (topology_devices_share_name(declared, &seen) ||
			    (strcmp(declared->pci, seen.pci) == 0 &&
			     device_list_find(host, declared) == NULL &&
			     device_list_find(nccl, &seen) == NULL)) {
				fill_gaps(declared, &seen);
				seen.undeclared = false;
			}
		}
		/* The two sources number their bridges apart. */
		seen.host_bridge = -1 - seen.host_bridge;
		if (seen.undeclared)
			rc = device_list_add(nccl, &seen, err);
	}
	return rc;
}

/* The file that NCCL would take, or NULL. */
static const char *
installed_nccl_file(struct configured *configured)
{
	const char *path = getenv("NCCL_TOPO_FILE");

	if (path != NULL && path[0] != '\0')
		return path;
	if (!nccl_config_find("NCCL_TOPO_FILE", configured))
		return access(NCCL_DEFAULT_FILE, F_OK) == 0 ? NCCL_DEFAULT_FILE : NULL;
	if (access(configured->value, R_OK) == 0)
		return configured->value;
	/* NCCL goes on without it too. */
	log_warning("%s names the topology \"%s\", which cannot be read (%s); this host's own is "
		    "used",
		    configured->file, configured->value, strerror(errno));
	return NULL;
}

static int
read_file(struct topology *topology, const char *path, struct device_list *hwloc,
	  struct device_list *nccl, struct error *err)
{
	if (path == NULL)
		return error_set(err, EINVAL, "topology: write each file's name in double quotes");
	if (topology->source[0] != '\0')
		g_strlcat(topology->source, " with ", sizeof(topology->source));
	g_strlcat(topology->source, path, sizeof(topology->source));
	return topology_read_file(path, hwloc, nccl, err);
}

/* Sets the topology's source and devices. */
static int
read_sources(struct topology *topology, const json_t *files, struct error *err)
{
	struct device_list hwloc = {0}, nccl = {0}, live = {0}, *host = &hwloc, *layout;
	struct configured configured;
	const char *installed =
		json_array_size(files) == 0 ? installed_nccl_file(&configured) : NULL;
	int rc = installed != NULL ? read_file(topology, installed, &hwloc, &nccl, err) : 0;

	for (size_t i = 0; i < json_array_size(files) && rc == 0; i++)
		rc = read_file(topology, json_string_value(json_array_get(files, i)), &hwloc, &nccl,
			       err);
	if (rc == 0)
		rc = topology_read_hwloc(NULL, &live, err);

	bool has_file = hwloc.filled || nccl.filled;
	bool fits = !has_file || describes(hwloc.filled ? &hwloc : &nccl, &live);

	topology->is_this_host = fits && live.is_live;
	if (!has_file)
		TEXT_COPY(topology->source, "this host");
	if (fits && !hwloc.filled)
		host = &live;
	layout = nccl.filled ? &nccl : host;
	if (nccl.is_one_of_several_hosts)
		topology->note =
			"the NCCL file holds several hosts; only its first host_hash is used";
	if (rc == 0 && nccl.filled && host->filled) {
		bool places_a_nic = false;

		rc = merge(&nccl, host, err);
		for (size_t i = 0; i < nccl.count; i++)
			places_a_nic |=
				!nccl.devices[i].undeclared && topology_is_nic(&nccl.devices[i]);
		if (!places_a_nic) {
			topology->note =
				"the NCCL file places no NIC, so the host's own PCIe tree is used";
			layout = host;
		}
	}
	topology->devices = g_steal_pointer(&layout->devices);
	topology->device_count = layout->count;
	g_free(hwloc.devices);
	g_free(nccl.devices);
	g_free(live.devices);
	return rc;
}

int
topology_load(const struct topology_settings *settings, struct topology **loaded, struct error *err)
{
	struct topology *topology = g_new0(struct topology, 1);
	struct nic_list nics = {0};
	int rc = read_sources(topology, settings->files, err);

	for (size_t i = 0; i < topology->device_count && rc == 0; i++) {
		struct topology_device *device = &topology->devices[i];
		const char *name = device->rdma[0] != '\0' ? device->rdma : device->netdev;
		bool is_infiniband =
			topology_is_infiniband(device) || g_str_has_prefix(device->netdev, "ib");

		g_strlcpy(device->name, name[0] != '\0' ? name : device->pci, sizeof(device->name));
		device->link_layer = is_infiniband ? LINK_INFINIBAND : LINK_ETHERNET;
		for (size_t j = 0; j < i; j++)
			if (strcmp(topology->devices[j].name, device->name) == 0)
				rc = error_set(err, EINVAL, "%s: %s is listed twice; remove one",
					       topology->source, device->name);
	}

	if (rc == 0)
		rc = topology_assign_roles(topology, settings, err);
	if (rc == 0 && topology->is_this_host)
		rc = nic_list_read(NULL, &nics, err);
	if (rc == 0)
		rc = topology->is_this_host ? topology_follow_host(topology, &nics, err)
					    : topology_index(topology, err);
	nic_list_free(&nics);
	if (rc < 0)
		topology_destroy(topology);
	else
		*loaded = topology;
	return rc;
}
