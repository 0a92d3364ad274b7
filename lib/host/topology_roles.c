/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>
#include <string.h>

#include "device_pattern.h"
#include "topology_source.h"

#define VENDOR_AMAZON 0x1d0f
#define VENDOR_AMD 0x1002
#define VENDOR_CRAY 0x17db
#define VENDOR_NVIDIA 0x10de

/*
 * A NIC this many times slower than the fastest is there for something else, such as storage or
 * managing NVLink. 100 Gb/s beside 400 still counts.
 */
#define MANAGEMENT_SLOWNESS 5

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

static bool
reaches_gpu_memory(const struct topology_device *nic)
{
	bool is_efa = nic->vendor_id == VENDOR_AMAZON && nic->device_id >> 4 == 0xefa;
	bool is_slingshot = nic->vendor_id == VENDOR_CRAY;

	if (nic->gpu_direct != GPU_DIRECT_UNSTATED)
		return nic->gpu_direct == GPU_DIRECT_YES;
	return nic->rdma[0] != '\0' || is_infiniband(nic) || is_efa || is_slingshot;
}

static void
set_role(struct topology_device *device, enum device_role role, const char *reason)
{
	device->role = role;
	device->role_reason = reason;
}

/* The best that the fabric NICs offer. */
struct rivals {
	const struct topology *topology;
	double fastest_gbps;
	enum distance nearest[TOPOLOGY_GPUS_MAX];
};

static struct rivals
rivals_of(const struct topology *topology)
{
	struct rivals rivals = {topology};

	for (size_t g = 0; g < topology->gpu_count; g++)
		rivals.nearest[g] = DISTANCE_SYS;
	for (size_t i = 0; i < topology->device_count; i++) {
		const struct topology_device *nic = &topology->devices[i];

		if (nic->role != ROLE_FABRIC_NIC)
			continue;
		rivals.fastest_gbps = MAX(rivals.fastest_gbps, nic->gbps);
		for (size_t g = 0; g < topology->gpu_count; g++)
			rivals.nearest[g] =
				MIN(rivals.nearest[g], topology_distance(topology->gpus[g], nic));
	}
	return rivals;
}

/* Each test says whether a NIC deserves to stay among the fabric NICs. */
typedef bool nic_test(const struct rivals *rivals, const struct topology_device *nic);

static bool
is_declared(UNUSED const struct rivals *rivals, const struct topology_device *nic)
{
	return !nic->undeclared;
}

static bool
is_direct(UNUSED const struct rivals *rivals, const struct topology_device *nic)
{
	return reaches_gpu_memory(nic);
}

static bool
is_fast(const struct rivals *rivals, const struct topology_device *nic)
{
	return nic->gbps <= 0 || rivals->fastest_gbps <= MANAGEMENT_SLOWNESS * nic->gbps;
}

/* Where no NIC is known to reach GPU memory, as with TCPX, their places give them away. */
static bool
is_placed_for_gpus(const struct rivals *rivals, const struct topology_device *nic)
{
	const struct topology *topology = rivals->topology;

	for (size_t g = 0; g < topology->gpu_count; g++)
		if (topology_distance(topology->gpus[g], nic) <=
		    MAX(rivals->nearest[g], DISTANCE_PXB))
			return true;
	return false;
}

/* Sets aside the fabric NICs that fail, unless all do. Returns whether any passed. */
static bool
keep_those(struct topology *topology, nic_test *passes, const char *reason)
{
	struct topology_device *nics = topology->devices;
	const struct rivals rivals = rivals_of(topology);
	bool any_passes = false;

	for (size_t i = 0; i < topology->device_count && !any_passes; i++)
		any_passes = nics[i].role == ROLE_FABRIC_NIC && passes(&rivals, &nics[i]);
	for (size_t i = 0; i < topology->device_count && any_passes; i++)
		if (nics[i].role == ROLE_FABRIC_NIC && !passes(&rivals, &nics[i]))
			set_role(&nics[i], ROLE_MANAGEMENT_NIC, reason);
	return any_passes;
}

static void
judge_nics(struct topology *topology)
{
	keep_those(topology, is_declared, "not in the NCCL file");
	if (!keep_those(topology, is_direct, "cannot reach GPU memory"))
		keep_those(topology, is_placed_for_gpus, "every GPU has a nearer NIC");
	keep_those(topology, is_fast, "far slower than the others");
}

/* Gives a role to the devices that the user listed. An entry that matches nothing is an error. */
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
				set_role(device, role, option);
				matches++;
			}
		}
		if (rc == 0 && matches == 0)
			rc = error_set(
				err, EINVAL,
				"%s: %s has no such device as \"%.60s\"; sonde topo lists them",
				option, topology->source, pattern);
	}
	free(copy);
	return rc;
}

static int
collect(const struct topology *topology, enum device_role role, const struct topology_device **list,
	size_t most, size_t *count, struct error *err)
{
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
	if (rc < 0)
		return rc;
	if (settings->fabric_nics == NULL)
		judge_nics(topology);
	return collect(topology, ROLE_FABRIC_NIC, topology->nics, TOPOLOGY_NICS_MAX,
		       &topology->nic_count, err);
}
