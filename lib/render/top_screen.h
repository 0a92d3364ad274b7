/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/util.h"

/* A page of lines and tables on the terminal, which scrolls and is cut to the size that it has. */

#define SCREEN_COLUMNS_MAX 16
#define SPARK_POINTS 16

enum tone {
	TONE_PLAIN,
	TONE_GOOD,
	TONE_WARNING,
	TONE_BAD,
	TONE_HEADING,
};

/* A list of columns ends with one that has no title. */
struct screen_column {
	const char *title;
	int rank; /* when room is short, the highest go first */
	bool right;
};

struct screen_row {
	char cells[SCREEN_COLUMNS_MAX][80];
	enum tone tone;
};

/* False if the terminal is unknown to ncurses. */
bool screen_open(void);
void screen_close(void);

/* Waits this long for a key, and scrolls by it. Returns false if the user wants to leave. */
bool screen_wait(int timeout_ms);

void screen_begin(void);
void screen_line(enum tone tone, const char *format, ...) PRINTF_LIKE(2);
void screen_table(const struct screen_column *columns, const struct screen_row *rows, size_t count);
void screen_end(void);

/* One character for each value, from the least to the greatest; a NAN is a gap. */
void screen_sparkline(const double values[SPARK_POINTS], char *text, size_t size);
