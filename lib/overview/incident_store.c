/* SPDX-License-Identifier: BSD-3-Clause */
#include "overview/incident_store.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/compare.h"
#include "base/draft_file.h"
#include "base/map.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "record/record.h"

/* Escaped, a page still fits a control message. */
#define PAGE_BYTES (256 << 10)
#define UNWRITTEN_BYTES_MAX (16 << 20)
/* A day's hold, and the day after it for which a link's record counts. */
#define DROPS_MATTER_NS (2 * 86400 * NS_PER_S)

/* One run of a reference. */
struct writer {
	uint64_t run_id;
	int64_t last_serial;
	int64_t complete_serial; /* the same, unless damage has left holes */
	GPtrArray *entries;      /* by serial */
};

struct incident_store {
	char *path;
	int fd; /* -1 while there is no file */
	int64_t most_bytes, written_bytes;
	GString *unwritten;              /* goes on where the file ends */
	GHashTable *writers, *incidents; /* by their ids; the writers own the entries */
	GStringChunk *texts;
	size_t damaged_lines;
	int64_t dropped_before_ns;
};

static void
free_writer(void *writer)
{
	g_ptr_array_unref(((struct writer *)writer)->entries);
	g_free(writer);
}

static struct writer *
writer_of(struct incident_store *store, uint64_t run_id)
{
	struct writer *writer = g_hash_table_lookup(store->writers, &run_id);

	if (writer == NULL) {
		writer = g_new(struct writer, 1);
		*writer =
			(struct writer){run_id, .entries = g_ptr_array_new_with_free_func(g_free)};
		g_hash_table_insert(store->writers, &writer->run_id, writer);
	}
	return writer;
}

/* The place of its first entry with a higher serial. */
static guint
place_after(const struct writer *writer, int64_t serial)
{
	guint low = 0, high = writer->entries->len;

	while (low < high) {
		guint middle = low + (high - low) / 2;
		const struct stored_incident *entry = writer->entries->pdata[middle];

		if (entry->head.serial > serial)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

/* A record without its fault; NULL if the line is none. */
static json_t *
parse_head(const char *line, size_t bytes, struct incident *head)
{
	const char *end = memmem(line, bytes, INCIDENT_FAULT_KEY, strlen(INCIDENT_FAULT_KEY));
	g_autofree char *text = NULL;
	struct error ignored;
	json_t *json;

	if (end == NULL || memcmp(line + bytes - 3, "}}\n", 3) != 0 ||
	    !g_utf8_validate_len(line, bytes, NULL))
		return NULL;
	text = g_strndup(line, end - line + 1);
	text[end - line] = '}';
	json = json_loads(text, 0, NULL);
	if (json == NULL || incident_from_json(json, head, &ignored) < 0)
		g_clear_pointer(&json, json_decref);
	return json;
}

/* Returns 1 if the line is news, 0 if it is not, and -1 if it is damaged. */
static int
index_line(struct incident_store *store, const char *line, size_t bytes, int64_t offset)
{
	struct incident head;
	json_auto_t *json = parse_head(line, bytes, &head);
	struct stored_incident *old, *entry;
	struct writer *writer;

	if (json == NULL)
		return -1;
	writer = writer_of(store, head.run_id);
	writer->last_serial = MAX(writer->last_serial, head.serial);
	writer->complete_serial = MAX(writer->complete_serial, head.serial);
	old = g_hash_table_lookup(store->incidents, &head.id);
	if (old != NULL ? !incident_is_newer(&head, &old->head)
			: !head.open && head.last_ns < store->dropped_before_ns)
		return 0;
	if (old != NULL)
		old->is_superseded = true;
	entry = g_new(struct stored_incident, 1);
	*entry = (struct stored_incident){head, offset, bytes, head.drops != NULL};
	entry->head.node = NULL;
	entry->head.drops = NULL;
	entry->head.kind = g_string_chunk_insert_const(store->texts, head.kind);
	entry->head.hosts = g_string_chunk_insert_const(store->texts, head.hosts ?: "");
	g_ptr_array_insert(writer->entries, (int)place_after(writer, head.serial), entry);
	g_hash_table_replace(store->incidents, &entry->head.id, entry);
	return 1;
}

static void
write_header(const struct incident_store *store, GString *out)
{
	g_string_append_printf(out, "{\"type\":\"incidents\",\"v\":%d", INCIDENTS_VERSION);
	if (store->dropped_before_ns != INT64_MIN)
		g_string_append_printf(out, ",\"dropped_before_ns\":%" G_GINT64_FORMAT,
				       store->dropped_before_ns);
	g_string_append(out, "}\n");
}

/* Returns 1 if the line is a header, and 0 if not. */
static int
read_header(struct incident_store *store, const char *line, struct error *err)
{
	json_auto_t *header = json_loads(line, 0, NULL);
	const json_t *before = json_object_get(header, "dropped_before_ns");

	if (!text_is(header, "type", "incidents"))
		return 0;
	if (number_of(header, "v") > INCIDENTS_VERSION)
		return error_set(
			err, EINVAL,
			"%s has version %.0f, and this release reads %d; upgrade sonded, or "
			"move the file away and restart it",
			store->path, number_of(header, "v"), INCIDENTS_VERSION);
	if (json_is_integer(before))
		store->dropped_before_ns = json_integer_value(before);
	return 1;
}

/* A last line that a crash has torn is left to be written over. */
static int
load(struct incident_store *store, struct error *err)
{
	g_autofree char *line = NULL;
	size_t room = 0;
	ssize_t bytes;
	FILE *file;
	int rc = 0;

	store->fd = open(store->path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
	if (store->fd < 0 && errno == ENOENT)
		return 0;
	if (store->fd < 0 || (file = fdopen(fcntl(store->fd, F_DUPFD_CLOEXEC, 0), "r")) == NULL)
		return error_errno(err, errno, "cannot read %s", store->path);
	while (rc >= 0 && (bytes = getline(&line, &room, file)) > 0 && line[bytes - 1] == '\n') {
		rc = store->written_bytes == 0 ? read_header(store, line, err) : 0;
		if (rc == 0 && index_line(store, line, bytes, store->written_bytes) < 0)
			store->damaged_lines++;
		store->written_bytes += bytes;
	}
	if (ferror(file))
		rc = error_errno(err, EIO, "cannot read %s", store->path);
	fclose(file);
	return MIN(rc, 0);
}

int
incident_store_open(const char *folder, int64_t most_bytes, struct incident_store **opened,
		    struct error *err)
{
	struct incident_store *store = g_new(struct incident_store, 1);
	struct writer *writer;
	GHashTableIter each;
	int rc;

	*store = (struct incident_store){
		.path = g_build_filename(folder, INCIDENTS_FILE, NULL),
		.most_bytes = most_bytes,
		.unwritten = g_string_new(NULL),
		.writers = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_writer),
		.incidents = g_hash_table_new(g_int64_hash, g_int64_equal),
		.texts = g_string_chunk_new(4096),
		.dropped_before_ns = INT64_MIN,
	};
	rc = load(store, err);
	if (rc < 0) {
		incident_store_close(store);
		return rc;
	}
	/* Nothing tells which records those were, so all are asked for again. */
	g_hash_table_iter_init(&each, store->writers);
	while (store->damaged_lines > 0 && g_hash_table_iter_next(&each, NULL, (void **)&writer))
		writer->complete_serial = 0;
	*opened = store;
	return 0;
}

void
incident_store_close(struct incident_store *store)
{
	if (store->fd >= 0)
		close(store->fd);
	g_hash_table_unref(store->incidents);
	g_hash_table_unref(store->writers);
	g_string_chunk_free(store->texts);
	g_string_free(store->unwritten, true);
	g_free(store->path);
	g_free(store);
}

static bool
is_full(const struct incident_store *store)
{
	return store->unwritten->len > UNWRITTEN_BYTES_MAX;
}

size_t
incident_store_add(struct incident_store *store, const char *lines)
{
	size_t news = 0;

	for (const char *end; !is_full(store) && (end = strchr(lines, '\n')) != NULL;
	     lines = end + 1) {
		if (store->written_bytes == 0 && store->unwritten->len == 0)
			write_header(store, store->unwritten);
		if (index_line(store, lines, end + 1 - lines,
			       store->written_bytes + (int64_t)store->unwritten->len) > 0) {
			g_string_append_len(store->unwritten, lines, end + 1 - lines);
			news++;
		}
	}
	return news;
}

static bool
append_line(const struct incident_store *store, const struct stored_incident *entry, GString *out)
{
	size_t at = out->len;

	if (entry->offset >= store->written_bytes) {
		g_string_append_len(out,
				    store->unwritten->str + entry->offset - store->written_bytes,
				    entry->bytes);
		return true;
	}
	g_string_set_size(out, at + entry->bytes);
	if (pread(store->fd, out->str + at, entry->bytes, entry->offset) == entry->bytes &&
	    g_utf8_validate_len(out->str + at, entry->bytes, NULL))
		return true;
	g_string_truncate(out, at);
	return false;
}

json_t *
incident_store_read(const struct incident_store *store, const struct stored_incident *entry)
{
	g_autoptr(GString) line = g_string_new(NULL);

	return append_line(store, entry, line) ? json_loads(line->str, 0, NULL) : NULL;
}

GPtrArray *
incident_store_index(const struct incident_store *store)
{
	GPtrArray *index = g_ptr_array_sized_new(g_hash_table_size(store->incidents));
	GHashTableIter each;
	void *entry;

	g_hash_table_iter_init(&each, store->incidents);
	while (g_hash_table_iter_next(&each, NULL, &entry))
		g_ptr_array_add(index, entry);
	return index;
}

static int
by_worth(const void *left, const void *right)
{
	const struct stored_incident *const *a = left, *const *b = right;

	return (*b)->head.open - (*a)->head.open ?: COMPARE((*b)->head.last_ns, (*a)->head.last_ns);
}

/* Marks all but the newest that fill three quarters of the room. */
static void
drop_oldest(struct incident_store *store)
{
	g_autoptr(GPtrArray) index = incident_store_index(store);
	int64_t bytes = 0;

	g_ptr_array_sort(index, by_worth);
	for (guint i = 0; i < index->len; i++) {
		struct stored_incident *entry = index->pdata[i];

		bytes += entry->bytes;
		if (bytes <= store->most_bytes / 4 * 3 || entry->head.open)
			continue;
		store->dropped_before_ns = MAX(store->dropped_before_ns, entry->head.last_ns + 1);
		entry->is_superseded = true;
		g_hash_table_remove(store->incidents, &entry->head.id);
	}
}

/* Returns the size of the header. The records follow in the order of `writers`. */
static int64_t
write_anew(const struct incident_store *store, FILE *file)
{
	g_autoptr(GString) header = g_string_new(NULL), line = g_string_new(NULL);
	struct writer *writer;
	GHashTableIter each;

	write_header(store, header);
	fputs(header->str, file);
	g_hash_table_iter_init(&each, store->writers);
	while (g_hash_table_iter_next(&each, NULL, (void **)&writer))
		for (guint i = 0; i < writer->entries->len; i++) {
			const struct stored_incident *entry = writer->entries->pdata[i];

			if (entry->is_superseded)
				continue;
			/* One that cannot be read keeps its room, and shows as damage. */
			if (append_line(store, entry, g_string_truncate(line, 0)))
				fputs(line->str, file);
			else
				fprintf(file, "%*s\n", (int)entry->bytes - 1, "");
		}
	return (int64_t)header->len;
}

/* Makes the index that of the file which write_anew() wrote. */
static void
index_anew(struct incident_store *store, int64_t header_bytes)
{
	struct writer *writer;
	GHashTableIter each;

	store->written_bytes = header_bytes;
	g_hash_table_iter_init(&each, store->writers);
	while (g_hash_table_iter_next(&each, NULL, (void **)&writer)) {
		g_autoptr(GPtrArray) old = writer->entries;

		writer->entries = g_ptr_array_new_with_free_func(g_free);
		for (guint i = 0; i < old->len; i++) {
			struct stored_incident *entry = old->pdata[i];

			if (entry->is_superseded)
				continue;
			entry->offset = store->written_bytes;
			store->written_bytes += entry->bytes;
			g_ptr_array_add(writer->entries, g_steal_pointer(&old->pdata[i]));
		}
	}
}

static int
compact(struct incident_store *store, struct error *err)
{
	struct draft_file draft;
	int64_t header_bytes;
	int rc = draft_file_open_literal(store->path, &draft, err);

	if (rc < 0)
		return rc;
	drop_oldest(store);
	header_bytes = write_anew(store, draft.stream);
	if ((rc = draft_file_commit(&draft, err)) < 0)
		return rc;
	index_anew(store, header_bytes);
	g_string_truncate(store->unwritten, 0);
	if (store->fd >= 0)
		close(store->fd);
	store->fd = open(store->path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
	return store->fd < 0 ? error_errno(err, errno, "cannot read %s", store->path) : 0;
}

int
incident_store_flush(struct incident_store *store, struct error *err)
{
	GString *unwritten = store->unwritten;
	int64_t end = store->written_bytes + (int64_t)unwritten->len;

	if (unwritten->len == 0)
		return 0;
	if (end > store->most_bytes)
		return compact(store, err);
	if (store->fd < 0)
		store->fd = open(store->path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0644);
	if (store->fd >= 0)
		errno = ENOSPC; /* a short write sets none */
	if (store->fd < 0 ||
	    pwrite(store->fd, unwritten->str, unwritten->len, store->written_bytes) !=
		    (ssize_t)unwritten->len ||
	    ftruncate(store->fd, end) < 0 || fdatasync(store->fd) < 0)
		return error_errno(err, errno, "cannot write %s", store->path);
	store->written_bytes = end;
	g_string_truncate(unwritten, 0);
	return 0;
}

static void
set_mark(json_t *marks, const struct writer *writer, int64_t serial)
{
	json_auto_t *id = id_to_json(writer->run_id);

	json_object_set_new(marks, json_string_value(id), json_integer(serial));
}

json_t *
incident_store_marks(const struct incident_store *store)
{
	json_t *marks = json_object();
	struct writer *writer;
	GHashTableIter each;

	g_hash_table_iter_init(&each, store->writers);
	while (g_hash_table_iter_next(&each, NULL, (void **)&writer))
		set_mark(marks, writer, writer->complete_serial);
	return marks;
}

json_t *
incident_store_give(const struct incident_store *store, const json_t *marks)
{
	g_autoptr(GString) lines = g_string_new(NULL);
	json_auto_t *complete = json_object();
	struct writer *writer;
	GHashTableIter each;

	g_hash_table_iter_init(&each, store->writers);
	while (g_hash_table_iter_next(&each, NULL, (void **)&writer)) {
		json_auto_t *id = id_to_json(writer->run_id);
		int64_t had = json_integer_value(json_object_get(marks, json_string_value(id)));

		for (guint i = place_after(writer, had); i < writer->entries->len; i++) {
			const struct stored_incident *entry = writer->entries->pdata[i];

			if (lines->len >= PAGE_BYTES)
				return OBJECT({"lines", json_string(lines->str)});
			if (!entry->is_superseded)
				append_line(store, entry, lines);
		}
		if (had < writer->last_serial)
			set_mark(complete, writer, writer->last_serial);
	}
	return OBJECT({"lines", json_string(lines->str)}, {"complete", json_incref(complete)});
}

size_t
incident_store_take(struct incident_store *store, const json_t *page)
{
	size_t news = incident_store_add(store, text_of(page, "lines"));
	const json_t *serial;
	const char *id;

	json_object_foreach(json_object_get(page, "complete"), id, serial) {
		struct writer *writer;

		if (id_from_text(id) == 0 || is_full(store))
			continue;
		writer = writer_of(store, id_from_text(id));
		writer->complete_serial = MAX(writer->complete_serial, json_integer_value(serial));
		writer->last_serial = MAX(writer->last_serial, writer->complete_serial);
	}
	return news;
}

json_t *
incident_store_recall(const struct incident_store *store, int64_t now_ns)
{
	g_autoptr(GPtrArray) index = incident_store_index(store);
	json_t *records = json_array();

	for (guint i = 0; i < index->len; i++) {
		const struct stored_incident *entry = index->pdata[i];

		if (entry->head.open ||
		    (entry->has_drops && entry->head.last_ns > now_ns - DROPS_MATTER_NS))
			json_array_append_new(records, incident_store_read(store, entry));
	}
	return records;
}

struct store_facts
incident_store_facts(const struct incident_store *store)
{
	return (struct store_facts){g_hash_table_size(store->incidents), store->damaged_lines,
				    store->dropped_before_ns};
}
