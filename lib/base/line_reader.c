/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/line_reader.h"

#include <glib.h>
#include <inttypes.h>
#include <stddef.h>
#include <string.h>

#define READ_BYTES (128 << 10)

struct line_reader {
	struct input *input;
	uint64_t number;
	char newline;
	bool at_end;
	size_t begin, next, end; /* of the last line, of the next, and of what was read */
	char buffer[TEXT_LINE_MAX + READ_BYTES + TEXT_LINE_PADDING];
};

struct line_reader *
line_reader_create(struct input *input)
{
	struct line_reader *reader = g_new(struct line_reader, 1);
	const char *head = input_head(input);

	memset(reader, 0, offsetof(struct line_reader, buffer));
	reader->input = input;
	/* Excel's "CSV (Macintosh)" ends lines with a lone CR. */
	reader->newline = strchr(head, '\n') == NULL && strchr(head, '\r') != NULL ? '\r' : '\n';
	return reader;
}

/* The line starts at `begin`, and ends at the first newline from `next` on. */
static int
take_line(struct line_reader *reader, struct text_line *line, struct error *err)
{
	char *stop;

	while ((stop = memchr(reader->buffer + reader->next, reader->newline,
			      reader->end - reader->next)) == NULL &&
	       !reader->at_end) {
		ssize_t got;

		/* Move the unfinished line to the front, and read on behind it. */
		reader->next -= reader->begin;
		reader->end -= reader->begin;
		memmove(reader->buffer, reader->buffer + reader->begin, reader->end);
		reader->begin = 0;
		if (reader->end > TEXT_LINE_MAX)
			return error_set(err, EINVAL,
					 "%s:%" PRIu64
					 ": the line is longer than the limit of 1 MiB; "
					 "look for a missing line break or closing quote",
					 input_path(reader->input), reader->number + 1);
		got = input_read(reader->input, reader->buffer + reader->end, READ_BYTES, err);
		if (got < 0)
			return (int)got;
		reader->end += got;
		memset(reader->buffer + reader->end, 0, TEXT_LINE_PADDING);
		reader->at_end = got == 0;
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
	const size_t mark_bytes = strlen(BYTE_ORDER_MARK);
	int rc;

	reader->begin = reader->next;
	line->number = reader->number + 1;
	rc = take_line(reader, line, err);
	/* Files were joined here. */
	if (rc > 0 && memcmp(line->text, BYTE_ORDER_MARK, mark_bytes) == 0) {
		reader->begin += mark_bytes;
		line->text += mark_bytes;
		line->bytes -= mark_bytes;
	}
	return rc;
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
