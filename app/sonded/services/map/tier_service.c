/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/map/tier_service.h"

#include "base/phrase.h"
#include "fabric/host_groups.h"
#include "render/map_view.h"

#define STALE_PERIODS 3

struct tier_service {
	const struct setup *setup;
	struct overview *overview;
	json_t *latest, *earlier; /* each host's labels, at the last two looks */
	int64_t looked_ns;
	bool is_looking;
};

static json_t *
label_hosts(void *maps, const struct snapshot *snapshot, UNUSED const json_t *request)
{
	struct fabric_map *map = map_service_map(maps, snapshot, true);
	json_auto_t *tree = OBJECT({"groups", host_groups(map)});

	map_unref(map);
	return OBJECT({"status", json_string("success")}, {"hosts", map_labels_by_node(tree)});
}

static const struct fleet_question question = {"tiers", PART(STATUS_ROUTES), true, label_hosts};

static void
take_labels(void *context, json_t *reply)
{
	struct tier_service *service = context;

	json_decref(service->earlier);
	service->earlier = service->latest;
	service->latest = json_incref(json_object_get(reply, "hosts"));
	service->looked_ns = local_now(service->setup);
	service->is_looking = false;
	json_decref(reply);
}

/* A map that is still growing renames its switches, so a label must show twice in a row. */
static json_t *
answer_tiers(void *state, struct query *query)
{
	struct tier_service *service = state;
	int64_t period_ns = tiers_period_ns(&service->setup->plan);
	int64_t age_ns = local_now(service->setup) - service->looked_ns;
	const char *node = text_of(query->request, "of");
	json_t *labels;

	if (age_ns > STALE_PERIODS * period_ns)
		g_clear_pointer(&service->latest, json_decref);
	if (!service->is_looking && (service->latest == NULL || age_ns >= period_ns)) {
		json_auto_t *request = json_object();

		service->is_looking = true;
		overview_answer(service->overview, &question, request, NULL, take_labels, service);
	}
	labels = json_object_get(service->latest, node);
	return OBJECT({"status", json_string("success")},
		      {"labels", json_equal(labels, json_object_get(service->earlier, node))
					 ? json_incref(labels)
					 : json_null()});
}

static void
stop(void *state)
{
	struct tier_service *service = state;

	overview_drain(service->overview);
	json_decref(service->latest);
	json_decref(service->earlier);
	g_free(service);
}

void
tier_service_start(struct services *services, struct overview *overview, struct map_service *maps)
{
	static const struct query_type types[] = {
		{"tiers", NULL, true, answer_tiers, .daemons_only = true}, {0}};
	struct tier_service *service = g_new(struct tier_service, 1);

	*service = (struct tier_service){services->setup, overview};
	services_add(services, &(struct service){service, stop});
	overview_register(overview, &question, maps);
	query_register(&services->queries, types, service, NULL);
}
