/* SPDX-License-Identifier: BSD-3-Clause */
#include "journal/journal_time.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "journal/journal_entry.h"
#include "journal/journal_file.h"
#include "journal/journal_page.h"

/* Each round looks where the best offset so far points. A step of the clock takes one more. */
#define ROUNDS_MAX 4
/* A page for one instant has a few records from each side of it. */
#define ENTRIES_MAX 32
/* More than the records that a node keeps for another between two of its own. */
#define TAIL_BYTES (256 << 10)

struct neighbours {
	struct journal_entry entries[ENTRIES_MAX];
	size_t count;
};

static double
distance_ns(int64_t a_ns, int64_t b_ns)
{
	return fabs((double)a_ns - (double)b_ns);
}

/* False unless the line is a sound record. */
static bool
parse_entry(const char *text, size_t bytes, struct journal_entry *entry)
{
	json_auto_t *record = json_loadb(text, bytes, 0, NULL);
	struct error err;

	return record != NULL && journal_entry_from_json(record, entry, &err) == 0;
}

static int
read_neighbours(const struct wall_lookup *lookup, int64_t cluster_ns, struct neighbours *found,
		struct error *err)
{
	struct journal_page page = {0};
	char cursor[JOURNAL_CURSOR_SIZE] = "";
	const struct journal_query query = {.folder = lookup->folder,
					    .since_ns = cluster_ns,
					    .until_ns = cluster_ns,
					    .types = (const char *const[]){"clock", "wall", NULL},
					    .node = lookup->node,
					    .cursor = cursor,
					    .limit_bytes = 64 << 10};

	for (found->count = 0; !page.done; memcpy(cursor, page.cursor, sizeof(cursor))) {
		int rc = journal_read_page(&query, &page, err);

		if (rc < 0)
			return rc;
		for (char *rest = page.lines; rest != NULL && found->count < ENTRIES_MAX;) {
			const char *line = strsep(&rest, "\n");

			found->count +=
				parse_entry(line, strlen(line), &found->entries[found->count]);
		}
		journal_page_clear(&page);
	}
	return 0;
}

/* False for a record of an earlier run with --simulate-clock, whose falsification is unknown. */
static bool
offset_of(const struct wall_lookup *lookup, const struct wall_record *wall, int64_t cluster_ns,
	  struct wall_offset *offset)
{
	if (wall->simulated && wall->boot_id != lookup->boot_id)
		return false;
	offset->wall_ns = wall->wall_ns;
	if (wall->simulated)
		offset->wall_ns -= wall->t_ns - local_clock_to_raw(&lookup->clock, wall->t_ns);
	offset->offset_ns = cluster_ns - offset->wall_ns;
	return true;
}

/* By the nearest clock record that has cluster time. False if there is none. */
static bool
offset_at(const struct wall_lookup *lookup, const struct neighbours *found,
	  const struct wall_record *wall, struct wall_offset *offset)
{
	const struct clock_record *clock = NULL;

	for (size_t i = 0; i < found->count; i++) {
		const struct clock_record *other = &found->entries[i].clock;

		if (found->entries[i].kind == ENTRY_CLOCK && other->has_cluster &&
		    other->boot_id == wall->boot_id &&
		    (clock == NULL || distance_ns(other->offset.t_ns, wall->t_ns) <
					      distance_ns(clock->offset.t_ns, wall->t_ns)))
			clock = other;
	}
	return clock != NULL &&
	       offset_of(lookup, wall, clock->cluster_ns + (wall->t_ns - clock->offset.t_ns),
			 offset);
}

int
journal_find_wall_offset(const struct wall_lookup *lookup, struct wall_offset *nearest,
			 struct error *err)
{
	g_autofree struct neighbours *found = g_new(struct neighbours, 1);
	bool moved = true;
	int rc = 0;

	for (int round = 0; round < ROUNDS_MAX && moved && rc == 0; round++) {
		int64_t tried_ns = nearest->offset_ns;

		rc = read_neighbours(lookup, lookup->wall_ns + tried_ns, found, err);
		for (size_t i = 0; rc == 0 && i < found->count; i++) {
			struct wall_offset offset;

			if (found->entries[i].kind == ENTRY_WALL &&
			    offset_at(lookup, found, &found->entries[i].wall, &offset) &&
			    distance_ns(offset.wall_ns, lookup->wall_ns) <
				    distance_ns(nearest->wall_ns, lookup->wall_ns))
				*nearest = offset;
		}
		moved = distance_ns(nearest->offset_ns, tried_ns) > NS_PER_MS;
	}
	return rc;
}

static bool
note_wall(const struct journal_line *line, void *last)
{
	struct journal_entry entry;

	if (!line->kept && journal_line_is(line, "wall") &&
	    parse_entry(line->text, line->bytes, &entry))
		*(struct journal_entry *)last = entry;
	return true;
}

bool
journal_last_wall_offset(const struct wall_lookup *lookup, struct wall_offset *last)
{
	int folder_fd = open(lookup->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct journal_entry entry = {.kind = ENTRY_OTHER};
	struct file_numbers numbers;

	if (folder_fd < 0)
		return false;
	/* The current file may be too new to have one. */
	if (journal_file_numbers(folder_fd, SERIES_CLOCKS, &numbers) == 0)
		for (uint32_t n = MAX(numbers.current - 1, 1); n <= numbers.current; n++) {
			int fd = journal_file_open(folder_fd, SERIES_CLOCKS, n);
			int64_t tail_at;

			if (fd < 0)
				continue;
			tail_at = lseek(fd, 0, SEEK_END) - TAIL_BYTES;
			journal_file_scan(fd, &(int64_t){MAX(tail_at, 0)}, note_wall, &entry);
			close(fd);
		}
	close(folder_fd);
	return entry.kind == ENTRY_WALL && offset_of(lookup, &entry.wall, entry.logged_ns, last);
}
