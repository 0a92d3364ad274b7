/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <unistd.h>

#include "journal/journal_file.h"
#include "journal/journal_page.h"
#include "journal_fixture.h"

#define HOUR_NS (DAY_NS / 24)
#define HOURS 100

static struct journal *journal;

/* Both series get several files. The timescale changes at hour 50. */
static void
set_up(void)
{
	scratch_create();
	journal = open_journal(200 << 10, 0);
	for (int64_t hour = 0; hour < HOURS; hour++) {
		int64_t t_ns = hour * HOUR_NS;

		if (hour % 50 == 0)
			journal_write(journal, record_at("timescale", "me", t_ns), t_ns);
		write_window(journal, t_ns);
		journal_keep(journal, record_at("clock", "other", t_ns), t_ns);
	}
	wait_until_idle(journal);
}

static void
tear_down(void)
{
	journal_close(journal);
	scratch_remove();
}

TestSuite(journal_page, .init = set_up, .fini = tear_down);

/* `between_pages` may be NULL. */
static json_t *
read_pages(struct journal_query query, void (*between_pages)(void))
{
	struct path folder = scratch_path("");
	struct journal_page page = {0}, last;
	json_t *records = json_array();
	struct error err;

	query.folder = folder.text;
	while (!page.done) {
		last = page;
		query.cursor = last.cursor;
		cr_assert_eq(journal_read_page(&query, &page, &err), 0, "%s", err.text);
		cr_assert(page.bytes <= query.limit_bytes ||
			  strchr(page.lines, '\n') == page.lines + page.bytes - 1);
		for (char *rest = page.lines, *line; *(line = strsep(&rest, "\n")) != '\0';)
			cr_assert_eq(json_array_append_new(records, json_loads(line, 0, NULL)), 0);
		cr_assert_eq(page.gap_count, 0);
		journal_page_clear(&page);
		if (between_pages != NULL)
			between_pages();
	}
	return records;
}

static void
expect_hours(const char *type, const char *node, int64_t since_ns, int64_t until_ns,
	     int64_t first_hour, int64_t last_hour)
{
	json_t *records = read_pages((struct journal_query){.since_ns = since_ns,
							    .until_ns = until_ns,
							    .types = (const char *[]){type, NULL},
							    .node = node,
							    .limit_bytes = 1000},
				     NULL);

	cr_assert_eq((int64_t)json_array_size(records), last_hour - first_hour + 1,
		     "%zu %s records", json_array_size(records), type);
	for (size_t i = 0; i < json_array_size(records); i++)
		cr_assert_eq(field_of(records, i, "t_ns"), (first_hour + (int64_t)i) * HOUR_NS);
	json_decref(records);
}

Test(journal_page, every_span_has_its_records_and_the_clocks_around_it)
{
	for (int64_t hour = 0; hour < HOURS - 2; hour++) {
		int64_t since_ns = hour * HOUR_NS, until_ns = since_ns + 2 * HOUR_NS;
		int64_t first = MAX(hour - 3, 0), last = MIN(hour + 5, HOURS - 1);

		expect_hours("edge", NULL, since_ns, until_ns, hour, hour + 2);
		expect_hours("wall", NULL, since_ns, until_ns, first, last);
		expect_hours("clock", "me", since_ns, until_ns, first, last);
		expect_hours("clock", "other", since_ns, until_ns, first, last);
	}
}

Test(journal_page, open_and_distant_spans)
{
	expect_hours("edge", "me", INT64_MIN, INT64_MAX, 0, HOURS - 1);
	expect_hours("wall", NULL, INT64_MIN, INT64_MAX, 0, HOURS - 1);
	expect_hours("wall", NULL, WEEK_NS, INT64_MAX, HOURS - 3, HOURS - 1);
	expect_hours("wall", NULL, INT64_MIN, INT64_MIN, 0, 2);
	expect_hours("edge", "other", INT64_MIN, INT64_MAX, 0, -1);
}

Test(journal_page, the_timescale_in_force_comes_however_old)
{
	json_t *records =
		read_pages((struct journal_query){.since_ns = 97 * HOUR_NS,
						  .until_ns = INT64_MAX,
						  .types = (const char *[]){"timescale", NULL}},
			   NULL);

	cr_assert_eq(field_of(records, 0, "t_ns"), 50 * HOUR_NS);
	json_decref(records);
}

Test(journal_page, records_are_found_after_the_clock_went_back)
{
	for (int64_t hour = -20; hour < 0; hour++)
		write_window(journal, hour * HOUR_NS);
	wait_until_idle(journal);
	expect_hours("edge", NULL, -12 * HOUR_NS, -10 * HOUR_NS, -12, -10);
	expect_hours("wall", NULL, -12 * HOUR_NS, -10 * HOUR_NS, -15, -7);
	expect_hours("edge", NULL, 98 * HOUR_NS, INT64_MAX, 98, 99);
}

static void
write_more(void)
{
	static int64_t hour = HOURS;

	if (hour < HOURS + 60)
		write_window(journal, hour++ * HOUR_NS);
	wait_until_idle(journal);
}

Test(journal_page, rotation_between_pages_loses_and_repeats_nothing)
{
	json_t *records =
		read_pages((struct journal_query){.since_ns = 98 * HOUR_NS,
						  .until_ns = INT64_MAX,
						  .types = (const char *[]){"edge", NULL}},
			   write_more);

	cr_assert_eq(json_array_size(records), 62);
	for (size_t i = 0; i < json_array_size(records); i++)
		cr_assert_eq(field_of(records, i, "t_ns"), (98 + (int64_t)i) * HOUR_NS);
	json_decref(records);
}

Test(journal_page, a_made_up_cursor_is_refused)
{
	const char *const cursors[] = {"x", "2:2:1:0:0:0:0", "2:0:1:-5:0:0:0", "2:0:1:0:0:0:0 "};
	struct journal_page page;
	struct error err;

	for (size_t i = 0; i < ARRAY_SIZE(cursors); i++)
		cr_assert_eq(journal_read_page(
				     &(struct journal_query){.folder = "/", .cursor = cursors[i]},
				     &page, &err),
			     -EINVAL);
}

/* The only gap in the edge records from this time on; false if there is none. */
static bool
find_gap(int64_t since_ns, void (*after_first_page)(void), struct journal_gap *gap)
{
	struct path folder = scratch_path("");
	struct journal_page page = {0}, last;
	struct journal_query query = {.folder = folder.text,
				      .since_ns = since_ns,
				      .until_ns = INT64_MAX,
				      .types = (const char *[]){"edge", NULL},
				      .node = "me"};
	struct error err;
	size_t count = 0;

	for (; !page.done; after_first_page = NULL) {
		last = page;
		query.cursor = last.cursor;
		cr_assert_eq(journal_read_page(&query, &page, &err), 0, "%s", err.text);
		if (page.gap_count > 0)
			*gap = page.gaps[0];
		count += page.gap_count;
		journal_page_clear(&page);
		if (after_first_page != NULL)
			after_first_page();
	}
	cr_assert_leq(count, 1);
	return count > 0;
}

static int64_t
edge_hour(const char *file, bool last)
{
	json_t *edges = read_records(scratch_path(file).text, "edge");
	int64_t hour = field_of(edges, last ? json_array_size(edges) - 1 : 0, "t_ns") / HOUR_NS;

	json_decref(edges);
	return hour;
}

static void
remove_first_file(void)
{
	cr_assert_eq(unlink(scratch_path("journal-000001.jsonl.zst").text), 0);
}

Test(journal_page, a_file_removed_between_pages_is_a_gap)
{
	int64_t last_lost = edge_hour("journal-000001.jsonl.zst", true);
	struct journal_gap gap;

	cr_assert_not(find_gap(-50 * HOUR_NS, NULL, &gap));
	cr_assert(find_gap(0, remove_first_file, &gap));
	cr_assert(gap.cause == GAP_REMOVED && gap.lacks == LACKS_EDGES);
	cr_assert(gap.since_ns <= HOUR_NS && gap.until_ns >= last_lost * HOUR_NS);
	cr_assert_not(find_gap((last_lost + 2) * HOUR_NS, NULL, &gap));
	cr_assert_not(find_gap(INT64_MIN, NULL, &gap));
}

Test(journal_page, a_hole_among_the_files_is_a_gap)
{
	int64_t first = edge_hour("journal-000002.jsonl.zst", false);
	int64_t last = edge_hour("journal-000002.jsonl.zst", true);
	struct journal_gap gap;

	cr_assert_eq(unlink(scratch_path("journal-000002.jsonl.zst").text), 0);
	cr_assert(find_gap(0, NULL, &gap));
	cr_assert(gap.since_ns >= (first - 1) * HOUR_NS && gap.since_ns <= first * HOUR_NS);
	cr_assert(gap.until_ns >= last * HOUR_NS && gap.until_ns <= (last + 1) * HOUR_NS);
}

static void
expect_gap_from_damage(const char *file, off_t at, int64_t since_ns)
{
	int64_t first = edge_hour(file, false), last = edge_hour(file, true);
	int fd = open(scratch_path(file).text, O_WRONLY);
	struct journal_gap gap;

	cr_assert_eq(pwrite(fd, "damage", 6, at), 6);
	close(fd);
	cr_assert(find_gap(since_ns, NULL, &gap));
	cr_assert_leq(gap.since_ns, first * HOUR_NS);
	cr_assert(gap.until_ns >= last * HOUR_NS && gap.until_ns <= (last + 1) * HOUR_NS);
}

Test(journal_page, a_damaged_file_is_a_gap_and_hides_no_other)
{
	expect_gap_from_damage("journal-000002.jsonl.zst", 200, 0);
}

Test(journal_page, a_file_whose_first_bytes_are_damaged_is_a_gap)
{
	expect_gap_from_damage("journal-000002.jsonl.zst", 0, 0);
}

Test(journal_page, a_damaged_oldest_file_is_a_gap_in_a_span_with_no_start)
{
	expect_gap_from_damage("journal-000001.jsonl.zst", 200, INT64_MIN);
}

Test(journal_page, the_loss_of_every_older_file_is_a_gap)
{
	struct journal_gap gap;

	for (uint32_t number = 1; number < 20; number++)
		unlink(scratch_path(journal_packed_name(SERIES_ALL, number).text).text);
	cr_assert(find_gap(-50 * HOUR_NS, NULL, &gap));
	cr_assert_eq(gap.since_ns, 0);
}

Test(journal_page, the_loss_of_the_current_file_is_a_gap)
{
	int64_t first = edge_hour("journal.jsonl", false);
	struct journal_gap gap;

	cr_assert_eq(unlink(scratch_path("journal.jsonl").text), 0);
	write_more();
	cr_assert(find_gap(0, NULL, &gap));
	cr_assert(gap.since_ns <= first * HOUR_NS && gap.until_ns == (HOURS - 1) * HOUR_NS);
}

Test(journal_page, a_gap_covers_what_came_before_a_late_record)
{
	const int64_t newest_ns = HOURS * HOUR_NS;
	struct file_numbers before, after;
	struct journal_gap gap;
	int folder_fd = open(scratch_path("").text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	journal_write(journal, record_at("edge", "me", newest_ns), newest_ns);
	wait_until_idle(journal);
	cr_assert_eq(journal_file_numbers(folder_fd, SERIES_ALL, &before), 0);
	do {
		journal_write(journal, record_at("edge", "me", 0), newest_ns - 5 * NS_PER_S);
		wait_until_idle(journal);
		cr_assert_eq(journal_file_numbers(folder_fd, SERIES_ALL, &after), 0);
	} while (after.current == before.current);
	for (uint32_t number = 1; number < after.current; number++)
		unlinkat(folder_fd, journal_packed_name(SERIES_ALL, number).text, 0);
	close(folder_fd);
	cr_assert(find_gap(newest_ns, NULL, &gap));
}
