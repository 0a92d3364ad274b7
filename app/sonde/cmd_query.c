/* SPDX-License-Identifier: BSD-3-Clause */
#include <glib.h>
#include <string.h>

#include "base/log.h"
#include "render/table.h"
#include "sonde/ask.h"
#include "sonde/command.h"

static enum exit_status
run(void *values, char **operands)
{
	const struct ask_settings *settings = values;
	enum exit_status status;
	json_error_t failure;
	struct asker asker;
	struct error err;
	json_auto_t *request = NULL;
	json_auto_t *reply = NULL;
	bool streams;
	int rc;

	if (operands[0] == NULL || operands[1] != NULL) {
		log_error("give one query in quotes: sonde query '{\"type\": \"health_check\"}'");
		return EXIT_BAD_INPUT;
	}
	request = json_loads(operands[0], 0, &failure);
	if (request == NULL) {
		log_error("the query is not JSON: %s; write it as '{\"type\": \"now\"}'",
			  failure.text);
		return EXIT_BAD_INPUT;
	}
	rc = asker_open(settings->dir, &asker, &err);
	if (rc < 0)
		return log_failure(rc, &err);
	streams = strcmp(reply_text(request, "type"), "subscribe") == 0;
	/* No timeout: a query may rightly wait long, as for a token. */
	reply = asker_ask(&asker, g_steal_pointer(&request), 0, &err);
	status = reply != NULL ? reply_exit_status(reply) : log_failure(-EIO, &err);
	if (reply != NULL)
		reply_print_json(stdout, reply);
	/* Events are no replies: a record's `status`, or its lack of one, tells of no failure. */
	while (streams && status == EXIT_FINE && fflush(stdout) == 0) {
		json_auto_t *event = asker_ask(&asker, NULL, 0, &err);

		if (event != NULL)
			reply_print_json(stdout, event);
		else
			status = log_failure(-EIO, &err);
	}
	asker_close(&asker);
	return status;
}

const struct command cmd_query = {
	.name = "query",
	.summary = "Put any query to the daemon and print its reply",
	.operands = "JSON",
	.options = ask_options,
	.values_bytes = sizeof(struct ask_settings),
	.run = run,
};
