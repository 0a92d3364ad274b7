/* SPDX-License-Identifier: BSD-3-Clause */
#include "journal/journal_series.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/errors.h"
#include "base/log.h"
#include "base/nanotime.h"
#include "base/torn_line.h"

/* A limit is spread over this many files, so that removing one loses only a small part. */
#define FILES_PER_LIMIT 8
/* A look-up reads all of each file that it needs. */
#define FILE_MAX_BYTES (4 << 20)
#define GAP_RECORDS_BYTES (2 * (NODE_NAME_SIZE + 2 * sizeof(struct line_part)))

static void
widen(struct logged_span *span, int64_t logged_ns)
{
	*span = span_union(*span, (struct logged_span){logged_ns, logged_ns});
}

/*
 * An empty file needs no room on a full disk. This one tells the next run that a gap is still to be
 * recorded, and its modification time is the gap's start.
 */
static const char *
marker_name(const struct series_writer *writer)
{
	return writer->series == SERIES_CLOCKS ? ".clocks-gap" : ".journal-gap";
}

void
series_start(struct series_writer *writer, int64_t now_ns)
{
	struct stat marker;

	writer->span = writer->unwritten = writer->removed = SPAN_EMPTY;
	if (fstatat(writer->folder_fd, marker_name(writer), &marker, AT_SYMLINK_NOFOLLOW) == 0) {
		widen(&writer->unwritten, timespec_ns(&marker.st_mtim));
		widen(&writer->unwritten, now_ns);
	}
}

void
series_note_loss(struct series_writer *writer, struct logged_span lost)
{
	if (span_is_empty(writer->unwritten) && !span_is_empty(lost)) {
		const struct timespec start = ns_timespec(lost.least_ns);

		mknodat(writer->folder_fd, marker_name(writer), S_IFREG | 0644, 0);
		utimensat(writer->folder_fd, marker_name(writer),
			  (const struct timespec[]){start, start}, AT_SYMLINK_NOFOLLOW);
	}
	writer->unwritten = span_union(writer->unwritten, lost);
}

int
series_open(struct series_writer *writer)
{
	int rc;

	writer->fd = openat(writer->folder_fd,
			    journal_file_name(writer->series, FILE_NUMBER_CURRENT).text,
			    O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0644);
	if (writer->fd < 0)
		return error_code(errno);
	writer->span = SPAN_EMPTY;
	writer->bytes = torn_line_cut(writer->fd);
	if (writer->bytes == 0)
		writer->started = false;
	rc = writer->bytes < 0 ? (int)writer->bytes
			       : journal_file_measure(writer->fd, &writer->span);
	if (rc < 0)
		series_close(writer);
	return rc;
}

void
series_close(struct series_writer *writer)
{
	if (writer->fd >= 0)
		close(writer->fd);
	writer->fd = -1;
}

static int
write_line(struct series_writer *writer, const char *text, int64_t logged_ns, bool kept)
{
	struct line_part ending = journal_line_ending(logged_ns, kept);
	struct iovec parts[] = {{(char *)text, strlen(text)}, {ending.text, strlen(ending.text)}};
	ssize_t written;
	int code;

	if (parts[0].iov_len + parts[1].iov_len > JOURNAL_LINE_MAX)
		return -EMSGSIZE;
	written = writev(writer->fd, parts, ARRAY_SIZE(parts));
	if (written == (ssize_t)(parts[0].iov_len + parts[1].iov_len)) {
		writer->bytes += written;
		widen(&writer->span, logged_ns);
		return 0;
	}
	code = written < 0 ? errno : ENOSPC;
	if (ftruncate(writer->fd, writer->bytes) < 0)
		series_close(writer);
	return error_code(code);
}

static double
length_ns(struct logged_span span)
{
	return (double)span.most_ns - (double)span.least_ns;
}

static int64_t
file_limit_bytes(const struct series_writer *writer)
{
	return writer->limit_bytes > 0 ? MIN(writer->limit_bytes / FILES_PER_LIMIT, FILE_MAX_BYTES)
				       : FILE_MAX_BYTES;
}

/*
 * Age is the time that newer files cover, so a clock that jumps ahead removes nothing. The newest
 * of the older files always stays, since its number gives the current file's.
 */
static void
remove_oldest(struct series_writer *writer, uint32_t oldest, uint32_t newest)
{
	int64_t bytes = file_limit_bytes(writer); /* room for the current file */
	double span_ns = 0;

	for (uint32_t number = newest; number >= oldest; number--) {
		bool too_old = writer->keep_ns > 0 && span_ns >= (double)writer->keep_ns;
		bool too_many = newest - number >= JOURNAL_FILES_MAX, too_big;
		int fd = too_many ? -1
				  : journal_older_file_open(writer->folder_fd, writer->series,
							    number);

		if (fd >= 0) {
			struct logged_span span = journal_file_span(fd);

			if (span.least_ns != INT64_MIN)
				span_ns += MAX(length_ns(span), 0);
			bytes += lseek(fd, 0, SEEK_END);
			close(fd);
		}
		too_big = writer->limit_bytes > 0 && bytes > writer->limit_bytes;
		if (number == newest || !(too_old || too_many || too_big))
			continue;
		unlinkat(writer->folder_fd, journal_file_name(writer->series, number).text, 0);
		unlinkat(writer->folder_fd, journal_packed_name(writer->series, number).text, 0);
		if (writer->keep_ns > 0 && !too_old && !writer->warned) {
			log_warning("clock records are being removed before --keep-clocks is up; "
				    "raise --clocks-size to keep them");
			writer->warned = true;
		}
	}
}

static int
rotate(struct series_writer *writer)
{
	struct file_numbers numbers;
	int rc = journal_file_numbers(writer->folder_fd, writer->series, &numbers);

	if (rc < 0)
		return rc;
	/* On a full disk the file goes without, and is merely slower to look through. */
	write_line(writer, journal_span_record(writer->span).text, writer->span.most_ns, false);
	fdatasync(writer->fd);
	if (renameat(writer->folder_fd, journal_file_name(writer->series, FILE_NUMBER_CURRENT).text,
		     writer->folder_fd,
		     journal_file_name(writer->series, numbers.current).text) < 0 &&
	    errno != ENOENT)
		return error_code(errno);
	series_close(writer);
	writer->continues = true;
	remove_oldest(writer, numbers.oldest, numbers.current);
	if (writer->packer != NULL)
		journal_packer_wake(writer->packer);
	return series_open(writer);
}

static bool
must_rotate(const struct series_writer *writer, size_t bytes, int64_t logged_ns)
{
	struct logged_span span = writer->span;

	widen(&span, logged_ns);
	/* The `span` record needs room too. */
	bytes += 2 * sizeof(struct line_part);
	return writer->bytes > 0 && (writer->bytes + (int64_t)bytes > file_limit_bytes(writer) ||
				     (writer->keep_ns > 0 &&
				      length_ns(span) > (double)writer->keep_ns / FILES_PER_LIMIT));
}

static int
write_gap(struct series_writer *writer, struct logged_span *span, enum gap_cause cause)
{
	struct journal_gap gap = {.lacks = writer->series == SERIES_CLOCKS ? LACKS_CLOCKS
									   : LACKS_EDGES,
				  .cause = cause,
				  .since_ns = span->least_ns,
				  .until_ns = span->most_ns};
	json_auto_t *record = NULL;
	g_autofree char *text = NULL;
	int rc;

	if (span_is_empty(*span))
		return 0;
	snprintf(gap.node, sizeof(gap.node), "%s", writer->node);
	record = journal_gap_to_json(&gap);
	text = journal_line_begin(record);
	if ((rc = write_line(writer, text, gap.until_ns, false)) < 0)
		return rc;
	widen(&writer->span, gap.since_ns);
	*span = SPAN_EMPTY;
	if (cause == GAP_NOT_WRITTEN)
		unlinkat(writer->folder_fd, marker_name(writer), 0);
	return 0;
}

/*
 * The date of a new file's first line. Readers take it for the end of all earlier files, so it must
 * not be that of a record that came late. But if the old file is further ahead than any record is
 * late, the clock stepped back, and the old time must not be carried from file to file.
 */
static int64_t
next_file_ns(const struct series_writer *writer, int64_t logged_ns)
{
	return (double)writer->span.most_ns - (double)logged_ns <= JOURNAL_LATE_MAX_NS
		       ? MAX(writer->span.most_ns, logged_ns)
		       : logged_ns;
}

int
series_append(struct series_writer *writer, const char *text, int64_t logged_ns, bool kept)
{
	size_t bytes = (text != NULL ? strlen(text) : 0) + sizeof(struct line_part);
	int64_t run_ns = logged_ns;
	struct stat status;
	int rc = 0;

	/* An operator who is short of space may have removed or emptied the file. */
	if (writer->fd >= 0 && (fstat(writer->fd, &status) < 0 || status.st_nlink == 0 ||
				status.st_size != writer->bytes)) {
		writer->removed = span_union(writer->removed, writer->span);
		series_close(writer);
	}
	if (writer->fd < 0)
		rc = series_open(writer);

	if (!writer->started)
		bytes += strlen(writer->run) + sizeof(struct line_part);
	if (!span_is_empty(writer->unwritten) || !span_is_empty(writer->removed))
		bytes += GAP_RECORDS_BYTES;
	if (rc == 0 && must_rotate(writer, bytes, logged_ns)) {
		run_ns = next_file_ns(writer, logged_ns);
		rc = rotate(writer);
	}

	/* The lines that begin each file and each run. */
	if (rc == 0 && !writer->started) {
		rc = write_line(writer, writer->run, run_ns, false);
		if (rc == 0 && writer->continues)
			rc = write_line(writer, CONTINUED_RECORD, run_ns, false);
		writer->continues &= rc != 0;
		if (rc == 0 && writer->timescale != NULL)
			rc = write_line(writer, writer->timescale, run_ns, false);
		writer->started = rc == 0;
	}

	if (rc == 0)
		rc = write_gap(writer, &writer->removed, GAP_REMOVED);
	if (rc == 0)
		rc = write_gap(writer, &writer->unwritten, GAP_NOT_WRITTEN);
	if (rc == 0 && text != NULL)
		rc = write_line(writer, text, logged_ns, kept);
	if (rc < 0 && text != NULL)
		series_note_loss(writer, (struct logged_span){logged_ns, logged_ns});
	return rc;
}
