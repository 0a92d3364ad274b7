/* SPDX-License-Identifier: BSD-3-Clause */
#include <inttypes.h>

#include "align/align.h"
#include "base/log.h"
#include "render/table.h"
#include "sonde/command.h"
#include "sonde/trace_inputs.h"

struct align_flags {
	struct align_settings settings;
	bool json;
};

#define SETTING(flag, kind, field) FIELD_OF(flag, kind, struct align_flags, settings.field)

static const struct field options[] = {
	{TABLE_OF(trace_input_options, struct align_flags, settings)},
	{SETTING("output", TEXT, output), "OUT", "the merged trace; gzipped if it ends in .gz",
	 .letter = 'o'},
	{SETTING("per-rank", FLAG, per_rank), NULL,
	 "make OUT a folder with one corrected file for each trace"},
	{SETTING("check", FLAG, check), NULL,
	 "count collectives that end on one rank before they begin on another"},
	{FIELD_OF("json", FLAG, struct align_flags, json), NULL, "print the summary as JSON"},
	{0},
};

static const struct column host_columns[] = {
	{"NODE", "node", CELL_PLAIN},
	{"TRACES", "traces", CELL_PLAIN},
	{"EVENTS", "events", CELL_PLAIN},
	{"CORRECTION", "correction_start_ns", CELL_DURATION},
	{"AT THE END", "correction_end_ns", CELL_DURATION},
	{"WORST-CASE ERROR", "error_bound_ns", CELL_BOUND},
	{0},
};

static void
print_summary(const struct align_summary *summary, bool with_check)
{
	const struct collective_counts *check = &summary->check;
	int64_t stamping_ns = 0;

	table_print(stdout, host_columns, json_object_get(summary->json, "hosts"));
	printf("\n%s\n", ALIGN_CAVEAT);
	if (summary->join_uncertainty_ns > 0)
		printf("The timescale changed, so each bound includes %s for the join.\n",
		       cell_bound(summary->join_uncertainty_ns).text);
	/* The stamping is mentioned only where it makes up most of a host's bound. */
	for (size_t i = 0; i < summary->host_count; i++)
		if (summary->hosts[i].stamping_uncertainty_ns >
		    summary->hosts[i].error_bound_ns / 2)
			stamping_ns = MAX(stamping_ns, summary->hosts[i].stamping_uncertainty_ns);
	if (stamping_ns > 0)
		printf("A wall clock changed its rate or stepped, and it is not known how much of "
		       "that the profiler saw. The bounds include up to %s for this.\n",
		       cell_bound(stamping_ns).text);
	if (!with_check)
		return;

	if (check->compared == 0)
		printf("\nNothing was checked: no two traces share a collective that can be "
		       "matched.\n");
	else
		printf("\nOf %" PRId64 " collectives, those that end on one rank before they begin "
		       "on another: %" PRId64 " before, %" PRId64 " after.\n",
		       check->compared, check->before.count, check->after.count);
	if (check->after.count > 0)
		printf("The worst misses by %s.\n", cell_duration(check->after.worst_ns).text);
	if (check->matched_by_order > 0)
		printf("Matched by their order, having no Seq: %" PRId64 ".\n",
		       check->matched_by_order);
	lines_print(stdout, "note: ", check->unmatched);
}

static enum exit_status
run(void *values, char **operands)
{
	const struct align_flags *flags = values;
	struct meter meter;
	struct align_summary summary;
	struct error err;
	int rc = 0;

	if (!operands[0])
		rc = error_set(&err, EINVAL,
			       "name the traces: sonde align --journal PATH -o OUT TRACE...");
	else if (!flags->settings.output && !flags->settings.check)
		rc = error_set(&err, EINVAL,
			       "name the output with -o, or pass --check to only count");
	if (rc < 0)
		return log_failure(rc, &err);

	meter_start(&meter);
	rc = align_traces(&flags->settings, operands, &meter.progress, &summary, &err);
	meter_end(&meter);
	if (rc < 0)
		return log_failure(rc, &err);

	for (size_t i = 0; i < summary.host_count; i++) {
		const struct host_summary *host = &summary.hosts[i];

		if (host->events_in_backward_step > 0)
			log_warning("the wall clock of %s stepped back: %" PRId64
				    " events lie in times that it read twice, cannot be placed, "
				    "and are outside the bound",
				    host->node, host->events_in_backward_step);
		if (host->events_in_forward_step > 0)
			log_warning("the wall clock of %s stepped forward: %" PRId64
				    " events lie between the readings on either side, and are "
				    "outside the bound",
				    host->node, host->events_in_forward_step);
	}
	if (flags->json) {
		json_auto_t *reply = align_summary_reply(&summary, flags->settings.check);

		reply_print_json(stdout, reply);
	} else {
		print_summary(&summary, flags->settings.check);
	}
	align_summary_clear(&summary);
	return EXIT_FINE;
}

const struct command cmd_align = {
	.name = "align",
	.summary = "Put profiler traces from many hosts on one timeline",
	.operands = "TRACE...",
	.options = options,
	.values_bytes = sizeof(struct align_flags),
	.run = run,
};
