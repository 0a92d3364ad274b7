/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/overview/incident_service.h"

#include "base/hostlist.h"
#include "base/hostlist_fold.h"
#include "base/phrase.h"
#include "overview/incident_list.h"

#define ASK_TIMEOUT_NS (3 * NS_PER_S)
/* The worker must be left with room for the keepers' trades. */
#define LISTINGS_MAX 16
#define STRANGERS_BYTES 200

struct incident_service {
	const struct setup *setup;
	struct incident_keeper *keeper;
	struct remote *remote;
	struct journal_io *journal;
};

/* A client's query, on its way to those that may answer it. */
struct search {
	struct incident_service *service;
	struct query *query;
	json_t *request;
	GPtrArray *names, *strangers; /* from `nodes`; the second are no members */
	uint32_t holders[1 + KEEPERS];
	size_t holder_count, asked_count;
};

/* The request has `now_ns` if this is the reference, and knows all. */
static json_t *
list(struct incident_store *store, const json_t *request)
{
	const json_t *now_ns = json_object_get(request, "now_ns");
	struct incident_request asked = {INT64_MIN, INT64_MAX};
	struct error err;
	json_t *reply;

	if (fields_read(request, incident_request_fields, &asked, &err) < 0)
		return reply_bad_request(&err);
	reply = incident_list(store, &asked, json_integer_value(now_ns));
	json_object_set_new(reply, "current", json_boolean(now_ns != NULL));
	return reply;
}

static void
send_listing(void *context, json_t *reply)
{
	struct query *query = context;

	if (!reply_is_error(reply) && !flag_of(reply, "current")) {
		json_object_set_new(reply, "partial", json_true());
		json_array_append_new(
			json_object_get(reply, "notes"),
			phrase("no reference has answered in full, so the latest "
			       "incidents may be missing, and an open one may be over"));
	}
	json_object_del(reply, "current");
	if (!reply_is_error(reply))
		json_object_set_new(reply, "keeper",
				    json_string(query->queries->setup->config.name));
	query_finish(query, reply);
}

static json_t *
answer_held(void *state, struct query *query)
{
	const struct incident_service *service = state;
	json_t *request;

	if (keeper_jobs(service->keeper) >= LISTINGS_MAX)
		return reply_error("busy", "too many are reading the incidents; try again");
	request = json_copy(query->request);
	if (keeper_has_recalled_all(service->keeper))
		json_object_set_new(request, "now_ns",
				    json_integer(journal_clock_now(service->journal)));
	keeper_submit(service->keeper, list, request, send_listing, query);
	return NULL;
}

static void
free_search(struct search *search)
{
	json_decref(search->request);
	g_ptr_array_unref(search->names);
	g_ptr_array_unref(search->strangers);
	g_free(search);
}

static void
finish(struct search *search, json_t *reply)
{
	g_autofree char *strangers = hostlist_fold((const char *const *)search->strangers->pdata,
						   search->strangers->len, STRANGERS_BYTES);

	if (search->strangers->len > 0)
		json_array_append_new(json_object_get(reply, "notes"),
				      phrase("not among the members now: %s", strangers));
	query_finish(search->query, reply);
	free_search(search);
}

static void ask_next(struct search *search);

static void
take_reply(void *context, UNUSED const char *node, json_t *reply)
{
	struct search *search = context;

	if (search->asked_count < search->holder_count &&
	    (text_is(reply, "code", "unreachable") || text_is(reply, "code", "failed"))) {
		json_decref(reply);
		ask_next(search);
	} else {
		finish(search, reply);
	}
}

static void
ask_next(struct search *search)
{
	const struct incident_service *service = search->service;
	uint32_t holder = search->holders[search->asked_count++];
	json_t *refusal = remote_ask_for_client(
		service->remote, service->setup->plan.members.list[holder].name, search->request,
		ASK_TIMEOUT_NS, take_reply, search);

	if (refusal != NULL)
		finish(search, refusal);
}

/* Records carry the members' own spelling. A name that is no member's may be a former one's. */
static int
add_name(const char *name, void *context, UNUSED struct error *err)
{
	struct search *search = context;
	const struct members *members = &search->service->setup->plan.members;
	uint32_t member = members_find(members, name);

	if (member == MEMBER_NONE)
		g_ptr_array_add(search->strangers, g_strdup(name));
	g_ptr_array_add(search->names,
			g_strdup(member != MEMBER_NONE ? members->list[member].name : name));
	return 0;
}

static int
read_nodes(struct search *search, const json_t *nodes, struct error *err)
{
	json_t *names = json_array(), *name;
	int rc = 0;
	size_t i;

	json_object_set_new(search->request, "nodes", names);
	if (json_is_string(nodes))
		rc = hostlist_expand(json_string_value(nodes), add_name, search, err);
	json_array_foreach(nodes, i, name)
		if (json_is_string(name))
			add_name(json_string_value(name), search, err);
	for (i = 0; i < search->names->len; i++)
		json_array_append_new(names, text_or_null(search->names->pdata[i]));
	if (rc == 0 && (i == 0 || i < json_array_size(nodes)))
		return error_set(err, EINVAL, "\"nodes\" must be a hostlist or an array of names");
	return rc;
}

static json_t *
answer_incidents(void *state, struct query *query)
{
	struct incident_service *service = state;
	struct incident_request asked = {-FIELD_INTEGER_MAX, FIELD_INTEGER_MAX};
	uint32_t reference = node_reference(service->journal->node);
	struct search *search;
	struct error err;

	if (fields_read(query->request, incident_request_fields, &asked, &err) < 0)
		return reply_bad_request(&err);
	if (asked.since_ns > asked.until_ns)
		return reply_error("bad_request", "\"since_ns\" is later than \"until_ns\"");
	search = g_new(struct search, 1);
	*search = (struct search){
		service, query,
		fields_write(OBJECT({"type", json_string("held_incidents")}),
			     incident_request_fields,
			     &(struct incident_request){asked.since_ns, asked.until_ns}),
		g_ptr_array_new_with_free_func(g_free), g_ptr_array_new_with_free_func(g_free)};
	if (asked.nodes != NULL && read_nodes(search, asked.nodes, &err) < 0) {
		free_search(search);
		return reply_bad_request(&err);
	}
	if (reference != MEMBER_NONE)
		search->holders[search->holder_count++] = reference;
	search->holder_count +=
		keeper_choose(service->keeper, search->holders + search->holder_count);
	if (search->holder_count == 0)
		search->holders[search->holder_count++] = service->setup->plan.self;
	ask_next(search);
	return NULL;
}

void
incident_service_start(struct services *services, struct incident_keeper *keeper,
		       struct remote *remote, struct journal_io *journal)
{
	static const struct query_type types[] = {
		{"incidents", incident_request_fields, false, answer_incidents},
		{"held_incidents", incident_request_fields, true, answer_held,
		 .daemons_only = true},
		{0},
	};
	struct incident_service *service = g_new(struct incident_service, 1);

	*service = (struct incident_service){services->setup, keeper, remote, journal};
	services_add(services, &(struct service){service, g_free});
	query_register(&services->queries, types, service, NULL);
}
