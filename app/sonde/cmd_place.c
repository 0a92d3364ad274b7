/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/hostlist.h"
#include "base/log.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "render/alloc_view.h"
#include "sonde/ask.h"
#include "sonde/command.h"

struct place_settings {
	struct ask_settings ask;
	int64_t hosts, timeout_ns;
	const char *nodes;
	bool allow_degraded;
};

#define FIELD(flag, kind, field) FIELD_OF(flag, kind, struct place_settings, field)

static const struct field options[] = {
	{FIELD("hosts", INTEGER, hosts), "N", "how many hosts the job needs", NULL, 1,
	 HOSTLIST_MAX_NAMES},
	{FIELD("nodes", NAMES, nodes), "LIST", "choose among these [all]"},
	{FIELD("allow-degraded", FLAG, allow_degraded), NULL,
	 "also take hosts that have lost some of their rails"},
	{FIELD("timeout", DURATION, timeout_ns), "D", "how long to wait for other nodes",
	 .preset = "5s", .least = NS_PER_MS, .most = 60 * NS_PER_S},
	{TABLE_OF(ask_options, struct place_settings, ask)},
	{0},
};

static enum exit_status
run(void *values, UNUSED char **operands)
{
	const struct place_settings *settings = values;
	struct error err;
	json_t *reply;

	if (settings->hosts == 0) {
		log_error("say how many hosts the job needs, as in --hosts 16");
		return EXIT_BAD_INPUT;
	}
	reply = ask_once(
		settings->ask.dir,
		OBJECT({"type", json_string("place")}, {"hosts", json_integer(settings->hosts)},
		       {"nodes", settings->nodes != NULL
					 ? json_sprintf("%s", settings->nodes) ?: json_string("")
					 : NULL},
		       {"allow_degraded", json_boolean(settings->allow_degraded)},
		       {"timeout_ms", json_integer(settings->timeout_ns / NS_PER_MS)}),
		ASK_TIMEOUT_NS + settings->timeout_ns, &err);
	if (reply == NULL)
		return log_failure(-EIO, &err);
	return reply_show(&settings->ask, reply, placement_print);
}

const struct command cmd_place = {
	.name = "place",
	.summary = "Choose the hosts for a job",
	.options = options,
	.values_bytes = sizeof(struct place_settings),
	.run = run,
};
