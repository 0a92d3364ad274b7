/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonde/ask.h"
#include "sonde/command.h"

static void
show(UNUSED const json_t *reply)
{
	puts("This node is the reference now, under a timescale of its own. The nodes that it can "
	     "reach will join it.");
}

static enum exit_status
run(void *values, UNUSED char **operands)
{
	return ask_and_show(values, json_pack("{ss}", "type", "force_quorum"), show);
}

const struct command cmd_force_quorum = {
	.name = "force-quorum",
	.summary = "Let the nodes that are left go on after the loss of the majority",
	.options = ask_options,
	.values_bytes = sizeof(struct ask_settings),
	.run = run,
};
