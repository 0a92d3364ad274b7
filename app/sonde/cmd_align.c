/* SPDX-License-Identifier: BSD-3-Clause */
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "align/align.h"
#include "base/log.h"
#include "base/nanotime.h"
#include "render/table.h"
#include "sonde/command.h"

#define PROGRESS_PERIOD_NS (500 * NS_PER_MS)

struct align_flags {
	struct align_settings settings;
	bool json;
};

#define SETTING(flag, kind, field) FIELD_OF(flag, kind, struct align_flags, settings.field)

static const struct field options[] = {
	{SETTING("journal", LIST, journals), "PATH",
	 "a journal file or folder; repeat it for more"},
	{SETTING("output", TEXT, output), "OUT", "the merged trace; gzipped if it ends in .gz",
	 .letter = 'o'},
	{SETTING("per-rank", FLAG, per_rank), NULL,
	 "make OUT a folder with one corrected file for each trace"},
	{SETTING("check", FLAG, check), NULL,
	 "count collectives that end on one rank before they begin on another"},
	{SETTING("host", LIST, hosts), "TRACE=NODE",
	 "the node of a trace, or of a folder of them; repeat it for more"},
	{SETTING("rank-hosts", NAMES, rank_hosts), "LIST",
	 "the job's nodes in order of rank, as a hostlist"},
	{SETTING("ranks-per-host", INTEGER, ranks_per_host), "N",
	 "ranks on each node of --rank-hosts", "1", 1, 65536},
	{SETTING("allow-outside", FLAG, allow_outside), NULL,
	 "take times that the journal does not cover, with no bound"},
	{SETTING("allow-unknown-host", FLAG, allow_unknown_host), NULL,
	 "take traces of unknown nodes, uncorrected"},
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

struct meter {
	struct progress progress;
	int64_t due_ns; /* TIME_NEVER unless on a terminal */
	bool shown;
};

/* A signal only sets this, and the work stops at its next report and removes its drafts. */
static volatile sig_atomic_t ending_signal;

static void
note_signal(int number)
{
	ending_signal = number;
}

static int
show_progress(struct progress *progress, struct error *err)
{
	struct meter *meter = CONTAINER_OF(progress, struct meter, progress);
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (now_ns >= meter->due_ns) {
		fprintf(stderr, "aligning: %3.0f%%\r",
			100.0 * progress->done_bytes / MAX(progress->total_bytes, 1));
		meter->due_ns = now_ns + PROGRESS_PERIOD_NS;
		meter->shown = true;
	}
	return ending_signal ? error_set(err, EINTR, "interrupted; nothing was written") : 0;
}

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
		printf("\nNothing was checked: no two traces share a numbered collective.\n");
	else
		printf("\nOf %" PRId64 " collectives, those that end on one rank before they begin "
		       "on another: %" PRId64 " before, %" PRId64 " after.\n",
		       check->compared, check->before.count, check->after.count);
	if (check->after.count > 0)
		printf("The worst misses by %s.\n", cell_duration(check->after.worst_ns).text);
	if (check->unnumbered_events > 0)
		printf("%" PRId64 " events of collectives have no Seq to match them by; a later "
		       "PyTorch writes it.\n",
		       check->unnumbered_events);
}

static enum exit_status
run(void *values, char **operands)
{
	const struct align_flags *flags = values;
	struct meter meter = {.progress.report = show_progress, .due_ns = TIME_NEVER};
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

	if (isatty(STDERR_FILENO))
		meter.due_ns = clock_ns(CLOCK_MONOTONIC) + PROGRESS_PERIOD_NS;
	signal(SIGINT, note_signal);
	signal(SIGTERM, note_signal);
	signal(SIGXFSZ, SIG_IGN);
	rc = align_traces(&flags->settings, operands, &meter.progress, &summary, &err);
	if (meter.shown)
		fputs("\033[K", stderr);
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
