/* SPDX-License-Identifier: BSD-3-Clause */
#include <glib.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/folders.h"
#include "base/log.h"
#include "base/nanotime.h"
#include "client/sonde.h"
#include "render/table.h"
#include "sonde/ask.h"
#include "sonde/command.h"

struct at_settings {
	struct ask_settings ask;
	int64_t max_late_ns;
};

static const struct field options[] = {
	{TABLE_OF(ask_dir_options, struct at_settings, ask)},
	{FIELD_OF("max-late", DURATION, struct at_settings, max_late_ns), "D",
	 "start nothing if it is later than this by then", "100ms", 0, 86400 * NS_PER_S},
	{0},
};

/* Unlike in a span of the journal, a duration counts forward. */
static bool
parse_instant(const char *text, int64_t now_ns, int64_t *cluster_ns)
{
	struct error err;

	if (text[0] == '-' || unix_time_parse(text, now_ns, cluster_ns, &err) < 0)
		return false;
	if (unix_time_is_relative(text))
		*cluster_ns = now_ns + (now_ns - *cluster_ns);
	else if (text[0] == '+')
		return false;
	return true;
}

static enum exit_status
run(void *values, char **operands)
{
	const struct at_settings *settings = values;
	const char *dir = folder_choose(settings->ask.dir, RUN_DIR_DEFAULT);
	g_autofree char *program = NULL;
	struct sonde_wake wake = {0};
	struct sonde *sonde;
	int64_t cluster_ns;
	char late[24];
	int rc;

	if (operands[0] == NULL || operands[1] == NULL) {
		log_error("give a time and a command, as in: sonde at +5s -- ./experiment");
		return EXIT_BAD_INPUT;
	}
	if (!parse_instant(operands[0], 0, &cluster_ns)) {
		log_error("\"%.40s\" is not an instant: write cluster time in seconds or "
			  "nanoseconds, "
			  "as `sonde now` gives it, or +5s for a time from now",
			  operands[0]);
		return EXIT_BAD_INPUT;
	}
	program = g_find_program_in_path(operands[1]);
	if (program == NULL) {
		log_error("cannot find a program \"%.200s\"; check its path, and that it is "
			  "executable",
			  operands[1]);
		return EXIT_BAD_INPUT;
	}

	rc = sonde_open(dir, &sonde);
	if (rc == 0)
		rc = sonde_now(sonde, &wake.time);
	if (rc == 0) {
		parse_instant(operands[0], wake.time.cluster_ns, &cluster_ns);
		if (cluster_ns - wake.time.cluster_ns > 3600 * NS_PER_S)
			log_info("waiting for %.1f hours",
				 (cluster_ns - wake.time.cluster_ns) / 3600e9);
		rc = sonde_wait_until(sonde, cluster_ns, &wake);
	}
	if (rc < 0) {
		log_error("%s was not started: %s: %s", operands[1], dir, sonde_strerror(rc));
	} else if (wake.late_ns > settings->max_late_ns) {
		log_error("%s was not started: that instant of cluster time was %s ago; choose a "
			  "later "
			  "one from `sonde now`, or raise --max-late",
			  operands[1], cell_duration(wake.late_ns).text);
	} else {
		snprintf(late, sizeof(late), "%" PRId64, wake.late_ns);
		setenv("SONDE_LATE_NS", late, 1);
		log_info("starting %s, %s late by a clock that is right within %s", operands[1],
			 cell_duration(wake.late_ns).text,
			 cell_bound(MAX(wake.time.latest_ns - wake.time.cluster_ns,
					wake.time.cluster_ns - wake.time.earliest_ns))
				 .text);
		execvp(program, operands + 1);
		log_error("cannot start %s: %s", program, strerror(errno));
	}
	sonde_close(sonde);
	return EXIT_FAILED;
}

const struct command cmd_at = {
	.name = "at",
	.summary = "Start a command at an instant of cluster time",
	.operands = "TIME -- COMMAND [ARGUMENT]...",
	.options = options,
	.values_bytes = sizeof(struct at_settings),
	.run = run,
};
