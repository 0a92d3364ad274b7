/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <unistd.h>
#include <zlib.h>

#include "journal_fixture.h"
#include "journal_reader.h"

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

static void
write_gzipped(const char *name, const char *text)
{
	gzFile file = gzopen(scratch_path(name).text, "w");

	gzputs(file, text);
	gzclose(file);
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
	write_gzipped("b/old.jsonl.gz", WALL(2) "}\n");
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
	expect_refusal(scratch_write("j", "\n[1]\n"), "/j:2: not a record");
	expect_refusal(scratch_write("j", WALL(1) ",\"v\":2}\n"), "/j:1: a record of version 2");
	expect_refusal(scratch_write("j", WALL(null) "}\n"), "/j:1: \"t_ns\" is missing");
	expect_refusal(scratch_path("absent"), "cannot open");
	expect_refusal(scratch_path(""), "holds no *.jsonl");
	write_gzipped("j.gz", WALL(1) "}\n" WALL(2) "}\n");
	cr_assert_eq(truncate(scratch_path("j.gz").text, 40), 0);
	expect_refusal(scratch_path("j.gz"), "gzip data is cut short");
}
