/* SPDX-License-Identifier: BSD-3-Clause */
#include <glib.h>

#include "base/draft_file.h"
#include "base/log.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "render/table.h"
#include "sonde/card_trial.h"
#include "sonde/command.h"

struct card_options {
	int64_t duration_ns;
	int stamps;
	const char *output;
	bool json;
};

#define FIELD(flag, kind, field) FIELD_OF(flag, kind, struct card_options, field)

static const struct field options[] = {
	{FIELD("duration", DURATION, duration_ns), "D", "how long to run after the first estimate",
	 "60s", 3 * NS_PER_S, 600 * NS_PER_S},
	{FIELD("stamps", CHOICE, stamps), NULL, "the least source of stamps that passes", "nic",
	 .choices = stamp_source_names + STAMP_USER},
	{FIELD("output", TEXT, output), "FILE", "the report [sonde-card-DATE-TIME.json]",
	 .letter = 'o'},
	{FIELD("json", FLAG, json), NULL, "print JSON, not a table"},
	{0},
};

static int
read_operands(char **operands, struct card_trial_settings *settings, struct error *err)
{
	struct port_spec *specs = settings->specs;

	if (g_strv_length(operands) < CARD_ENDS ||
	    (operands[CARD_ENDS] != NULL && operands[CARD_ENDS][0] != '-'))
		return error_set(err, EINVAL,
				 "name two ports that are cabled together, as in: sonde check-card "
				 "udp:eth1 udp:eth2; `sonde doctor` lists this host's");
	for (int i = 0; i < CARD_ENDS; i++) {
		json_auto_t *written = phrase("%s", operands[i]);
		int rc = port_spec_parse(written, &PORT_OPTIONS_UNSET, &specs[i], err);

		if (rc < 0)
			return rc;
		if (strcmp(specs[i].name, "auto") == 0 || (specs[i].transport != TRANSPORT_DPDK &&
							   strpbrk(specs[i].device, "*?[") != NULL))
			return error_set(err, EINVAL, "%s may stand for several ports: name one",
					 operands[i]);
		settings->ports[i] = operands[i];
	}
	if (specs[0].transport == specs[1].transport &&
	    strcmp(specs[0].device, specs[1].device) == 0)
		return error_set(err, EINVAL,
				 "%s is named twice: name the ports at both ends of the cable",
				 specs[0].name);
	settings->daemon_options = operands + CARD_ENDS;
	return 0;
}

static char *
name_by_time(void)
{
	g_autoptr(GDateTime) now = g_date_time_new_now_local();

	return g_date_time_format(now, "sonde-card-%Y%m%d-%H%M%S.json");
}

/* The log says why a daemon failed, and the port's note why it did not take better stamps. */
static void
print_causes(const json_t *node)
{
	const json_t *port = json_array_get(reply_field(node, "telemetry.ports"), 0);

	if (port == NULL || text_of(node, "failure")[0] != '\0') {
		line_print(stdout, "The log of %s:", text_of(node, "port"));
		lines_print(stdout, "  ", json_object_get(node, "log"));
		putchar('\n');
	} else if (text_is(port, "state", "up") && text_of(port, "note")[0] != '\0') {
		line_print(stdout, "%s: %s", text_of(port, "port"), text_of(port, "note"));
		putchar('\n');
	}
}

static void
print_result(const json_t *report)
{
	static const struct column columns[] = {{"CHECK", "check", CELL_PLAIN},
						{"OK", "ok", CELL_PLAIN},
						{"FOUND", "found", CELL_PLAIN},
						{0}};
	json_t *node;
	size_t i;

	table_print(stdout, columns, json_object_get(report, "checks"));
	putchar('\n');
	if (!flag_of(report, "passed"))
		json_array_foreach(json_object_get(report, "nodes"), i, node)
			print_causes(node);
}

static enum exit_status
run(void *values, char **operands)
{
	const struct card_options *chosen = values;
	struct card_trial_settings settings = {.duration_ns = chosen->duration_ns,
					       .least = STAMP_USER + chosen->stamps};
	g_autofree char *path = chosen->output != NULL ? g_strdup(chosen->output) : name_by_time();
	json_auto_t *report = NULL;
	struct draft_file draft;
	struct error err;
	bool passed;
	int rc = read_operands(operands, &settings, &err);

	if (rc < 0 || (rc = draft_file_open(path, &draft, &err)) < 0)
		return log_failure(rc, &err);
	log_info("probing between %s and %s for %s", card_trial_port_name(&settings, 0),
		 card_trial_port_name(&settings, 1), duration_text(settings.duration_ns).text);
	report = card_trial_run(&settings);
	passed = flag_of(report, "passed");
	json_dumpf(report, draft.stream, JSON_INDENT(1) | JSON_REAL_PRECISION(15));
	fputc('\n', draft.stream);
	rc = draft_file_commit(&draft, &err);

	if (strcmp(path, "-") == 0) {
		/* The report is the output. */
	} else if (chosen->json) {
		json_auto_t *reply = OBJECT({"passed", json_boolean(passed)},
					    {"checks", field_of(report, "checks")},
					    {"report", text_or_null(rc == 0 ? path : NULL)});

		reply_print_json(stdout, reply);
	} else {
		print_result(report);
		if (rc == 0)
			line_print(stdout,
				   "The check %s. Attach %s to your report; it holds no key.",
				   passed ? "passed" : "failed", path);
	}
	if (rc < 0)
		return log_failure(rc, &err);
	return passed ? EXIT_FINE : EXIT_FAILED;
}

const struct command cmd_check_card = {
	.name = "check-card",
	.summary = "Check a card's stamps on two ports of this host, and write a report",
	.operands = "PORT PORT [-- SONDED_OPTION...]",
	.options = options,
	.values_bytes = sizeof(struct card_options),
	.run = run,
};
