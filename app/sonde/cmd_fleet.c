/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/log.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "render/fleet_view.h"
#include "sonde/ask.h"
#include "sonde/command.h"

/* Up to this many hosts get a line each. */
#define UNFOLDED_HOSTS_MAX 32

struct fleet_settings {
	struct ask_settings ask;
	const char *nodes;
	bool all;
	int64_t timeout_ns;
};

#define FIELD(flag, kind, field) FIELD_OF(flag, kind, struct fleet_settings, field)

static const struct field options[] = {
	{FIELD("nodes", NAMES, nodes), "LIST", "only these nodes"},
	{FIELD("all", FLAG, all), NULL, "a line for each host, however many there are"},
	{FIELD("timeout", DURATION, timeout_ns), "D", "how long to wait for other nodes",
	 .preset = "1s", .least = NS_PER_MS, .most = 60 * NS_PER_S},
	{TABLE_OF(ask_options, struct fleet_settings, ask)},
	{0},
};

static void
show_each(const json_t *reply)
{
	fleet_print(stdout, reply, false);
}

static void
show_folded(const json_t *reply)
{
	fleet_print(stdout, reply,
		    json_array_size(json_object_get(reply, "hosts")) > UNFOLDED_HOSTS_MAX);
}

/* A bad link or spine leaves every host healthy, so the table alone would mislead. */
static void
count_open_faults(const char *dir, json_t *reply)
{
	struct error ignored;
	json_auto_t *open =
		ask_once(dir, OBJECT({"type", json_string("faults")}), NS_PER_S, &ignored);

	json_object_set_new(reply, "open_faults",
			    json_integer(json_array_size(json_object_get(open, "faults"))));
}

static enum exit_status
run(void *values, UNUSED char **operands)
{
	const struct fleet_settings *settings = values;
	json_t *request =
		OBJECT({"type", json_string("fleet")}, {"nodes", text_or_null(settings->nodes)},
		       {"timeout_ms", json_integer(settings->timeout_ns / NS_PER_MS)},
		       {"brief", json_boolean(!settings->ask.json)});
	struct error err;
	json_t *reply =
		ask_once(settings->ask.dir, request, ASK_TIMEOUT_NS + settings->timeout_ns, &err);

	if (reply == NULL)
		return log_failure(-EIO, &err);
	if (!settings->ask.json && text_of(reply, "reference")[0] != '\0')
		count_open_faults(settings->ask.dir, reply);
	return reply_show(&settings->ask, reply, settings->all ? show_each : show_folded);
}

const struct command cmd_fleet = {
	.name = "fleet",
	.summary = "Show every host's state, health and load",
	.options = options,
	.values_bytes = sizeof(struct fleet_settings),
	.run = run,
};
