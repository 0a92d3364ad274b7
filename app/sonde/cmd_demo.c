/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/log.h"
#include "base/nanotime.h"
#include "sonde/command.h"
#include "sonde/demo/demo.h"
#include "sonde/local_fleet.h"

#define FIELD(flag, kind, field) FIELD_OF(flag, kind, struct demo_settings, field)

static const char *const transports[] = {"dpdk", "udp", NULL};

static const struct field options[] = {
	{FIELD("fabric", FLAG, fabric), NULL, "build a routed fabric, break a link and find it"},
	{FIELD("nodes", INTEGER, nodes), "N", "how many daemons", "2", 2, LOCAL_NODES_MAX},
	{FIELD("transport", CHOICE, transport), NULL, "memif, or sockets on loopback",
	 BUILT_WITH_DPDK ? "dpdk" : "udp", .choices = transports},
	{FIELD("cadence", DURATION, cadence_ns), "D", "between triplets [800us; for N > 2, N ms]",
	 .least = 100, .most = NS_PER_S},
	{FIELD("window", DURATION, window_ns), "D", "span of one record", "1s"},
	{FIELD("duration", DURATION, duration_ns), "D",
	 "how long to go on after the first estimate, or the last step [10s; --fabric: 0]",
	 .least = NS_PER_S, .most = 86400 * NS_PER_S},
	{FIELD("dir", TEXT, dir), "DIR", "keep the nodes' folders as DIR/n0, DIR/n1, ..."},
	{FIELD("json", FLAG, json), NULL, "print JSON at the end, not a table"},
	{0},
};

static enum exit_status
run(void *values, UNUSED char **operands)
{
	static const char *const for_clocks[] = {"nodes", "transport", "cadence", "window"};
	struct demo_settings *settings = values;

	for (size_t i = 0; i < ARRAY_SIZE(for_clocks); i++)
		if (settings->fabric && json_object_get(command_given(), for_clocks[i]) != NULL) {
			log_error("--%s does not go with --fabric, whose daemons have the default "
				  "settings",
				  for_clocks[i]);
			return EXIT_BAD_INPUT;
		}
	if (settings->fabric)
		return demo_fabric(settings);
	if (settings->cadence_ns == 0)
		settings->cadence_ns =
			settings->nodes > 2 ? settings->nodes * NS_PER_MS : 800 * NS_PER_US;
	if (settings->duration_ns == 0)
		settings->duration_ns = 10 * NS_PER_S;
	return demo_clocks(settings);
}

const struct command cmd_demo = {
	.name = "demo",
	.summary = "Show Sonde on this machine alone: it tracks clocks, or finds a broken link",
	.options = options,
	.values_bytes = sizeof(struct demo_settings),
	.run = run,
};
