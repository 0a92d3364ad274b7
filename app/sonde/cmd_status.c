/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/log.h"
#include "base/phrase.h"
#include "base/reply.h"
#include "render/status_view.h"
#include "render/table.h"
#include "sonde/ask.h"
#include "sonde/command.h"

struct status_settings {
	struct ask_settings ask;
	const char *node;
};

static const struct field options[] = {
	{TABLE_OF(ask_options, struct status_settings, ask)},
	{FIELD_OF("node", TEXT, struct status_settings, node), "NAME",
	 "another member, in place of this node"},
	{0},
};

static json_t *
telemetry_of(const char *dir, const char *node)
{
	return ask_or_complain(
		dir, OBJECT({"type", json_string("get_telemetry")}, {"node", text_or_null(node)}));
}

static void
show(const json_t *reply)
{
	status_print(stdout, reply);
}

static enum exit_status
run(void *values, UNUSED char **operands)
{
	const struct status_settings *settings = values;
	json_t *reply = telemetry_of(settings->ask.dir, settings->node);
	/* Only the reference knows every clock. */
	const char *leader = reply_text(reply, "telemetry.leader");
	json_auto_t *view = leader[0] != '\0' ? telemetry_of(settings->ask.dir, leader) : NULL;

	if (!reply_is_error(view))
		json_object_set_new(reply, "fleet",
				    json_pack("{ss sO* sO*}", "reference", leader, "clocks",
					      reply_field(view, "telemetry.clocks"),
					      "suspect_edges",
					      reply_field(view, "telemetry.suspect_edges")));
	else if (view != NULL)
		log_warning("the fleet's clocks are missing: %s", reply_text(view, "error"));
	return reply_show(&settings->ask, reply, show);
}

const struct command cmd_status = {
	.name = "status",
	.summary = "Show this node's time, ports and edges, and the fleet's clocks",
	.options = options,
	.values_bytes = sizeof(struct status_settings),
	.run = run,
};
