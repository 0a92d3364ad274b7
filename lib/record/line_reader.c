/* SPDX-License-Identifier: BSD-3-Clause */
#include "line_reader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define READ_BYTES (128 << 10)
#define BOM "\xef\xbb\xbf"

struct line_reader {
	const char *path;
	gzFile file;
	uint64_t number;
	char newline; /* 0 until the first block has shown which */
	bool at_end;
	size_t begin, next, end; /* of the last line, of the next, and of what was read */
	char buffer[TEXT_LINE_MAX + READ_BYTES + TEXT_LINE_PADDING];
};

int
line_reader_open(const char *path, struct line_reader **opened, struct error *err)
{
	struct line_reader *reader = calloc(1, sizeof(*reader));

	if (reader == NULL)
		return error_no_memory(err);
	reader->path = path;
	reader->file =
		strcmp(path, "-") == 0 ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path, "rbe");
	if (reader->file == NULL) {
		int rc = error_set(err, EINVAL, "cannot open %s: %s", path, strerror(errno));

		free(reader);
		return rc;
	}
	gzbuffer(reader->file, READ_BYTES / 2);
	*opened = reader;
	return 0;
}

void
line_reader_close(struct line_reader *reader)
{
	if (reader == NULL)
		return;
	gzclose(reader->file);
	free(reader);
}

static int
inspect_start(struct line_reader *reader, struct error *err)
{
	const char *start = reader->buffer;
	/* Excel's "CSV (Macintosh)" ends lines with a lone CR. */
	bool only_returns = !memchr(start, '\n', reader->end) && memchr(start, '\r', reader->end);

	if (memchr(start, '\0', MIN(reader->end, 64)) != NULL)
		return error_set(err, EINVAL,
				 "%s is binary or UTF-16; save it as UTF-8 text, plain or gzipped",
				 reader->path);
	reader->newline = only_returns ? '\r' : '\n';
	if (reader->end >= strlen(BOM) && memcmp(start, BOM, strlen(BOM)) == 0)
		reader->begin = reader->next = strlen(BOM);
	return 0;
}

static int
refill(struct line_reader *reader, struct error *err)
{
	int got, code = Z_OK;

	reader->next -= reader->begin;
	reader->end -= reader->begin;
	memmove(reader->buffer, reader->buffer + reader->begin, reader->end);
	reader->begin = 0;
	if (reader->end > TEXT_LINE_MAX)
		return error_set(err, EINVAL,
				 "%s:%" PRIu64 ": the line is longer than the limit of 1 MiB; look "
				 "for a missing line break or closing quote",
				 reader->path, reader->number + 1);
	got = gzread(reader->file, reader->buffer + reader->end, READ_BYTES);
	if (got <= 0)
		gzerror(reader->file, &code);
	if (code == Z_ERRNO)
		return error_set(err, errno == EISDIR ? EINVAL : errno, "cannot read %s: %s",
				 reader->path, strerror(errno));
	if (code != Z_OK)
		return error_set(err, EINVAL,
				 "%s: the gzip data is %s after line %" PRIu64
				 "; copy the file again",
				 reader->path, code == Z_BUF_ERROR ? "cut short" : "damaged",
				 reader->number);
	reader->end += got;
	reader->at_end = got == 0;
	return reader->newline == 0 ? inspect_start(reader, err) : 0;
}

/* The line starts at `begin`, and ends at the first newline from `next` on. */
static int
take_line(struct line_reader *reader, struct text_line *line, struct error *err)
{
	char *stop;

	while ((stop = memchr(reader->buffer + reader->next, reader->newline,
			      reader->end - reader->next)) == NULL &&
	       !reader->at_end) {
		int rc = refill(reader, err);

		if (rc < 0)
			return rc;
	}
	if (stop == NULL && reader->next == reader->end)
		return 0;
	line->ended = stop != NULL;
	if (stop == NULL)
		stop = reader->buffer + reader->end;
	reader->next = stop - reader->buffer + line->ended;
	line->text = reader->buffer + reader->begin;
	while (stop > line->text && stop[-1] == '\r')
		stop--;
	*stop = '\0';
	line->bytes = stop - line->text;
	reader->number++;
	return 1;
}

int
line_reader_next(struct line_reader *reader, struct text_line *line, struct error *err)
{
	reader->begin = reader->next;
	line->number = reader->number + 1;
	return take_line(reader, line, err);
}

int
line_reader_extend(struct line_reader *reader, struct text_line *line, struct error *err)
{
	if (!line->ended)
		return 0;
	line->text[line->bytes] = ' ';
	reader->buffer[reader->next - 1] = ' ';
	return take_line(reader, line, err);
}
