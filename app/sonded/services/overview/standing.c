/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/overview/standing.h"

#include "base/phrase.h"
#include "overview/live_diagnosis.h"
#include "overview/trouble_report.h"

/* Just short of four ticks. */
#define ROUND_PERIOD_NS (950 * NS_PER_MS)
/* Rounds take at most this part of a core. */
#define ROUND_SHARE 10
#define ASK_TIMEOUT_NS (3 * NS_PER_S)

struct standing {
	const struct setup *setup;
	struct overview *overview;
	struct remote *remote;
	struct map_service *maps;
	bool is_working, is_partial;
	int64_t round_ns, next_round_ns, taken_ns;
};

/* The three questions run on the same worker. */
static json_t *
diagnose_fleet(void *state, const struct snapshot *snapshot, const json_t *request)
{
	struct standing *standing = state;
	struct health_limits limits = {.max_loss = MAX_LOSS_DEFAULT};
	struct error err;

	if (fields_read(request, health_limits_fields, &limits, &err) < 0)
		return reply_bad_request(&err);

	struct fabric_map *map = map_service_map(standing->maps, snapshot,
						 json_object_get(request, "nodes") == NULL);
	json_t *reply = live_diagnosis(snapshot, &limits, map);

	map_unref(map);
	return reply;
}

static json_t *
report_troubles(void *state, const struct snapshot *snapshot, const json_t *request)
{
	json_auto_t *diagnosis = diagnose_fleet(state, snapshot, request);

	return reply_is_error(diagnosis) ? json_incref(diagnosis)
					 : trouble_report(snapshot, diagnosis);
}

const struct fleet_question diagnosis_question = {"diagnose", DIAGNOSIS_PARTS, true, diagnose_fleet,
						  g_free};
static const struct fleet_question troubles_question = {
	"troubles", DIAGNOSIS_PARTS | PART(STATUS_HOST), true, report_troubles};

static void
take_round(void *state, json_t *round)
{
	struct standing *standing = state;
	int64_t took_ns = local_now(standing->setup) - standing->round_ns;

	standing->is_working = false;
	standing->next_round_ns = standing->round_ns + MAX(ROUND_PERIOD_NS, ROUND_SHARE * took_ns);
	if (!reply_is_error(round)) {
		standing->taken_ns = standing->round_ns;
		standing->is_partial = flag_of(round, "partial");
		overview_set_open_faults(standing->overview, field_of(round, "faults"));
	}
	json_decref(round);
}

static void
tick(void *state, int64_t now_ns)
{
	struct standing *standing = state;
	json_auto_t *request = NULL;

	if (!overview_is_reference(standing->overview)) {
		overview_set_open_faults(standing->overview, NULL);
		return;
	}
	if (standing->is_working || now_ns < standing->next_round_ns)
		return;
	standing->is_working = true;
	standing->round_ns = now_ns;
	request = fields_to_json(health_limits_fields, &standing->setup->config.health);
	overview_answer(standing->overview, &diagnosis_question, request, NULL, take_round,
			standing);
}

static json_t *
answer_held_faults(void *state, UNUSED struct query *query)
{
	const struct standing *standing = state;
	json_t *faults = overview_open_faults(standing->overview);

	if (faults == NULL)
		return reply_error("busy", "the reference has yet to diagnose the fleet; try again");
	return OBJECT({"status", json_string("success")}, {"faults", json_incref(faults)},
		      {"age_ms", json_integer((local_now(standing->setup) - standing->taken_ns) /
					      NS_PER_MS)},
		      {"partial", json_boolean(standing->is_partial)},
		      {"reference", json_string(standing->setup->config.name)});
}

static void
pass_on(void *query, UNUSED const char *node, json_t *reply)
{
	query_finish(query, reply);
}

static json_t *
answer_faults(void *state, struct query *query)
{
	const struct standing *standing = state;
	uint32_t reference = node_reference(overview_source(standing->overview).node);
	json_auto_t *request = OBJECT({"type", json_string("held_faults")});

	if (overview_is_reference(standing->overview))
		return answer_held_faults(state, query);
	if (reference == MEMBER_NONE)
		return reply_error("unreachable", "there is no reference; `diagnose` needs none");
	if (remote_is_crowded(standing->remote) ||
	    !remote_ask(standing->remote, standing->setup->plan.members.list[reference].name,
			request, ASK_TIMEOUT_NS, pass_on, query))
		return reply_error("busy", "too many queries to other nodes are under way");
	return NULL;
}

/* The overview frees the state, once its workers have stopped. */
static void
stop(void *state)
{
	overview_drain(((struct standing *)state)->overview);
}

struct standing *
standing_start(struct services *services, struct overview *overview, struct remote *remote,
	       struct map_service *maps)
{
	static const struct query_type types[] = {
		{"faults", NULL, false, answer_faults},
		{"held_faults", NULL, true, answer_held_faults, .daemons_only = true},
		{0},
	};
	struct standing *standing = g_new(struct standing, 1);

	*standing = (struct standing){services->setup, overview, remote, maps,
				      .next_round_ns = INT64_MIN};
	services_add(services, &(struct service){standing, stop, tick});
	overview_register(overview, &diagnosis_question, standing);
	overview_register(overview, &troubles_question, standing);
	query_register(&services->queries, types, standing, NULL);
	return standing;
}
