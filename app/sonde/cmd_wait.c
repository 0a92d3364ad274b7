/* SPDX-License-Identifier: BSD-3-Clause */
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/nanotime.h"
#include "base/reply.h"
#include "render/status_view.h"
#include "render/table.h"
#include "sonde/ask.h"
#include "sonde/command.h"

#define POLL_US 20000

struct wait_settings {
	struct ask_settings ask;
	int64_t timeout_ns, within_ns;
};

static const struct field options[] = {
	{TABLE_OF(ask_options, struct wait_settings, ask)},
	{FIELD_OF("timeout", DURATION, struct wait_settings, timeout_ns), "D",
	 "give up after this long; 0: never", "60s", 0, 86400 * NS_PER_S},
	{FIELD_OF("within", DURATION, struct wait_settings, within_ns), "D",
	 "also wait until the interval's half-width is at most this", .most = NS_PER_S},
	{0},
};

static bool
good_enough(const json_t *reply, const struct wait_settings *settings, struct error *err)
{
	int64_t half_ns =
		(reply_integer(reply, "latest_ns") - reply_integer(reply, "earliest_ns")) / 2;

	if (reply_is_error(reply))
		error_set(err, EAGAIN, "%s", reply_text(reply, "error"));
	else if (strcmp(reply_text(reply, "state"), "in_sync") != 0)
		error_set(err, EAGAIN, "the state is %s; %s", reply_text(reply, "state"),
			  json_string_value(reply_field(reply, "explanation"))
				  ?: "`sonde status` says more");
	else if (settings->within_ns > 0 && half_ns > settings->within_ns)
		error_set(err, EAGAIN, "the interval's half-width is %s, which is over --within",
			  cell_bound(half_ns).text);
	else
		return true;
	return false;
}

static enum exit_status
run(void *values, UNUSED char **operands)
{
	const struct wait_settings *settings = values;
	int64_t end_ns = clock_ns(CLOCK_MONOTONIC) + settings->timeout_ns;
	const char *lack;
	struct error err;

	/* The daemon may not have started yet, so each try connects anew. */
	do {
		json_t *reply = ask_once(settings->ask.dir, json_pack("{ss}", "type", "now"),
					 NS_PER_S, &err);
		bool done = reply != NULL && good_enough(reply, settings, &err);

		lack = strcmp(reply_text(reply, "state"), "in_sync") == 0 ? "not close enough"
									  : "not in sync";
		if (done && settings->ask.json)
			reply_print_json(stdout, reply);
		else if (done)
			time_print(stdout, reply);
		json_decref(reply);
		if (done)
			return EXIT_FINE;
		usleep(POLL_US);
	} while (settings->timeout_ns == 0 || clock_ns(CLOCK_MONOTONIC) < end_ns);
	log_error("%s after %s: %s", lack, duration_text(settings->timeout_ns).text, err.text);
	return EXIT_FAILED;
}

const struct command cmd_wait = {
	.name = "wait",
	.summary = "Return once this node is in sync",
	.options = options,
	.values_bytes = sizeof(struct wait_settings),
	.run = run,
};
