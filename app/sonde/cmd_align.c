/* SPDX-License-Identifier: BSD-3-Clause */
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

static const struct field options[] = {
	{TABLE_OF(align_options, struct align_flags, settings)},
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

/* The work ends in good order, so that no draft is left behind. */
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

static json_int_t
count_of(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static void
warn_of_steps(const json_t *host)
{
	const char *node = json_string_value(json_object_get(host, "node"));

	if (count_of(host, "ambiguous_events") > 0)
		log_warning("the wall clock of %s stepped back: %lld events lie in times that it "
			    "read twice, "
			    "cannot be placed, and are outside the bound",
			    node, count_of(host, "ambiguous_events"));
	if (count_of(host, "events_in_forward_step") > 0)
		log_warning("the wall clock of %s stepped forward: %lld events lie between the "
			    "readings on "
			    "either side, and are outside the bound",
			    node, count_of(host, "events_in_forward_step"));
}

static void
print_check(const json_t *check)
{
	if (count_of(check, "collectives") == 0)
		printf("\nNothing was checked: no two traces share a numbered collective.\n");
	else
		printf("\nOf %lld collectives, those that end on one rank before they begin on "
		       "another: "
		       "%lld before, %lld after.\n",
		       count_of(check, "collectives"), count_of(check, "impossible_before"),
		       count_of(check, "impossible_after"));
	if (count_of(check, "impossible_after") > 0)
		printf("The worst misses by %s.\n",
		       cell_duration(count_of(check, "worst_after_ns")).text);
	if (count_of(check, "unnumbered_events") > 0)
		printf("%lld events of collectives have no Seq to match them by; a later PyTorch "
		       "writes it.\n",
		       count_of(check, "unnumbered_events"));
}

/* It is worth a word where it is most of a host's bound. */
static void
print_stamping_uncertainty(const json_t *hosts)
{
	json_int_t most_ns = 0;
	const json_t *host;
	size_t i;

	json_array_foreach(hosts, i, host)
		if (count_of(host, "stamping_doubt_ns") > count_of(host, "error_bound_ns") / 2)
			most_ns = MAX(most_ns, count_of(host, "stamping_doubt_ns"));
	if (most_ns > 0)
		printf("A wall clock changed its rate or stepped, and it is not known how much of "
		       "that the profiler saw. The bounds include up to %s for this.\n",
		       cell_bound(most_ns).text);
}

static void
print_summary(const json_t *reply)
{
	table_print(stdout, host_columns, json_object_get(reply, "hosts"));
	printf("\n%s\n", json_string_value(json_object_get(reply, "caveat")));
	if (count_of(reply, "join_doubt_ns") > 0)
		printf("The timescale changed, so each bound includes %s for the join.\n",
		       cell_bound(count_of(reply, "join_doubt_ns")).text);
	print_stamping_uncertainty(json_object_get(reply, "hosts"));
	if (json_object_get(reply, "check"))
		print_check(json_object_get(reply, "check"));
}

static enum exit_status
run(void *values, char **operands)
{
	const struct align_flags *flags = values;
	struct meter meter = {.progress.report = show_progress, .due_ns = TIME_NEVER};
	json_t *reply = NULL, *host;
	struct error err;
	size_t i;
	int rc;

	if (isatty(STDERR_FILENO))
		meter.due_ns = clock_ns(CLOCK_MONOTONIC) + PROGRESS_PERIOD_NS;
	signal(SIGINT, note_signal);
	signal(SIGTERM, note_signal);
	signal(SIGXFSZ, SIG_IGN);
	rc = align_traces(&flags->settings, operands, &meter.progress, &reply, &err);
	if (meter.shown)
		fputs("\033[K", stderr);
	if (rc < 0)
		return log_failure(rc, &err);

	json_array_foreach(json_object_get(reply, "hosts"), i, host)
		warn_of_steps(host);
	if (flags->json)
		reply_print_json(stdout, reply);
	else
		print_summary(reply);
	json_decref(reply);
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
