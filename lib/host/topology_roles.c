/* SPDX-License-Identifier: BSD-3-Clause */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "host/device_pattern.h"
#include "host/rails.h"
#include "host/sysfs.h"
#include "host/topology_source.h"

#define VENDOR_AMAZON 0x1d0f
#define VENDOR_AMD 0x1002
#define VENDOR_CRAY 0x17db
#define VENDOR_NVIDIA 0x10de

bool
topology_is_gpu(const struct topology_device *device)
{
	switch (device->class_id) {
	case PCI_CLASS_3D:
	case 0x0380: /* other display controller: MI200 */
	case 0x1200: /* processing accelerator: MI300 */
		return true;
	case 0x0300: /* VGA: mostly consoles, among them ATI's ES1000 */
		return device->vendor_id == VENDOR_NVIDIA ||
		       (device->vendor_id == VENDOR_AMD && device->device_id != 0x515e);
	default:
		return false;
	}
}

static bool
is_infiniband(const struct topology_device *device)
{
	return device->class_id == 0x0207 || device->class_id == 0x0c06;
}

bool
topology_is_nic(const struct topology_device *device)
{
	return device->class_id >> 8 == PCI_CLASS_ETHERNET >> 8 || is_infiniband(device);
}

enum link_layer
topology_link_layer(const struct topology_device *nic)
{
	return is_infiniband(nic) || strncmp(nic->netdev, "ib", 2) == 0 ? LINK_INFINIBAND
									: LINK_ETHERNET;
}

static bool
is_rdma_device(const struct topology_device *nic, const char *prefix)
{
	return strncmp(nic->rdma, prefix, strlen(prefix)) == 0;
}

enum nic_access
topology_nic_access(const struct topology_device *nic)
{
	/* udev calls an RDMA device rdmap* when it is of no kind that it knows, as EFA is. */
	if ((nic->vendor_id == VENDOR_AMAZON && nic->device_id >> 4 == 0xefa) ||
	    is_rdma_device(nic, "efa_") ||
	    ((nic->vendor_id == 0 || nic->vendor_id == VENDOR_AMAZON) &&
	     is_rdma_device(nic, "rdmap")))
		return ACCESS_EFA;
	if (nic->vendor_id == VENDOR_CRAY || is_rdma_device(nic, "cxi") ||
	    (nic->rdma[0] == '\0' && strncmp(nic->netdev, "hsn", 3) == 0))
		return ACCESS_SLINGSHOT;
	if (nic->rdma[0] != '\0')
		return ACCESS_VERBS;
	return nic->netdev[0] != '\0' && !is_infiniband(nic) ? ACCESS_SOCKETS : ACCESS_UNKNOWN;
}

static bool
reaches_gpu_memory(const struct topology_device *nic)
{
	enum nic_access access = topology_nic_access(nic);

	if (nic->gpu_direct != GPU_DIRECT_UNSTATED)
		return nic->gpu_direct == GPU_DIRECT_YES;
	return is_infiniband(nic) || (access != ACCESS_SOCKETS && access != ACCESS_UNKNOWN);
}

static void
set_role(struct topology_device *device, enum device_role role, const char *reason)
{
	device->role = role;
	device->role_reason = reason;
}

static bool
is_beside_a_gpu(const struct topology *topology, const struct topology_device *nic)
{
	for (size_t g = 0; g < topology->gpu_count; g++)
		if (topology_switch_hops(topology->gpus[g], nic) > 0)
			return true;
	return false;
}

/* A file tells nothing of links and addresses, so its NICs count as up and in use. */
static struct nic
as_host_nic(const struct topology *topology, const struct topology_device *device)
{
	struct nic nic = {.rdma_port = reaches_gpu_memory(device),
			  .vendor_id = device->vendor_id,
			  .device_id = device->device_id,
			  .link_layer = device->link_layer,
			  .rate_gbps = device->gbps,
			  .address = "unknown",
			  .link_up = true,
			  .beside_gpu = is_beside_a_gpu(topology, device)};

	TEXT_COPY(nic.pci, device->pci[0] != '\0' ? device->pci : "0");
	TEXT_COPY(nic.netdev, device->name);
	/* Cards without ids are told apart by what they can do. */
	if (device->device_id == 0)
		snprintf(nic.board, sizeof(nic.board), "%u at %.0f", nic.rdma_port, device->gbps);
	return nic;
}

static bool
is_candidate(const struct topology_device *device)
{
	return device->role == ROLE_FABRIC_NIC;
}

/* Sets aside what rails_judge() does not take for a rail, unless it finds none. */
static int
keep_rails(struct topology *topology, struct error *err)
{
	struct topology_device *devices = topology->devices;
	struct nic_list list = {.nics = calloc(topology->device_count + 1, sizeof(*list.nics)),
				.gpu_count = topology->gpu_count};
	bool has_rails = false;

	if (list.nics == NULL)
		return error_no_memory(err);
	for (size_t i = 0; i < topology->device_count; i++)
		if (is_candidate(&devices[i]))
			list.nics[list.count++] = as_host_nic(topology, &devices[i]);
	rails_judge(&list);
	for (size_t n = 0; n < list.count; n++)
		has_rails |= list.nics[n].fabric;
	for (size_t i = 0, n = 0; i < topology->device_count && has_rails; i++)
		if (is_candidate(&devices[i]) && !list.nics[n++].fabric)
			set_role(&devices[i], ROLE_MANAGEMENT_NIC,
				 rail_verdict_reason(list.nics[n - 1].verdict));
	free(list.nics);
	return 0;
}

static void
keep_declared(struct topology *topology)
{
	struct topology_device *devices = topology->devices;
	bool any_is_declared = false;

	for (size_t i = 0; i < topology->device_count; i++)
		any_is_declared |= is_candidate(&devices[i]) && !devices[i].undeclared;
	for (size_t i = 0; i < topology->device_count && any_is_declared; i++)
		if (is_candidate(&devices[i]) && devices[i].undeclared)
			set_role(&devices[i], ROLE_MANAGEMENT_NIC, "not in the NCCL file");
}

/* Among plain Ethernet ports a host knows the management one by its route. A file has only places.
 */
static void
keep_nearest_without_rdma(struct topology *topology)
{
	struct topology_device *devices = topology->devices;
	enum distance nearest[TOPOLOGY_GPUS_MAX];

	for (size_t g = 0; g < topology->gpu_count; g++)
		nearest[g] = DISTANCE_SYS;
	for (size_t i = 0; i < topology->device_count; i++) {
		if (is_candidate(&devices[i]) && reaches_gpu_memory(&devices[i]))
			return;
		for (size_t g = 0; g < topology->gpu_count && is_candidate(&devices[i]); g++)
			nearest[g] =
				MIN(nearest[g], topology_distance(topology->gpus[g], &devices[i]));
	}
	for (size_t i = 0; i < topology->device_count && topology->gpu_count > 0; i++) {
		bool is_near = false;

		for (size_t g = 0; g < topology->gpu_count; g++)
			is_near |= topology_distance(topology->gpus[g], &devices[i]) <=
				   MAX(nearest[g], DISTANCE_PXB);
		if (is_candidate(&devices[i]) && !is_near)
			set_role(&devices[i], ROLE_MANAGEMENT_NIC, "every GPU has a nearer NIC");
	}
}

/* Whether a card of this host may get another name once its driver is loaded. */
static bool
awaits_a_name(const struct topology *topology)
{
	for (size_t i = 0; i < topology->device_count && topology->is_this_host; i++) {
		const struct topology_device *device = &topology->devices[i];
		struct nic nic = as_host_nic(topology, device);

		if (topology_is_nic(device) && device->rdma[0] == '\0' &&
		    (device->netdev[0] == '\0' || nic_will_have_rdma(&nic)))
			return true;
	}
	return false;
}

static void
give_role(struct topology_device *device, enum device_role role, const char *option)
{
	set_role(device, role, option);
	device->role_is_given = true;
}

/* Gives a role to the devices that the user listed. An entry that can match none is an error. */
static int
override(struct topology *topology, const char *option, const char *list, enum device_role role,
	 struct error *err)
{
	char *copy = strdup(list != NULL ? list : ""), *rest = NULL;
	int rc = 0;

	if (copy == NULL)
		return error_no_memory(err);
	for (char *pattern = strtok_r(copy, ", ", &rest); pattern != NULL && rc == 0;
	     pattern = strtok_r(NULL, ", ", &rest)) {
		size_t matches = 0;

		rc = device_pattern_check(pattern, err);
		for (size_t i = 0; i < topology->device_count; i++) {
			struct topology_device *device = &topology->devices[i];

			if ((role == ROLE_GPU || device->role != ROLE_GPU) &&
			    topology_device_matches(device, pattern)) {
				give_role(device, role, option);
				matches++;
			}
		}
		if (rc != 0 || matches > 0)
			continue;
		if (role != ROLE_GPU && awaits_a_name(topology))
			log_warning(
				"%s: nothing is called \"%.60s\" yet, but a NIC lacks its driver",
				option, pattern);
		else
			rc = error_set(
				err, EINVAL,
				"%s: %s has no such device as \"%.60s\"; sonde topo lists them",
				option, topology->source, pattern);
	}
	free(copy);
	return rc;
}

static bool
is_listed(const struct topology_device *device, const char *list)
{
	while (list != NULL && *(list += strspn(list, ", ")) != '\0') {
		size_t length = strcspn(list, ", ");
		char pattern[NAME_MAX];

		snprintf(pattern, sizeof(pattern), "%.*s", (int)length, list);
		if (topology_device_matches(device, pattern))
			return true;
		list += length;
	}
	return false;
}

void
topology_renew_given_roles(struct topology *topology)
{
	for (size_t i = 0; i < topology->device_count; i++) {
		struct topology_device *device = &topology->devices[i];

		if (device->role == ROLE_GPU)
			continue;
		if (is_listed(device, topology->management_nics))
			give_role(device, ROLE_MANAGEMENT_NIC, "--management-nics");
		else if (!device->role_is_given && is_listed(device, topology->fabric_nics))
			give_role(device, ROLE_FABRIC_NIC, "--fabric-nics");
	}
}

static int
collect(const struct topology *topology, enum device_role role, const struct topology_device **list,
	size_t most, size_t *count, struct error *err)
{
	*count = 0;
	for (size_t i = 0; i < topology->device_count; i++) {
		if (topology->devices[i].role != role)
			continue;
		if (*count == most)
			return error_set(err, EINVAL, "%s has over %zu %s", topology->source, most,
					 role == ROLE_GPU ? "GPUs; choose some with --gpu-devices"
							  : "NICs; choose some with --fabric-nics");
		list[(*count)++] = &topology->devices[i];
	}
	return 0;
}

static int
by_address(const void *left, const void *right)
{
	const struct topology_device *a = left, *b = right;
	int order = (int)strlen(a->pci) - (int)strlen(b->pci);

	order = order != 0 ? order : strcmp(a->pci, b->pci);
	return order != 0 ? order : strverscmp(a->name, b->name);
}

int
topology_index(struct topology *topology, struct error *err)
{
	if (topology->device_count > 0)
		qsort(topology->devices, topology->device_count, sizeof(*topology->devices),
		      by_address);

	int rc = collect(topology, ROLE_GPU, topology->gpus, TOPOLOGY_GPUS_MAX,
			 &topology->gpu_count, err);

	return rc < 0 ? rc
		      : collect(topology, ROLE_FABRIC_NIC, topology->nics, TOPOLOGY_NICS_MAX,
				&topology->nic_count, err);
}

int
topology_assign_roles(struct topology *topology, const struct topology_settings *settings,
		      struct error *err)
{
	int rc;

	for (size_t i = 0; i < topology->device_count; i++) {
		struct topology_device *device = &topology->devices[i];

		if (topology_is_gpu(device) && settings->gpu_devices == NULL)
			set_role(device, ROLE_GPU, NULL);
		else if (topology_is_nic(device) && settings->fabric_nics == NULL)
			set_role(device, ROLE_FABRIC_NIC, NULL);
		else if (topology_is_nic(device))
			set_role(device, ROLE_MANAGEMENT_NIC, "not in --fabric-nics");
	}
	rc = override(topology, "--gpu-devices", settings->gpu_devices, ROLE_GPU, err);
	if (rc == 0)
		rc = collect(topology, ROLE_GPU, topology->gpus, TOPOLOGY_GPUS_MAX,
			     &topology->gpu_count, err);
	if (rc == 0)
		rc = override(topology, "--fabric-nics", settings->fabric_nics, ROLE_FABRIC_NIC,
			      err);
	if (rc == 0)
		rc = override(topology, "--management-nics", settings->management_nics,
			      ROLE_MANAGEMENT_NIC, err);
	topology->fabric_nics = settings->fabric_nics;
	topology->management_nics = settings->management_nics;
	if (rc < 0 || settings->fabric_nics != NULL)
		return rc;
	keep_declared(topology);
	rc = keep_rails(topology, err);
	keep_nearest_without_rdma(topology);
	return rc;
}
