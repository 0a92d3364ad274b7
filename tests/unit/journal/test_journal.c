/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <glob.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/input.h"
#include "journal_fixture.h"

#define SMALL_BYTES (64 << 10)
#define LARGE_BYTES (64 << 20)

TestSuite(journal, .init = scratch_create, .fini = scratch_remove);

static size_t
count_records(const char *name, const char *type)
{
	json_t *records = read_records(scratch_path(name).text, type);
	size_t count = json_array_size(records);

	json_decref(records);
	return count;
}

/* Also checks that each file starts with the run record. */
static off_t
total_bytes(const char *pattern, size_t *file_count)
{
	off_t total = 0;
	glob_t found;

	cr_assert_eq(glob(scratch_path(pattern).text, 0, NULL, &found), 0);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		struct input *input;
		struct stat status;
		struct error err;

		cr_assert_eq(input_open(found.gl_pathv[i], &input, &err), 0, "%s", err.text);
		cr_assert(g_str_has_prefix(input_head(input), "{\"type\":\"run\""), "%s",
			  found.gl_pathv[i]);
		input_close(input);
		cr_assert_eq(stat(found.gl_pathv[i], &status), 0);
		total += status.st_size;
	}
	*file_count = found.gl_pathc;
	globfree(&found);
	return total;
}

Test(journal, clocks_outlive_edges_and_are_read_once)
{
	const int64_t windows = 1500;
	struct journal *journal = open_journal(SMALL_BYTES, 0);
	json_t *edges;
	size_t files;
	off_t bytes;

	for (int64_t i = 0; i < windows; i++) {
		write_window(journal, i * NS_PER_S);
		if (i % 4 == 0)
			wait_until_idle(journal);
	}
	journal_close(journal);
	bytes = total_bytes("journal*", &files);
	cr_assert(bytes <= SMALL_BYTES && bytes > SMALL_BYTES * 2 / 3, "%ld bytes", (long)bytes);
	cr_assert_eq(count_records("", "clock"), windows);
	cr_assert_eq(count_records("", "wall"), windows);
	edges = read_records(scratch_path("").text, "edge");
	/* Plain files would hold under 100. */
	cr_assert(json_array_size(edges) > 500 && json_array_size(edges) < windows - 100, "%zu",
		  json_array_size(edges));
	for (size_t i = 0; i < json_array_size(edges); i++)
		cr_assert_eq(field_of(edges, i, "t_ns") / NS_PER_S,
			     (int64_t)(windows - json_array_size(edges) + i));
	json_decref(edges);
}

Test(journal, a_start_packs_the_plain_files_that_it_finds)
{
	struct journal *journal;

	scratch_write("journal-000007.jsonl", "{\"type\":\"old\",\"logged_ns\":1}\n");
	scratch_write("journal-000007.jsonl.zst", "a crash came before the plain file went");
	scratch_write(".journal-draft", "or before this one was whole");
	journal = open_journal(LARGE_BYTES, 0);
	wait_until_idle(journal);
	journal_close(journal);
	cr_assert_eq(count_records("journal-000007.jsonl.zst", "old"), 1);
	cr_assert_eq(access(scratch_path(".journal-draft").text, F_OK), -1);
}

Test(journal, clocks_are_kept_for_a_week_with_their_timescale)
{
	struct journal *journal = open_journal(SMALL_BYTES, 0);
	const int64_t end_ns = 20 * DAY_NS;
	json_t *clocks;

	journal_write(journal, record_at("timescale", "me", 0), 0);
	for (int64_t t_ns = 0; t_ns <= end_ns; t_ns += DAY_NS / 24)
		write_window(journal, t_ns);
	journal_close(journal);
	clocks = read_records(scratch_path("").text, "clock");
	cr_assert_leq(field_of(clocks, 0, "t_ns"), end_ns - WEEK_NS);
	cr_assert_geq(field_of(clocks, 0, "t_ns"), end_ns - 10 * DAY_NS);
	cr_assert_eq(count_records("clocks.jsonl", "timescale"), 1);
	json_decref(clocks);
}

Test(journal, a_clock_that_jumps_erases_nothing)
{
	struct journal *journal = open_journal(LARGE_BYTES, DAY_NS);

	write_window(journal, DAY_NS);
	write_window(journal, 4000 * DAY_NS);
	write_window(journal, DAY_NS + 2);
	write_window(journal, DAY_NS + 1);
	journal_close(journal);
	cr_assert_eq(count_records("clocks-000001.jsonl", "clock"), 1);
	cr_assert_eq(count_records("clocks.jsonl", "clock"), 2);
}

Test(journal, a_clock_that_goes_back_stays_in_the_same_file)
{
	struct journal *journal = open_journal(LARGE_BYTES, DAY_NS);

	write_window(journal, DAY_NS);
	write_window(journal, 0);
	journal_close(journal);
	cr_assert_eq(count_records("journal.jsonl", "edge"), 2);
}

Test(journal, it_reopens_whole_after_a_torn_line)
{
	struct journal *journal = open_journal(LARGE_BYTES, 0);
	struct stat status;

	write_window(journal, 1);
	journal_close(journal);
	cr_assert_eq(stat(scratch_path("journal.jsonl").text, &status), 0);
	cr_assert_eq(truncate(scratch_path("journal.jsonl").text, status.st_size - 30), 0);
	journal = open_journal(LARGE_BYTES, 2);
	write_window(journal, 3);
	journal_close(journal);
	cr_assert_eq(count_records("journal.jsonl", "run"), 2);
	cr_assert_eq(count_records("journal.jsonl", "edge"), 2);
	cr_assert_eq(count_records("journal.jsonl", "wall"), 1);
}

Test(journal, a_neighbours_records_go_only_to_the_clocks)
{
	struct journal *journal = open_journal(LARGE_BYTES, 0);

	journal_keep(journal, record_at("clock", "other", 1), 1);
	journal_keep(journal, record_at("edge", "other", 1), 1);
	journal_close(journal);
	cr_assert_eq(count_records("clocks.jsonl", "clock"), 1);
	cr_assert_eq(count_records("journal.jsonl", "clock"), 0);
	cr_assert_eq(count_records("", "edge"), 0);
}

Test(journal, a_removed_file_is_made_again)
{
	struct journal *journal = open_journal(LARGE_BYTES, 0);
	size_t files;

	wait_until_idle(journal);
	cr_assert_eq(unlink(scratch_path("journal.jsonl").text), 0);
	write_window(journal, 1);
	journal_close(journal);
	total_bytes("journal*", &files);
	cr_assert_eq(count_records("journal.jsonl", "edge"), 1);
}

static void
limit_file_size(rlim_t bytes)
{
	struct rlimit limit;

	getrlimit(RLIMIT_FSIZE, &limit);
	limit.rlim_cur = MIN(bytes, limit.rlim_max);
	cr_assert_eq(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

Test(journal, a_full_disk_is_reported_once_and_left_behind)
{
	struct journal *journal;
	struct journal_counts counts;
	const char *const expected[] = {"cannot write", "written again", "me lacks its edge"};
	char said[1024] = "";
	int lines = 0;

	cr_redirect_stderr();
	journal = open_journal(LARGE_BYTES, 0);
	limit_file_size(4000);
	for (int64_t i = 0; i < 50; i++)
		write_window(journal, i);
	wait_until_idle(journal);
	limit_file_size(RLIM_INFINITY);
	counts = journal_counts(journal);
	cr_assert(counts.error != 0 && counts.failed > 100 &&
		  counts.written + counts.failed == 150);
	for (int64_t i = 50; i < 60; i++)
		write_window(journal, i);
	wait_until_idle(journal);
	cr_assert_eq(journal_counts(journal).error, 0);
	journal_close(journal);
	cr_assert_geq(count_records("journal.jsonl", "edge"), 10 + 4);
	fclose(stderr);
	while (fgets(said, sizeof(said), cr_get_redirected_stderr()) != NULL)
		cr_assert(lines < 3 && strstr(said, expected[lines++]) != NULL, "%s", said);
	cr_assert_eq(lines, 3);
}

static void
write_wall(struct journal *journal, int64_t t_ns)
{
	const struct wall_record wall = {"me", .t_ns = t_ns, .uncertainty_ns = 70};

	journal_write(journal, wall_record_to_json(&wall), t_ns);
}

/* The two that were written after a loss, in each series. */
static void
expect_one_gap(void)
{
	for (int i = 0; i < 2; i++) {
		json_t *walls = read_records(
			scratch_path(i ? "journal.jsonl" : "clocks.jsonl").text, "wall");

		cr_assert_eq(json_array_size(walls), 2);
		cr_assert_null(json_object_get(json_array_get(walls, 0), "doubt_ns"));
		cr_assert_eq(field_of(walls, 1, "doubt_ns"), 70);
		json_decref(walls);
	}
}

Test(journal, what_a_full_disk_lost_is_made_up_for_or_shows_as_a_gap, .init = cr_redirect_stderr)
{
	struct journal *journal = open_journal(LARGE_BYTES, 0);

	wait_until_idle(journal);
	limit_file_size(1);
	write_wall(journal, 1);
	journal_write(journal, record_at("timescale", "me", 1), 1);
	wait_until_idle(journal);
	limit_file_size(RLIM_INFINITY);
	write_wall(journal, 2);
	write_wall(journal, 3);
	journal_close(journal);
	expect_one_gap();
	cr_assert_eq(count_records("clocks.jsonl", "timescale"), 1);
}

Test(journal, a_quiet_node_recovers_from_a_full_disk_too, .init = cr_redirect_stderr)
{
	struct journal *journal = open_journal(LARGE_BYTES, 0);

	limit_file_size(1);
	write_wall(journal, 1);
	wait_until_idle(journal);
	limit_file_size(RLIM_INFINITY);
	cr_assert_neq(journal_counts(journal).error, 0);
	for (int i = 0; journal_counts(journal).error != 0; i++) {
		cr_assert_lt(i, 8);
		usleep(500000);
		write_wall(journal, 2 + i);
		wait_until_idle(journal);
	}
	journal_close(journal);
}

/* The worker stalls as it reports that this write failed, until funlockfile(stderr). */
static void
stall_worker(struct journal *journal, json_t *record, int64_t t_ns)
{
	int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + 60 * NS_PER_S;

	wait_until_idle(journal);
	flockfile(stderr);
	limit_file_size(1);
	journal_write(journal, record, t_ns);
	while (journal_counts(journal).error == 0 && clock_ns(CLOCK_MONOTONIC) < deadline_ns)
		usleep(200);
	limit_file_size(RLIM_INFINITY);
	cr_assert_neq(journal_counts(journal).error, 0);
}

Test(journal, a_flood_is_counted_and_never_waited_for, .init = cr_redirect_stderr)
{
	struct journal *journal = open_journal(LARGE_BYTES, 0);
	json_t *record = record_at("edge", "me", 0), *gaps;
	struct journal_counts counts;
	struct journal_mark mark;
	struct journal_gap gap;
	uint64_t offered = 1;

	stall_worker(journal, json_incref(record), 0);
	for (; journal_counts(journal).dropped == 0 && offered < 200000; offered++)
		journal_write(journal, json_incref(record), 0);
	write_wall(journal, 1);
	funlockfile(stderr);
	wait_until_idle(journal);
	counts = journal_counts(journal);
	cr_assert_eq(counts.dropped, 2);
	cr_assert_eq(counts.written, offered - 2);
	mark = journal_mark(journal);
	cr_assert(journal_await(journal, &mark, &gap) && gap.until_ns == 1);
	write_wall(journal, 2);
	write_wall(journal, 3);
	journal_close(journal);
	expect_one_gap();
	gaps = read_records(scratch_path("journal.jsonl").text, "gap");
	cr_assert_eq(field_of(gaps, json_array_size(gaps) - 1, "until_ns"), 1);
	json_decref(gaps);
	cr_assert_eq(record->refcount, 1);
	json_decref(record);
}

Test(journal, young_clock_records_stay_under_their_cap, .init = cr_redirect_stderr)
{
	const struct journal_settings settings = {LARGE_BYTES, WEEK_NS, SMALL_BYTES};
	json_t *run = run_record_create("me", 1, false, NULL);
	struct journal *journal;
	struct error err;
	char said[256] = "";
	size_t files;
	off_t bytes;

	cr_assert_eq(journal_open(scratch_path("").text, &settings, run, 0, &journal, &err), 0);
	for (int64_t i = 0; i < 500; i++)
		journal_keep(journal, record_at("clock", "other", i), i);
	journal_close(journal);
	json_decref(run);
	bytes = total_bytes("clocks*", &files);
	cr_assert(bytes > SMALL_BYTES / 2 && bytes <= SMALL_BYTES);
	fclose(stderr);
	cr_assert_not_null(fgets(said, sizeof(said), cr_get_redirected_stderr()));
	cr_assert_not_null(strstr(said, "raise --clocks-size"));
}

Test(journal, a_stalled_writer_lacks_all_that_is_queued_in_any_order, .init = cr_redirect_stderr)
{
	const int64_t times_ns[] = {90, 20, 50};
	struct journal *journal = open_journal(LARGE_BYTES, 0);
	struct journal_mark mark;
	struct journal_gap gap;
	bool lacks;

	stall_worker(journal, record_at("edge", "me", 60), 60);
	for (size_t i = 0; i < ARRAY_SIZE(times_ns); i++)
		journal_write(journal, record_at("edge", "me", times_ns[i]), times_ns[i]);
	mark = journal_mark(journal);
	lacks = journal_await(journal, &mark, &gap);
	funlockfile(stderr);
	journal_close(journal);
	cr_assert(lacks && gap.since_ns == 20 && gap.until_ns == 90);
}
