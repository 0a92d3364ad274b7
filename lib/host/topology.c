/* SPDX-License-Identifier: BSD-3-Clause */
#include "host/topology.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "host/nccl_config.h"
#include "host/sysfs.h"
#include "host/topology_source.h"

#define DEVICES_MAX 4096
/* Where NCCL looks when NCCL_TOPO_FILE is unset. */
#define NCCL_DEFAULT_FILE "/var/run/nvidia-topologyd/virtualTopology.xml"

const char *const distance_names[] = {"PIX", "PXB", "PHB", "NODE", "SYS", NULL};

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

int
device_list_add(struct device_list *list, const struct topology_device *device, struct error *err)
{
	if (list->count == DEVICES_MAX)
		return error_set(err, EINVAL, "there are over %d devices", DEVICES_MAX);

	struct topology_device *grown =
		reallocarray(list->devices, list->count + 1, sizeof(*grown));

	if (grown == NULL)
		return error_no_memory(err);
	list->devices = grown;
	grown[list->count++] = *device;
	return 0;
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

static const struct topology_device *
find_address(const struct device_list *list, const char *pci)
{
	for (size_t i = 0; i < list->count; i++)
		if (pci[0] != '\0' && strcmp(list->devices[i].pci, pci) == 0)
			return &list->devices[i];
	return NULL;
}

static bool
has_name(const struct topology_device *device)
{
	return device->rdma[0] != '\0' || device->netdev[0] != '\0';
}

static bool
have_one_name(const struct topology_device *a, const struct topology_device *b)
{
	return topology_device_is_called(a, b->rdma) || topology_device_is_called(a, b->netdev);
}

static bool
is_named_in(const struct device_list *list, const struct topology_device *device)
{
	for (size_t i = 0; i < list->count; i++)
		if (have_one_name(&list->devices[i], device))
			return true;
	return false;
}

/*
 * Whether two sources speak of one device. NCCL lists a card's functions under its first, so the
 * address decides only where neither source knows the other's name for it.
 */
static bool
same_device(const struct topology_device *declared, const struct device_list *file,
	    const struct topology_device *seen, const struct device_list *host)
{
	return have_one_name(declared, seen) ||
	       (strcmp(declared->pci, seen->pci) == 0 && !is_named_in(host, declared) &&
		!is_named_in(file, seen));
}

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

/* A file may be another host's, whose addresses mean nothing here. */
static bool
describes(const struct device_list *file, const struct device_list *host)
{
	size_t found = 0;

	for (size_t i = 0; i < file->count; i++) {
		const struct topology_device *seen = find_address(host, file->devices[i].pci);

		found += seen != NULL && topology_is_gpu(seen);
	}
	return found > 0;
}

static int
merge(struct device_list *nccl, const struct device_list *host, struct error *err)
{
	size_t declared_count = nccl->count;
	int rc = 0;

	for (size_t i = 0; i < host->count && rc == 0; i++) {
		struct topology_device seen = host->devices[i];

		seen.undeclared = true;
		for (size_t j = 0; j < declared_count; j++) {
			if (same_device(&nccl->devices[j], nccl, &seen, host)) {
				fill_gaps(&nccl->devices[j], &seen);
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

static bool
places_a_nic(const struct device_list *nccl)
{
	for (size_t i = 0; i < nccl->count; i++)
		if (!nccl->devices[i].undeclared && topology_is_nic(&nccl->devices[i]))
			return true;
	return false;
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
	size_t used = strlen(topology->source);

	if (path == NULL)
		return error_set(err, EINVAL, "topology: write each file's name in double quotes");
	snprintf(topology->source + used, sizeof(topology->source) - used, "%s%s",
		 used > 0 ? " with " : "", path);
	return topology_read_file(path, hwloc, nccl, err);
}

static int
read_sources(struct topology *topology, const json_t *files, struct device_list *hwloc,
	     struct device_list *nccl, struct error *err)
{
	struct configured configured;
	const char *installed =
		json_array_size(files) == 0 ? installed_nccl_file(&configured) : NULL;
	struct device_list live = {0};
	int rc = installed != NULL ? read_file(topology, installed, hwloc, nccl, err) : 0;

	for (size_t i = 0; i < json_array_size(files) && rc == 0; i++)
		rc = read_file(topology, json_string_value(json_array_get(files, i)), hwloc, nccl,
			       err);
	if (rc == 0)
		rc = topology_read_hwloc(NULL, &live, err);

	bool has_file = hwloc->filled || nccl->filled;
	bool fits = !has_file || describes(hwloc->filled ? hwloc : nccl, &live);

	topology->is_this_host = fits && live.is_live;
	if (!has_file)
		TEXT_COPY(topology->source, "this host");
	if (fits && !hwloc->filled)
		*hwloc = live;
	else
		free(live.devices);
	if (nccl->is_one_of_several_hosts)
		topology->note =
			"the NCCL file holds several hosts; only its first host_hash is used";
	if (rc == 0 && nccl->filled && hwloc->filled)
		rc = merge(nccl, hwloc, err);
	if (rc == 0 && nccl->filled && hwloc->filled && !places_a_nic(nccl)) {
		topology->note = "the NCCL file places no NIC, so the host's own PCIe tree is used";
		free(nccl->devices);
		*nccl = (struct device_list){0};
	}
	return rc;
}

static int
name_devices(struct topology *topology, struct error *err)
{
	struct topology_device *devices = topology->devices;

	for (size_t i = 0; i < topology->device_count; i++) {
		struct topology_device *device = &devices[i];
		const char *name = device->rdma[0] != '\0' ? device->rdma : device->netdev;

		memmove(device->name, has_name(device) ? name : device->pci,
			has_name(device) ? TOPOLOGY_NAME_SIZE : TOPOLOGY_PCI_SIZE);
		device->link_layer = topology_link_layer(device);
		for (size_t j = 0; j < i; j++)
			if (strcmp(devices[j].name, device->name) == 0)
				return error_set(err, EINVAL, "%s: %s is listed twice; remove one",
						 topology->source, device->name);
	}
	return 0;
}

static int
follow_this_host(struct topology *topology, struct error *err)
{
	struct nic_list host;
	int rc = nic_list_read(NULL, &host, err);

	if (rc == 0)
		rc = topology_follow_host(topology, &host, err);
	nic_list_free(&host);
	return rc;
}

int
topology_load(const struct topology_settings *settings, struct topology **loaded, struct error *err)
{
	struct topology *topology = calloc(1, sizeof(*topology));
	struct device_list hwloc = {0}, nccl = {0};
	int rc;

	if (topology == NULL)
		return error_no_memory(err);
	rc = read_sources(topology, settings->files, &hwloc, &nccl, err);
	topology->devices = nccl.filled ? nccl.devices : hwloc.devices;
	topology->device_count = nccl.filled ? nccl.count : hwloc.count;
	free(nccl.filled ? hwloc.devices : nccl.devices);
	if (rc == 0)
		rc = name_devices(topology, err);
	if (rc == 0)
		rc = topology_assign_roles(topology, settings, err);
	if (rc == 0)
		rc = topology->is_this_host ? follow_this_host(topology, err)
					    : topology_index(topology, err);
	if (rc < 0) {
		topology_destroy(topology);
		return rc;
	}
	*loaded = topology;
	return 0;
}

void
topology_destroy(struct topology *topology)
{
	if (topology != NULL)
		free(topology->devices);
	free(topology);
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
