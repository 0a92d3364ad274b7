/* SPDX-License-Identifier: BSD-3-Clause */
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/nanotime.h"
#include "base/reply.h"
#include "render/table.h"
#include "render/top_screen.h"
#include "render/top_view.h"
#include "sonde/ask.h"
#include "sonde/command.h"

/* Keys wait for as long as a query does. The daemon gives another member 3 s. */
#define OWN_TIMEOUT_NS NS_PER_S
#define MEMBER_TIMEOUT_NS (4 * NS_PER_S)

struct top_settings {
	struct ask_settings ask;
	const char *node;
	int64_t interval_ns;
};

static const struct field options[] = {
	{TABLE_OF(ask_dir_options, struct top_settings, ask)},
	{FIELD_OF("node", TEXT, struct top_settings, node), "NAME",
	 "another member, in place of this node"},
	{FIELD_OF("interval", DURATION, struct top_settings, interval_ns), "D", "between updates",
	 "1s", 100 * NS_PER_MS, 3600 * NS_PER_S},
	{0},
};

struct top {
	const struct top_settings *settings;
	json_t *telemetry, *bandwidth; /* the last that came */
	enum exit_status status;       /* of the last query; if it failed, then why: */
	struct error trouble;
};

/* Each query has a connection of its own, so a daemon that restarts is simply there again. */
static json_t *
fetch(struct top *top, const char *type, const char *field)
{
	const char *node = top->settings->node;
	json_t *reply =
		ask_once(top->settings->ask.dir, json_pack("{ss ss*}", "type", type, "node", node),
			 node != NULL ? MEMBER_TIMEOUT_NS : OWN_TIMEOUT_NS, &top->trouble);
	json_t *answer = json_incref(json_object_get(reply, field));

	top->status = reply != NULL ? reply_exit_status(reply) : EXIT_FAILED;
	if (reply != NULL && reply_is_error(reply))
		error_set(&top->trouble, EIO, "%s", reply_text(reply, "error"));
	json_decref(reply);
	return answer;
}

static void
update(struct top *top)
{
	json_t *telemetry = fetch(top, "get_telemetry", "telemetry");

	if (telemetry == NULL)
		return;
	top_extend_trends(telemetry, top->telemetry);
	json_decref(top->telemetry);
	json_decref(top->bandwidth);
	top->telemetry = telemetry;
	top->bandwidth = fetch(top, "get_bandwidth_stats", "bandwidth_stats");
}

/* If SIGHUP is ignored, nothing else tells. */
static bool
terminal_is_gone(void)
{
	return poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, 0) > 0;
}

static void
watch(struct top *top)
{
	int64_t due_ns = clock_ns(CLOCK_MONOTONIC) + top->settings->interval_ns, left_ns;

	do {
		if (clock_ns(CLOCK_MONOTONIC) >= due_ns) {
			update(top);
			due_ns = clock_ns(CLOCK_MONOTONIC) + top->settings->interval_ns;
		}
		/* Old figures would pass for live ones, so they go when the daemon does. */
		screen_begin();
		if (top->status == EXIT_FINE) {
			top_show(top->telemetry, top->bandwidth);
		} else {
			screen_line(TONE_HEADING, "waiting for the daemon");
			screen_line(TONE_BAD, "%s", top->trouble.text);
		}
		screen_end();
		left_ns = MAX(due_ns - clock_ns(CLOCK_MONOTONIC), 0);
	} while (screen_wait(left_ns / NS_PER_MS + 1) && !terminal_is_gone());
}

static enum exit_status
run(void *values, UNUSED char **operands)
{
	struct top top = {.settings = values};
	enum exit_status status = EXIT_BAD_INPUT;

	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO)) {
		log_error("this needs a terminal; in a script use `sonde status --json`");
		return EXIT_BAD_INPUT;
	}
	update(&top);
	if (top.status == EXIT_BAD_INPUT) {
		log_error("%s", top.trouble.text);
	} else if (!screen_open()) {
		log_error("the terminal \"%s\" is unknown: try TERM=xterm", getenv("TERM") ?: "");
	} else {
		watch(&top);
		screen_close();
		status = EXIT_FINE;
	}
	json_decref(top.telemetry);
	json_decref(top.bandwidth);
	return status;
}

const struct command cmd_top = {
	.name = "top",
	.summary = "Watch this node's peers, load and faults live",
	.options = options,
	.values_bytes = sizeof(struct top_settings),
	.run = run,
};
