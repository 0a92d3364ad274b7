/* SPDX-License-Identifier: BSD-3-Clause */
#include "journal_fixture.h"

#include <criterion/criterion.h>
#include <glob.h>
#include <unistd.h>

#include "journal/journal_reader.h"

struct journal *
open_journal(int64_t size_bytes, int64_t now_ns)
{
	const struct journal_settings settings = {size_bytes, WEEK_NS};
	json_t *run = run_record_create("me", 1, false, json_pack("{s:I}", "started", now_ns));
	struct journal *journal;
	struct error err;

	cr_assert_eq(journal_open(scratch_path("").text, &settings, run, now_ns, &journal, &err), 0,
		     "%s", err.text);
	json_decref(run);
	return journal;
}

json_t *
record_at(const char *type, const char *node, int64_t t_ns)
{
	return json_pack("{s:s, s:s, s:I, s:o}", "node", node, "type", type, "t_ns", t_ns, "bulk",
			 json_sprintf("%200s", ""));
}

void
write_window(struct journal *journal, int64_t t_ns)
{
	journal_write(journal, record_at("edge", "me", t_ns), t_ns);
	journal_write(journal, record_at("clock", "me", t_ns), t_ns);
	journal_write(journal, record_at("wall", "me", t_ns), t_ns);
}

static bool
is_settled(const struct journal *journal)
{
	bool idle = journal_idle(journal);
	glob_t plain;

	idle &= glob(scratch_path("journal-*.jsonl").text, 0, NULL, &plain) == GLOB_NOMATCH;
	globfree(&plain);
	return idle;
}

void
wait_until_idle(const struct journal *journal)
{
	int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + 60 * NS_PER_S;

	while (!is_settled(journal) && clock_ns(CLOCK_MONOTONIC) < deadline_ns)
		usleep(200);
	cr_assert(is_settled(journal));
}

static int
collect(const json_t *record, void *records, UNUSED struct error *err)
{
	return json_array_append_new(records, json_deep_copy(record));
}

json_t *
read_records(const char *path, const char *type)
{
	json_t *records = json_array();
	struct error err;
	int rc = journal_read((const char *[]){path, NULL}, (const char *[]){type, NULL}, collect,
			      records, &err);

	cr_assert_eq(rc, 0, "%s", err.text);
	return records;
}

int64_t
field_of(const json_t *records, size_t index, const char *field)
{
	const json_t *value = json_object_get(json_array_get(records, index), field);

	cr_assert(json_is_integer(value), "record %zu has no %s", index, field);
	return json_integer_value(value);
}
