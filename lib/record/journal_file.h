/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/*
 * The files of a daemon's journal, as its writer and its pager both see them. Private to them.
 *
 * A series is NAME.jsonl, which is being written, and the older NAME-NUMBER.jsonl. The current file
 * will get the next number, so a position in it stays valid when it is renamed. Every line starts
 * with its type and ends with `logged_ns`, which never falls within a file.
 */

#define JOURNAL_LINE_MAX (1 << 20)

enum journal_series {
	SERIES_CLOCKS,
	SERIES_ALL,
	SERIES_COUNT,
};

#define FILE_NUMBER_CURRENT 0

struct file_name {
	char text[32];
};

struct file_name journal_file_name(enum journal_series series, uint32_t number);

/* The older files' numbers run from `oldest` to `current` - 1, perhaps with holes. */
struct file_numbers {
	uint32_t oldest, current;
};

int journal_file_numbers(int folder_fd, enum journal_series series, struct file_numbers *numbers);

/* For reading, under whichever name the file has now. Returns a descriptor or a negative errno. */
int journal_file_open(int folder_fd, enum journal_series series, uint32_t number);

struct file_extent {
	off_t bytes;               /* up to the end of the last whole line */
	int64_t first_ns, last_ns; /* `logged_ns`; first_ns > last_ns if no line has one */
};

int journal_file_extent(int fd, struct file_extent *extent);

/* Where the first line starts that was logged at `logged_ns` or later, or a little before it. */
off_t journal_file_seek(int fd, const struct file_extent *extent, int64_t logged_ns);

struct journal_line {
	const char *text;
	size_t bytes;        /* with the newline */
	size_t record_bytes; /* up to what the writer added */
	bool logged;         /* it has the writer's form, so that the next two fields are set */
	bool kept;           /* for another node */
	int64_t logged_ns;
};

/* `text` is one line, with or without its newline. */
struct journal_line journal_line_parse(const char *text, size_t bytes);

/* Takes the next whole line from the front of [*at, end). */
bool journal_line_next(const char **at, const char *end, struct journal_line *line);

bool journal_line_is(const struct journal_line *line, const char *type);

/* The record as a line that lacks its ending, or NULL. free() it. */
char *journal_line_begin(const json_t *record);

struct line_ending {
	char text[64];
};

struct line_ending journal_line_ending(int64_t logged_ns, bool kept);

/* Whether a record of this type describes a clock, and so is also kept in SERIES_CLOCKS. */
bool record_describes_clock(const json_t *record);
