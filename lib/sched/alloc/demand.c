/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/alloc/demand.h"

#include <stdio.h>
#include <string.h>

#define CHANNELS_PRESET 4

static const char *const policy_names[] = {"nearest", "round-robin", NULL};
const char *const reach_names[] = {"nearest", "numa", "any", NULL};

const struct field demand_fields[] = {
	{FIELD_OF("channels", INTEGER, struct demand, channels), .least = 1, .most = CHANNELS_MAX,
	 .unset = UNSET_NULL},
	{FIELD_OF("policy", CHOICE, struct demand, policy), .choices = policy_names},
	{FIELD_OF("reach", CHOICE, struct demand, reach), .choices = reach_names},
	{FIELD_OF("max_per_nic", INTEGER, struct demand, max_per_nic), .least = 1,
	 .most = CHANNELS_PER_NIC_MAX, .unset = UNSET_NULL},
	{0},
};

const struct field demand_request_fields[] = {
	{TABLE_OF(demand_fields, struct demand_request, demand)},
	{FIELD_OF("keep_degraded", FLAG, struct demand_request, demand.keep_degraded)},
	{FIELD_OF("gpus", JSON, struct demand_request, gpus)},
	{0},
};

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

struct demand
demand_preset(const struct topology *topology)
{
	return (struct demand){
		.gpus = topology->gpu_count > 0 ? gpu_range(0, topology->gpu_count - 1) : 0,
		.channels = CHANNELS_PRESET,
		.policy = POLICY_NEAREST,
		.reach = REACH_ANY,
	};
}

int
demand_read(const json_t *request, const struct topology *topology, struct demand *demand,
	    struct error *err)
{
	struct demand_request asked = {demand_preset(topology)};

	if (fields_read(request, demand_request_fields, &asked, err) < 0)
		return -EINVAL;
	if (topology_require_pairs(topology, err) < 0)
		return -ENODEV;
	*demand = asked.demand;
	if (asked.gpus == NULL)
		return 0;
	demand->gpus = 0;
	return read_gpus(asked.gpus, topology, &demand->gpus, err);
}
