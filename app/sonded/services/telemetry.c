/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/telemetry.h"

#include <glib.h>
#include <string.h>

#include "base/phrase.h"
#include "sonded/dataplane/cores.h"
#include "sonded/dataplane/ports.h"

struct telemetry {
	const struct setup *setup;
	const struct services *services;
	const struct node *node;
	const struct channel *channel;
	const struct dataplane *plane;
	struct journal_io *journal;
};

static json_t *
health_check(void *state, UNUSED struct query *query)
{
	const struct telemetry *telemetry = state;

	return json_pack("{ss ss ss}", "status", "ok", "node", telemetry->setup->config.name,
			 "version", SONDE_VERSION);
}

static json_t *
now(void *state, UNUSED struct query *query)
{
	const struct telemetry *telemetry = state;
	json_t *reply = reply_success();

	json_object_set_new(reply, "node", json_string(telemetry->setup->config.name));
	json_object_update_new(reply,
			       node_describe_time(telemetry->node, local_now(telemetry->setup)));
	journal_clock_describe(telemetry->journal, reply);
	return reply;
}

static json_t *
members(void *state, UNUSED struct query *query)
{
	const struct members *all = &((const struct telemetry *)state)->setup->plan.members;
	json_t *names = json_array(), *states = json_object();
	uint32_t count;
	g_autofree uint32_t *order = members_in_order(all, &count);

	for (uint32_t i = 0; i < count; i++) {
		const struct member *member = &all->list[order[i]];

		json_array_append_new(names, json_string(member->name));
		json_object_set_new(states, member->name,
				    json_string(member_state_names[member->state]));
	}
	return OBJECT({"status", json_string("success")}, {"members", names}, {"states", states});
}

json_t *
telemetry_describe(const struct telemetry *telemetry)
{
	json_t *json = node_describe(telemetry->node, local_now(telemetry->setup));
	struct journal_counts journal = journal_counts(telemetry->journal->journal);
	json_t *control = json_object();

	for (int i = 0; i < CHANNEL_COUNTERS; i++)
		json_object_set_new(control, channel_counter_names[i],
				    json_integer(channel_count(telemetry->channel, i)));
	journal_clock_describe(telemetry->journal, json_object_get(json, "time"));
	json_object_set_new(json, "ports", ports_describe(telemetry->plane));
	json_object_set_new(json, "cores", cores_describe(telemetry->plane));
	json_object_set_new(json, "control", control);
	json_object_set_new(json, "complaints",
			    json_deep_copy(channel_complaints(telemetry->channel)));
	json_object_set_new(json, "journal",
			    json_pack("{sI sI sI ss?}", "written", (json_int_t)journal.written,
				      "dropped", (json_int_t)journal.dropped, "failed",
				      (json_int_t)journal.failed, "error",
				      journal.error != 0 ? strerror(journal.error) : NULL));
	if (telemetry->plane->recorder != NULL) {
		struct recorder_counts recording = recorder_counts(telemetry->plane->recorder);

		json_object_set_new(json, "recording",
				    json_pack("{sI sI}", "written", (json_int_t)recording.written,
					      "dropped", (json_int_t)recording.dropped));
	}
	services_describe(telemetry->services, json);
	return json;
}

static json_t *
get_telemetry(void *state, UNUSED struct query *query)
{
	return OBJECT({"status", json_string("success")}, {"telemetry", telemetry_describe(state)});
}

struct telemetry *
telemetry_start(struct services *services, const struct node *node, const struct channel *channel,
		const struct dataplane *plane, struct journal_io *journal)
{
	static const struct query_type types[] = {
		{"health_check", NULL, true, health_check},
		{"now", NULL, true, now},
		{"members", NULL, true, members},
		{"get_telemetry", NULL, true, get_telemetry},
		{0},
	};
	struct telemetry *telemetry = g_new(struct telemetry, 1);

	*telemetry = (struct telemetry){services->setup, services, node, channel, plane, journal};
	services_add(services, &(struct service){telemetry, g_free});
	query_register(&services->queries, types, telemetry, NULL);
	return telemetry;
}
