/* SPDX-License-Identifier: BSD-3-Clause */
/* Decides which devices are the GPUs, and which NICs carry the traffic of jobs. */
#include <glib.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/vector.h"
#include "host/rails.h"
#include "host/sysfs.h"
#include "host/topology_source.h"

#define LIST_SEPARATORS ", "

static bool
reaches_gpu_memory(const struct topology_device *nic)
{
	enum nic_access access = topology_nic_access(nic);

	if (nic->gpu_direct != GPU_DIRECT_UNSTATED)
		return nic->gpu_direct == GPU_DIRECT_YES;
	return topology_is_infiniband(nic) ||
	       (access != ACCESS_SOCKETS && access != ACCESS_UNKNOWN);
}

static void
set_role(struct topology_device *device, enum device_role role, const char *reason)
{
	device->role = role;
	device->role_reason = reason;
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
			  .link_up = true};

	for (size_t g = 0; g < topology->gpu_count; g++)
		nic.beside_gpu |= topology_switch_hops(topology->gpus[g], device) > 0;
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

/*
 * The rules below mark candidates with the reason for leaving them out. This carries that out,
 * unless it would leave jobs with no NIC at all.
 */
static void
drop_marked(struct topology *topology)
{
	struct topology_device *devices = topology->devices;
	bool any_left = false;

	for (size_t i = 0; i < topology->device_count; i++)
		any_left |= is_candidate(&devices[i]) && devices[i].role_reason == NULL;
	for (size_t i = 0; i < topology->device_count; i++) {
		if (is_candidate(&devices[i]) && !any_left)
			devices[i].role_reason = NULL;
		else if (is_candidate(&devices[i]) && devices[i].role_reason != NULL)
			devices[i].role = ROLE_MANAGEMENT_NIC;
	}
}

/*
 * Without RDMA, rails_judge() tells the management port by its default route. A file has no
 * routes, so the distance from the GPUs stands in for that.
 */
static void
mark_far_ethernet(struct topology *topology)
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
	for (size_t i = 0; i < topology->device_count; i++) {
		bool is_near = false;

		for (size_t g = 0; g < topology->gpu_count; g++)
			is_near |= topology_distance(topology->gpus[g], &devices[i]) <=
				   MAX(nearest[g], DISTANCE_PXB);
		if (is_candidate(&devices[i]) && !is_near)
			devices[i].role_reason = "every GPU has a nearer NIC";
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
	g_auto(GStrv) patterns = g_strsplit_set(list ?: "", LIST_SEPARATORS, 0);

	for (char **pattern = patterns; *pattern != NULL; pattern++) {
		bool matched = false;

		if (device_pattern_check(*pattern, err) < 0)
			return -EINVAL;
		for (size_t i = 0; i < topology->device_count; i++) {
			struct topology_device *device = &topology->devices[i];

			if ((role == ROLE_GPU || device->role != ROLE_GPU) &&
			    topology_device_matches(device, *pattern)) {
				give_role(device, role, option);
				matched = true;
			}
		}
		if (matched || **pattern == '\0')
			continue;
		if (role == ROLE_GPU || !awaits_a_name(topology))
			return error_set(
				err, EINVAL,
				"%s: %s has no such device as \"%.60s\"; sonde topo lists them",
				option, topology->source, *pattern);
		log_warning("%s: nothing is called \"%.60s\" yet, but a NIC lacks its driver",
			    option, *pattern);
	}
	return 0;
}

static bool
is_listed(const struct topology_device *device, const char *list)
{
	g_auto(GStrv) patterns = g_strsplit_set(list ?: "", LIST_SEPARATORS, 0);

	for (char **pattern = patterns; *pattern != NULL; pattern++)
		if (topology_device_matches(device, *pattern))
			return true;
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

	struct topology_device *devices = topology->devices;
	struct nic_list list = {.gpu_count = topology->gpu_count};

	for (size_t i = 0; i < topology->device_count; i++)
		if (is_candidate(&devices[i]) && devices[i].undeclared)
			devices[i].role_reason = "not in the NCCL file";
	drop_marked(topology);

	/* The rest are judged as a host's own NICs would be. */
	for (size_t i = 0; i < topology->device_count; i++)
		if (is_candidate(&devices[i]))
			*APPEND(list.nics, list.count) = as_host_nic(topology, &devices[i]);
	rails_judge(&list);
	for (size_t i = 0, n = 0; n < list.count; i++)
		if (is_candidate(&devices[i]))
			devices[i].role_reason = rail_verdict_reason(list.nics[n++].verdict);
	nic_list_free(&list);
	drop_marked(topology);

	mark_far_ethernet(topology);
	drop_marked(topology);
	return 0;
}
