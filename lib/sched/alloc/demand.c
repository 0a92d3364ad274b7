/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>
#include <string.h>

#include "base/request.h"
#include "sched/alloc/allocate.h"

#define CHANNELS_PRESET 4

const char *const policy_names[] = {"nearest", "round-robin", NULL};
const char *const reach_names[] = {"nearest", "numa", "any", NULL};

static uint64_t
gpu_range(size_t first, size_t last)
{
	return (UINT64_MAX << first) & (UINT64_MAX >> (63 - last));
}

/* The GPUs that "3", "0-3" or a PCI address stands for. */
static uint64_t
gpus_named(const struct topology *topology, const char *text)
{
	unsigned int first, last;
	uint64_t found = 0;
	char extra;

	if (sscanf(text, "%4u %c", &first, &extra) == 1)
		return first < topology->gpu_count ? gpu_range(first, first) : 0;
	if (sscanf(text, "%4u-%4u %c", &first, &last, &extra) == 2)
		return first <= last && last < topology->gpu_count ? gpu_range(first, last) : 0;
	for (size_t i = 0; i < topology->gpu_count; i++)
		found |= (uint64_t)topology_device_matches(topology->gpus[i], text) << i;
	return found;
}

static int
add_gpus(const struct topology *topology, const char *list, uint64_t *gpus, struct error *err)
{
	do {
		char item[TOPOLOGY_NAME_SIZE];
		size_t length;
		uint64_t found;

		list += strspn(list, " ");
		length = strcspn(list, ",");
		snprintf(item, sizeof(item), "%.*s", (int)length, list);
		found = gpus_named(topology, item);
		if (found == 0)
			return error_set(
				err, EINVAL,
				"gpus: \"%s\" is no GPU of %s: give indexes from 0 to %zu, or "
				"PCI addresses as sonde topo lists them",
				item, topology->source, topology->gpu_count - 1);
		if (*gpus & found)
			return error_set(err, EINVAL, "gpus: \"%s\" is given twice", item);
		*gpus |= found;
		list += length;
	} while (*list++ == ',');
	return 0;
}

static int
read_gpus(const json_t *field, const struct topology *topology, uint64_t *gpus, struct error *err)
{
	char index[24];
	int rc = 0;

	if (json_is_string(field))
		return add_gpus(topology, json_string_value(field), gpus, err);
	if (json_is_integer(field)) {
		snprintf(index, sizeof(index), "%lld", json_integer_value(field));
		return add_gpus(topology, index, gpus, err);
	}
	if (json_array_size(field) == 0)
		return error_set(err, EINVAL, "\"gpus\" must list indexes or PCI addresses");
	for (size_t i = 0; i < json_array_size(field) && rc == 0; i++)
		rc = read_gpus(json_array_get(field, i), topology, gpus, err);
	return rc;
}

int
demand_read(const json_t *request, const struct topology *topology, struct demand *demand,
	    struct error *err)
{
	const json_t *gpus = json_object_get(request, "gpus");
	int policy = POLICY_NEAREST, reach = REACH_ANY;

	*demand = (struct demand){.channels = CHANNELS_PRESET};
	if (request_integer(request, "channels", 1, CHANNELS_MAX, &demand->channels, err) < 0 ||
	    request_integer(request, "max_per_nic", 1, CHANNELS_PER_NIC_MAX, &demand->max_per_nic,
			    err) < 0 ||
	    request_choice(request, "policy", policy_names, &policy, err) < 0 ||
	    request_choice(request, "reach", reach_names, &reach, err) < 0 ||
	    request_flag(request, "keep_degraded", &demand->keep_degraded, err) < 0)
		return -EINVAL;
	demand->policy = policy;
	demand->reach = reach;
	if (topology_require_pairs(topology, err) < 0)
		return -ENODEV;
	if (gpus != NULL && !json_is_null(gpus))
		return read_gpus(gpus, topology, &demand->gpus, err);
	demand->gpus = gpu_range(0, topology->gpu_count - 1);
	return 0;
}

json_t *
demand_to_json(const struct demand *demand, const struct topology *topology)
{
	json_t *gpus = json_array();

	for (size_t i = 0; i < topology->gpu_count; i++)
		if (demand->gpus >> i & 1)
			json_array_append_new(gpus, json_string(topology->gpus[i]->pci));
	return json_pack("{so sI ss ss so?}", "gpus", gpus, "channels",
			 (json_int_t)demand->channels, "policy", policy_names[demand->policy],
			 "reach", reach_names[demand->reach], "max_per_nic",
			 demand->max_per_nic > 0 ? json_integer(demand->max_per_nic) : NULL);
}
