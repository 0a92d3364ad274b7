/* SPDX-License-Identifier: BSD-3-Clause */
#include <glib.h>

#include "base/log.h"
#include "base/phrase.h"
#include "sonde/ask.h"
#include "sonde/command.h"

static void
show(const json_t *reply)
{
	size_t count = json_array_size(json_object_get(reply, "forgotten"));

	printf("The roster has dropped %zu %s.\n", count, count == 1 ? "host" : "hosts");
}

static enum exit_status
run(void *values, char **operands)
{
	g_autofree char *nodes = g_strjoinv(",", operands);

	if (nodes[0] == '\0') {
		log_error("name the hosts to forget, as in: sonde forget 'gpu[17-18]'");
		return EXIT_BAD_INPUT;
	}
	return ask_and_show(values,
			    OBJECT({"type", json_string("forget")}, {"nodes", text_or_null(nodes)}),
			    show);
}

const struct command cmd_forget = {
	.name = "forget",
	.summary = "Drop hosts that are gone for good from the roster",
	.operands = "NODE...",
	.options = ask_options,
	.values_bytes = sizeof(struct ask_settings),
	.run = run,
};
