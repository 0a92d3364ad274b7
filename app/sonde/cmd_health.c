/* SPDX-License-Identifier: BSD-3-Clause */
/* A plugin of node-problem-detector: one short line on standard output, and the verdict as status.
 */
#include <glib.h>

#include "base/log.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/reply.h"
#include "sonde/ask.h"
#include "sonde/command.h"

/* Within what node-problem-detector keeps, and waits for, by default. */
#define LINE_BYTES 80
#define TIMEOUT_NS (3 * NS_PER_S)

#define EXIT_UNKNOWN EXIT_BAD_INPUT

struct health_settings {
	struct ask_settings ask;
	int64_t lasting_ns;
};

static const struct field options[] = {
	{TABLE_OF(ask_dir_options, struct health_settings, ask)},
	{FIELD_OF("lasting", DURATION, struct health_settings, lasting_ns), "D",
	 "a port that has been unhealthy for less than this counts as unknown",
	 .most = 86400 * NS_PER_S},
	{0},
};

static enum exit_status
judge_port(const json_t *port, int64_t lasting_ns)
{
	if (text_is(port, "health", "healthy"))
		return EXIT_FINE;
	return text_is(port, "health", "unknown") ||
			       number_of(port, "unhealthy_for_ns") < (double)lasting_ns
		       ? EXIT_UNKNOWN
		       : EXIT_FAILED;
}

static enum exit_status
judge(const json_t *ports, int64_t lasting_ns, GString *line)
{
	size_t counts[EXIT_UNKNOWN + 1] = {0}, i;
	const json_t *firsts[EXIT_UNKNOWN + 1] = {NULL}, *port;
	enum exit_status status;

	json_array_foreach(ports, i, port) {
		status = judge_port(port, lasting_ns);
		if (counts[status]++ == 0)
			firsts[status] = port;
	}
	if (i == 0) {
		g_string_assign(line, "the daemon has no port yet");
		return EXIT_UNKNOWN;
	}
	if (counts[EXIT_FINE] == i) {
		g_string_printf(line, "%zu of %zu ports healthy", i, i);
		return EXIT_FINE;
	}
	status = counts[EXIT_FAILED] > 0 ? EXIT_FAILED : EXIT_UNKNOWN;
	port = firsts[status];
	g_string_printf(line, "%s %s", text_of(port, "port"), text_of(port, "health"));
	if (status == EXIT_UNKNOWN && !text_is(port, "health", "unknown"))
		g_string_append(line, " only lately");
	if (counts[status] > 1)
		g_string_append_printf(line, " (and %zu more)", counts[status] - 1);
	if (text_of(port, "health_reason")[0] != '\0')
		g_string_append_printf(line, ": %s", text_of(port, "health_reason"));
	return status;
}

static enum exit_status
run(void *values, UNUSED char **operands)
{
	const struct health_settings *settings = values;
	g_autoptr(GString) line = g_string_new(NULL);
	enum exit_status status = EXIT_UNKNOWN;
	struct error err;
	json_auto_t *reply = ask_once(settings->ask.dir, json_pack("{ss}", "type", "get_telemetry"),
				      TIMEOUT_NS, &err);
	const char *end, *mark;

	if (reply == NULL || reply_is_error(reply))
		g_string_assign(line, reply == NULL ? err.text : text_of(reply, "error"));
	else
		status = judge(json_object_get(json_object_get(reply, "telemetry"), "ports"),
			       settings->lasting_ns, line);
	log_defuse(line->str);
	/* A figure that was cut short would pass for another. */
	mark = strlen(line->str) > LINE_BYTES ? "..." : "";
	g_utf8_validate(line->str, (gssize)MIN(strlen(line->str), LINE_BYTES - strlen(mark)), &end);
	printf("%.*s%s\n", (int)(end - line->str), line->str, mark);
	return status;
}

const struct command cmd_health = {
	.name = "health",
	.summary = "Exit with 0, 1 or 2 if this host's ports are healthy, unhealthy or unknown",
	.options = options,
	.values_bytes = sizeof(struct health_settings),
	.run = run,
};
