/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "journal/journal_gap.h"

/*
 * The files of a daemon's journal, as its writer and its pager both see them.
 *
 * A series is NAME.jsonl, which is being written, and the older NAME-NUMBER.jsonl. The current file
 * will get the next number, so a position in it stays valid when it is renamed. Every line starts
 * with its type and ends with `logged_ns`. Clocks step, so lines are in no sure order of time;
 * instead files are small, and each older one ends with a `span` record that says what it covers.
 * A file that follows another has a `continued` line after its `run` record, so that the loss of
 * all the older ones shows. An older file may be packed (journal_packer.h).
 */

#define JOURNAL_LINE_MAX (1 << 20)
#define JOURNAL_FILES_MAX 16384
#define JOURNAL_PACKED_SUFFIX ".zst"
/* An `edge` record waits for the outcomes of its exchanges, and keeps the date of its window. */
#define JOURNAL_LATE_MAX_NS INT64_C(12000000000)
#define CONTINUED_RECORD "{\"type\":\"continued\",\"v\":1"

enum journal_series {
	SERIES_CLOCKS,
	SERIES_ALL,
	SERIES_COUNT,
};

#define FILE_NUMBER_CURRENT 0

struct line_part {
	char text[128];
};

struct file_name {
	char text[32];
};

struct file_name journal_file_name(enum journal_series series, uint32_t number);
struct file_name journal_packed_name(enum journal_series series, uint32_t number);

/* The older files' numbers run from `oldest` to `current` - 1, perhaps with holes. */
struct file_numbers {
	uint32_t oldest, current;
};

int journal_file_numbers(int folder_fd, enum journal_series series, struct file_numbers *numbers);

/* An older file, plain or packed. Returns a descriptor or a negative errno. */
int journal_older_file_open(int folder_fd, enum journal_series series, uint32_t number);

/* The same, but it may also be the current file. */
int journal_file_open(int folder_fd, enum journal_series series, uint32_t number);

/* The least and greatest `logged_ns` of some lines. */
struct logged_span {
	int64_t least_ns, most_ns;
};

#define SPAN_EMPTY ((struct logged_span){INT64_MAX, INT64_MIN})

static inline bool
span_is_empty(struct logged_span span)
{
	return span.least_ns > span.most_ns;
}

static inline struct logged_span
span_union(struct logged_span a, struct logged_span b)
{
	return (struct logged_span){MIN(a.least_ns, b.least_ns), MAX(a.most_ns, b.most_ns)};
}

/* By the file's `span` record. One that has none may cover any time. */
struct logged_span journal_file_span(int fd);

/* That record for a file that is about to be closed, as from journal_line_begin(). */
struct line_part journal_span_record(struct logged_span span);

struct journal_line {
	const char *text;
	size_t bytes; /* with the newline */
	bool logged;  /* it has the writer's form, so that the next two fields are set */
	bool kept;    /* for another node */
	int64_t logged_ns;
};

/* `text` is one line, with or without its newline. */
struct journal_line journal_line_parse(const char *text, size_t bytes);

/* Returns false to stop before the line. */
typedef bool journal_line_visitor(const struct journal_line *line, void *context);

/* Visits the writer's whole lines from *at on, and moves *at past each that was taken. */
int journal_file_scan(int fd, int64_t *at, journal_line_visitor *visit, void *context);

bool journal_line_is(const struct journal_line *line, const char *type);

/* False unless the line is a sound `gap` record. */
bool journal_line_gap(const struct journal_line *line, struct journal_gap *gap);

/* What the file's lines cover, from reading them all. A gap covers the time that it speaks of. */
int journal_file_measure(int fd, struct logged_span *span);

/* The record as a line that lacks its ending, or NULL if it is no record. g_free() it. */
char *journal_line_begin(const json_t *record);

struct line_part journal_line_ending(int64_t logged_ns, bool kept);

/* Takes a field out of such a line, if it is there. `key` runs from the comma to the colon. */
void journal_line_drop_number(char *text, const char *key);

/* Whether a record of this type describes a clock, and so is also kept in SERIES_CLOCKS. */
bool record_describes_clock(const json_t *record);
