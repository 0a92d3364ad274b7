/* SPDX-License-Identifier: BSD-3-Clause */
#include "journal/journal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/counter.h"
#include "base/log.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/worker.h"
#include "journal/journal_series.h"
#include "record/record.h"

/* A window of a thousand edges, several times over. */
#define QUEUE_RECORDS 8192
/* A full disk still takes the odd short line. Only this many in a row, or this long, show room. */
#define RECOVERY_RECORDS 16
#define RECOVERY_NS (2 * NS_PER_S)
/* Well within the time that a node has to answer another. */
#define AWAIT_NS NS_PER_S
#define AWAIT_PAUSE_US 2000

const struct field journal_options[] = {
	{FIELD_OF("journal-size", BYTES, struct journal_settings, size_bytes), .argument = "BYTES",
	 .help = "most space for journal.jsonl and its older files", .preset = "256M",
	 .least = 64 << 10, .most = 0x1p36},
	{FIELD_OF("keep-clocks", DURATION, struct journal_settings, keep_ns), .argument = "D",
	 .help = "how long clock, wall and timescale records are kept", .preset = "7d",
	 .least = NS_PER_S, .most = 3650 * 86400 * NS_PER_S},
	{FIELD_OF("clocks-size", BYTES, struct journal_settings, clocks_size_bytes),
	 .argument = "BYTES", .help = "most space for those records, however young", .preset = "2G",
	 .least = 64 << 10, .most = 0x1p36},
	{0},
};

/* A queued record. It travels as text, since threads cannot safely share jansson's values. */
struct entry {
	struct journal *journal;
	char *text; /* from journal_line_begin() */
	int64_t logged_ns;
	bool kept, of_clock, is_wall, is_timescale;
	bool follows_loss;          /* the wall record before it was dropped */
	struct logged_span dropped; /* the records just before it that found no room */
};

struct journal {
	char *folder, *node;
	int folder_fd;
	struct worker *worker;
	int64_t opened_ns;
	uint64_t queued;                /* tasks, of which the first starts the files */
	struct logged_span queued_span; /* since the queue was last empty */
	struct counter dropped;
	struct logged_span dropped_span; /* since the last that was queued */
	bool dropped_wall[2];            /* the last one; by `kept` */

	/* The worker's */
	struct series_writer writers[SERIES_COUNT];
	char *run, *timescale;
	unsigned written_in_a_row;
	int64_t writing_since_ns; /* the first of those */
	bool lost_wall[SERIES_COUNT][2];
	atomic_int error;
	int64_t handled_ns;
	struct counter written, failed;
	_Atomic uint64_t handled;

	/* From the worker to journal_await(). The lock is never held across I/O. */
	pthread_mutex_t lock;
	struct logged_span unrecorded;
};

static void
note_outcome(struct journal *journal, int rc)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	journal->written_in_a_row = rc < 0 ? 0 : journal->written_in_a_row + 1;
	if (journal->written_in_a_row <= 1)
		journal->writing_since_ns = now_ns;
	if (rc < 0 && atomic_exchange(&journal->error, -rc) == 0)
		log_warning("cannot write the journal in %s: %s; probing goes on, but records are "
			    "lost until that is mended",
			    journal->folder, strerror(-rc));
	if ((journal->written_in_a_row == RECOVERY_RECORDS ||
	     now_ns - journal->writing_since_ns >= RECOVERY_NS) &&
	    atomic_exchange(&journal->error, 0) != 0)
		log_info("the journal in %s is being written again; %" PRIu64
			 " records were lost since the start",
			 journal->folder, counter_read(&journal->failed));
}

/*
 * A wall record's uncertainty holds for the way from the one before. If that is lost, this one must
 * state none, so that readers see a gap.
 */
static int
append(struct journal *journal, enum journal_series series, const struct entry *entry)
{
	bool *lost_wall = &journal->lost_wall[series][entry->kept];
	int rc;

	if (entry->is_wall && (*lost_wall || entry->follows_loss))
		journal_line_drop_number(entry->text, ",\"doubt_ns\":");
	rc = series_append(&journal->writers[series], entry->text, entry->logged_ns, entry->kept);
	if (entry->is_wall)
		*lost_wall = rc < 0;
	return rc;
}

static void
note_dropped(struct journal *journal, struct logged_span dropped)
{
	for (int i = 0; i < SERIES_COUNT; i++)
		series_note_loss(&journal->writers[i], dropped);
}

static void
record_gaps(struct journal *journal, int64_t now_ns)
{
	for (int i = 0; i < SERIES_COUNT; i++)
		if (!span_is_empty(journal->writers[i].unwritten))
			series_append(&journal->writers[i], NULL, now_ns, false);
}

static void
publish_progress(struct journal *journal, int64_t handled_ns)
{
	struct logged_span unrecorded = SPAN_EMPTY;

	for (int i = 0; i < SERIES_COUNT; i++)
		unrecorded = span_union(unrecorded, span_union(journal->writers[i].unwritten,
							       journal->writers[i].removed));
	journal->handled_ns = handled_ns;
	pthread_mutex_lock(&journal->lock);
	journal->unrecorded = unrecorded;
	pthread_mutex_unlock(&journal->lock);
}

static void
start_files(void *context)
{
	struct journal *journal = context;

	for (int i = 0; i < SERIES_COUNT; i++)
		note_outcome(journal,
			     series_append(&journal->writers[i], NULL, journal->opened_ns, false));
	journal_packer_wake(journal->writers[SERIES_ALL].packer);
	publish_progress(journal, journal->opened_ns);
	journal->handled++;
}

static void
store(void *context)
{
	g_autofree struct entry *entry = context;
	struct journal *journal = entry->journal;
	struct series_writer *clocks = &journal->writers[SERIES_CLOCKS];
	int clocks_rc, rc;

	note_dropped(journal, entry->dropped);
	clocks_rc = entry->of_clock ? append(journal, SERIES_CLOCKS, entry) : 0;
	rc = (entry->kept ? 0 : append(journal, SERIES_ALL, entry)) ?: clocks_rc;
	if (entry->is_timescale && !entry->kept) {
		g_free(journal->timescale);
		clocks->timescale = journal->timescale = entry->text;
		clocks->started &= clocks_rc == 0; /* else write it later */
	} else {
		g_free(entry->text);
	}
	/* No record may be due in the other series for a whole window. */
	if (rc == 0)
		record_gaps(journal, entry->logged_ns);
	publish_progress(journal, entry->logged_ns);
	counter_add(rc < 0 ? &journal->failed : &journal->written, 1);
	note_outcome(journal, rc);
	journal->handled++;
}

static void
release(struct journal *journal)
{
	journal_packer_stop(journal->writers[SERIES_ALL].packer);
	for (int i = 0; i < SERIES_COUNT; i++)
		series_close(&journal->writers[i]);
	if (journal->folder_fd >= 0)
		close(journal->folder_fd);
	g_free(journal->timescale);
	g_free(journal->run);
	g_free(journal->node);
	g_free(journal->folder);
	g_free(journal);
}

static int
open_files(struct journal *journal, struct error *err)
{
	journal->folder_fd = open(journal->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (journal->folder_fd < 0)
		return error_errno(err, errno, "cannot open the state folder %s", journal->folder);
	for (int i = 0; i < SERIES_COUNT; i++) {
		struct series_writer *writer = &journal->writers[i];
		int rc;

		writer->folder_fd = journal->folder_fd;
		writer->series = i;
		writer->run = journal->run;
		writer->node = journal->node;
		series_start(writer, journal->opened_ns);
		rc = series_open(writer);
		if (rc < 0 && rc != -ENOSPC && rc != -EDQUOT)
			return error_set(
				err, -rc,
				"cannot open %s/%s: %s; make it writable for this user, or "
				"choose another --state-dir",
				journal->folder, journal_file_name(i, FILE_NUMBER_CURRENT).text,
				strerror(-rc));
	}
	/* The clocks files stay plain: they are small, and each look-up reads several. */
	return journal_packer_start(journal->folder_fd, &journal->writers[SERIES_ALL].packer, err);
}

int
journal_open(const char *folder, const struct journal_settings *settings, const json_t *run,
	     int64_t now_ns, struct journal **opened, struct error *err)
{
	const struct worker_settings worker = {"sonde-journal", QUEUE_RECORDS};
	struct journal *journal = g_new(struct journal, 1);
	int rc;

	*journal = (struct journal){
		.folder = g_strdup(folder),
		.node = g_strdup(text_of(run, "node")),
		.queued_span = SPAN_EMPTY,
		.dropped_span = SPAN_EMPTY,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.handled_ns = now_ns,
		.unrecorded = SPAN_EMPTY,
		.opened_ns = now_ns,
		.writers[SERIES_ALL] = {.fd = -1, .limit_bytes = settings->size_bytes},
		.writers[SERIES_CLOCKS] = {.fd = -1,
					   .limit_bytes = settings->clocks_size_bytes,
					   .keep_ns = settings->keep_ns},
		.run = journal_line_begin(run),
	};
	if ((rc = open_files(journal, err)) < 0 ||
	    (rc = worker_start(&worker, &journal->worker, err)) < 0) {
		release(journal);
		return rc;
	}
	journal->queued =
		worker_submit(journal->worker, &(struct task){start_files, NULL, journal});
	*opened = journal;
	return 0;
}

void
journal_close(struct journal *journal)
{
	if (journal == NULL)
		return;
	worker_stop(journal->worker);
	note_dropped(journal, journal->dropped_span);
	record_gaps(journal, journal->handled_ns);
	release(journal);
}

static void
enqueue(struct journal *journal, json_t *record, int64_t now_ns, bool kept)
{
	const struct logged_span now = {now_ns, now_ns};
	bool is_wall = record_is(record, "wall"), was_idle = journal_idle(journal), queued;
	struct entry *entry = g_new(struct entry, 1);

	*entry = (struct entry){.journal = journal,
				.text = journal_line_begin(record),
				.logged_ns = now_ns,
				.kept = kept,
				.of_clock = record_describes_clock(record),
				.is_wall = is_wall,
				.is_timescale = record_is(record, "timescale"),
				.follows_loss = journal->dropped_wall[kept],
				.dropped = journal->dropped_span};
	json_decref(record);
	/* Finished tasks count against the limit until they are collected. */
	worker_collect(journal->worker);
	queued = entry->text != NULL &&
		 worker_submit(journal->worker, &(struct task){store, NULL, entry});
	if (is_wall)
		journal->dropped_wall[kept] = !queued;
	if (queued) {
		journal->queued++;
		journal->queued_span = was_idle ? now : span_union(journal->queued_span, now);
		journal->dropped_span = SPAN_EMPTY;
	} else {
		counter_add(&journal->dropped, 1);
		journal->dropped_span = span_union(journal->dropped_span, now);
		g_free(entry->text);
		g_free(entry);
	}
}

void
journal_write(struct journal *journal, json_t *record, int64_t now_ns)
{
	enqueue(journal, record, now_ns, false);
}

void
journal_keep(struct journal *journal, json_t *record, int64_t now_ns)
{
	if (record_describes_clock(record))
		enqueue(journal, record, now_ns, true);
	else
		json_decref(record);
}

bool
journal_idle(const struct journal *journal)
{
	return journal->handled == journal->queued;
}

struct journal_mark
journal_mark(const struct journal *journal)
{
	return (struct journal_mark){journal->queued, journal->queued_span, journal->dropped_span};
}

bool
journal_await(struct journal *journal, const struct journal_mark *mark, struct journal_gap *gap)
{
	struct logged_span missing = mark->dropped_span;
	int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + AWAIT_NS;
	bool behind;

	while ((behind = journal->handled < mark->queued) &&
	       clock_ns(CLOCK_MONOTONIC) < deadline_ns)
		usleep(AWAIT_PAUSE_US);
	pthread_mutex_lock(&journal->lock);
	missing = span_union(missing, journal->unrecorded);
	pthread_mutex_unlock(&journal->lock);
	if (behind)
		missing = span_union(missing, mark->queued_span);
	*gap = (struct journal_gap){.lacks = LACKS_ALL,
				    .cause = GAP_NOT_WRITTEN,
				    .since_ns = missing.least_ns,
				    .until_ns = missing.most_ns};
	return !span_is_empty(missing);
}

struct journal_counts
journal_counts(const struct journal *journal)
{
	return (struct journal_counts){
		.written = counter_read(&journal->written),
		.dropped = counter_read(&journal->dropped),
		.failed = counter_read(&journal->failed),
		.error = journal->error,
	};
}
