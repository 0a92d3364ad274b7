/* SPDX-License-Identifier: BSD-3-Clause */
#include "journal_series.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "nanotime.h"

/* A limit is spread over this many files, so that removing one loses only a small part. */
#define FILES_PER_LIMIT 8
/* Only a clock that keeps jumping makes this many. */
#define FILES_MAX 1024
/* A clock that goes back further than this starts a new file; up to it, `logged_ns` stands still.
 */
#define SETBACK_MAX_NS NS_PER_S

int
series_open(struct series_writer *writer)
{
	int rc;

	writer->fd = openat(writer->folder_fd,
			    journal_file_name(writer->series, FILE_NUMBER_CURRENT).text,
			    O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0644);
	if (writer->fd < 0)
		return error_code(errno);
	rc = journal_file_extent(writer->fd, &writer->extent);
	if (rc == 0 && ftruncate(writer->fd, writer->extent.bytes) < 0)
		rc = error_code(errno);
	if (rc < 0)
		series_close(writer);
	else if (writer->extent.bytes == 0)
		writer->started = false;
	return rc;
}

void
series_close(struct series_writer *writer)
{
	if (writer->fd >= 0)
		close(writer->fd);
	writer->fd = -1;
}

static uint64_t
distance_ns(int64_t earlier_ns, int64_t later_ns)
{
	return later_ns > earlier_ns ? (uint64_t)later_ns - (uint64_t)earlier_ns : 0;
}

static void
add_extent(const struct series_writer *writer, uint32_t number, int64_t *bytes, double *span_ns)
{
	struct file_extent extent;
	int fd = openat(writer->folder_fd, journal_file_name(writer->series, number).text,
			O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return;
	if (journal_file_extent(fd, &extent) == 0) {
		*bytes += extent.bytes;
		*span_ns += (double)distance_ns(extent.first_ns, extent.last_ns);
	}
	close(fd);
}

/*
 * Age is the time that newer files cover, so a clock that jumps ahead removes nothing. The newest
 * of the older files always stays, since its number gives the current file's.
 */
static void
remove_oldest(const struct series_writer *writer, uint32_t oldest, uint32_t newest)
{
	int64_t bytes = writer->limit_bytes / FILES_PER_LIMIT; /* room for the current file */
	double span_ns = 0;

	for (uint32_t number = newest; number >= oldest; number--) {
		bool too_old = writer->keep_ns > 0 && span_ns >= (double)writer->keep_ns;
		bool too_many = newest - number >= FILES_MAX, too_big;

		if (!too_many)
			add_extent(writer, number, &bytes, &span_ns);
		too_big = writer->limit_bytes > 0 && bytes > writer->limit_bytes;
		if (number != newest && (too_old || too_many || too_big))
			unlinkat(writer->folder_fd, journal_file_name(writer->series, number).text,
				 0);
	}
}

static int
rotate(struct series_writer *writer)
{
	struct file_numbers numbers;
	int rc = journal_file_numbers(writer->folder_fd, writer->series, &numbers);

	if (rc < 0)
		return rc;
	fdatasync(writer->fd);
	if (renameat(writer->folder_fd, journal_file_name(writer->series, FILE_NUMBER_CURRENT).text,
		     writer->folder_fd,
		     journal_file_name(writer->series, numbers.current).text) < 0 &&
	    errno != ENOENT)
		return error_code(errno);
	series_close(writer);
	remove_oldest(writer, numbers.oldest, numbers.current);
	return series_open(writer);
}

static bool
must_rotate(const struct series_writer *writer, size_t bytes, int64_t logged_ns)
{
	const struct file_extent *extent = &writer->extent;

	if (extent->bytes == 0)
		return false;
	if (distance_ns(logged_ns, extent->last_ns) > SETBACK_MAX_NS)
		return true;
	if (writer->keep_ns > 0)
		return distance_ns(extent->first_ns, logged_ns) >
		       (uint64_t)writer->keep_ns / FILES_PER_LIMIT;
	return extent->bytes + (int64_t)bytes > writer->limit_bytes / FILES_PER_LIMIT;
}

static int
write_line(struct series_writer *writer, const char *text, int64_t logged_ns, bool kept)
{
	struct file_extent *extent = &writer->extent;
	int64_t stored_ns = MAX(logged_ns, extent->last_ns);
	struct line_ending ending = journal_line_ending(stored_ns, kept);
	struct iovec parts[] = {{(char *)text, strlen(text)}, {ending.text, strlen(ending.text)}};
	ssize_t written;
	int code;

	if (parts[0].iov_len + parts[1].iov_len > JOURNAL_LINE_MAX)
		return -EMSGSIZE;
	written = writev(writer->fd, parts, ARRAY_SIZE(parts));
	if (written == (ssize_t)(parts[0].iov_len + parts[1].iov_len)) {
		extent->bytes += written;
		extent->first_ns = MIN(extent->first_ns, stored_ns);
		extent->last_ns = stored_ns;
		return 0;
	}
	code = written < 0 ? errno : ENOSPC;
	if (ftruncate(writer->fd, extent->bytes) < 0)
		series_close(writer);
	return error_code(code);
}

/* An operator who is short of space may have removed or emptied the file. */
static bool
tampered_with(const struct series_writer *writer)
{
	struct stat status;

	return fstat(writer->fd, &status) < 0 || status.st_nlink == 0 ||
	       status.st_size != writer->extent.bytes;
}

static int
start_run(struct series_writer *writer, int64_t logged_ns)
{
	int rc = write_line(writer, writer->run, logged_ns, false);

	if (rc == 0 && writer->timescale != NULL)
		rc = write_line(writer, writer->timescale, logged_ns, false);
	writer->started = rc == 0;
	return rc;
}

int
series_append(struct series_writer *writer, const char *text, int64_t logged_ns, bool kept)
{
	size_t bytes = (text != NULL ? strlen(text) : 0) + sizeof(struct line_ending);
	int rc = 0;

	if (writer->fd >= 0 && tampered_with(writer))
		series_close(writer);
	if (writer->fd < 0)
		rc = series_open(writer);
	if (!writer->started)
		bytes += strlen(writer->run) + sizeof(struct line_ending);
	if (rc == 0 && must_rotate(writer, bytes, logged_ns))
		rc = rotate(writer);
	if (rc == 0 && !writer->started)
		rc = start_run(writer, logged_ns);
	if (rc == 0 && text != NULL)
		rc = write_line(writer, text, logged_ns, kept);
	return rc;
}
