/* SPDX-License-Identifier: BSD-3-Clause */
/* The queries that describe this node. */
#include <string.h>

#include "sonded/control/feature.h"
#include "sonded/control/journal_clock.h"
#include "sonded/dataplane/cores.h"
#include "sonded/dataplane/ports.h"
#include "sonded/services/query.h"

static json_t *
health_check(void *state, UNUSED struct query *query)
{
	const struct daemon *daemon = state;

	return json_pack("{ss ss ss}", "status", "ok", "node", daemon->config.name, "version",
			 SONDE_VERSION);
}

static json_t *
now(void *state, UNUSED struct query *query)
{
	struct daemon *daemon = state;
	json_t *reply = reply_success();

	json_object_set_new(reply, "node", json_string(daemon->config.name));
	json_object_update_new(reply, node_describe_time(daemon->node, daemon_now(daemon)));
	journal_clock_describe(daemon, reply);
	return reply;
}

static json_t *
members(void *state, UNUSED struct query *query)
{
	const struct members *all = &((const struct daemon *)state)->plan.members;
	json_t *reply = reply_success(), *names = json_array();

	for (uint32_t i = 0; i < all->count; i++)
		json_array_append_new(names, json_string(all->list[i].name));
	json_object_set_new(reply, "members", names);
	return reply;
}

static json_t *
describe_control(const struct channel *channel)
{
	json_t *control = json_object();

	for (int i = 0; i < CHANNEL_COUNTERS; i++)
		json_object_set_new(control, channel_counter_names[i],
				    json_integer(channel_count(channel, i)));
	return control;
}

static json_t *
describe_files(const struct daemon *daemon)
{
	struct journal_counts journal = journal_counts(daemon->journal);
	json_t *files = json_pack("{s{sI sI sI ss?}}", "journal", "written",
				  (json_int_t)journal.written, "dropped",
				  (json_int_t)journal.dropped, "failed", (json_int_t)journal.failed,
				  "error", journal.error != 0 ? strerror(journal.error) : NULL);

	if (daemon->recorder != NULL) {
		struct recorder_counts recording = recorder_counts(daemon->recorder);

		json_object_set_new(files, "recording",
				    json_pack("{sI sI}", "written", (json_int_t)recording.written,
					      "dropped", (json_int_t)recording.dropped));
	}
	return files;
}

static json_t *
get_telemetry(void *state, UNUSED struct query *query)
{
	struct daemon *daemon = state;
	json_t *reply = reply_success(),
	       *telemetry = node_describe(daemon->node, daemon_now(daemon));

	journal_clock_describe(daemon, json_object_get(telemetry, "time"));
	json_object_set_new(telemetry, "ports", ports_describe(daemon));
	json_object_set_new(telemetry, "cores", cores_describe(daemon));
	json_object_set_new(telemetry, "control", describe_control(daemon->channel));
	json_object_set_new(telemetry, "complaints",
			    json_deep_copy(channel_complaints(daemon->channel)));
	json_object_update_new(telemetry, describe_files(daemon));
	features_describe(daemon, telemetry);
	json_object_set_new(reply, "telemetry", telemetry);
	return reply;
}

static int
start(struct daemon *daemon, UNUSED void **state, struct error *err)
{
	static const struct query_type types[] = {
		{"health_check", NULL, true, health_check},
		{"now", NULL, true, now},
		{"members", NULL, true, members},
		{"get_telemetry", NULL, true, get_telemetry},
		{0},
	};

	return query_register(daemon, types, daemon, NULL, err);
}

const struct feature telemetry_feature = {.start = start};
