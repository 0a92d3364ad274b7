/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/overview/diagnoser.h"

#include <pthread.h>

#include "base/map.h"
#include "base/phrase.h"
#include "overview/link_flaps.h"
#include "overview/live_diagnosis.h"
#include "overview/trouble_report.h"

/*
 * How old a diagnosis may be to serve again, in multiples of its cost. So a small fleet's is always
 * new, and subscribers to a large one live on the standing rounds.
 */
#define AGE_FOR_QUESTIONS 3
#define AGE_FOR_SUBSCRIBERS 15

struct diagnoser {
	struct health_limits limits;
	struct map_service *maps;

	pthread_mutex_t lock; /* held only to take or replace `held` */
	json_t *held;

	/* The worker's own: the last diagnosis of the whole fleet by `limits`. */
	json_t *latest;
	int64_t taken_ns, cost_ns;
};

void
diagnoser_hold_links(struct diagnoser *diagnoser, json_t *held)
{
	json_t *old = diagnoser->held;

	pthread_mutex_lock(&diagnoser->lock);
	diagnoser->held = held;
	pthread_mutex_unlock(&diagnoser->lock);
	json_decref(old);
}

/* Those that concern the snapshot's hosts. */
static json_t *
held_links(struct diagnoser *diagnoser, const struct snapshot *snapshot)
{
	g_autoptr(GHashTable) names = name_map_create(NULL);
	json_t *among = json_array(), *link;
	json_auto_t *held = NULL;
	size_t i;

	pthread_mutex_lock(&diagnoser->lock);
	held = json_incref(diagnoser->held);
	pthread_mutex_unlock(&diagnoser->lock);
	for (i = 0; json_array_size(held) > 0 && i < snapshot->count; i++)
		g_hash_table_add(names, g_strdup(snapshot->hosts[i].name));
	json_array_foreach(held, i, link)
		if (hosts_meet(text_of(link, "hosts"), names))
			json_array_append(among, link);
	return among;
}

static void
keep(struct diagnoser *diagnoser, const struct snapshot *snapshot, json_t *reply, int64_t began_ns)
{
	json_decref(diagnoser->latest);
	diagnoser->latest = snapshot->reference != NULL ? json_copy(reply) : NULL;
	json_object_del(diagnoser->latest, "outages");
	diagnoser->taken_ns = snapshot->now_ns;
	diagnoser->cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
}

static json_t *
diagnose_within(struct diagnoser *diagnoser, const struct snapshot *snapshot, const json_t *request,
		int age)
{
	struct health_limits limits = {.max_loss = MAX_LOSS_DEFAULT};
	bool is_whole = json_object_get(request, "nodes") == NULL, is_usual;
	int64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	json_auto_t *held = NULL;
	struct error err;
	json_t *reply;

	if (fields_read(request, health_limits_fields, &limits, &err) < 0)
		return reply_bad_request(&err);
	is_usual = is_whole && snapshot->reference != NULL &&
		   limits.threshold_ns == diagnoser->limits.threshold_ns &&
		   limits.max_loss == diagnoser->limits.max_loss;
	if (is_usual && diagnoser->latest != NULL &&
	    snapshot->now_ns - diagnoser->taken_ns < age * diagnoser->cost_ns) {
		reply = json_copy(diagnoser->latest);
	} else {
		struct fabric_map *map = map_service_map(diagnoser->maps, snapshot, is_whole);

		reply = live_diagnosis(snapshot, &limits, map);
		map_unref(map);
		if (is_usual)
			keep(diagnoser, snapshot, reply, began_ns);
	}
	held = held_links(diagnoser, snapshot);
	if (!reply_is_error(reply))
		json_object_set_new(reply, "faults",
				    faults_with_held_links(json_object_get(reply, "faults"), held));
	return reply;
}

static json_t *
diagnose_fleet(void *diagnoser, const struct snapshot *snapshot, const json_t *request)
{
	return diagnose_within(diagnoser, snapshot, request, AGE_FOR_QUESTIONS);
}

static json_t *
report_troubles(void *diagnoser, const struct snapshot *snapshot, const json_t *request)
{
	json_auto_t *diagnosis = diagnose_within(diagnoser, snapshot, request, AGE_FOR_SUBSCRIBERS);

	return reply_is_error(diagnosis) ? json_incref(diagnosis)
					 : trouble_report(snapshot, diagnosis);
}

static json_t *
make_round(void *state, const struct snapshot *snapshot, const json_t *request)
{
	struct diagnoser *diagnoser = state;
	struct fabric_map *map = map_service_map(diagnoser->maps, snapshot, true);
	/* The map's cache paces its own work. */
	int64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	enum span span = CLAMPED((int)number_of(request, "span"), 0, SPANS - 1);
	json_t *round = live_round(snapshot, &diagnoser->limits, map, span);

	map_unref(map);
	keep(diagnoser, snapshot, round, began_ns);
	json_object_set_new(round, "cost_ns", json_integer(diagnoser->cost_ns));
	return round;
}

static void
free_diagnoser(void *state)
{
	struct diagnoser *diagnoser = state;

	json_decref(diagnoser->held);
	json_decref(diagnoser->latest);
	pthread_mutex_destroy(&diagnoser->lock);
	g_free(diagnoser);
}

const struct fleet_question diagnosis_question = {"diagnose", DIAGNOSIS_PARTS, true, diagnose_fleet,
						  free_diagnoser};
const struct fleet_question round_question = {"round", DIAGNOSIS_PARTS, true, make_round};
static const struct fleet_question troubles_question = {
	"troubles", DIAGNOSIS_PARTS | PART(STATUS_HOST), true, report_troubles};

struct diagnoser *
diagnoser_start(const struct setup *setup, struct overview *overview, struct map_service *maps)
{
	struct diagnoser *diagnoser = g_new(struct diagnoser, 1);

	*diagnoser = (struct diagnoser){setup->config.health, maps};
	pthread_mutex_init(&diagnoser->lock, NULL);
	overview_register(overview, &diagnosis_question, diagnoser);
	overview_register(overview, &round_question, diagnoser);
	overview_register(overview, &troubles_question, diagnoser);
	return diagnoser;
}
