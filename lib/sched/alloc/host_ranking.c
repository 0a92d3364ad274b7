/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/alloc/host_ranking.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/request.h"

/* Less is better, and each decides only where those before it are equal. */
enum {
	BY_HEALTH,
	BY_ACTION,
	BY_FREE_CHANNELS,
	BY_LOAD,
	BY_POSITION,
	RANK_KEYS
};

struct ranked_host {
	json_t *entry;
	double keys[RANK_KEYS];
};

/* A word that a later Sonde has added comes last. */
static int
place_in(const json_t *word, const char *const *order)
{
	int place = 0;

	while (order[place] != NULL &&
	       !(json_is_string(word) && strcmp(json_string_value(word), order[place]) == 0))
		place++;
	return place;
}

static void
age_ports(const json_t *ports, int64_t waited_ms)
{
	static const char *const ages[] = {"health_age_ms", "load_age_ms"};

	for (size_t i = 0; i < json_array_size(ports); i++) {
		for (size_t a = 0; a < ARRAY_SIZE(ages); a++) {
			json_t *age = json_object_get(json_array_get(ports, i), ages[a]);

			json_integer_set(age, CLAMPED(json_integer_value(age), 0, INT32_MAX) +
						      waited_ms);
		}
	}
}

static json_t *
describe_host(const char *node, const json_t *reply, int64_t waited_ms)
{
	json_t *host = json_object_get(reply, "host"), *entry;

	if (!json_is_object(host))
		return json_pack("{ss ss sO? sn sn sn sn sn s[]}", "node", node, "health",
				 "unreachable", "reason", json_object_get(reply, "error"), "age_ms",
				 "action", "utilization", "gpus", "free_channels", "ports");
	entry = json_pack("{ss sI}", "node", node, "age_ms", (json_int_t)waited_ms);
	json_object_update_missing(entry, host);
	age_ports(json_object_get(entry, "ports"), waited_ms);
	return entry;
}

static struct ranked_host
rank(json_t *entry, size_t position)
{
	static const char *const healths[] = {"healthy", "unknown", "degraded", "down", NULL};
	static const char *const actions[] = {"NONE", "REDUCE_BATCH", "DELAY_LAUNCH", NULL};
	struct ranked_host host = {.entry = entry};

	host.keys[BY_HEALTH] = place_in(json_object_get(entry, "health"), healths);
	host.keys[BY_ACTION] = place_in(json_object_get(entry, "action"), actions);
	host.keys[BY_FREE_CHANNELS] = -json_number_value(json_object_get(entry, "free_channels"));
	/* In tenths, so that idle hosts keep the order of the member list, which tends to be
	 * racks'. */
	host.keys[BY_LOAD] = round(10 * json_number_value(json_object_get(entry, "utilization")));
	host.keys[BY_POSITION] = (double)position;
	return host;
}

static int
by_rank(const void *left, const void *right)
{
	const struct ranked_host *a = left, *b = right;

	for (int key = 0; key < RANK_KEYS; key++)
		if (a->keys[key] != b->keys[key])
			return a->keys[key] < b->keys[key] ? -1 : 1;
	return 0;
}

json_t *
rank_hosts(json_t *replies, int64_t waited_ms)
{
	struct ranked_host *ranked = calloc(json_object_size(replies) + 1, sizeof(*ranked));
	json_t *hosts, *reply;
	const char *node;
	size_t count = 0;

	if (ranked == NULL)
		return reply_error("busy", "out of memory");
	json_object_foreach(replies, node, reply) {
		ranked[count] = rank(describe_host(node, reply, waited_ms), count);
		count++;
	}
	qsort(ranked, count, sizeof(*ranked), by_rank);
	hosts = json_array();
	for (size_t i = 0; i < count; i++)
		json_array_append_new(hosts, ranked[i].entry);
	free(ranked);
	return json_pack("{ss so}", "status", "success", "hosts", hosts);
}
