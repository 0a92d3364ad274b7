/* SPDX-License-Identifier: BSD-3-Clause */
#include <string.h>

#include "ask.h"
#include "command.h"
#include "log.h"
#include "request.h"
#include "status_view.h"
#include "table.h"

static enum exit_status
run(void *values, UNUSED char **operands)
{
	const struct ask_settings *settings = values;
	struct error err;
	json_t *reply =
		ask_once(settings->dir, json_pack("{ss}", "type", "now"), ASK_TIMEOUT_NS, &err);
	bool has_time = json_is_integer(json_object_get(reply, "cluster_ns"));

	if (reply == NULL)
		return log_failure(-EIO, &err);
	if (settings->json)
		reply_print_json(stdout, reply);
	else if (reply_is_error(reply))
		log_error("%s", reply_text(reply, "error"));
	else
		time_print(has_time ? stdout : stderr, reply);
	json_decref(reply);
	return has_time ? EXIT_FINE : EXIT_FAILED;
}

const struct command cmd_now = {
	.name = "now",
	.summary = "Print cluster time with its interval",
	.options = ask_options,
	.values_bytes = sizeof(struct ask_settings),
	.run = run,
};
