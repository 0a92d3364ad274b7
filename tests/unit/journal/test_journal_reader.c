/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "journal/journal_reader.h"
#include "journal/record_skim.h"
#include "journal_fixture.h"

#define WALL(t) "{\"type\":\"wall\",\"node\":\"a\",\"t_ns\":" #t ",\"wall_ns\":9"

TestSuite(journal_reader, .init = scratch_create, .fini = scratch_remove);

static void
expect_walls(const char *name, size_t count)
{
	json_t *records = read_records(scratch_path(name).text, "wall");

	cr_assert_eq(json_array_size(records), count);
	for (size_t i = 0; i < count; i++)
		cr_assert_eq(field_of(records, i, "t_ns"), (int64_t)i + 1);
	json_decref(records);
}

static int
check_wall(const json_t *record, UNUSED void *context, struct error *err)
{
	struct wall_record wall;

	return wall_record_from_json(record, &wall, err);
}

static void
expect_refusal(struct path path, const char *words)
{
	struct error err;

	cr_assert_eq(journal_read((const char *[]){path.text, NULL}, NULL, check_wall, NULL, &err),
		     -EINVAL);
	cr_assert_not_null(strstr(err.text, words), "%s", err.text);
}

/* Adds a member to the file. */
static void
write_packed(const char *packer, const char *name, const char *text)
{
	FILE *pipe;

	setenv("PACKER", packer, 1);
	setenv("PACKED", scratch_path(name).text, 1);
	pipe = popen("$PACKER >>\"$PACKED\"", "w"); /* NOLINT(cert-env33-c) */
	fputs(text, pipe);
	cr_assert_eq(pclose(pipe), 0);
}

Test(journal_reader, it_reads_a_file_as_people_save_it)
{
	scratch_write("j", "\xef\xbb\xbf" WALL(1) "}\r\n\r\n \t\n{\"type\":\"new\",\"v\":9}\n"
						  "  " WALL(2) "} \r\n" WALL(3) "}");
	expect_walls("j", 3);
}

Test(journal_reader, a_folder_gives_each_record_once)
{
	scratch_write("a/journal.jsonl", WALL(1) ",\"logged_ns\":1}\n");
	scratch_write("b/clocks.jsonl", WALL(1) ",\"logged_ns\":2,\"kept\":true}\n");
	scratch_write("b/leases.json", "[");
	write_packed("gzip", "b/old.jsonl.gz", WALL(2) "}\n");
	expect_walls("", 2);
}

Test(journal_reader, a_torn_last_line_is_skipped, .init = cr_redirect_stderr)
{
	scratch_write("j", WALL(1) "}\n" WALL(2));
	expect_walls("j", 1);
}

Test(journal_reader, what_is_wrong_is_named)
{
	expect_refusal(scratch_write("j", WALL(1) "}\n" WALL(2) "\n"), "/j:2: ");
	expect_refusal(scratch_write("j", "\n[1]\n"), "/j:2: a JSON array");
	expect_refusal(scratch_write("j", WALL(1) ",\"v\":2}\n"), "/j:1: a record of version 2");
	expect_refusal(scratch_write("j", WALL(null) "}\n"), "/j:1: \"t_ns\" is missing");
	expect_refusal(scratch_path("absent"), "cannot open");
	expect_refusal(scratch_path(""), "holds no *.jsonl");
	write_packed("gzip", "j.gz", WALL(1) "}\n" WALL(2) "}\n");
	cr_assert_eq(truncate(scratch_path("j.gz").text, 40), 0);
	expect_refusal(scratch_path("j.gz"), "gzip data is cut short");
}

Test(journal_reader, gzip_members_join_and_other_endings_are_refused)
{
	FILE *file;

	write_packed("gzip", "j", WALL(1) "}\n");
	write_packed("gzip", "j", "\xef\xbb\xbf" WALL(2) "}\n");
	expect_walls("j", 2);
	file = fopen(scratch_path("j").text, "a");
	fputs(WALL(3) "}\n", file);
	fclose(file);
	expect_refusal(scratch_path("j"), "gzip data is damaged");
}

Test(journal_reader, zstd_frames_join_and_a_cut_one_is_refused)
{
	struct stat status;

	write_packed("pzstd -q", "j.jsonl.zst", WALL(1) "}\n");
	write_packed("zstd", "j.jsonl.zst", WALL(2) "}\n");
	expect_walls("", 2);
	cr_assert_eq(stat(scratch_path("j.jsonl.zst").text, &status), 0);
	cr_assert_eq(truncate(scratch_path("j.jsonl.zst").text, status.st_size - 1), 0);
	expect_refusal(scratch_path(""), "zstd data is cut short");
	write_packed("gzip", "j.jsonl.zst", WALL(3) "}\n");
	expect_refusal(scratch_path(""), "cannot unpack the zstd data");
}

/* Returns whether it was skimmed, and then in agreement with the full parser. */
static bool
skims(const char *line)
{
	struct journal_entry skimmed, parsed;
	struct error err;
	json_t *record;

	memset(&skimmed, 0, sizeof(skimmed));
	memset(&parsed, 0, sizeof(parsed));
	if (!record_skim(line, strlen(line), true, &skimmed))
		return false;
	record = json_loads(line, 0, NULL);
	cr_assert_eq(journal_entry_from_json(record, &parsed, &err), 0, "%s", line);
	cr_assert_arr_eq(&skimmed, &parsed, sizeof(parsed), "%s", line);
	json_decref(record);
	return true;
}

Test(journal_reader, what_a_daemon_writes_is_skimmed_in_any_order)
{
	const struct offset offset = {5, -7, -9, 3, -0.125, -1234.567, 0.001};
	const struct delay_summary delays = {true, 1, 2, 3, 4};
	const struct edge_record edge = {
		"a",
		"b",
		"p",
		"q",
		0xa1,
		0xb2,
		true,
		1,
		9,
		"ok",
		true,
		true,
		offset,
		offset,
		9,
		8,
		7,
		.rtt = delays,
		.tx_source = {STAMP_NIC},
		.path_count = 2,
		.paths = {{3, 2, delays, {1, 0}, {0, 3}, {2, 2}, {0, 1}, {40, UINT32_MAX}}}};
	json_t *records[] = {
		edge_record_to_json(&edge),
		edge_record_to_json(&(struct edge_record){"a", "b"}),
		clock_record_to_json(&(struct clock_record){"a", "b", 1, 2, .has_offset = true,
							    .has_cluster = true, .offset = offset}),
		wall_record_to_json(&(struct wall_record){"a", 1, true, true, 2, 3, 4}),
	};

	for (size_t i = 0; i < ARRAY_SIZE(records); i++) {
		json_object_set_new(records[i], "later", json_pack("[{sf}n]", "x", 1.5));
		for (int sorted = 0; sorted < 2; sorted++) {
			char *line = json_dumps(records[i],
						sorted ? JSON_SORT_KEYS | JSON_REAL_PRECISION(15)
						       : RECORD_DUMP_FLAGS);

			cr_assert(skims(line), "%s", line);
			cr_assert(
				record_skim(line, strlen(line), false, &(struct journal_entry){0}),
				"%s", line);
			free(line);
		}
		json_decref(records[i]);
	}
	cr_assert_not(skims(WALL(1) ",\"t_ns\":null}"));
	cr_assert_not(skims(WALL(01) "}"));
	cr_assert_not(skims(WALL(1) ",\"v\":2}"));
	cr_assert_not(skims(WALL(1) "} x"));
}

#define EDGE_WITH_PATH(members)                                                                    \
	"{\"type\":\"edge\",\"src\":\"a\",\"dst\":\"b\",\"start_ns\":1,\"end_ns\":3,\"t_ns\":2,"   \
	"\"paths\":[{" members

Test(journal_reader, a_bad_pair_is_left_to_the_full_parser)
{
	const char *torn = EDGE_WITH_PATH("\"uncounted\":[1,2]}");

	cr_assert_not(skims(EDGE_WITH_PATH("\"uncounted\":\"user\"}]}")));
	cr_assert_not(skims(EDGE_WITH_PATH("\"uncounted\":[1]}]}")));
	cr_assert_not(skims(EDGE_WITH_PATH("\"uncounted\":[1,2,3]}]}")));
	cr_assert_not(skims(EDGE_WITH_PATH("\"uncounted\":[-1,2]}]}")));
	cr_assert_not(skims(EDGE_WITH_PATH("\"uncounted\":[1,4294967296]}]}")));
	cr_assert_not(record_skim(torn, strlen(torn), false, &(struct journal_entry){0}));
	cr_assert(skims(EDGE_WITH_PATH("\"uncounted\":[1, 2]}]}")));
}
