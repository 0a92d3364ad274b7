/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "journal/journal_file.h"
#include "journal/journal_packer.h"

/* Appends to one series of files, rotates it and removes what is too old. Private to journal.c. */
struct series_writer {
	/* Set by the owner, who also owns the texts. They are from journal_line_begin(). */
	int folder_fd;
	enum journal_series series;
	int64_t limit_bytes; /* of all files together; 0: none */
	int64_t keep_ns;     /* 0: no limit on age */
	const char *node, *run;
	const char *timescale;         /* repeated after `run` in each new file, unless NULL */
	struct journal_packer *packer; /* NULL leaves older files plain */

	int fd;         /* -1 until opened */
	bool started;   /* the file has this run's `run` record */
	bool warned;    /* that the size removes what the age would keep */
	bool continues; /* the file follows an older one, and has yet to say so */
	int64_t bytes;
	struct logged_span span; /* of the lines so far; least > most if there are none */
	/* Gaps that the file has yet to record. They are written ahead of the next line. */
	struct logged_span unwritten, removed;
};

/* Once, before all else. Takes over a gap that the last run could not record. */
void series_start(struct series_writer *writer, int64_t now_ns);

/* Notes records that never reached the writer. */
void series_note_loss(struct series_writer *writer, struct logged_span lost);

/* Opens the current file and cuts off a torn last line. series_append() does so when needed. */
int series_open(struct series_writer *writer);
void series_close(struct series_writer *writer);

/* Writes a whole line or notes its loss. With NULL for `text`, writes only what else is due. */
int series_append(struct series_writer *writer, const char *text, int64_t logged_ns, bool kept);
