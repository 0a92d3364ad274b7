/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/stragglers.h"
#include "base/log.h"
#include "base/nanotime.h"
#include "fabric/fabric_file.h"
#include "render/stragglers_view.h"
#include "render/table.h"
#include "sonde/command.h"
#include "sonde/trace_inputs.h"

struct stragglers_flags {
	struct straggler_settings settings;
	const char *fabric;
	bool json;
};

#define FLAG(flag, kind, field) FIELD_OF(flag, kind, struct stragglers_flags, field)

static const struct field options[] = {
	{TABLE_OF(trace_input_options, struct stragglers_flags, settings.traces)},
	{FLAG("fabric", TEXT, fabric), "FILE",
	 "switches' names, a saved map, or ibnetdiscover's output"},
	{FLAG("threshold", DURATION, settings.limits.threshold_ns), "D",
	 "median round trip above which an edge is slow", .least = 1, .most = NS_PER_S},
	{FLAG("max-loss", REAL, settings.limits.max_loss), "RATIO",
	 "share of packets above which an edge is lossy", G_STRINGIFY(MAX_LOSS_DEFAULT), .most = 1},
	{FLAG("json", FLAG, json), NULL, "print the answer as JSON, with every collective"},
	{0},
};

/* The collectives are written one by one, into the summary's object. */
static void
print_json(const struct stragglers *found)
{
	g_autofree char *summary = json_dumps(stragglers_summary(found), JSON_COMPACT);
	json_t *collective;

	summary[strlen(summary) - 1] = '\0';
	json_text_print(stdout, summary);
	fputs(",\"collectives\":[", stdout);
	for (size_t i = 0; (collective = stragglers_collective(found, i)); i++) {
		g_autofree char *text = json_dumps(collective, JSON_COMPACT);

		fputs(i > 0 ? "," : "", stdout);
		json_text_print(stdout, text);
		json_decref(collective);
	}
	puts("]}");
}

static void
print_text(const struct stragglers *found)
{
	json_auto_t *costliest = json_array();
	json_t *collective;

	for (size_t i = 0; (collective = stragglers_collective(found, i)); i++)
		stragglers_keep_costliest(costliest, collective);
	stragglers_print(stdout, stragglers_summary(found), costliest);
}

static enum exit_status
run(void *values, char **operands)
{
	struct stragglers_flags *flags = values;
	struct fabric_file *fabric = NULL;
	struct stragglers *found;
	struct meter meter;
	struct error err;
	int rc;

	if (!operands[0]) {
		log_error("name the traces: sonde stragglers --journal PATH TRACE...");
		return EXIT_BAD_INPUT;
	}
	if (flags->fabric && (rc = fabric_file_read(flags->fabric, &fabric, &err)) < 0)
		return log_failure(rc, &err);
	flags->settings.fabric = fabric;
	meter_start(&meter);
	rc = stragglers_find(&flags->settings, operands, &meter.progress, &found, &err);
	meter_end(&meter);
	if (rc == 0) {
		(flags->json ? print_json : print_text)(found);
		stragglers_free(found);
	}
	fabric_file_unref(fabric);
	return rc < 0 ? log_failure(rc, &err) : EXIT_FINE;
}

const struct command cmd_stragglers = {
	.name = "stragglers",
	.summary = "Say from a job's traces whether a rank or the network held it up",
	.operands = "TRACE...",
	.options = options,
	.values_bytes = sizeof(struct stragglers_flags),
	.run = run,
};
