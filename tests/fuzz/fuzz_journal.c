/* SPDX-License-Identifier: BSD-3-Clause */
/* A journal or a saved matrix, through everything that reads one. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "align/clock_history.h"
#include "align/export_xla.h"
#include "align/time_map.h"
#include "base/nanotime.h"
#include "diagnose/saved_diagnosis.h"
#include "fuzz.h"
#include "journal/journal_page.h"
#include "journal/record_skim.h"
#include "matrix/saved_matrix.h"
#include "number_mutator.h"
#include "report/report.h"

#define STEPS_ALONG_A_MAP 16

static bool
fine_or_refused(int rc)
{
	require(rc == 0 || rc == -EINVAL);
	return rc == 0;
}

static void
compare_parsers(const char *line)
{
	static struct journal_entry skimmed, parsed;
	struct error err;
	json_t *record;

	memset(&skimmed, 0, sizeof(skimmed));
	memset(&parsed, 0, sizeof(parsed));
	if (!record_skim(line, strlen(line), true, &skimmed))
		return;
	record = json_loads(line, 0, NULL);
	require(journal_entry_from_json(record, &parsed, &err) == 0);
	/* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-*): both began as zeroes */
	require(memcmp(&skimmed, &parsed, sizeof(parsed)) == 0);
	json_decref(record);
}

/* The caller frees it. */
static char *
all_pages(size_t limit_bytes, const char *node)
{
	struct journal_page page = {0};
	char cursor[JOURNAL_CURSOR_SIZE] = "", *text;
	struct journal_query query = {fuzz_folder(), 3 * NS_PER_S, 5 * NS_PER_S, NULL,
				      node,          cursor,       limit_bytes};
	struct error err;
	size_t bytes;
	FILE *out = open_memstream(&text, &bytes);

	while (!page.done) {
		require(journal_read_page(&query, &page, &err) == 0);
		require(page.bytes == 0 || page.lines[page.bytes - 1] == '\n');
		fwrite(page.lines, 1, page.bytes, out);
		memcpy(cursor, page.cursor, sizeof(cursor));
		journal_page_clear(&page);
	}
	fclose(out);
	return text;
}

static void
read_pages(const char *node)
{
	char *at_once = all_pages(SIZE_MAX, node), *bit_by_bit = all_pages(2000, node);

	require(strcmp(at_once, bit_by_bit) == 0);
	free(at_once);
	free(bit_by_bit);
}

static void
draw_and_diagnose(const char *const *paths)
{
	struct report *report = report_create();
	FILE *page = fopen("/dev/null", "we");
	json_t *reply = NULL;
	struct error err;

	if (fine_or_refused(report_read_journal(report, paths, &err)))
		fine_or_refused(report_write(report, "", page, &err));
	if (fine_or_refused(diagnose_files(paths, (struct health_limits){.max_loss = -1},
					   SELECT_ALL, NULL, diagnose_matrix, &reply, &err)))
		require(json_is_array(json_object_get(reply, "faults")));
	json_decref(reply);
	report_destroy(report);
	fclose(page);
}

static void
require_rising_map(const struct node_history *node, int64_t a_ns, int64_t b_ns)
{
	int64_t first_ns = time_kept_in_range(MIN(a_ns, b_ns));
	int64_t last_ns = time_kept_in_range(MAX(a_ns, b_ns));
	int64_t before_ns = INT64_MIN;
	struct time_coverage coverage;
	struct time_map map;

	time_map_build(node, first_ns, last_ns, &map, &coverage);
	require(coverage.uncertainty_ns >= 0);
	for (int i = 0; i <= STEPS_ALONG_A_MAP; i++) {
		int64_t wall_ns = first_ns + (last_ns - first_ns) / STEPS_ALONG_A_MAP * i;
		int64_t cluster_ns = time_map_apply(&map, wall_ns, &(enum way){0});

		require(cluster_ns >= before_ns);
		before_ns = cluster_ns;
	}
	time_map_clear(&map);
}

static void
map_and_export(const char *const *paths)
{
	const struct xla_settings settings = {"a,b", NULL, 600 * NS_PER_S};
	struct output_set *outputs = output_set_create();
	struct clock_history history;
	struct error err;

	if (fine_or_refused(clock_history_read(paths, &history, &err))) {
		for (size_t i = 0; i < history.node_count; i++) {
			const struct node_history *node = &history.nodes[i];

			for (size_t k = 0; k < node->breakpoint_count; k++)
				require_rising_map(node, node->breakpoints[k / 2].ns[AXIS_WALL] - 1,
						   node->breakpoints[k].ns[AXIS_WALL]);
		}
		fine_or_refused(export_xla(&settings, paths, fuzz_folder(), outputs, &err));
	}
	clock_history_clear(&history);
	output_set_destroy(outputs);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = fuzz_text(data, size), *rest = text;
	const char *paths[2] = {NULL};

	while (rest != NULL)
		compare_parsers(strsep(&rest, "\n"));
	free(text);
	fuzz_file("clocks-000001.jsonl", data, size);
	paths[0] = fuzz_file("journal.jsonl", data, size);
	/* Its large buffers are slow under the sanitizer, and it parses little. */
	if (size % 8 < 2)
		read_pages(size % 2 == 0 ? "a" : NULL);
	draw_and_diagnose(paths);
	map_and_export(paths);
	return 0;
}
