/* SPDX-License-Identifier: BSD-3-Clause */
#include "journal/journal_file.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "record/record.h"

#define TYPE_KEY "{\"type\":\""
#define LOGGED_KEY ",\"logged_ns\":"
#define KEPT_FIELD ",\"kept\":true"
#define LENGTH(literal) (sizeof(literal) - 1)
#define FILE_NUMBER_MAX 999999999
#define SPAN_FORMAT TYPE_KEY "span\",\"v\":1,\"least_ns\":%" PRId64 ",\"most_ns\":%" PRId64

static const char *const series_names[] = {[SERIES_CLOCKS] = "clocks", [SERIES_ALL] = "journal"};

struct file_name
journal_file_name(enum journal_series series, uint32_t number)
{
	struct file_name name;

	if (number == FILE_NUMBER_CURRENT)
		snprintf(name.text, sizeof(name.text), "%s.jsonl", series_names[series]);
	else
		snprintf(name.text, sizeof(name.text), "%s-%06" PRIu32 ".jsonl",
			 series_names[series], number);
	return name;
}

struct file_name
journal_packed_name(enum journal_series series, uint32_t number)
{
	struct file_name name = journal_file_name(series, number);

	g_strlcat(name.text, JOURNAL_PACKED_SUFFIX, sizeof(name.text));
	return name;
}

int
journal_file_numbers(int folder_fd, enum journal_series series, struct file_numbers *numbers)
{
	struct dirent **entries;
	int count = scandirat(folder_fd, ".", &entries, NULL, NULL);

	if (count < 0)
		return error_code(errno);
	*numbers = (struct file_numbers){.oldest = UINT32_MAX, .current = 1};
	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name, *dash = strchr(name, '-');
		unsigned long number = dash != NULL ? strtoul(dash + 1, NULL, 10) : 0;

		if (number > 0 && number <= FILE_NUMBER_MAX &&
		    (strcmp(name, journal_packed_name(series, number).text) == 0 ||
		     strcmp(name, journal_file_name(series, number).text) == 0)) {
			numbers->oldest = MIN(numbers->oldest, number);
			numbers->current = MAX(numbers->current, number + 1);
		}
		free(entries[i]);
	}
	free(entries);
	numbers->oldest = MIN(numbers->oldest, numbers->current);
	/* A listing can miss both names of a file that is packed meanwhile. */
	if (numbers->current <= FILE_NUMBER_MAX &&
	    faccessat(folder_fd, journal_packed_name(series, numbers->current).text, F_OK, 0) == 0)
		numbers->current++;
	return 0;
}

static int
open_named(int folder_fd, struct file_name name)
{
	int fd = openat(folder_fd, name.text, O_RDONLY | O_CLOEXEC);

	return fd >= 0 ? fd : error_code(errno);
}

/* The packed file is there before the plain one goes, so this order cannot miss both. */
int
journal_older_file_open(int folder_fd, enum journal_series series, uint32_t number)
{
	int fd = open_named(folder_fd, journal_file_name(series, number));

	return fd != -ENOENT ? fd : open_named(folder_fd, journal_packed_name(series, number));
}

int
journal_file_open(int folder_fd, enum journal_series series, uint32_t number)
{
	struct file_numbers numbers = {0};
	int fd = journal_older_file_open(folder_fd, series, number);

	if (fd != -ENOENT)
		return fd;
	fd = open_named(folder_fd, journal_file_name(series, FILE_NUMBER_CURRENT));
	/* Counted after opening: if the file is still to get this number, it is the one we hold. */
	if (journal_file_numbers(folder_fd, series, &numbers) == 0 && numbers.current == number)
		return fd;
	if (fd >= 0)
		close(fd);
	return journal_older_file_open(folder_fd, series, number);
}

struct logged_span
journal_file_span(int fd)
{
	char tail[2 * sizeof(struct line_part)] = "";
	struct logged_span span;
	struct stat status;
	ssize_t got = 0;
	const char *newline;

	if (fstat(fd, &status) == 0)
		got = pread(fd, tail, sizeof(tail) - 1,
			    MAX(status.st_size - (off_t)sizeof(tail) + 1, 0));
	newline = got > 0 ? memrchr(tail, '\n', got - 1) : NULL;
	if (newline != NULL && tail[got - 1] == '\n' &&
	    sscanf(newline + 1, SPAN_FORMAT, &span.least_ns, &span.most_ns) == 2)
		return span;
	return (struct logged_span){INT64_MIN, INT64_MAX};
}

struct line_part
journal_span_record(struct logged_span span)
{
	struct line_part record;

	snprintf(record.text, sizeof(record.text), SPAN_FORMAT, span.least_ns, span.most_ns);
	return record;
}

static bool
cut_ending(const char *text, size_t *bytes, const char *ending, size_t ending_bytes)
{
	if (*bytes < ending_bytes ||
	    memcmp(text + *bytes - ending_bytes, ending, ending_bytes) != 0)
		return false;
	*bytes -= ending_bytes;
	return true;
}

struct journal_line
journal_line_parse(const char *text, size_t bytes)
{
	struct journal_line line = {.text = text, .bytes = bytes};
	uint64_t magnitude = 0, weight = 1;
	bool negative;

	cut_ending(text, &bytes, "\n", 1);
	if (!cut_ending(text, &bytes, "}", 1))
		return line;
	line.kept = cut_ending(text, &bytes, KEPT_FIELD, LENGTH(KEPT_FIELD));
	for (; bytes > 0 && isdigit((unsigned char)text[bytes - 1]); bytes--, weight *= 10)
		magnitude += weight * (text[bytes - 1] - '0');
	negative = cut_ending(text, &bytes, "-", 1);
	line.logged = cut_ending(text, &bytes, LOGGED_KEY, LENGTH(LOGGED_KEY));
	if (line.logged)
		line.logged_ns = (int64_t)(negative ? -magnitude : magnitude);
	return line;
}

int
journal_file_scan(int fd, int64_t *at, journal_line_visitor *visit, void *context)
{
	g_autofree char *block = g_malloc(JOURNAL_LINE_MAX);
	ssize_t got;

	do {
		const char *next = block, *newline;

		if ((got = pread(fd, block, JOURNAL_LINE_MAX, *at)) < 0)
			return error_code(errno);
		for (; (newline = memchr(next, '\n', block + got - next)); next = newline + 1) {
			struct journal_line line = journal_line_parse(next, newline + 1 - next);

			if (line.logged && !visit(&line, context))
				return 0;
			*at += (int64_t)line.bytes;
		}
		if (next == block && got == JOURNAL_LINE_MAX)
			*at += JOURNAL_LINE_MAX; /* damage: the writer makes no line this long */
	} while (got == JOURNAL_LINE_MAX);
	return 0;
}

bool
journal_line_is(const struct journal_line *line, const char *type)
{
	size_t bytes = strlen(type);

	return line->bytes > LENGTH(TYPE_KEY) + bytes &&
	       memcmp(line->text, TYPE_KEY, LENGTH(TYPE_KEY)) == 0 &&
	       memcmp(line->text + LENGTH(TYPE_KEY), type, bytes) == 0 &&
	       line->text[LENGTH(TYPE_KEY) + bytes] == '"';
}

bool
journal_line_gap(const struct journal_line *line, struct journal_gap *gap)
{
	json_auto_t *record =
		journal_line_is(line, "gap") ? json_loadb(line->text, line->bytes, 0, NULL) : NULL;
	struct error err;

	return record != NULL && journal_gap_from_json(record, gap, &err) == 0;
}

static bool
widen_by_line(const struct journal_line *line, void *context)
{
	struct logged_span *span = context;
	struct journal_gap gap;

	*span = span_union(*span, (struct logged_span){line->logged_ns, line->logged_ns});
	if (journal_line_gap(line, &gap))
		*span = span_union(*span, (struct logged_span){gap.since_ns, gap.until_ns});
	return true;
}

int
journal_file_measure(int fd, struct logged_span *span)
{
	*span = SPAN_EMPTY;
	return journal_file_scan(fd, &(int64_t){0}, widen_by_line, span);
}

char *
journal_line_begin(const json_t *record)
{
	json_auto_t *ordered = json_pack("{s:O}", "type", json_object_get(record, "type"));
	char *text;

	if (json_object_update(ordered, (json_t *)record) < 0)
		return NULL;
	json_object_del(ordered, "logged_ns");
	json_object_del(ordered, "kept");
	text = json_dumps(ordered, RECORD_DUMP_FLAGS);
	if (text != NULL)
		text[strlen(text) - 1] = '\0';
	return text;
}

void
journal_line_drop_number(char *text, const char *key)
{
	char *field = strstr(text, key), *rest;

	if (field == NULL)
		return;
	rest = field + strlen(key);
	if (!isdigit((unsigned char)*rest))
		return;
	rest += strspn(rest, "0123456789.eE+-");
	memmove(field, rest, strlen(rest) + 1);
}

struct line_part
journal_line_ending(int64_t logged_ns, bool kept)
{
	struct line_part ending;

	snprintf(ending.text, sizeof(ending.text), LOGGED_KEY "%" PRId64 "%s}\n", logged_ns,
		 kept ? KEPT_FIELD : "");
	return ending;
}

bool
record_describes_clock(const json_t *record)
{
	return record_is(record, "clock") || record_is(record, "wall") ||
	       record_is(record, "timescale");
}
