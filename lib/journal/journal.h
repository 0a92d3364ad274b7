/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/option.h"
#include "journal/journal_file.h"

/*
 * Writes records to a folder from a thread of its own, so that a slow or full disk delays nobody.
 * `journal.jsonl` gets all of a node's records and rotates by size, and its older files are packed.
 * `clocks.jsonl` gets the clock, wall and timescale records once more, and rotates by age too. Use
 * a journal from one thread.
 */
struct journal;

struct journal_settings {
	int64_t size_bytes;        /* of journal.jsonl and its older files together */
	int64_t keep_ns;           /* how long clock, wall and timescale records are kept */
	int64_t clocks_size_bytes; /* of clocks.jsonl and its older files; 0: no limit */
};

/* --journal-size, --keep-clocks and --clocks-size */
extern const struct field journal_options[];

struct journal_counts {
	uint64_t written;
	uint64_t dropped; /* the queue was full */
	uint64_t failed;  /* the disk refused them */
	int error;        /* the errno while writes fail, else 0 */
};

/*
 * Continues the journal in `folder`, which must exist. `run` is copied, and starts this run and
 * every later file. A full disk does not fail the call.
 */
int journal_open(const char *folder, const struct journal_settings *settings, const json_t *run,
		 int64_t now_ns, struct journal **opened, struct error *err);

/* Writes what is queued first. NULL is allowed. */
void journal_close(struct journal *journal);

/*
 * Queues a record and takes over the caller's reference. `now_ns` is cluster time, or the best
 * guess at it; it is stored as `logged_ns`, by which spans are looked up. A NULL record counts as
 * dropped. Records that are lost leave a `gap` record.
 */
void journal_write(struct journal *journal, json_t *record, int64_t now_ns);

/* The same for another node's clock, wall or timescale record. Other types are ignored. */
void journal_keep(struct journal *journal, json_t *record, int64_t now_ns);

/* Whether all that was queued has been written, or has failed. */
bool journal_idle(const struct journal *journal);

/* What had been given to the journal at some instant. */
struct journal_mark {
	uint64_t queued;
	struct logged_span queued_span;  /* all that may still be in the queue */
	struct logged_span dropped_span; /* of which the writer has yet to hear */
};

struct journal_mark journal_mark(const struct journal *journal);

/*
 * For any other thread, which is about to read the files. Waits a little for all up to the mark to
 * be written. Returns true, and fills in all of `gap` but its node, if some of it is neither in the
 * files nor in a `gap` record there.
 */
bool journal_await(struct journal *journal, const struct journal_mark *mark,
		   struct journal_gap *gap);

struct journal_counts journal_counts(const struct journal *journal);
