/* SPDX-License-Identifier: BSD-3-Clause */
#include "ask.h"
#include "command.h"
#include "log.h"
#include "request.h"
#include "status_view.h"
#include "table.h"

struct status_settings {
	struct ask_settings ask;
	const char *node;
};

static const struct option_def options[] = {
	{OPTIONS_OF(ask_options, struct status_settings, ask)},
	{OPTION("node", TEXT, struct status_settings, node), "NAME",
	 "another member, in place of this node"},
	{0},
};

static json_t *
telemetry_of(const char *dir, const char *node, struct error *err)
{
	return ask_once(dir, json_pack("{ss ss*}", "type", "get_telemetry", "node", node),
			ASK_TIMEOUT_NS, err);
}

/* Only the reference knows every clock. */
static void
add_fleet(const char *dir, json_t *reply)
{
	const char *leader = reply_text(reply, "telemetry.leader");
	struct error err;
	json_t *view = leader[0] != '\0' ? telemetry_of(dir, leader, &err) : NULL;

	if (view != NULL && !reply_is_error(view))
		json_object_set_new(reply, "fleet",
				    json_pack("{ss sO* sO*}", "reference", leader, "clocks",
					      reply_field(view, "telemetry.clocks"),
					      "suspect_edges",
					      reply_field(view, "telemetry.suspect_edges")));
	json_decref(view);
}

static enum exit_status
run(void *values, UNUSED char **operands)
{
	const struct status_settings *settings = values;
	struct error err;
	json_t *reply = telemetry_of(settings->ask.dir, settings->node, &err);
	enum exit_status status;

	if (reply == NULL)
		return log_failure(-EIO, &err);
	add_fleet(settings->ask.dir, reply);
	if (settings->ask.json)
		reply_print_json(stdout, reply);
	else if (reply_is_error(reply))
		log_error("%s", reply_text(reply, "error"));
	else
		status_print(stdout, reply);
	status = reply_exit_status(reply);
	json_decref(reply);
	return status;
}

const struct command cmd_status = {
	.name = "status",
	.summary = "Show this node's time, ports and edges, and the fleet's clocks",
	.options = options,
	.values_bytes = sizeof(struct status_settings),
	.run = run,
};
