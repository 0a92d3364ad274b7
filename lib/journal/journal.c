/* SPDX-License-Identifier: BSD-3-Clause */
#include "journal/journal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/counter.h"
#include "base/log.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/ring.h"
#include "base/thread.h"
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

/* Text, since jansson's counts of references do not order one thread's use before another's. */
struct entry {
	char *text; /* from journal_line_begin() */
	int64_t logged_ns;
	bool kept, of_clock, is_wall, is_timescale;
	bool follows_loss;          /* the wall record before it was dropped */
	struct logged_span dropped; /* the records just before it that found no room */
};

struct journal {
	char *folder, *node;
	int folder_fd;
	struct ring *queue;
	sem_t waiting; /* one for each entry, and one more to stop */
	pthread_t thread;
	int64_t opened_ns;
	uint64_t queued;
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
	atomic_bool started;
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

static int
store(struct journal *journal, const struct entry *entry)
{
	int clocks_rc = entry->of_clock ? append(journal, SERIES_CLOCKS, entry) : 0;
	int rc = entry->kept ? 0 : append(journal, SERIES_ALL, entry);

	if (entry->is_timescale && !entry->kept) {
		free(journal->timescale);
		journal->writers[SERIES_CLOCKS].timescale = journal->timescale = entry->text;
		journal->writers[SERIES_CLOCKS].started &= clocks_rc == 0; /* else write it later */
	} else {
		free(entry->text);
	}
	return rc < 0 ? rc : clocks_rc;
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

static void *
work(void *argument)
{
	struct journal *journal = argument;
	struct entry entry;

	for (int i = 0; i < SERIES_COUNT; i++)
		note_outcome(journal,
			     series_append(&journal->writers[i], NULL, journal->opened_ns, false));
	publish_progress(journal, journal->opened_ns);
	journal->started = true;
	while (TEMP_FAILURE_RETRY(sem_wait(&journal->waiting)) == 0 &&
	       ring_pop(journal->queue, &entry)) {
		int rc;

		note_dropped(journal, entry.dropped);
		rc = store(journal, &entry);
		/* No record may be due in the other series for a whole window. */
		if (rc == 0)
			record_gaps(journal, entry.logged_ns);
		publish_progress(journal, entry.logged_ns);
		counter_add(rc < 0 ? &journal->failed : &journal->written, 1);
		note_outcome(journal, rc);
		journal->handled++;
	}
	return NULL;
}

static void
release(struct journal *journal)
{
	for (int i = 0; i < SERIES_COUNT; i++)
		series_close(&journal->writers[i]);
	if (journal->folder_fd >= 0)
		close(journal->folder_fd);
	sem_destroy(&journal->waiting);
	ring_destroy(journal->queue);
	free(journal->timescale);
	free(journal->run);
	free(journal->node);
	free(journal->folder);
	free(journal);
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
	return 0;
}

int
journal_open(const char *folder, const struct journal_settings *settings, const json_t *run,
	     int64_t now_ns, struct journal **opened, struct error *err)
{
	struct journal *journal = malloc(sizeof(*journal));
	int rc;

	if (journal == NULL)
		return error_no_memory(err);
	*journal = (struct journal){
		.folder = strdup(folder),
		.node = strdup(text_of(run, "node")),
		.folder_fd = -1,
		.dropped_span = SPAN_EMPTY,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.handled_ns = now_ns,
		.unrecorded = SPAN_EMPTY,
		.queue = ring_create(QUEUE_RECORDS, sizeof(struct entry)),
		.opened_ns = now_ns,
		.writers[SERIES_ALL] = {.fd = -1, .limit_bytes = settings->size_bytes},
		.writers[SERIES_CLOCKS] = {.fd = -1,
					   .limit_bytes = settings->clocks_size_bytes,
					   .keep_ns = settings->keep_ns},
		.run = journal_line_begin(run),
	};
	sem_init(&journal->waiting, 0, 0);
	if (journal->folder == NULL || journal->node == NULL || journal->queue == NULL ||
	    journal->run == NULL)
		rc = error_no_memory(err);
	else
		rc = open_files(journal, err);
	if (rc == 0)
		rc = thread_start(&journal->thread, "sonde-journal", work, journal, err);
	if (rc < 0)
		release(journal);
	else
		*opened = journal;
	return rc;
}

void
journal_close(struct journal *journal)
{
	if (journal == NULL)
		return;
	sem_post(&journal->waiting);
	pthread_join(journal->thread, NULL);
	note_dropped(journal, journal->dropped_span);
	record_gaps(journal, journal->handled_ns);
	release(journal);
}

static void
enqueue(struct journal *journal, json_t *record, int64_t now_ns, bool kept)
{
	struct entry entry = {.text = record != NULL ? journal_line_begin(record) : NULL,
			      .logged_ns = now_ns,
			      .kept = kept,
			      .of_clock = record_describes_clock(record),
			      .is_wall = record_is(record, "wall"),
			      .is_timescale = record_is(record, "timescale"),
			      .follows_loss = journal->dropped_wall[kept],
			      .dropped = journal->dropped_span};
	bool was_empty = journal->handled == journal->queued;
	bool queued = entry.text != NULL && ring_push(journal->queue, &entry);

	json_decref(record);
	if (entry.is_wall)
		journal->dropped_wall[kept] = !queued;
	if (queued) {
		journal->queued_span = span_union(was_empty ? SPAN_EMPTY : journal->queued_span,
						  (struct logged_span){now_ns, now_ns});
		journal->queued++;
		journal->dropped_span = SPAN_EMPTY;
		sem_post(&journal->waiting);
	} else {
		counter_add(&journal->dropped, 1);
		journal->dropped_span =
			span_union(journal->dropped_span, (struct logged_span){now_ns, now_ns});
		free(entry.text);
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
	return journal->started && journal->handled == journal->queued;
}

struct journal_mark
journal_mark(const struct journal *journal)
{
	return (struct journal_mark){journal->queued, journal->queued_span.least_ns,
				     journal->queued_span.most_ns, journal->dropped_span.least_ns,
				     journal->dropped_span.most_ns};
}

bool
journal_await(struct journal *journal, const struct journal_mark *mark, struct journal_gap *gap)
{
	struct logged_span missing = {mark->dropped_since_ns, mark->dropped_until_ns};
	int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + AWAIT_NS;
	bool behind;

	while ((behind = journal->handled < mark->queued) &&
	       clock_ns(CLOCK_MONOTONIC) < deadline_ns)
		usleep(AWAIT_PAUSE_US);
	pthread_mutex_lock(&journal->lock);
	missing = span_union(missing, journal->unrecorded);
	pthread_mutex_unlock(&journal->lock);
	if (behind)
		missing = span_union(missing, (struct logged_span){mark->queued_since_ns,
								   mark->queued_until_ns});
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
