/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonde/trace_inputs.h"

#include <signal.h>
#include <unistd.h>

#include "base/nanotime.h"

#define PROGRESS_PERIOD_NS (500 * NS_PER_MS)
#define SETTING(flag, kind, field) FIELD_OF(flag, kind, struct align_settings, field)

const struct field trace_input_options[] = {
	{SETTING("journal", LIST, journals), "PATH",
	 "a journal file or folder; repeat it for more"},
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
	{0},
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

void
meter_start(struct meter *meter)
{
	*meter = (struct meter){.progress.report = show_progress, .due_ns = TIME_NEVER};
	if (isatty(STDERR_FILENO))
		meter->due_ns = clock_ns(CLOCK_MONOTONIC) + PROGRESS_PERIOD_NS;
	signal(SIGINT, note_signal);
	signal(SIGTERM, note_signal);
	signal(SIGXFSZ, SIG_IGN);
}

void
meter_end(const struct meter *meter)
{
	if (meter->shown)
		fputs("\033[K", stderr);
	signal(SIGINT, SIG_DFL);
	signal(SIGTERM, SIG_DFL);
}
