/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/scheduler/place_service.h"

#include "base/hostlist.h"
#include "base/hostlist_fold.h"
#include "base/phrase.h"
#include "base/vector.h"
#include "overview/live_diagnosis.h"
#include "sched/place/job_memory.h"
#include "sched/place/place.h"
#include "sched/place/rail_choice.h"

#define TIMEOUT_PRESET_MS 5000
#define TIMEOUT_MAX_MS 60000
/* A fleet of up to this many is diagnosed in a few milliseconds. */
#define SMALL_FLEET 64

struct place_service {
	const struct setup *setup;
	struct overview *overview;
	struct inquiries *inquiries;
	struct map_service *maps;
	struct health_limits limits;
	struct job_memory *memory;
};

char *
members_as_hostlist(const struct members *members, const uint32_t *chosen, size_t count)
{
	g_autofree const char **names = g_new(const char *, count + 1);

	for (size_t i = 0; i < count; i++)
		names[i] = members->list[chosen[i]].name;
	return hostlist_fold(names, count, SIZE_MAX);
}

/* Under `nodes` the snapshot has only those hosts. A small fleet's has all, for its diagnosis. */
static void
narrow(const struct place_service *service, json_t *request, const char *nodes)
{
	json_object_set_new(request,
			    service->setup->plan.members.count > SMALL_FLEET ? "nodes" : "among",
			    json_string(nodes));
}

/* On the worker */

struct gathered {
	struct fleet_facts facts;
	struct host_news *hosts;
	json_t *faults;
	struct fabric_map *map;
};

static struct gathered
gather(struct place_service *service, const struct snapshot *snapshot, const json_t *request)
{
	struct gathered all = {.faults = json_array(),
			       .map = map_service_at_hand(service->maps, snapshot)};
	const char *among = json_string_value(json_object_get(request, "among"));
	size_t count = 0;
	struct error err;

	json_array_extend(all.faults, snapshot->open_faults);
	/* The standing diagnosis may be a second behind what `diagnose` has just shown the user. */
	if (snapshot->open_faults == NULL ||
	    (snapshot->count <= SMALL_FLEET && json_object_get(request, "nodes") == NULL)) {
		json_auto_t *diagnosis = live_diagnosis(snapshot, &service->limits, all.map);

		json_array_extend(all.faults, json_object_get(diagnosis, "faults"));
	}
	for (size_t i = 0; i < snapshot->count; i++) {
		const struct snapshot_host *host = &snapshot->hosts[i];
		bool is_heard = host->attendance == ATTENDANCE_HEARD;

		if (among == NULL || hostlist_contains(among, host->name, &err) == 1)
			*APPEND(all.hosts, count) = (struct host_news){
				host->name, blob_of(is_heard ? host->parts[STATUS_HOST] : NULL),
				host->reason, host->attendance == ATTENDANCE_NO_NEWS,
				blob_of(host->parts[STATUS_LINKS])};
	}
	all.facts = (struct fleet_facts){all.hosts, count, all.faults, all.map};
	return all;
}

static void
release(struct gathered *all)
{
	g_free(all->hosts);
	json_decref(all->faults);
	map_unref(all->map);
}

static json_t *
place(void *service, const struct snapshot *snapshot, const json_t *request)
{
	struct place_request asked = {0};
	struct error err;

	if (fields_read(request, place_request_fields, &asked, &err) < 0)
		return reply_bad_request(&err);

	struct gathered all = gather(service, snapshot, request);
	json_t *reply = place_job(&all.facts, &asked);

	release(&all);
	json_object_set_new(reply, "notes", json_array());
	snapshot_describe(snapshot, reply);
	return reply;
}

#define RAILS_FIELD(member, kind) FIELD_OF(#member, kind, struct job_rails_request, member)

static const struct field job_fields[] = {
	{RAILS_FIELD(job, ID), .required = true},
	{RAILS_FIELD(node_count, INTEGER), .least = 1, .most = MEMBERS_MAX, .required = true},
	{RAILS_FIELD(keep_degraded, FLAG)},
	{0},
};

const struct field job_rails_request_fields[] = {
	{.type = FIELD_TABLE, .table = job_fields},
	{RAILS_FIELD(nodes, TEXT), .required = true},
	{0},
};

static json_t *
choose(void *service, const struct snapshot *snapshot, const json_t *request)
{
	struct job_rails_request asked = {0};
	struct error err;

	if (fields_read(request, job_fields, &asked, &err) < 0)
		return reply_bad_request(&err);

	struct gathered all = gather(service, snapshot, request);
	json_t *reply =
		all.facts.host_count == (size_t)asked.node_count
			? choose_rails(&all.facts, asked.job, asked.keep_degraded)
			: reply_error("busy", "some of the job's hosts are not its members");

	release(&all);
	return reply;
}

static const struct fleet_question place_question = {
	"place", DIAGNOSIS_PARTS | PART(STATUS_HOST), true, place, g_free, .is_urgent = true};
static const struct fleet_question rails_question = {
	"job_rails", DIAGNOSIS_PARTS | PART(STATUS_HOST), true, choose, .is_urgent = true};

/* On the control core */

struct place_query {
	struct place_request job;
	json_t *nodes;
	int64_t timeout_ms;
};

static const struct field query_fields[] = {
	{TABLE_OF(place_request_fields, struct place_query, job)},
	{FIELD_OF("nodes", JSON, struct place_query, nodes)},
	{FIELD_OF("timeout_ms", INTEGER, struct place_query, timeout_ms), .least = 1,
	 .most = TIMEOUT_MAX_MS},
	{0},
};

static json_t *
answer_place(void *state, struct query *query)
{
	const struct place_service *service = state;
	const struct members *members = &service->setup->plan.members;
	struct place_query asked = {.timeout_ms = TIMEOUT_PRESET_MS};
	g_autofree uint32_t *chosen = NULL;
	struct error err;
	json_t *request;
	size_t count;
	int rc = fields_read(query->request, query_fields, &asked, &err);

	if (rc == 0 && asked.nodes != NULL)
		rc = members_choose(members, asked.nodes, &chosen, &count, &err);
	if (rc < 0)
		return remote_refusal(rc, &err);
	request = fields_to_json(place_request_fields, &asked.job);
	if (chosen != NULL) {
		g_autofree char *nodes = members_as_hostlist(members, chosen, count);

		narrow(service, request, nodes);
	}
	return inquire(service->inquiries, query, &place_question, request,
		       asked.timeout_ms * NS_PER_MS);
}

/* Several hosts may have asked before the first had its answer. That one holds for all. */
static void
take_choice(void *context, json_t *reply)
{
	struct query *query = context;
	const struct place_service *service = query->state;
	uint64_t job = id_from_json(json_object_get(query->request, "job"));
	int64_t now_ns = local_now(service->setup);
	json_t *earlier = job_memory_recall(service->memory, job, now_ns);

	if (earlier != NULL)
		json_decref(reply);
	else if (!reply_is_error(reply))
		job_memory_add(service->memory, job, reply, now_ns);
	query_finish(query, earlier ?: reply);
}

static json_t *
answer_job_rails(void *state, struct query *query)
{
	const struct place_service *service = state;
	struct job_rails_request asked = {0};
	json_auto_t *request = NULL;
	struct error err;
	json_t *earlier;

	if (fields_read(query->request, job_rails_request_fields, &asked, &err) < 0)
		return reply_bad_request(&err);
	earlier = job_memory_recall(service->memory, asked.job, local_now(service->setup));
	if (earlier != NULL)
		return earlier;
	request = fields_to_json(job_fields, &asked);
	narrow(service, request, asked.nodes);
	overview_answer(service->overview, &rails_question, request, NULL, take_choice, query);
	return NULL;
}

/* Should this node become the reference again, another may have decided otherwise meanwhile. */
static void
tick(void *state, int64_t now_ns)
{
	const struct place_service *service = state;
	uint32_t reference = node_reference(overview_source(service->overview).node);
	bool is_replaced = reference != MEMBER_NONE && !overview_is_reference(service->overview);

	job_memory_expire(service->memory, is_replaced ? TIME_NEVER : now_ns);
}

/* The overview frees the state, once its workers have stopped. */
static void
stop(void *state)
{
	const struct place_service *service = state;

	overview_drain(service->overview);
	job_memory_destroy(service->memory);
}

void
place_service_start(struct services *services, struct overview *overview,
		    struct inquiries *inquiries, struct map_service *maps)
{
	static const struct query_type types[] = {
		{"place", query_fields, false, answer_place},
		{"job_rails", job_rails_request_fields, true, answer_job_rails,
		 .daemons_only = true},
		{0},
	};
	struct place_service *service = g_new(struct place_service, 1);

	*service = (struct place_service){
		services->setup,    overview, inquiries, maps, services->setup->config.health,
		job_memory_create()};
	services_add(services, &(struct service){service, stop, tick});
	overview_register(overview, &place_question, service);
	overview_register(overview, &rails_question, service);
	query_register(&services->queries, types, service, NULL);
}
