/* SPDX-License-Identifier: BSD-3-Clause */
#include "journal_page.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "journal_file.h"

/*
 * A record is logged up to a window after the time that it describes, and those kept for other
 * nodes later still. This many of the node's own on each side of a span cover both delays.
 */
#define MARGIN_RECORDS 3
/* So that one page never takes long, however little of the files it wants. */
#define PAGE_SCAN_MAX_BYTES (64 << 20)
#define CURSOR_FORMAT "1:%u:%" PRIu32 ":%" PRId64 ":%" PRId64 ":%" PRId64

static const char *const interpolated_types[] = {"clock", "wall"};

struct cursor {
	unsigned series;
	uint32_t number;
	int64_t at;
	int64_t since_ns, until_ns; /* the span with its margins */
};

struct pager {
	const struct journal_query *query;
	int folder_fd;
	struct cursor cursor;
	char *block;      /* JOURNAL_LINE_MAX bytes */
	char *node_field; /* how the queried node appears in a line; NULL for any node */
	FILE *out;
	size_t out_bytes, scanned_bytes;
	bool full;
};

/* The records of one type that were logged nearest to one end of the span, nearest first. */
struct margin {
	unsigned count;
	uint64_t distances_ns[MARGIN_RECORDS];
};

struct margins {
	struct margin before[ARRAY_SIZE(interpolated_types)], after[ARRAY_SIZE(interpolated_types)];
};

static void
margin_offer(struct margin *margin, uint64_t distance_ns)
{
	unsigned i = margin->count;

	margin->count = MIN(margin->count + 1, MARGIN_RECORDS);
	for (; i > 0 && margin->distances_ns[i - 1] > distance_ns; i--)
		if (i < MARGIN_RECORDS)
			margin->distances_ns[i] = margin->distances_ns[i - 1];
	if (i < MARGIN_RECORDS)
		margin->distances_ns[i] = distance_ns;
}

static uint64_t
margin_width_ns(const struct margin *margins)
{
	uint64_t width_ns = 0;

	for (size_t i = 0; i < ARRAY_SIZE(interpolated_types); i++)
		if (margins[i].count > 0)
			width_ns = MAX(width_ns, margins[i].distances_ns[margins[i].count - 1]);
	return width_ns;
}

/* Offers the lines around `edge_ns` that lie before it, or those that lie after it. */
static void
search_margin(struct pager *pager, int fd, const struct file_extent *extent, int64_t edge_ns,
	      bool before, struct margin *margins)
{
	off_t around = journal_file_seek(fd, extent, edge_ns);
	off_t begin = before ? MAX(around - JOURNAL_LINE_MAX * 7 / 8, 0) : around;
	ssize_t got = pread(fd, pager->block, JOURNAL_LINE_MAX, begin);
	const char *at = pager->block;
	struct journal_line line;

	while (got > 0 && journal_line_next(&at, pager->block + got, &line)) {
		uint64_t lead_ns = (uint64_t)edge_ns - (uint64_t)line.logged_ns;

		if (!line.logged || line.kept ||
		    (before ? line.logged_ns >= edge_ns : line.logged_ns <= edge_ns))
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(interpolated_types); i++)
			if (journal_line_is(&line, interpolated_types[i]))
				margin_offer(&margins[i], before ? lead_ns : -lead_ns);
	}
}

static int
start_cursor(struct pager *pager)
{
	const struct journal_query *query = pager->query;
	struct margins margins = {0};
	struct file_numbers numbers;
	int rc = journal_file_numbers(pager->folder_fd, SERIES_CLOCKS, &numbers);

	if (rc < 0)
		return rc;
	for (uint32_t number = numbers.oldest; number <= numbers.current; number++) {
		int fd = journal_file_open(pager->folder_fd, SERIES_CLOCKS, number);
		struct file_extent extent;

		if (fd < 0)
			continue;
		if (journal_file_extent(fd, &extent) == 0) {
			if (extent.first_ns < query->since_ns)
				search_margin(pager, fd, &extent, query->since_ns, true,
					      margins.before);
			if (extent.last_ns > query->until_ns)
				search_margin(pager, fd, &extent, query->until_ns, false,
					      margins.after);
		}
		close(fd);
	}
	pager->cursor = (struct cursor){
		.series = SERIES_CLOCKS,
		.since_ns = (int64_t)((uint64_t)query->since_ns - margin_width_ns(margins.before)),
		.until_ns = (int64_t)((uint64_t)query->until_ns + margin_width_ns(margins.after)),
	};
	return 0;
}

static bool
cursor_parse(const char *text, struct cursor *cursor)
{
	int used = 0;

	return strlen(text) < JOURNAL_CURSOR_SIZE &&
	       sscanf(text, CURSOR_FORMAT "%n", &cursor->series, &cursor->number, &cursor->at,
		      &cursor->since_ns, &cursor->until_ns, &used) == 5 &&
	       text[used] == '\0' && cursor->series < SERIES_COUNT && cursor->at >= 0;
}

static bool
type_wanted(const struct journal_query *query, const struct journal_line *line)
{
	for (const char *const *type = query->types; type != NULL && *type != NULL; type++)
		if (journal_line_is(line, *type))
			return true;
	return query->types == NULL;
}

static bool
names_node(const struct pager *pager, const struct journal_line *line)
{
	return pager->node_field == NULL ||
	       memmem(line->text, line->bytes, pager->node_field, strlen(pager->node_field));
}

/* Each type comes from one series only. `ours`: the queried node wrote this file. */
static bool
line_wanted(const struct pager *pager, const struct journal_line *line, bool ours)
{
	bool lasts = journal_line_is(line, "run") || journal_line_is(line, "timescale");
	bool interpolated = journal_line_is(line, "clock") || journal_line_is(line, "wall");
	bool in_span;

	if (pager->cursor.series == SERIES_CLOCKS)
		in_span = lasts || (interpolated && line->logged_ns >= pager->cursor.since_ns);
	else
		in_span = !lasts && !interpolated && line->logged_ns >= pager->query->since_ns;
	return line->logged && in_span && type_wanted(pager->query, line) &&
	       (line->kept ? names_node(pager, line) : ours);
}

/* Whether the `run` record that starts the file is that of the queried node. */
static bool
file_is_ours(const struct pager *pager, int fd)
{
	ssize_t got = pager->node_field != NULL ? pread(fd, pager->block, JOURNAL_LINE_MAX, 0) : 0;
	const char *at = pager->block;
	struct journal_line line;

	return got <= 0 || !journal_line_next(&at, at + got, &line) || names_node(pager, &line);
}

/* Returns false once the rest of the file is of no use to this page. */
static bool
copy_block(struct pager *pager, size_t bytes, int64_t until_ns, bool ours)
{
	const char *at = pager->block;
	struct journal_line line;

	while (journal_line_next(&at, pager->block + bytes, &line)) {
		if (line.logged && line.logged_ns > until_ns)
			return false;
		if (line_wanted(pager, &line, ours)) {
			pager->full = pager->out_bytes > 0 &&
				      pager->out_bytes + line.bytes > pager->query->limit_bytes;
			if (pager->full)
				return false;
			pager->out_bytes += fwrite(line.text, 1, line.bytes, pager->out);
		}
		pager->cursor.at += (int64_t)line.bytes;
	}
	if (at == pager->block)
		pager->cursor.at += (int64_t)bytes; /* damage: the writer makes no line this long */
	pager->scanned_bytes += bytes;
	pager->full = pager->scanned_bytes >= PAGE_SCAN_MAX_BYTES;
	return !pager->full;
}

static int
copy_file(struct pager *pager, int fd)
{
	struct cursor *cursor = &pager->cursor;
	bool clocks = cursor->series == SERIES_CLOCKS, ours;
	int64_t since_ns = clocks ? cursor->since_ns : pager->query->since_ns;
	int64_t until_ns = clocks ? cursor->until_ns : pager->query->until_ns;
	struct file_extent extent;
	int rc = journal_file_extent(fd, &extent);

	if (rc < 0 || extent.last_ns < since_ns || extent.first_ns > until_ns)
		return rc;
	/* A file of clocks is read from its start, for the `run` and `timescale` records in force.
	 */
	if (cursor->at == 0 && !clocks)
		cursor->at = journal_file_seek(fd, &extent, since_ns);
	ours = file_is_ours(pager, fd);
	while (cursor->at < extent.bytes) {
		ssize_t got = pread(fd, pager->block,
				    MIN(extent.bytes - cursor->at, JOURNAL_LINE_MAX), cursor->at);

		if (got < 0)
			return error_code(errno);
		if (got == 0 || !copy_block(pager, got, until_ns, ours))
			break;
	}
	return 0;
}

static int
copy_series(struct pager *pager)
{
	struct cursor *cursor = &pager->cursor;
	struct file_numbers numbers;
	int rc = journal_file_numbers(pager->folder_fd, cursor->series, &numbers);

	if (rc < 0)
		return rc;
	if (cursor->number < numbers.oldest) {
		cursor->number = numbers.oldest;
		cursor->at = 0;
	}
	for (; cursor->number <= numbers.current; cursor->number++, cursor->at = 0) {
		int fd = journal_file_open(pager->folder_fd, cursor->series, cursor->number);

		if (fd == -ENOENT)
			continue;
		if (fd < 0)
			return fd;
		rc = copy_file(pager, fd);
		close(fd);
		if (rc < 0 || pager->full)
			return rc;
	}
	cursor->series++;
	cursor->number = 0;
	return 0;
}

static int
fill_page(struct pager *pager, bool first)
{
	int rc;

	pager->folder_fd = open(pager->query->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (pager->folder_fd < 0)
		return error_code(errno);
	rc = first ? start_cursor(pager) : 0;
	while (rc == 0 && !pager->full && pager->cursor.series < SERIES_COUNT)
		rc = copy_series(pager);
	close(pager->folder_fd);
	return rc;
}

static char *
node_field_create(const char *node)
{
	json_t *object = json_pack("{s:s}", "node", node);
	char *field = json_dumps(object, JSON_COMPACT | JSON_EMBED);

	json_decref(object);
	return field;
}

int
journal_read_page(const struct journal_query *query, struct journal_page *page, struct error *err)
{
	struct pager pager = {.query = query};
	const struct cursor *cursor = &pager.cursor;
	bool first = query->cursor == NULL || query->cursor[0] == '\0';
	int rc = -ENOMEM;

	*page = (struct journal_page){0};
	if (!first && !cursor_parse(query->cursor, &pager.cursor))
		return error_set(err, EINVAL, "the cursor is not one that a page gave; start anew");
	pager.block = malloc(JOURNAL_LINE_MAX);
	pager.node_field = query->node != NULL ? node_field_create(query->node) : NULL;
	pager.out = open_memstream(&page->lines, &page->bytes);
	if (pager.block != NULL && pager.out != NULL && (!query->node || pager.node_field))
		rc = fill_page(&pager, first);
	if (pager.out != NULL && (ferror(pager.out) | fclose(pager.out)) != 0)
		rc = -ENOMEM;
	free(pager.node_field);
	free(pager.block);
	if (rc < 0) {
		free(page->lines);
		page->lines = NULL;
		return error_errno(err, -rc, "cannot read the journal in %s", query->folder);
	}
	page->done = !pager.full;
	if (!page->done)
		snprintf(page->cursor, sizeof(page->cursor), CURSOR_FORMAT, cursor->series,
			 cursor->number, cursor->at, cursor->since_ns, cursor->until_ns);
	return 0;
}
