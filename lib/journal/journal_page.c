/* SPDX-License-Identifier: BSD-3-Clause */
#include "journal/journal_page.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/phrase.h"
#include "base/vector.h"
#include "journal/journal_file.h"
#include "journal/journal_packer.h"
#include "journal/journal_types.h"

/*
 * A record is logged up to a window after the time that it describes, and those kept for other
 * nodes later still. This many of the node's own on each side of a span cover both delays.
 */
#define MARGIN_RECORDS 3
/* So that one page never takes long, however little of the files it wants. */
#define PAGE_SCAN_MAX_BYTES (64 << 20)
#define PAGE_OTHERS_MAX 256
#define PAGE_GAPS_MAX 64
#define CURSOR_FORMAT "2:%u:%" PRIu32 ":%" PRId64 ":%" PRId64 ":%" PRId64 ":%" PRId64

static const char *const interpolated_types[] = {"clock", "wall"};
/* These describe the files, and are no part of a page's lines. */
static const char *const file_types[] = {"span", "continued", "gap", NULL};

struct cursor {
	unsigned series;
	uint32_t number;
	int64_t at;
	int64_t since_ns, until_ns; /* the span with its margins */
	int64_t passed_ns;          /* when the line before `at` was logged */
};

struct pager {
	const struct journal_query *query;
	int folder_fd;
	struct cursor cursor;
	char *node_field; /* how the queried node appears in a line; NULL for any node */
	struct journal_page *page;
	GString *out;
	size_t scanned_bytes;
	bool ours;    /* the queried node wrote the file at the cursor */
	bool damaged; /* a file in the hole that is yet to be noted is there, but unreadable */
	bool full;
};

/* The records of one type that were logged nearest to one end of the span, nearest first. */
struct margin {
	unsigned count;
	uint64_t distances_ns[MARGIN_RECORDS + 1]; /* the last takes the one that drops out */
};

/* The search beyond one end of the span. */
struct side {
	int64_t edge_ns;
	bool before;
	struct margin margins[ARRAY_SIZE(interpolated_types)];
};

/* How far beyond the edge a time lies; 0 if it does not. */
static uint64_t
beyond_ns(const struct side *side, int64_t logged_ns)
{
	uint64_t lead_ns = (uint64_t)side->edge_ns - (uint64_t)logged_ns;

	if (side->before)
		return logged_ns < side->edge_ns ? lead_ns : 0;
	return logged_ns > side->edge_ns ? -lead_ns : 0;
}

static bool
offer_line(const struct journal_line *line, void *context)
{
	struct side *side = context;
	uint64_t distance_ns = line->kept ? 0 : beyond_ns(side, line->logged_ns);

	for (size_t type = 0; type < ARRAY_SIZE(interpolated_types) && distance_ns > 0; type++) {
		struct margin *margin = &side->margins[type];
		unsigned i = margin->count;

		if (!journal_line_is(line, interpolated_types[type]))
			continue;
		for (; i > 0 && margin->distances_ns[i - 1] > distance_ns; i--)
			margin->distances_ns[i] = margin->distances_ns[i - 1];
		margin->distances_ns[i] = distance_ns;
		margin->count = MIN(margin->count + 1, MARGIN_RECORDS);
	}
	return true;
}

static bool
may_hold_nearer(const struct side *side, struct logged_span span)
{
	uint64_t nearest_ns = beyond_ns(side, side->before ? span.most_ns : span.least_ns);

	if (beyond_ns(side, side->before ? span.least_ns : span.most_ns) == 0)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(interpolated_types); i++)
		if (side->margins[i].count < MARGIN_RECORDS ||
		    nearest_ns < side->margins[i].distances_ns[MARGIN_RECORDS - 1])
			return true;
	return false;
}

/* Returns the edge moved out to take in the margins. Files are tried from the span outward. */
static int64_t
widened(int folder_fd, const struct file_numbers *numbers, int64_t edge_ns, bool before)
{
	struct side side = {.edge_ns = edge_ns, .before = before};
	uint64_t width_ns = 0;

	for (uint32_t i = 0; i <= numbers->current - numbers->oldest; i++) {
		int fd = journal_file_open(folder_fd, SERIES_CLOCKS,
					   before ? numbers->current - i : numbers->oldest + i);

		if (fd < 0)
			continue;
		if (may_hold_nearer(&side, journal_file_span(fd)))
			journal_file_scan(fd, &(int64_t){0}, offer_line, &side);
		close(fd);
	}
	for (size_t i = 0; i < ARRAY_SIZE(interpolated_types); i++) {
		const struct margin *margin = &side.margins[i];

		if (margin->count > 0)
			width_ns = MAX(width_ns, margin->distances_ns[margin->count - 1]);
	}
	return (int64_t)((uint64_t)edge_ns + (before ? -width_ns : width_ns));
}

static bool
is_among(const struct journal_line *line, const char *const *types)
{
	while (*types != NULL && !journal_line_is(line, *types))
		types++;
	return *types != NULL;
}

static bool
names_node(const struct pager *pager, const struct journal_line *line)
{
	return pager->node_field == NULL ||
	       memmem(line->text, line->bytes, pager->node_field, strlen(pager->node_field));
}

static struct logged_span
wanted_span(const struct pager *pager)
{
	if (pager->cursor.series == SERIES_CLOCKS)
		return (struct logged_span){pager->cursor.since_ns, pager->cursor.until_ns};
	return (struct logged_span){pager->query->since_ns, pager->query->until_ns};
}

/* Each type comes from one series only. */
static bool
line_fits(const struct pager *pager, const struct journal_line *line)
{
	struct logged_span span = wanted_span(pager);
	bool in_span = line->logged_ns >= span.least_ns && line->logged_ns <= span.most_ns;
	/* These say how to read the others, and are few. */
	bool explains = journal_line_is(line, "run") || journal_line_is(line, "timescale");
	bool of_clocks;

	if (!in_span && !explains)
		return false;
	of_clocks = explains || journal_line_is(line, "clock") || journal_line_is(line, "wall");
	return of_clocks == (pager->cursor.series == SERIES_CLOCKS) &&
	       !is_among(line, file_types) &&
	       (pager->query->types == NULL || is_among(line, pager->query->types));
}

static void
note_other(struct journal_page *page, const struct journal_line *line)
{
	static const char key[] = "\"node\":\"";
	const char *name = memmem(line->text, line->bytes, key, strlen(key)), *end;
	size_t bytes;

	if (name == NULL)
		return;
	name += strlen(key);
	end = memchr(name, '"', line->text + line->bytes - name);
	bytes = end != NULL ? (size_t)(end - name) : 0;
	for (size_t i = 0; i < page->other_count; i++)
		if (strlen(page->others[i]) == bytes && memcmp(page->others[i], name, bytes) == 0)
			return;
	if (bytes > 0 && bytes < NODE_NAME_SIZE && g_utf8_validate_len(name, bytes, NULL))
		*APPEND(page->others, page->other_count) = g_strndup(name, bytes);
}

void
journal_page_add_gap(struct journal_page *page, const struct journal_query *query,
		     struct journal_gap gap)
{
	gap.since_ns = MAX(gap.since_ns, query->since_ns);
	gap.until_ns = MIN(gap.until_ns, query->until_ns);
	if (query->node != NULL)
		snprintf(gap.node, sizeof(gap.node), "%s", query->node);
	if (gap.since_ns <= gap.until_ns)
		*APPEND(page->gaps, page->gap_count) = gap;
}

static void
add_gap(struct pager *pager, struct journal_gap gap)
{
	gap.lacks = pager->cursor.series == SERIES_CLOCKS ? LACKS_CLOCKS : LACKS_EDGES;
	if (pager->ours)
		journal_page_add_gap(pager->page, pager->query, gap);
}

static bool
copy_line(const struct journal_line *line, void *context)
{
	struct pager *pager = context;
	bool fits = line_fits(pager, line);
	bool wanted = fits && (line->kept ? names_node(pager, line) : pager->ours);
	struct journal_gap gap;

	pager->full = pager->scanned_bytes >= PAGE_SCAN_MAX_BYTES ||
		      pager->page->gap_count >= PAGE_GAPS_MAX ||
		      pager->page->other_count >= PAGE_OTHERS_MAX ||
		      (wanted && pager->out->len > 0 &&
		       pager->out->len + line->bytes > pager->query->limit_bytes);
	if (pager->full)
		return false;
	if (journal_line_gap(line, &gap))
		add_gap(pager, gap);
	if (wanted)
		g_string_append_len(pager->out, line->text, (gssize)line->bytes);
	else if (fits && line->kept && pager->query->lists_others)
		note_other(pager->page, line);
	pager->scanned_bytes += line->bytes;
	pager->cursor.passed_ns = line->logged_ns;
	return true;
}

/* A file's first line is the `run` record of the node that wrote it. */
struct file_head {
	const struct pager *pager;
	unsigned lines;
	int64_t logged_ns;
	bool ours, continued;
};

static bool
note_head(const struct journal_line *line, void *context)
{
	struct file_head *head = context;

	if (head->lines++ == 0) {
		head->ours = names_node(head->pager, line);
		head->logged_ns = line->logged_ns;
	}
	head->continued |= journal_line_is(line, "continued");
	return head->lines < 2;
}

static int
read_head(const struct pager *pager, int fd, struct file_head *head)
{
	*head = (struct file_head){.pager = pager};
	return journal_file_scan(fd, &(int64_t){0}, note_head, head);
}

/* When the first run began, if the other series still has its first file; else INT64_MIN. */
static int64_t
first_run_ns(const struct pager *pager)
{
	enum journal_series other = pager->cursor.series == SERIES_ALL ? SERIES_CLOCKS : SERIES_ALL;
	int stored_fd = journal_file_open(pager->folder_fd, other, 1), fd;
	struct logged_span span = SPAN_EMPTY;
	struct file_head head;

	if (stored_fd < 0)
		return INT64_MIN;
	fd = journal_file_text(stored_fd);
	close(stored_fd);
	if (fd < 0)
		return INT64_MIN;
	if (read_head(pager, fd, &head) == 0 && !head.continued &&
	    (span = journal_file_span(fd)).least_ns == INT64_MIN)
		journal_file_measure(fd, &span);
	close(fd);
	return span_is_empty(span) ? INT64_MIN : span.least_ns;
}

/* Adds a gap for files that are gone: from the last line that was passed to `until_ns`. */
static void
note_removed(struct pager *pager, int64_t until_ns)
{
	const struct journal_query *query = pager->query;
	int64_t since_ns = pager->cursor.passed_ns;
	/* A span with no start begins at the oldest file, even one that cannot be read. */
	bool before_span =
		until_ns < query->since_ns ||
		(query->since_ns == INT64_MIN && until_ns <= query->until_ns && !pager->damaged);

	pager->damaged = false;
	if (since_ns == INT64_MIN && before_span)
		return;

	if (since_ns == INT64_MIN)
		since_ns = first_run_ns(pager);
	add_gap(pager, (struct journal_gap){.cause = GAP_REMOVED,
					    .since_ns = MIN(since_ns, until_ns),
					    .until_ns = until_ns});
}

/* *follows_hole: the files just before this one are gone. It is cleared once that is noted. */
static int
copy_file(struct pager *pager, int stored_fd, bool is_older, bool *follows_hole)
{
	struct logged_span held = journal_file_span(stored_fd), wanted = wanted_span(pager);
	bool outside = held.most_ns < wanted.least_ns || held.least_ns > wanted.most_ns;
	bool oldest = pager->cursor.passed_ns == INT64_MIN;
	struct file_head head;
	int fd, rc;

	if (outside && !oldest && !*follows_hole) {
		pager->cursor.passed_ns = held.most_ns;
		return 0;
	}
	/* A damaged file is as good as gone, and must not hide the others. */
	if ((fd = journal_file_text(stored_fd)) < 0) {
		*follows_hole = pager->damaged = true;
		return fd == -EBADMSG ? 0 : fd;
	}

	rc = read_head(pager, fd, &head);
	/* Only the current file can be yet to get its first line. */
	if (rc == 0 && head.lines == 0 && is_older)
		*follows_hole = pager->damaged = true;
	if (rc == 0 && head.lines > 0) {
		pager->ours = head.ours;
		if (*follows_hole || (oldest && head.continued))
			note_removed(pager, head.logged_ns);
		*follows_hole = false;
		/* The page may fill before the first line, and the hole must not be noted again. */
		if (outside || oldest)
			pager->cursor.passed_ns = outside ? held.most_ns : head.logged_ns;
		if (!outside)
			rc = journal_file_scan(fd, &pager->cursor.at, copy_line, pager);
	}
	close(fd);
	return rc;
}

static int
copy_series(struct pager *pager)
{
	struct cursor *cursor = &pager->cursor;
	struct file_numbers numbers;
	int rc = journal_file_numbers(pager->folder_fd, cursor->series, &numbers);
	bool hole;

	if (rc < 0)
		return rc;
	if (cursor->number == 0) {
		cursor->number = 1;
		cursor->passed_ns = INT64_MIN;
	}
	/* Numbers start again if all the older files are removed. */
	hole = cursor->number < numbers.oldest || cursor->number > numbers.current;
	if (hole) {
		cursor->number = numbers.oldest;
		cursor->at = 0;
	}
	for (; cursor->number <= numbers.current; cursor->number++, cursor->at = 0) {
		int fd = journal_file_open(pager->folder_fd, cursor->series, cursor->number);

		/* The current file is absent for an instant at each rotation. */
		hole |= fd == -ENOENT && (cursor->number < numbers.current || cursor->at > 0);
		if (fd == -ENOENT)
			continue;
		if (fd < 0)
			return fd;
		rc = copy_file(pager, fd, cursor->number < numbers.current, &hole);
		close(fd);
		if (rc < 0 || pager->full)
			return rc;
	}
	if (hole)
		note_removed(pager, pager->query->until_ns);
	return 0;
}

/* False unless a page could have given this text. */
static bool
cursor_parse(const char *text, struct cursor *cursor)
{
	int used = 0;

	return strlen(text) < JOURNAL_CURSOR_SIZE &&
	       sscanf(text, CURSOR_FORMAT "%n", &cursor->series, &cursor->number, &cursor->at,
		      &cursor->since_ns, &cursor->until_ns, &cursor->passed_ns, &used) == 6 &&
	       text[used] == '\0' && cursor->series < SERIES_COUNT && cursor->at >= 0;
}

int
journal_read_page(const struct journal_query *query, struct journal_page *page, struct error *err)
{
	struct pager pager = {.query = query, .page = page, .ours = true};
	struct cursor *cursor = &pager.cursor;
	bool first = query->cursor == NULL || query->cursor[0] == '\0';
	struct file_numbers numbers;
	int rc = 0;

	*page = (struct journal_page){0};
	if (!first && !cursor_parse(query->cursor, cursor))
		return error_set(err, EINVAL, "the cursor is not one that a page gave; start anew");
	pager.folder_fd = open(query->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (pager.folder_fd < 0)
		return error_errno(err, errno, "cannot read the journal in %s", query->folder);
	if (query->node != NULL) {
		json_auto_t *node = OBJECT({"node", text_or_null(query->node)});

		pager.node_field = json_dumps(node, JSON_COMPACT | JSON_EMBED);
	}
	pager.out = g_string_new(NULL);

	if (first && (rc = journal_file_numbers(pager.folder_fd, SERIES_CLOCKS, &numbers)) == 0) {
		cursor->series = SERIES_CLOCKS;
		cursor->since_ns = widened(pager.folder_fd, &numbers, query->since_ns, true);
		cursor->until_ns = widened(pager.folder_fd, &numbers, query->until_ns, false);
	}
	for (; rc == 0 && cursor->series < SERIES_COUNT; cursor->series++) {
		bool wanted = cursor->series == SERIES_CLOCKS ? types_select_clocks(query->types)
							      : types_select_edges(query->types);

		if (wanted && ((rc = copy_series(&pager)) < 0 || pager.full))
			break;
		cursor->number = cursor->at = 0;
	}

	page->bytes = pager.out->len;
	page->lines = g_string_free(pager.out, FALSE);
	g_free(pager.node_field);
	close(pager.folder_fd);
	if (rc < 0) {
		journal_page_clear(page);
		return error_errno(err, -rc, "cannot read the journal in %s", query->folder);
	}
	page->done = !pager.full;
	if (!page->done)
		snprintf(page->cursor, sizeof(page->cursor), CURSOR_FORMAT, cursor->series,
			 cursor->number, cursor->at, cursor->since_ns, cursor->until_ns,
			 cursor->passed_ns);
	return 0;
}

void
journal_page_clear(struct journal_page *page)
{
	while (page->other_count > 0)
		g_free(page->others[--page->other_count]);
	g_clear_pointer(&page->others, g_free);
	g_clear_pointer(&page->lines, g_free);
	g_clear_pointer(&page->gaps, g_free);
	page->bytes = page->gap_count = 0;
}
