/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/phrase.h"
#include "base/request.h"
#include "sched/alloc/placement.h"

/* As text_or_null(), but with no formatting on the way. */
static json_t *
name_or_null(const char *name)
{
	return name[0] != '\0' ? json_string(name) ?: text_or_null(name) : json_null();
}

static json_t *
numa_or_null(const struct topology_device *device)
{
	return integer_if(topology_numa(device) >= 0, topology_numa(device));
}

static json_t *
describe_gpu(const struct topology *topology, size_t index)
{
	const struct topology_device *gpu = topology->gpus[index];

	return json_pack("{sI ss so so}", "index", (json_int_t)index, "pci", gpu->pci, "numa",
			 numa_or_null(gpu), "cpus", name_or_null(gpu->cpus));
}

static json_t *
describe_nic(const struct topology_device *nic)
{
	return OBJECT({"nic", name_or_null(nic->name)}, {"pci", name_or_null(nic->pci)},
		      {"netdev", name_or_null(nic->netdev)}, {"rdma", name_or_null(nic->rdma)});
}

static json_t *
describe_pair(const struct topology_device *gpu, const struct topology_device *nic)
{
	return OBJECT({"nic", name_or_null(nic->name)}, {"pci", name_or_null(nic->pci)},
		      {"distance", json_string(distance_names[topology_distance(gpu, nic)])});
}

/* A channel's entry depends on its NIC and distance alone, so all GPUs share it. */
struct channel_entries {
	json_t *of[TOPOLOGY_NICS_MAX][DISTANCE_SYS + 1];
};

/* The NICs that a GPU uses, nearest first, with its channels on each and an entry for each. */
static size_t
nics_of_gpu(const struct placement *placement, size_t row, struct channel_entries *shared,
	    const struct topology_device **nics, int *counts, json_t *entries)
{
	const struct topology *topology = placement->topology;
	const struct topology_device *gpu = placement_gpu(placement, row);
	const struct assignment_pair *pairs = placement_row(placement, row);
	size_t count = 0;

	for (enum distance distance = DISTANCE_PIX; distance <= DISTANCE_SYS; distance++) {
		for (size_t n = 0; n < topology->nic_count; n++) {
			json_t **entry = &shared->of[n][distance];

			if (pairs[n].channels == 0 ||
			    topology_distance(gpu, topology->nics[n]) != distance)
				continue;
			*entry = json_incref(*entry) ?: describe_pair(gpu, topology->nics[n]);
			if (json_array_append_new(entries, *entry) < 0)
				*entry = NULL;
			nics[count] = topology->nics[n];
			counts[count++] = pairs[n].channels;
		}
	}
	return count;
}

static json_t *
gpu_entry(const struct placement *placement, size_t row, struct channel_entries *shared,
	  bool steers)
{
	const struct topology_device *gpu = placement_gpu(placement, row), *nics[TOPOLOGY_NICS_MAX];
	int counts[TOPOLOGY_NICS_MAX];
	json_t *channels = json_array();
	size_t nic_count = nics_of_gpu(placement, row, shared, nics, counts, channels);
	json_t *entry = describe_gpu(placement->topology, placement->gpu_indexes[row]);
	json_t *env = steers ? job_environment(nics, nic_count) : json_object();

	/* In turns, so that a job that opens fewer channels still spreads them. */
	for (int turn = 1; turn < placement->demand->channels; turn++)
		for (size_t i = 0; i < nic_count; i++)
			if (turn < counts[i])
				json_array_append(channels, json_array_get(channels, i));
	if (gpu->cpus[0] != '\0')
		json_object_set_new(env, "SONDE_CPUS", json_string(gpu->cpus));
	json_object_set_new(entry, "channels", channels);
	json_object_set_new(entry, "env", env);
	return entry;
}

json_t *
placement_reply(const struct placement *placement)
{
	const struct topology *topology = placement->topology;
	const struct topology_device *used[TOPOLOGY_NICS_MAX];
	json_t *gpus = json_array(), *nics = json_array(), *reasons = placement_reasons(placement);
	struct channel_entries shared = {0};
	size_t used_count = 0;

	for (size_t n = 0; n < topology->nic_count; n++) {
		int channels = placement->assignment.nics[n].channels;

		if (channels == 0)
			continue;

		json_t *entry = describe_nic(topology->nics[n]);

		json_object_set_new(entry, "channels", json_integer(channels));
		json_array_append_new(nics, entry);
		used[used_count++] = topology->nics[n];
	}

	json_t *obstacle = job_environment_obstacle(used, used_count);

	for (size_t row = 0; row < placement->assignment.gpu_count; row++)
		json_array_append_new(gpus, gpu_entry(placement, row, &shared, obstacle == NULL));
	if (obstacle != NULL)
		json_array_append(reasons, obstacle);
	else
		job_environment_explain(used, used_count, reasons);
	return json_pack("{ss sn so so* so so so}", "status", "success", "lease", "env",
			 obstacle == NULL ? job_environment(used, used_count) : json_object(),
			 "not_steered", obstacle, "gpus", gpus, "nics", nics, "reasons", reasons);
}

static json_t *
nic_with_role(const struct topology_device *nic)
{
	json_t *entry = describe_nic(nic);

	json_object_update_new(entry,
			       json_pack("{so so? sb ss?}", "numa", numa_or_null(nic), "speed_gbps",
					 nic->gbps > 0 ? json_real(nic->gbps) : NULL, "fabric",
					 nic->role == ROLE_FABRIC_NIC, "reason", nic->role_reason));
	return entry;
}

json_t *
describe_topology(const struct topology *topology)
{
	json_t *gpus = json_array(), *nics = json_array();

	for (size_t g = 0; g < topology->gpu_count; g++) {
		json_t *entry = describe_gpu(topology, g), *distances = json_array();

		for (size_t n = 0; n < topology->nic_count; n++)
			json_array_append_new(distances,
					      describe_pair(topology->gpus[g], topology->nics[n]));
		json_object_set_new(entry, "nics", distances);
		json_array_append_new(gpus, entry);
	}
	for (size_t i = 0; i < topology->device_count; i++)
		if (topology->devices[i].role >= ROLE_FABRIC_NIC)
			json_array_append_new(nics, nic_with_role(&topology->devices[i]));
	return json_pack("{ss so so}", "status", "success", "gpus", gpus, "nics", nics);
}
