/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/log.h"
#include "base/phrase.h"
#include "render/table.h"
#include "sonde/ask.h"
#include "sonde/command.h"

struct throttle_values {
	struct ask_settings ask;
	const char *resource;
	bool all;
};

static const struct field options[] = {
	{TABLE_OF(ask_options, struct throttle_values, ask)},
	{FIELD_OF("resource", TEXT, struct throttle_values, resource), "NAME",
	 "the advice for this NIC or resource [the worst]"},
	{FIELD_OF("all", FLAG, struct throttle_values, all), NULL, "list every resource"},
	{0},
};

static void
show_advice(const json_t *reply)
{
	static const struct column columns[] = {
		{"ACTION", "action", CELL_PLAIN},
		{"UTILIZATION", "utilization", CELL_PERCENT},
		{"REASON", "reason", CELL_PLAIN},
		{0},
	};
	json_auto_t *rows = json_pack("[O]", reply);

	table_print(stdout, columns, rows);
}

static void
show_resources(const json_t *reply)
{
	static const struct column columns[] = {
		{"RESOURCE", "name", CELL_PLAIN},
		{"ACTION", "action", CELL_PLAIN},
		{"UTILIZATION", "utilization", CELL_PERCENT},
		{"Gb/s", "gbps", CELL_PLAIN},
		{"OF", "capacity_gbps", CELL_PLAIN},
		{"QUEUE", "queue_ns", CELL_DURATION},
		{"LOSS", "loss_ratio", CELL_PERCENT},
		{"REASON", "reason", CELL_PLAIN},
		{0},
	};

	table_print(stdout, columns, reply_field(reply, "bandwidth_stats.resources"));
}

static enum exit_status
run(void *context, UNUSED char **operands)
{
	const struct throttle_values *values = context;

	if (values->all && values->resource != NULL) {
		log_error("give --all or --resource, not both");
		return EXIT_BAD_INPUT;
	}
	if (values->all)
		return ask_and_show(&values->ask, json_pack("{ss}", "type", "get_bandwidth_stats"),
				    show_resources);
	return ask_and_show(&values->ask,
			    OBJECT({"type", json_string("throttle")},
				   {"resource", text_or_null(values->resource)}),
			    show_advice);
}

const struct command cmd_throttle = {
	.name = "throttle",
	.summary = "Say whether jobs should back off now",
	.options = options,
	.values_bytes = sizeof(struct throttle_values),
	.run = run,
};
