/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/alloc/grant_reply.h"

#include "base/phrase.h"
#include "base/reply.h"
#include "base/vector.h"
#include "sched/alloc/job_environment.h"

const struct field granted_nic_fields[] = {
	{FIELD_OF("nic", TEXT, struct granted_nic, name)},
	{FIELD_OF("pci", TEXT, struct granted_nic, pci)},
	{FIELD_OF("netdev", TEXT, struct granted_nic, netdev)},
	{FIELD_OF("rdma", TEXT, struct granted_nic, rdma)},
	{FIELD_OF("channels", INTEGER, struct granted_nic, channels),
	 .most = CHANNELS_MAX * TOPOLOGY_GPUS_MAX},
	{0},
};

#define DEVICE(key, member) FIELD_OF(key, TEXT, struct topology_device, member)

static const struct field nic_name_fields[] = {{DEVICE("nic", name)}, {DEVICE("pci", pci)}, {0}};

static json_t *
numa_or_null(const struct topology_device *device)
{
	return integer_if(topology_numa(device) >= 0, topology_numa(device));
}

static json_t *
describe_gpu(const struct topology *topology, size_t index)
{
	const struct topology_device *gpu = topology->gpus[index];

	return json_pack("{sI ss so ss?}", "index", (json_int_t)index, "pci", gpu->pci, "numa",
			 numa_or_null(gpu), "cpus", gpu->cpus[0] != '\0' ? gpu->cpus : NULL);
}

static json_t *
describe_pair(const struct topology_device *nic, enum distance distance)
{
	json_t *pair = fields_to_json(nic_name_fields, nic);

	json_object_set_new_nocheck(pair, "distance", json_string(distance_names[distance]));
	return pair;
}

/*
 * A channel's entry depends on its NIC and distance alone, so all GPUs share those in `pairs`.
 * Without `common_env`, the settings name the GPU's own NICs.
 */
static json_t *
describe_share(const struct grant *grant, size_t index, json_t *pairs[][DISTANCE_SYS + 1],
	       json_t *common_env)
{
	const struct topology *topology = grant->topology;
	const struct topology_device *gpu = topology->gpus[index], *nics[TOPOLOGY_NICS_MAX];
	json_t *entry = describe_gpu(topology, index), *channels = json_array(), *env;
	int counts[TOPOLOGY_NICS_MAX];
	size_t count = 0;

	/* One channel on each NIC, nearest first. */
	for (enum distance distance = DISTANCE_PIX; distance <= DISTANCE_SYS; distance++) {
		for (size_t n = 0; n < topology->nic_count; n++) {
			json_t **pair = &pairs[n][distance];

			if (grant->channels[index][n] == 0 ||
			    topology_distance(gpu, topology->nics[n]) != distance)
				continue;
			*pair = json_incref(*pair) ?: describe_pair(topology->nics[n], distance);
			json_array_append_new(channels, *pair);
			nics[count] = topology->nics[n];
			counts[count++] = grant->channels[index][n];
		}
	}
	/* The rest in turns, so that a job that opens fewer channels still spreads them. */
	for (int turn = 1; turn < grant->demand.channels; turn++)
		for (size_t i = 0; i < count; i++)
			if (turn < counts[i])
				json_array_append(channels, json_array_get(channels, i));
	env = json_copy(common_env) ?: job_environment(nics, count);
	if (gpu->cpus[0] != '\0')
		json_object_set_new(env, "SONDE_CPUS", json_string(gpu->cpus));
	json_object_set_new(entry, "channels", channels);
	json_object_set_new(entry, "env", env);
	return entry;
}

json_t *
grant_to_json(const struct grant *grant)
{
	const struct topology *topology = grant->topology;
	const struct topology_device *used[TOPOLOGY_NICS_MAX];
	json_t *gpus = json_array(), *nics = json_array(), *reasons = grant_reasons(grant);
	json_t *pairs[TOPOLOGY_NICS_MAX][DISTANCE_SYS + 1] = {0}, *obstacle, *env, *common_env;
	size_t count = 0;

	for (size_t n = 0; n < topology->nic_count; n++) {
		if (grant_has_nic(grant, n)) {
			json_array_append_new(nics,
					      fields_to_json(granted_nic_fields, &grant->nics[n]));
			used[count++] = topology->nics[n];
		}
	}
	obstacle = job_environment_obstacle(used, count);
	env = obstacle == NULL ? job_environment(used, count) : json_object();
	/* A job's ranks on other hosts may have other GPUs, and must still meet on some rail. */
	common_env = obstacle != NULL || grant->states[0].use != USE_IF_FIT ? env : NULL;
	for (size_t gpu = 0; gpu < topology->gpu_count; gpu++)
		if (demand_has_gpu(&grant->demand, gpu))
			json_array_append_new(gpus, describe_share(grant, gpu, pairs, common_env));
	if (obstacle != NULL)
		json_array_append(reasons, obstacle);
	else
		job_environment_explain(used, count, reasons);
	return json_pack("{ss sn so so* so so so so}", "status", "success", "lease", "env", env,
			 "not_steered", obstacle, "gpus", gpus, "nics", nics, "reasons", reasons,
			 "left_out", obstacle == NULL ? grant_left_out(grant) : json_array());
}

void
grant_drop_settings(json_t *reply, json_t *why)
{
	json_t *gpus = json_deep_copy(json_object_get(reply, "gpus")), *gpu;
	size_t i;

	json_array_foreach(gpus, i, gpu)
		json_object_set_new(gpu, "env", json_object());
	json_object_update_new(reply, json_pack("{so* s{} s[] so}", "gpus", gpus, "env", "left_out",
						"not_steered", why));
}

size_t
grant_list_nics(const struct grant *grant, struct granted_nic **nics)
{
	size_t count = 0;

	for (size_t n = 0; n < grant->topology->nic_count; n++)
		if (grant_has_nic(grant, n))
			*APPEND(*nics, count) = grant->nics[n];
	return count;
}

json_t *
allocate_dry_run(const struct topology *topology, const struct demand *demand,
		 const struct nic_state *states)
{
	g_autofree struct granted_nic *nics = NULL;
	struct grant grant;
	struct error err;
	size_t count;

	if (allocate(topology, demand, states, &grant, &err) < 0)
		return reply_error("no_capacity", "%s", err.text);
	count = grant_list_nics(&grant, &nics);
	return grant_add_health(grant_to_json(&grant), nics, count, topology, states);
}

json_t *
describe_topology(const struct topology *topology)
{
	json_t *gpus = json_array(), *nics = json_array();

	for (size_t g = 0; g < topology->gpu_count; g++) {
		json_t *entry = describe_gpu(topology, g), *pairs = json_array();

		for (size_t n = 0; n < topology->nic_count; n++) {
			enum distance distance =
				topology_distance(topology->gpus[g], topology->nics[n]);

			json_array_append_new(pairs, describe_pair(topology->nics[n], distance));
		}
		json_object_set_new(entry, "nics", pairs);
		json_array_append_new(gpus, entry);
	}
	for (size_t i = 0; i < topology->device_count; i++) {
		const struct topology_device *nic = &topology->devices[i];

		if (nic->role < ROLE_FABRIC_NIC)
			continue;
		json_array_append_new(
			nics,
			OBJECT({"nic", text_or_null(nic->name)}, {"pci", text_or_null(nic->pci)},
			       {"netdev", text_or_null(nic->netdev)},
			       {"rdma", text_or_null(nic->rdma)}, {"numa", numa_or_null(nic)},
			       {"speed_gbps", real_if(nic->gbps > 0, nic->gbps)},
			       {"fabric", json_boolean(nic->role == ROLE_FABRIC_NIC)},
			       {"reason", text_or_null(nic->role_reason)}));
	}
	return json_pack("{ss so so}", "status", "success", "gpus", gpus, "nics", nics);
}
