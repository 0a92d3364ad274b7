/* SPDX-License-Identifier: BSD-3-Clause */
#include "journal_reader.h"

#include <fnmatch.h>
#include <fts.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "digest_set.h"
#include "journal_file.h"
#include "line_reader.h"
#include "log.h"
#include "record.h"

/* A state folder also holds the leases. */
#define JOURNAL_NAMES "!(leases).jsonl?(.gz)"

struct reading {
	const char *const *types;
	journal_shortcut *shortcut;
	journal_visitor *visit;
	void *context;
	struct digest_set seen;
};

static bool
type_wanted(const struct reading *reading, const json_t *record)
{
	for (const char *const *type = reading->types; type != NULL && *type != NULL; type++)
		if (record_is(record, *type))
			return true;
	return reading->types == NULL;
}

/* Most of a journal is `edge` records, which are slow to parse and which many readers skip. */
static bool
plainly_unwanted(const struct reading *reading, const struct journal_line *line)
{
	if (reading->types == NULL || !line->logged || !journal_line_is(line, "edge"))
		return false;
	for (const char *const *type = reading->types; *type != NULL; type++)
		if (strcmp(*type, "edge") == 0)
			return false;
	return true;
}

static int
offer(struct reading *reading, const json_t *record, const struct journal_line *line,
      struct error *err)
{
	const json_t *version = json_object_get(record, "v");

	if (!json_is_string(json_object_get(record, "type")))
		return error_set(err, EINVAL,
				 "not a record; a journal has one JSON object on each line, with a "
				 "\"type\"");
	if (!type_wanted(reading, record) || record_is(record, "span"))
		return 0;
	if (json_number_value(version) > RECORD_VERSION)
		return error_set(err, EINVAL,
				 "a record of version %g, which only a later Sonde can read",
				 json_number_value(version));
	if (record_describes_clock(record) || record_is(record, "run")) {
		int added = digest_set_add(&reading->seen, line->text, line->record_bytes);

		if (added <= 0)
			return added < 0 ? error_no_memory(err) : 0;
	}
	return reading->visit(record, reading->context, err);
}

static int
read_line(struct reading *reading, const char *path, const struct text_line *text,
	  struct error *err)
{
	struct journal_line line = journal_line_parse(text->text, text->bytes);
	json_error_t problem;
	json_t *record;
	int rc;

	if (strspn(text->text, " \t") == text->bytes || plainly_unwanted(reading, &line))
		return 0;
	if (reading->shortcut != NULL && line.logged && reading->shortcut(&line, reading->context))
		return 0;
	record = json_loadb(text->text, text->bytes, 0, &problem);
	if (record == NULL && !text->ended && text->number > 1) {
		log_warning("%s:%" PRIu64 ": skipping a last line that was cut short", path,
			    text->number);
		return 0;
	}
	if (record == NULL)
		rc = error_set(err, EINVAL,
			       "%s; a journal has one JSON object on each line, so mend or remove "
			       "this one",
			       problem.text);
	else
		rc = offer(reading, record, &line, err);
	json_decref(record);
	return rc < 0 ? error_set(err, -rc, "%s:%" PRIu64 ": %s", path, text->number, err->text)
		      : 0;
}

static int
read_file(struct reading *reading, const char *path, struct error *err)
{
	struct line_reader *reader = NULL;
	struct text_line line;
	int rc = line_reader_open(path, &reader, err);

	while (rc == 0 && (rc = line_reader_next(reader, &line, err)) > 0)
		rc = read_line(reading, path, &line, err);
	line_reader_close(reader);
	return rc;
}

/* This puts "journal-000009.jsonl" before "journal.jsonl", and so the records in order. */
static int
by_name(const FTSENT **a, const FTSENT **b)
{
	return strverscmp((*a)->fts_name, (*b)->fts_name);
}

static int
read_entries(struct reading *reading, FTS *tree, const char *folder, struct error *err)
{
	bool found = false;

	for (const FTSENT *entry; (entry = fts_read(tree)) != NULL;) {
		int rc = 0;

		if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR)
			return error_errno(err, entry->fts_errno, "cannot read %s",
					   entry->fts_path);
		if (entry->fts_info == FTS_F &&
		    fnmatch(JOURNAL_NAMES, entry->fts_name, FNM_EXTMATCH | FNM_PERIOD) == 0) {
			found = true;
			rc = read_file(reading, entry->fts_path, err);
		}
		if (rc < 0)
			return rc;
	}
	if (!found)
		return error_set(
			err, EINVAL,
			"%s holds no *.jsonl file; name a daemon's state folder, or a file "
			"from `sonde journal`",
			folder);
	return 0;
}

static int
read_path(struct reading *reading, const char *path, struct error *err)
{
	struct stat status;
	FTS *tree;
	int rc;

	if (stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
		return read_file(reading, path, err);
	tree = fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
	if (tree == NULL)
		return error_errno(err, errno, "cannot read %s", path);
	rc = read_entries(reading, tree, path, err);
	fts_close(tree);
	return rc;
}

static int
read_paths(struct reading *reading, const char *const *paths, struct error *err)
{
	int rc = 0;

	for (; *paths != NULL && rc == 0; paths++)
		rc = read_path(reading, *paths, err);
	digest_set_clear(&reading->seen);
	return rc;
}

int
journal_read(const char *const *paths, const char *const *types, journal_visitor *visit,
	     void *context, struct error *err)
{
	return read_paths(&(struct reading){types, NULL, visit, context}, paths, err);
}

int
journal_read_with_shortcut(const char *const *paths, journal_shortcut *shortcut,
			   journal_visitor *visit, void *context, struct error *err)
{
	return read_paths(&(struct reading){NULL, shortcut, visit, context}, paths, err);
}
