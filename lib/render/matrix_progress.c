/* SPDX-License-Identifier: BSD-3-Clause */
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/phrase.h"
#include "render/matrix_view.h"
#include "render/table.h"

#define LINE_PERIOD_NS 2e9
/* In a larger fleet, only hosts in error get a line, and only so many at once. */
#define HOST_LINES_MAX 64

static size_t
count_hosts(const json_t *status, const char *state)
{
	const json_t *host;
	size_t i, count = 0;

	json_array_foreach(json_object_get(status, "hosts"), i, host)
		count += text_is(host, "state", state);
	return count;
}

static void
print_summary(FILE *out, const json_t *status)
{
	const json_t *load = json_object_get(status, "bandwidth");

	fprintf(out, "%.0f of %.0f pairs", number_of(status, "pairs_done"),
		number_of(status, "pairs"));
	if (load != NULL && !text_is(load, "stage", "waiting"))
		fprintf(out, " and %.0f of %.0f transfers", number_of(load, "transfers_done"),
			number_of(load, "transfers_done") + number_of(load, "transfers_left"));
	fprintf(out, " in %.1f s; hosts: %zu running, %zu completed, %zu in error\n",
		number_of(status, "elapsed_ns") / 1e9, count_hosts(status, "RUNNING"),
		count_hosts(status, "COMPLETED"), count_hosts(status, "ERROR"));
}

static void
print_host(FILE *out, const json_t *host)
{
	line_print(out, "%-20s  %-9s  %6.0f/%.0f%s%s", text_of(host, "node"),
		   text_of(host, "state"), number_of(host, "pairs_done"), number_of(host, "pairs"),
		   text_is(host, "error", "") ? "" : "  ", text_of(host, "error"));
}

/* Hosts in error come first, since a long list is cut to the window. Lines do not wrap. */
static void
redraw(struct matrix_progress *progress, const json_t *status)
{
	static const char *const order[] = {"ERROR", "RUNNING", "STOPPED", "COMPLETED"};
	struct winsize window = {0};
	size_t rows = 0, most_rows, i;
	const json_t *host;

	ioctl(fileno(progress->out), TIOCGWINSZ, &window);
	most_rows = window.ws_row > 3 ? window.ws_row - 3 : 21;
	if (progress->lines_drawn > 0)
		fprintf(progress->out, "\r\033[%zuA\033[J", progress->lines_drawn);
	fprintf(progress->out, "\033[?7l%-20s  %-9s  %s\n", "NODE", "STATE", "PAIRS DONE");
	for (size_t state = 0; state < ARRAY_SIZE(order); state++)
		json_array_foreach(json_object_get(status, "hosts"), i, host)
			if (rows < most_rows && text_is(host, "state", order[state])) {
				print_host(progress->out, host);
				rows++;
			}
	print_summary(progress->out, status);
	fputs("\033[?7h", progress->out);
	progress->lines_drawn = rows + 2;
}

static void
print_changes(struct matrix_progress *progress, json_t *status)
{
	const json_t *before = json_object_get(progress->shown, "hosts");
	const json_t *hosts = json_object_get(status, "hosts"), *host;
	bool due = number_of(status, "elapsed_ns") - number_of(progress->shown, "elapsed_ns") >=
		   LINE_PERIOD_NS;
	bool few = json_array_size(hosts) <= HOST_LINES_MAX;
	size_t i, lines = 0;

	json_array_foreach(hosts, i, host) {
		if (text_is(json_array_get(before, i), "state", text_of(host, "state")))
			continue;
		if ((few || text_is(host, "state", "ERROR")) && lines++ < HOST_LINES_MAX)
			print_host(progress->out, host);
		due = true;
	}
	if (!due)
		return;
	print_summary(progress->out, status);
	json_decref(progress->shown);
	progress->shown = json_incref(status);
}

void
matrix_progress_show(struct matrix_progress *progress, json_t *status)
{
	if (isatty(fileno(progress->out)))
		redraw(progress, status);
	else
		print_changes(progress, status);
	fflush(progress->out);
}
