/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/input.h"

#define TEXT_LINE_MAX (1 << 20)
/* This many bytes from a line's NUL on may be read, so that it can be scanned in words. */
#define TEXT_LINE_PADDING 8

/* Streams the lines of an input, without their endings. */
struct line_reader;

struct text_line {
	char *text; /* ends with a NUL; the caller may change it, until the next call */
	size_t bytes;
	uint64_t number;
	bool ended; /* false for a last line that lacks its newline */
};

/* Release it with g_free(); the input stays the caller's. */
struct line_reader *line_reader_create(struct input *input);

/* Returns 1 with a line, 0 at the end, or a negative errno. */
int line_reader_next(struct line_reader *reader, struct text_line *line, struct error *err);

/* The same, but joins the next line to the last one, which must be unchanged, by a space. */
int line_reader_extend(struct line_reader *reader, struct text_line *line, struct error *err);
