/* SPDX-License-Identifier: BSD-3-Clause */
#include "journal/journal_reader.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/folders.h"
#include "base/line_reader.h"
#include "base/log.h"
#include "base/map.h"
#include "journal/journal_file.h"
#include "journal/journal_windows.h"
#include "journal/record_skim.h"

#define SPACES " \t\r\n"
/* The largest run has half a million pairs, each with up to 1 KB. */
#define MATRIX_MAX_MIB 1024

struct reading {
	const char *const *types;
	entry_visitor *visit_entry; /* one of these two is set */
	journal_visitor *visit_json;
	void *context;
	struct input *opened; /* read before any path; or NULL */
	GHashTable *seen;     /* a set of records' digests */
	struct window_set windows;
	struct gap_summary gaps;
	size_t files;
	bool with_paths;
};

/* If its keys were sorted, its coverage comes early and its switches last. */
static bool
is_saved_map(const char *head)
{
	return strstr(head, "\"type\"") == NULL &&
	       (strstr(head, "\"switches\"") != NULL || strstr(head, "\"ports_placed\"") != NULL);
}

enum input_kind
input_kind_of(const struct input *input)
{
	const char *at = input_head(input);
	json_auto_t *first = NULL;

	while (*(at += strspn(at, SPACES)) == '#' || strncmp(at, "//", 2) == 0)
		at += strcspn(at, "\r\n");
	if (*at == '[')
		at += 1 + strspn(at + 1, SPACES);
	if (*at != '{')
		return *at == '\0' || *at == ']' ? INPUT_JOURNAL : INPUT_TABLE;
	/* One of these comes early in a matrix, also if its keys were sorted. */
	if (strstr(at, "\"pairs_done\"") == NULL && strstr(at, "\"cells\"") == NULL)
		return is_saved_map(at) ? INPUT_MAP : INPUT_JOURNAL;
	first = json_loads(at, JSON_DISABLE_EOF_CHECK, NULL);
	return json_object_get(first, "type") != NULL ? INPUT_JOURNAL : INPUT_MATRIX;
}

static bool
type_wanted(const struct reading *reading, const char *type)
{
	if (reading->types != NULL)
		return g_strv_contains(reading->types, type);
	return strcmp(type, "span") != 0 && strcmp(type, "continued") != 0;
}

/* Adds the digest to the set, and returns whether it is new there. */
static bool
first_sight(GHashTable *seen, const void *bytes, size_t count)
{
	return g_hash_table_add(seen, GSIZE_TO_POINTER(keyed_digest(bytes, count)));
}

/* False if the record has come before, however it was spelt there. */
static bool
is_new(struct reading *reading, const struct journal_entry *entry, json_t *record)
{
	g_autofree char *text = NULL;
	json_auto_t *essence = NULL;
	bool logged_again;

	if (entry->kind == ENTRY_CLOCK)
		return first_sight(reading->seen, &entry->clock, sizeof(entry->clock));
	if (entry->kind == ENTRY_WALL)
		return first_sight(reading->seen, &entry->wall, sizeof(entry->wall));
	/* Only a daemon's edge records tell their windows apart for certain. */
	if (entry->kind == ENTRY_EDGE)
		return entry->logged_ns == RECORD_UNDATED || entry->edge.boot_id == 0 ||
		       window_set_add(&reading->windows, &entry->edge, entry->logged_ns);
	/* A keeper, or a later file, logs these a second time. */
	logged_again = record_describes_clock(record) || record_is(record, "run");
	if (!logged_again && json_object_get(record, "logged_ns") == NULL)
		return true;
	essence = json_copy(record);
	if (logged_again)
		json_object_del(essence, "logged_ns");
	json_object_del(essence, "kept");
	text = json_dumps(essence, JSON_COMPACT | JSON_SORT_KEYS);
	return first_sight(reading->seen, text, strlen(text));
}

/* `record` is NULL for a line that was skimmed. */
static int
offer(struct reading *reading, const struct journal_entry *entry, json_t *record, struct error *err)
{
	if (!is_new(reading, entry, record))
		return 0;
	if (reading->visit_json != NULL)
		return reading->visit_json(record, reading->context, err);
	/* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): a reading has one of the two */
	return reading->visit_entry(entry, reading->context, err);
}

static int
check_version(const json_t *json, const char *what, int known, struct error *err)
{
	const json_t *version = json_object_get(json, "v");

	if (version != NULL && !json_is_null(version) && !json_is_number(version))
		return error_set(err, EINVAL, "\"v\" must be a number");
	if (json_number_value(version) > known)
		return error_set(err, EINVAL,
				 "a %s of version %g, which only a later Sonde can read", what,
				 json_number_value(version));
	return 0;
}

static int
take_record(struct reading *reading, json_t *record, struct error *err)
{
	struct journal_entry entry = {.kind = ENTRY_OTHER};
	const char *type = record_type(record);
	int rc;

	if (*type == '\0')
		return error_set(err, EINVAL,
				 "not a record, which is a JSON object with a \"type\", nor what "
				 "sonde matrix --json writes");
	if (strcmp(type, "gap") == 0) {
		struct journal_gap gap;

		if ((rc = check_version(record, "record", RECORD_VERSION, err)) < 0 ||
		    (rc = journal_gap_from_json(record, &gap, err)) < 0)
			return rc;
		gap_summary_add(&reading->gaps, &gap);
	}
	if (!type_wanted(reading, type))
		return 0;
	rc = check_version(record, "record", RECORD_VERSION, err);
	if (rc == 0 && reading->visit_entry != NULL)
		rc = journal_entry_from_json(record, &entry, err);
	else if (rc == 0 && strcmp(type, "edge") == 0 &&
		 journal_entry_from_json(record, &entry, err) < 0)
		entry.kind = ENTRY_OTHER; /* it was parsed only to be told from the others */
	return rc < 0 ? rc : offer(reading, &entry, record, err);
}

static int
read_line(struct reading *reading, const char *path, const struct text_line *line,
	  struct error *err)
{
	const char *start = line->text + strspn(line->text, SPACES);
	struct journal_line own = journal_line_parse(line->text, line->bytes);
	json_auto_t *record = NULL;
	struct journal_entry entry;
	json_error_t problem;

	if (start == line->text + line->bytes || *start == '#')
		return 0;
	/* A daemon's line starts with its type, so an unwanted one needs no parsing. */
	for (enum entry_kind kind = 0; kind < ENTRY_OTHER && own.logged; kind++)
		if (journal_line_is(&own, entry_types[kind]) &&
		    !type_wanted(reading, entry_types[kind]))
			return 0;
	if (reading->visit_entry != NULL &&
	    record_skim(line->text, line->bytes, reading->with_paths, &entry))
		return type_wanted(reading, entry_types[entry.kind])
			       ? offer(reading, &entry, NULL, err)
			       : 0;

	record = json_loadb(line->text, line->bytes, 0, &problem);
	if (json_is_object(record))
		return take_record(reading, record, err);
	if (record == NULL && !line->ended && line->number > 1) {
		log_warning("%s:%" PRIu64 ": skipping a last line that was cut short", path,
			    line->number);
		return 0;
	}

	if (*start == '[')
		return error_set(err, EINVAL,
				 "a JSON array is not a record; put each record on a line of its "
				 "own, as jq -c '.[]' does");
	if (strcmp(start, "{") == 0)
		return error_set(err, EINVAL,
				 "a record is spread over several lines; put each on one, as jq -c "
				 "does");
	if (*start != '{')
		return error_set(err, EINVAL,
				 "not JSON; a journal has one JSON object on each line, and a "
				 "comment starts with #");
	return error_set(
		err, EINVAL,
		"%s; a journal has one JSON object on each line, so mend or remove this one",
		problem.text);
}

static int
read_matrix(struct reading *reading, struct input *input, struct error *err)
{
	json_auto_t *matrix = NULL;
	int rc;

	if (reading->visit_entry == NULL || !type_wanted(reading, "matrix"))
		return error_set(err, EINVAL, "%s is a saved matrix; name a journal",
				 input_path(input));
	rc = input_read_json(input, MATRIX_MAX_MIB, &matrix, err);
	if (rc < 0)
		return rc;
	rc = check_version(matrix, "matrix", SAVED_MATRIX_VERSION, err);
	if (rc == 0)
		rc = reading->visit_entry(
			&(struct journal_entry){ENTRY_MATRIX, RECORD_UNDATED, .json = matrix},
			reading->context, err);
	return rc < 0 ? error_set(err, -rc, "%s: %s", input_path(input), err->text) : 0;
}

static int
read_input(struct reading *reading, struct input *input, struct error *err)
{
	g_autofree struct line_reader *reader = NULL;
	const char *path = input_path(input);
	enum input_kind kind = input_kind_of(input);
	struct text_line line;
	int rc;

	if (kind == INPUT_MAP)
		return error_set(
			err, EINVAL,
			"%s is a saved map, not a journal; name the file alone to sonde map, "
			"or give it to report or diagnose as --fabric, beside a journal",
			path);
	if (kind == INPUT_MATRIX)
		return read_matrix(reading, input, err);
	reader = line_reader_create(input);
	while ((rc = line_reader_next(reader, &line, err)) > 0)
		if ((rc = read_line(reading, path, &line, err)) < 0)
			return error_set(err, -rc, "%s:%" PRIu64 ": %s", path, line.number,
					 err->text);
	return rc;
}

static bool
is_gone(const char *path)
{
	return access(path, F_OK) < 0 && errno == ENOENT;
}

static int
read_file(const char *path, bool named, void *context, struct error *err)
{
	g_autofree char *packed = g_strconcat(path, JOURNAL_PACKED_SUFFIX, NULL);
	struct reading *reading = context;
	struct input *input = NULL;
	int rc = input_open(path, &input, err);

	/* A running daemon may have packed or removed the file since the folder was listed. */
	if (rc < 0 && !named && is_gone(path))
		rc = input_open(path = packed, &input, err);
	if (rc < 0)
		return !named && is_gone(path) ? 0 : rc;
	reading->files++;
	rc = read_input(reading, input, err);
	input_close(input);
	return rc;
}

static int
read_paths(struct reading *reading, const char *const *paths, struct error *err)
{
	static GHashTable *warned;
	int rc = 0;

	reading->seen = g_hash_table_new(NULL, NULL);
	reading->with_paths = type_wanted(reading, "paths");
	if (reading->opened != NULL)
		rc = read_input(reading, reading->opened, err);
	for (; *paths != NULL && rc == 0; paths++) {
		reading->files = 0;
		rc = folder_walk(*paths, JOURNAL_NAMES, read_file, reading, err);
		if (rc == 0 && reading->files == 0)
			rc = error_set(err, EINVAL,
				       "%s holds no *.jsonl file; name a daemon's state folder, or "
				       "a file from `sonde journal`",
				       *paths);
	}

	/* Warn once of each gap, though a command may read a journal several times. */
	warned = warned ?: g_hash_table_new(NULL, NULL);
	for (size_t i = 0; rc == 0 && i < reading->gaps.count; i++) {
		struct gap_sentence sentence = gap_summary_sentence(&reading->gaps, i);

		if (first_sight(warned, sentence.text, strlen(sentence.text)))
			log_warning("the journal is incomplete: %s", sentence.text);
	}
	gap_summary_clear(&reading->gaps);
	window_set_clear(&reading->windows);
	g_hash_table_destroy(reading->seen);
	return rc;
}

int
journal_read_entries(const char *const *paths, const char *const *types, entry_visitor *visit,
		     void *context, struct error *err)
{
	return read_paths(&(struct reading){types, visit, NULL, context}, paths, err);
}

int
journal_read_input(struct input *input, const char *const *types, entry_visitor *visit,
		   void *context, struct error *err)
{
	return read_paths(&(struct reading){types, visit, NULL, context, input},
			  (const char *const[]){NULL}, err);
}

int
journal_read(const char *const *paths, const char *const *types, journal_visitor *visit,
	     void *context, struct error *err)
{
	return read_paths(&(struct reading){types, NULL, visit, context}, paths, err);
}
