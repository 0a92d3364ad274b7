/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/lease/lease_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/reply.h"

#define FORMAT_VERSION 1
#define FILE_MIB_MAX 256
/* The file grows to twice what it has to hold, and this much more. */
#define SPARE_BYTES (256 << 10)
/* Taken on the disk ahead of need, so that leases go on for a while after it has filled. */
#define RESERVE_BYTES (1 << 20)

/* What any line may have. The version comes first, since a later one may change the rest. */
struct line_head {
	int64_t version;
	const char *type, *id, *boot_id;
};

static const struct field head_fields[] = {
	{FIELD_OF("v", INTEGER, struct line_head, version)},
	{FIELD_OF("type", TEXT, struct line_head, type)},
	{FIELD_OF("lease", TEXT, struct line_head, id)},
	{FIELD_OF("boot_id", TEXT, struct line_head, boot_id)},
	{0},
};

#define LEASE(key, kind, member) FIELD_OF(key, kind, struct lease, member)
/* A nested object whose fields are members of the lease itself. */
#define PART(key, fields) FIELD_NAME(key), .type = FIELD_OBJECT, .table = (fields)

static const struct field lease_fields[] = {
	{LEASE("lease", TEXT, id), .least = LEASE_ID_SIZE - 1, .required = true},
	{LEASE("kind", CHOICE, kind), .choices = lease_kind_names},
	{LEASE("owner", TEXT, owner), .required = true},
	{LEASE("uid", INTEGER, holder.uid), .required = true},
	{LEASE("ttl_ns", INTEGER, ttl_ns), .least = 1, .most = LEASE_TTL_MAX_NS, .required = true},
	{LEASE("expires_monotonic_ns", INTEGER, expires_ns), .required = true},
	{PART("summary", lease_summary_fields), .required = true},
	{0},
};

static const struct field request_fields[] = {
	{ARRAY_OF("gpus", lease_gpu_fields, struct lease, gpus, gpu_count)},
	{TABLE_OF(demand_fields, struct lease, demand)},
	{0},
};

static const struct field terms_fields[] = {
	{PART("request", request_fields)},
	{LEASE("grant", JSON, reply)},
	{LEASE("nodes_id", ID, nodes_id)},
	{TABLE_OF(job_pledge_fields, struct lease, pledge)},
	{0},
};

static const struct field allocation_fields[] = {{PART("terms", terms_fields)}, {0}};

static char *
line_of(const struct lease *lease, enum lease_event event, uint64_t boot_id)
{
	json_auto_t *record =
		json_pack("{ss si ss}", "type", event >= LEASE_RELEASED ? "end" : "lease", "v",
			  FORMAT_VERSION, "lease", lease->id);

	if (event < LEASE_RELEASED) {
		json_object_set_new(record, "boot_id", json_sprintf("%016" PRIx64, boot_id));
		fields_write(record, lease_fields, lease);
		/* In this format an empty owner is "", and not null. */
		json_object_set_new(record, "owner", json_string(lease->owner));
		if (lease->kind == LEASE_ALLOCATION)
			fields_write(record, allocation_fields, lease);
	}
	return json_dumps(record, JSON_COMPACT);
}

static int
by_number(const void *a, const void *b, UNUSED void *context)
{
	return (GPOINTER_TO_SIZE(a) > GPOINTER_TO_SIZE(b)) -
	       (GPOINTER_TO_SIZE(a) < GPOINTER_TO_SIZE(b));
}

static GTree *
lines_create(void)
{
	return g_tree_new_full(by_number, NULL, NULL, g_free);
}

struct lease_changes
lease_changes_create(void)
{
	return (struct lease_changes){lines_create(), lines_create(), SIZE_MAX};
}

void
lease_changes_free(struct lease_changes *changes)
{
	g_clear_pointer(&changes->ends, g_tree_destroy);
	g_clear_pointer(&changes->grants, g_tree_destroy);
}

void
lease_changes_add(struct lease_changes *changes, const struct lease *lease, enum lease_event event,
		  uint64_t boot_id)
{
	void *key = GSIZE_TO_POINTER(lease->number);

	if (event == LEASE_GRANTED)
		changes->first_new = MIN(changes->first_new, lease->number);
	if (event < LEASE_RELEASED) {
		g_tree_insert(changes->grants, key, line_of(lease, event, boot_id));
		return;
	}
	g_tree_remove(changes->grants, key);
	/* A lease that ends unwritten needs no line, which bounds the queue if the disk stalls. */
	if (lease->number < changes->first_new)
		g_tree_insert(changes->ends, key, line_of(lease, event, boot_id));
}

/* A file while it is read. */
struct reading {
	const char *path;
	struct store_time time;
	GTree *leases; /* by id, and numbered in the order of their first lines */
	size_t last_number;
};

/* NULL if the record is damaged. */
static struct lease *
read_lease(const json_t *record, const struct line_head *head, struct store_time time)
{
	struct lease *lease = g_new0(struct lease, 1);
	char boot_id[LEASE_ID_SIZE];
	struct error err;
	int rc = fields_read(record, lease_fields, lease, &err);

	if (rc == 0 && lease->kind == LEASE_ALLOCATION)
		rc = fields_read(record, allocation_fields, lease, &err);
	json_incref(lease->reply);
	if (rc < 0 || (lease->kind == LEASE_ALLOCATION && reply_is_error(lease->reply))) {
		lease_free(lease);
		return NULL;
	}
	/* No job outlives its host. */
	snprintf(boot_id, sizeof(boot_id), "%016" PRIx64, time.boot_id);
	lease->expires_ns = g_strcmp0(head->boot_id, boot_id) == 0
				    ? MIN(lease->expires_ns, time.now_ns + lease->ttl_ns)
				    : 0;
	return lease;
}

/* Returns 1 if the record is damaged. */
static int
take_record(struct reading *reading, const json_t *record, struct error *err)
{
	struct line_head head = {.type = ""};
	int rc = fields_read(record, head_fields, &head, err);
	struct lease *lease, *earlier;

	if (head.version > FORMAT_VERSION)
		return error_set(err, EINVAL,
				 "a later Sonde wrote %s (format %" PRId64
				 "); run that one, or move the file away to drop its leases",
				 reading->path, head.version);
	if (rc < 0 || head.version < 1)
		return 1;
	if (strcmp(head.type, "end") == 0) {
		g_tree_remove(reading->leases, head.id ?: "");
		return 0;
	}
	/* An unknown type is passed over, unless it may be a lease whose type was garbled. */
	if (strcmp(head.type, "lease") != 0)
		return head.id != NULL;
	lease = read_lease(record, &head, reading->time);
	if (lease == NULL)
		return 1;
	earlier = g_tree_lookup(reading->leases, lease->id);
	lease->number = earlier != NULL ? earlier->number : ++reading->last_number;
	g_tree_replace(reading->leases, lease->id, lease);
	if (g_tree_nnodes(reading->leases) <= 4 * LEASES_MAX)
		return 0;
	return error_set(err, EINVAL, "%s has over %d leases, so no daemon wrote it; move it away",
			 reading->path, 4 * LEASES_MAX);
}

/* Returns how many places were damaged. A record may have been spread over lines by an editor. */
static int
read_records(struct reading *reading, const char *at, const char *end, struct error *err)
{
	int damaged = 0;

	while (at < end) {
		json_error_t stop;
		json_auto_t *record =
			*at == '{' ? json_loadb(at, end - at, JSON_DISABLE_EOF_CHECK, &stop) : NULL;

		if (record != NULL) {
			int rc = take_record(reading, record, err);

			if (rc < 0)
				return rc;
			damaged += rc;
			at += stop.position;
		} else if (*at != '\0' && strchr(" \t\r\n\xef\xbb\xbf", *at) != NULL) {
			at++; /* white space, or a byte order mark */
		} else {
			/* A last line that a crash cut off is no damage: no reply told of it. */
			damaged += *at != '{' || memchr(at, '\n', end - at) != NULL;
			at = memmem(at + 1, end - at - 1, "{\"type\"", strlen("{\"type\"")) ?: end;
		}
	}
	return damaged;
}

static void
drop_descriptor(struct lease_file *file)
{
	if (file->fd >= 0)
		close(file->fd);
	file->fd = -1;
}

/* Returns how many places were damaged. The file stays open only if it can be appended to. */
static int
load(struct lease_file *file, struct reading *reading, struct error *err)
{
	struct stat status;
	char copy[PATH_MAX + 32], *text;
	int damaged;

	file->fd = open(file->path, O_RDWR | O_APPEND | O_CLOEXEC);
	if (file->fd < 0 || fstat(file->fd, &status) < 0)
		return errno == ENOENT ? 0 : error_errno(err, errno, "cannot open %s", file->path);
	if (status.st_size > FILE_MIB_MAX << 20)
		return error_set(err, EINVAL,
				 "%s is over %d MiB, so no daemon wrote it; move it away",
				 file->path, FILE_MIB_MAX);
	if (status.st_size == 0)
		return 0;

	text = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file->fd, 0);
	if (text == MAP_FAILED)
		return error_errno(err, errno, "cannot read %s", file->path);
	damaged = read_records(reading, text, text + status.st_size, err);
	if (damaged != 0 || text[status.st_size - 1] != '\n')
		drop_descriptor(file);
	munmap(text, status.st_size);
	if (damaged <= 0)
		return damaged;

	snprintf(copy, sizeof(copy), "%s.damaged-%" PRId64, file->path, clock_ns(CLOCK_REALTIME));
	if (link(file->path, copy) < 0)
		return error_errno(err, errno, "%s is damaged, and cannot be kept as %s",
				   file->path, copy);
	log_warning("%s is damaged in %d place(s), and any lease there is lost; the file is kept "
		    "as %s",
		    file->path, damaged, copy);
	return damaged;
}

static int
by_id(const void *a, const void *b, UNUSED void *context)
{
	return strcmp(a, b);
}

/* False, with errno set, on failure. */
static bool
append(int fd, GTree *lines)
{
	for (GTreeNode *at = g_tree_node_first(lines); at; at = g_tree_node_next(at))
		if (dprintf(fd, "%s\n", (const char *)g_tree_node_value(at)) < 0)
			return false;
	return true;
}

/* Returns the file's length. */
static off_t
reserve_space(int fd)
{
	off_t length = lseek(fd, 0, SEEK_END);

	fallocate(fd, FALLOC_FL_KEEP_SIZE, length, RESERVE_BYTES);
	return length;
}

/*
 * Not by a draft_file, whose random name would leave one more draft behind at each crash. This
 * file also stays open for appending, and is never synced, since replies wait for it.
 */
static int
write_anew(struct lease_file *file, struct error *err)
{
	char draft[PATH_MAX + 8];

	snprintf(draft, sizeof(draft), "%s.new", file->path);

	int fd = open(draft, O_WRONLY | O_APPEND | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	off_t length = fd >= 0 && append(fd, file->standing) ? reserve_space(fd) : -1;

	if (length < 0 || rename(draft, file->path) < 0) {
		int rc = error_errno(err, errno, "cannot write %s", draft);

		if (fd >= 0)
			close(fd);
		unlink(draft);
		return rc;
	}
	drop_descriptor(file);
	file->fd = fd;
	file->compact_bytes = 2 * length + SPARE_BYTES;
	return 0;
}

int
lease_file_open(struct lease_file *file, const char *folder, struct leases *leases,
		struct store_time time, struct error *err)
{
	g_autoptr(GTree) found = g_tree_new_full(by_id, NULL, NULL, lease_free);
	g_autoptr(GTree) in_order = g_tree_new_with_data(by_number, NULL);
	int damaged;

	*file = (struct lease_file){
		.fd = -1, .compact_bytes = SPARE_BYTES, .standing = lines_create()};
	if (snprintf(file->path, sizeof(file->path), "%s/" LEASE_STORE_NAME, folder) >= PATH_MAX)
		return error_set(err, EINVAL, "the path of %.80s... is too long", folder);
	damaged = load(file, &(struct reading){file->path, time, found}, err);
	if (damaged < 0)
		return damaged;

	/* Hand over the leases with time left, oldest first, and keep their lines for a rewrite. */
	for (GTreeNode *at = g_tree_node_first(found); at; at = g_tree_node_next(at)) {
		struct lease *lease = g_tree_node_value(at);

		if (lease->expires_ns > time.now_ns)
			g_tree_insert(in_order, GSIZE_TO_POINTER(lease->number), lease);
	}
	for (GTreeNode *at = g_tree_node_first(in_order); at; at = g_tree_node_next(at)) {
		struct lease *lease = g_tree_node_value(at);
		const struct lease *kept = leases_add(leases, lease);

		lease->nics = NULL;
		lease->reply = NULL;
		if (kept == NULL)
			return error_set(err, EINVAL,
					 "%s has over %d leases of one kind; move it away",
					 file->path, LEASES_MAX);
		g_tree_insert(file->standing, GSIZE_TO_POINTER(kept->number),
			      line_of(kept, LEASE_GRANTED, time.boot_id));
	}

	/* Or else the next start would meet the same damage. */
	if (damaged > 0)
		write_anew(file, err);
	return 0;
}

void
lease_file_close(struct lease_file *file)
{
	drop_descriptor(file);
	g_tree_destroy(file->standing);
}

int
lease_file_write(struct lease_file *file, const struct lease_changes *changes, struct error *err)
{
	off_t length = -1;

	for (GTreeNode *at = g_tree_node_first(changes->ends); at; at = g_tree_node_next(at))
		g_tree_remove(file->standing, g_tree_node_key(at));
	for (GTreeNode *at = g_tree_node_first(changes->grants); at; at = g_tree_node_next(at))
		g_tree_insert(file->standing, g_tree_node_key(at), g_strdup(g_tree_node_value(at)));
	/* Ends first, so that a file that is cut short never gives channels to two leases. */
	if (file->fd >= 0 && append(file->fd, changes->ends) && append(file->fd, changes->grants))
		length = reserve_space(file->fd);
	if (length < 0) {
		/* It may end in half a line, which must not be appended to. */
		drop_descriptor(file);
		return write_anew(file, err);
	}
	if (length >= file->compact_bytes && write_anew(file, err) < 0)
		file->compact_bytes = length + SPARE_BYTES;
	return 0;
}
