/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <criterion/criterion.h>

#include "base/phrase.h"
#include "base/reply.h"
#include "sched/alloc/host_summary.h"
#include "sched/place/fleet_facts.h"

/* Hosts n0, n1..., whose port "pR" is on NIC "mlx5_R" and rail "R". Each rail has one spine a pod.
 */

#define MODEL_HOSTS 256
#define MODEL_RAILS 4
#define MODEL_LEAVES 32
#define MODEL_PODS 2

struct model_fleet {
	unsigned int host_count, rail_count;
	struct model_member {
		unsigned int leaf, rail_count;
		enum port_state health[MODEL_RAILS];
		bool is_leased, is_silent, is_late;
		struct job_pledge pledge;
		struct unprobed_nic unprobed;
	} hosts[MODEL_HOSTS];
	unsigned int pod_of[MODEL_LEAVES];
	bool has_twin_uplinks;
	json_t *faults;

	/* Made by model_facts(). */
	GPtrArray *packed;
	struct host_news news[MODEL_HOSTS];
	struct map_switch switches[MODEL_RAILS * (MODEL_LEAVES + MODEL_PODS)];
	struct map_link links[4 * MODEL_RAILS * MODEL_LEAVES];
	struct map_port ports[MODEL_RAILS * MODEL_HOSTS];
	struct fabric_map map;
};

static inline const char *
model_name(const char *prefix, unsigned int number)
{
	char name[32];

	snprintf(name, sizeof(name), "%s%u", prefix, number);
	return g_intern_string(name);
}

static inline void
model_clear(struct model_fleet *fleet)
{
	g_clear_pointer(&fleet->faults, json_decref);
	g_clear_pointer(&fleet->packed, g_ptr_array_unref);
}

static inline void
model_start(struct model_fleet *fleet, unsigned int hosts, unsigned int rails,
	    unsigned int per_leaf)
{
	model_clear(fleet);
	*fleet = (struct model_fleet){
		hosts, rails, .faults = json_array(),
		.packed = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref)};
	for (unsigned int i = 0; i < hosts; i++)
		fleet->hosts[i] = (struct model_member){
			i / per_leaf, rails, {[0 ... MODEL_RAILS - 1] = PORT_HEALTHY}};
}

static inline unsigned int
model_leaf(unsigned int leaf, unsigned int rail)
{
	return leaf * MODEL_RAILS + rail;
}

static inline unsigned int
model_spine(const struct model_fleet *fleet, unsigned int leaf, unsigned int rail)
{
	return (MODEL_LEAVES + fleet->pod_of[leaf]) * MODEL_RAILS + rail;
}

static inline json_t *
model_fault(struct model_fleet *fleet, const char *kind, const char *scope, json_t *fault)
{
	json_object_update_new(
		fault, OBJECT({"kind", json_string(kind)}, {"scope", json_string(scope)},
			      {"summary", phrase("fault %zu", json_array_size(fleet->faults))}));
	json_array_append_new(fleet->faults, fault);
	return fault;
}

static inline json_t *
model_port(unsigned int host, unsigned int rail)
{
	return OBJECT({"node", phrase("n%u", host)}, {"port", phrase("p%u", rail)});
}

static inline void
model_part(struct model_fleet *fleet, unsigned int a, unsigned int b, unsigned int rail)
{
	json_object_update_new(
		model_fault(fleet, "dead", "pair", model_port(a, rail)),
		OBJECT({"peer", phrase("n%u", b)}, {"peer_port", phrase("p%u", rail)}));
}

static inline json_t *
model_spoil_uplink(struct model_fleet *fleet, unsigned int leaf, unsigned int rail)
{
	return model_fault(fleet, "lossy", "link",
			   OBJECT({"from", phrase("s%u", model_spine(fleet, leaf, rail))},
				  {"to", phrase("s%u", model_leaf(leaf, rail))}));
}

static inline void
model_kill_uplink(struct model_fleet *fleet, unsigned int leaf, unsigned int rail)
{
	json_object_set_new(model_spoil_uplink(fleet, leaf, rail), "kind", json_string("dead"));
}

static inline void
model_cut_off(struct model_fleet *fleet, unsigned int leaf, unsigned int rail)
{
	json_t *members = json_array();

	for (unsigned int i = 0; i < fleet->host_count; i++)
		if (fleet->hosts[i].leaf == leaf)
			json_array_append_new(members, model_port(i, rail));
	model_fault(fleet, "dead", "switch",
		    OBJECT({"direction", json_string("both")}, {"members", members}));
}

static inline void
model_report(struct model_fleet *fleet, unsigned int number)
{
	struct model_member *host = &fleet->hosts[number];
	struct port_summary ports[MODEL_RAILS];
	struct host_summary summary = {.gpus = 1,
				       .ports = ports,
				       .port_count = host->rail_count,
				       .leases = host->is_leased,
				       .unprobed = &host->unprobed,
				       .unprobed_count = host->unprobed.name != NULL,
				       .pledges = &host->pledge,
				       .pledge_count = host->pledge.job != 0};
	GBytes *packed;

	for (unsigned int rail = 0; rail < fleet->rail_count; rail++) {
		ports[rail] = (struct port_summary){
			model_name("p", rail), model_name("mlx5_", rail), "it says so",
			host->health[rail], .rail = model_name("", rail)};
		fleet->ports[fleet->map.port_count++] =
			(struct map_port){model_name("n", number), ports[rail].name,
					  ports[rail].rail, number, model_leaf(host->leaf, rail)};
	}
	g_ptr_array_add(fleet->packed, packed = fields_pack(host_summary_fields, &summary));
	fleet->news[number] = (struct host_news){model_name("n", number),
						 blob_of(host->is_silent ? NULL : packed),
						 "it is silent", host->is_late};
}

static inline struct fleet_facts
model_facts(struct model_fleet *fleet)
{
	struct fabric_map *map = &fleet->map;

	*map = (struct fabric_map){fleet->switches, fleet->links, fleet->ports,
				   .switch_count = ARRAY_SIZE(fleet->switches),
				   .host_count = fleet->host_count};
	for (unsigned int i = 0; i < map->switch_count; i++)
		map->switches[i] = (struct map_switch){model_name("s", i),
						       1 + (i >= MODEL_RAILS * MODEL_LEAVES)};
	for (unsigned int i = 0; i < MODEL_RAILS * MODEL_LEAVES; i++) {
		uint32_t spine = model_spine(fleet, i / MODEL_RAILS, i % MODEL_RAILS);

		for (int cable = 0; cable <= fleet->has_twin_uplinks; cable++) {
			map->links[map->link_count++] = (struct map_link){i, spine};
			map->links[map->link_count++] = (struct map_link){spine, i};
		}
	}
	for (unsigned int i = 0; i < fleet->host_count; i++)
		model_report(fleet, i);
	return (struct fleet_facts){fleet->news, fleet->host_count, fleet->faults, map};
}

/* Whether a part of the reply has the text, as compact JSON with ' for ". */
static inline bool
model_says(const json_t *reply, const char *key, const char *text)
{
	g_autofree char *json =
		json_dumps(json_object_get(reply, key), JSON_ENCODE_ANY | JSON_COMPACT);

	return json != NULL && strstr(g_strdelimit(json, "\"", '\''), text) != NULL;
}

#define assert_says(reply, key, text)                                                              \
	cr_assert(model_says(reply, key, text), "%s", json_dumps(reply, 0))
