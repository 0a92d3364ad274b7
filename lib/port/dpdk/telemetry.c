/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/telemetry.h"

#include <errno.h>
#include <pthread.h>
#include <rte_telemetry.h>
#include <rte_version.h>
#include <string.h>

#if RTE_VERSION < RTE_VERSION_NUM(23, 3, 0, 0)
#define rte_tel_data_add_dict_uint rte_tel_data_add_dict_u64
#endif

static bool is_on;

/* DPDK answers each client on a thread of its own. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *published;

static int
answer(const char *command, const char *name, struct rte_tel_data *reply)
{
	json_t *group, *counters, *value;
	const char *key;

	pthread_mutex_lock(&lock);
	group = json_object_get(published, strrchr(command, '/') + 1);
	counters = name != NULL ? json_object_get(group, name) : NULL;
	if (name == NULL) {
		rte_tel_data_start_array(reply, RTE_TEL_STRING_VAL);
		json_object_foreach(group, key, value)
			rte_tel_data_add_array_string(reply, key);
	} else if (counters != NULL) {
		rte_tel_data_start_dict(reply);
		json_object_foreach(counters, key, value)
			if (json_is_integer(value))
				rte_tel_data_add_dict_uint(reply, key, json_integer_value(value));
	}
	pthread_mutex_unlock(&lock);
	return name != NULL && counters == NULL ? -EINVAL : 0;
}

void
dpdk_telemetry_enable(void)
{
	is_on = true;
	rte_telemetry_register_cmd("/sonde/node", answer, "Groups, or the counters of a named one");
	rte_telemetry_register_cmd("/sonde/port", answer, "Ports, or the counters of a named one");
	rte_telemetry_register_cmd("/sonde/edge", answer, "Edges, or the counters of a named one");
}

bool
dpdk_telemetry_is_on(void)
{
	return is_on;
}

void
dpdk_telemetry_publish(const json_t *counters)
{
	json_t *copy = json_deep_copy(counters), *previous;

	pthread_mutex_lock(&lock);
	previous = published;
	published = copy;
	pthread_mutex_unlock(&lock);
	json_decref(previous);
}
