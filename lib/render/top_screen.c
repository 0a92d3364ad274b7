/* SPDX-License-Identifier: BSD-3-Clause */
#include "render/top_screen.h"

#include <curses.h>
#include <langinfo.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "render/table.h"

#define TEXT_MAX 1024
#define GUTTER 2
#define CELL_WIDTH_MAX 28
#define SPARK_LEVELS 8

/* ncurses has one screen too. */
static struct {
	int scrolled, line;
} page;

bool
screen_open(void)
{
	if (newterm(NULL, stdout, stdin) == NULL)
		return false;
	cbreak();
	noecho();
	keypad(stdscr, true);
	curs_set(0);
	if (colour_allowed(stdout) && has_colors()) {
		start_color();
		use_default_colors();
		init_pair(TONE_GOOD, COLOR_GREEN, -1);
		init_pair(TONE_WARNING, COLOR_YELLOW, -1);
		init_pair(TONE_BAD, COLOR_RED, -1);
	}
	return true;
}

void
screen_close(void)
{
	endwin();
}

/* The last line is for the keys, if there is room. */
static int
page_height(void)
{
	return LINES - (LINES > 4);
}

bool
screen_wait(int timeout_ms)
{
	int key, steps;

	timeout(timeout_ms);
	key = getch();
	steps = (key == KEY_DOWN || key == 'j') - (key == KEY_UP || key == 'k') +
		page_height() * ((key == KEY_NPAGE || key == ' ') - (key == KEY_PPAGE));
	page.scrolled = MAX(MIN(page.scrolled + steps, page.line - page_height()), 0);
	return key != 'q' && key != 'Q';
}

/* As much of the text as fits, with ? for what cannot be shown. Returns its width. */
static int
fit_text(const char *text, int room, wchar_t wide[TEXT_MAX])
{
	int width = 0, count = 0;

	while (*text != '\0' && count < TEXT_MAX - 1) {
		int bytes = mbtowc(&wide[count], text, MB_CUR_MAX);

		if (bytes < 0 || !iswprint(wide[count]))
			wide[count] = L'?';
		if (width + wcwidth(wide[count]) > room)
			break;
		width += wcwidth(wide[count++]);
		text += MAX(bytes, 1);
	}
	wide[count] = L'\0';
	return width;
}

/* A number that is cut short would be another number, so one on the right is whole or absent. */
static void
put_text(int x, int room, bool right, const char *text)
{
	wchar_t wide[TEXT_MAX];
	int y = page.line - page.scrolled, width = fit_text(text, MIN(room, COLS - x), wide);

	if (y >= 0 && y < page_height() && !(right && x + room > COLS))
		mvaddwstr(y, right ? x + room - width : x, wide);
}

static void
set_tone(enum tone tone)
{
	attrset(tone == TONE_HEADING ? A_BOLD : COLOR_PAIR(tone));
}

void
screen_begin(void)
{
	erase();
	page.line = 0;
}

void
screen_line(enum tone tone, const char *format, ...)
{
	char text[TEXT_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	set_tone(tone);
	put_text(0, COLS, false, text);
	page.line++;
}

/* A column that is left out gets a width of 0. */
static void
choose_widths(const struct screen_column *columns, const struct screen_row *rows, size_t count,
	      int widths[SCREEN_COLUMNS_MAX])
{
	wchar_t wide[TEXT_MAX];
	int total = -GUTTER;

	for (int i = 0; columns[i].title != NULL; i++) {
		int most = columns[i].right ? TEXT_MAX
					    : CLAMPED(COLS / 3, SPARK_POINTS, CELL_WIDTH_MAX);

		widths[i] = strlen(columns[i].title);
		for (size_t row = 0; row < count; row++)
			widths[i] = MAX(widths[i], fit_text(rows[row].cells[i], most, wide));
		total += widths[i] + GUTTER;
	}
	while (total > COLS) {
		int last = 0;

		for (int i = 1; columns[i].title != NULL; i++)
			if (widths[i] > 0 && columns[i].rank >= columns[last].rank)
				last = i;
		if (last == 0)
			break;
		total -= widths[last] + GUTTER;
		widths[last] = 0;
	}
}

/* Without a row, the titles. */
static void
put_row(const struct screen_column *columns, const int *widths, const struct screen_row *row)
{
	set_tone(row != NULL ? row->tone : TONE_HEADING);
	for (int i = 0, x = 0; columns[i].title != NULL; i++) {
		if (widths[i] == 0)
			continue;
		put_text(x, widths[i], columns[i].right,
			 row != NULL ? row->cells[i] : columns[i].title);
		x += widths[i] + GUTTER;
	}
	page.line++;
}

void
screen_table(const struct screen_column *columns, const struct screen_row *rows, size_t count)
{
	int widths[SCREEN_COLUMNS_MAX] = {0};

	if (count == 0)
		return;
	choose_widths(columns, rows, count, widths);
	page.line++;
	put_row(columns, widths, NULL);
	for (size_t row = 0; row < count; row++)
		put_row(columns, widths, &rows[row]);
}

void
screen_end(void)
{
	int below = page.line - page.scrolled - page_height();
	char keys[64] = "q quit";

	if (below > 0 || page.scrolled > 0)
		snprintf(keys, sizeof(keys), "q quit  up/down scroll (%d more)", MAX(below, 0));
	attrset(A_REVERSE);
	if (page_height() < LINES)
		mvaddnstr(LINES - 1, 0, keys, COLS);
	refresh();
}

void
screen_sparkline(const double values[SPARK_POINTS], char *text, size_t size)
{
	static const char *const marks[][SPARK_LEVELS] = {{"_", ".", ",", "-", "=", "+", "*", "#"},
							  {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"}};
	bool has_blocks = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
	double least = NAN, most = NAN;
	size_t used = 0;

	for (int i = 0; i < SPARK_POINTS; i++) {
		least = fmin(least, values[i]);
		most = fmax(most, values[i]);
	}
	for (int i = 0; i < SPARK_POINTS && used < size; i++) {
		double share = most > least ? (values[i] - least) / (most - least) : 0;

		used += snprintf(text + used, size - used, "%s",
				 isnan(values[i])
					 ? " "
					 : marks[has_blocks][lround(share * (SPARK_LEVELS - 1))]);
	}
}
