/* SPDX-License-Identifier: BSD-3-Clause */
#include "render/status_view.h"
#include "sonde/ask.h"
#include "sonde/command.h"

static bool
has_time(const json_t *reply)
{
	return json_is_integer(json_object_get(reply, "cluster_ns"));
}

static void
show(const json_t *reply)
{
	time_print(has_time(reply) ? stdout : stderr, reply);
}

static enum exit_status
run(void *values, UNUSED char **operands)
{
	const struct ask_settings *settings = values;
	json_t *reply = ask_or_complain(settings->dir, json_pack("{ss}", "type", "now"));
	enum exit_status status = has_time(reply) ? EXIT_FINE : EXIT_FAILED;

	reply_show(settings, reply, show);
	return status;
}

const struct command cmd_now = {
	.name = "now",
	.summary = "Print cluster time with its interval",
	.options = ask_options,
	.values_bytes = sizeof(struct ask_settings),
	.run = run,
};
