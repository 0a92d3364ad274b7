/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/lease/lease_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/phrase.h"

#define FORMAT_VERSION 1
#define END_LINE "{\"type\":\"end\""
#define FILE_MIB_MAX 256
/* The file grows to twice what it has to hold, and this much more. */
#define SPARE_BYTES (256 << 10)
/* Taken on the disk ahead of need, so that leases go on for a while after it has filled. */
#define RESERVE_BYTES (1 << 20)

static json_t *
boot_of(struct store_time time)
{
	return json_sprintf("%016" PRIx64, time.boot_id);
}

static json_t *
record_of(const struct lease *lease, enum lease_event event, struct store_time time)
{
	if (event >= LEASE_RELEASED)
		return json_pack("{ss si ss}", "type", "end", "v", FORMAT_VERSION, "lease",
				 lease->id);
	return OBJECT(
		{"type", json_string("lease")}, {"v", json_integer(FORMAT_VERSION)},
		{"lease", json_string(lease->id)},
		{"kind", json_string(lease_kind_names[lease->kind])},
		{"owner", json_string(lease->owner)}, {"uid", json_integer(lease->holder.uid)},
		{"ttl_ns", json_integer(lease->ttl_ns)}, {"boot_id", boot_of(time)},
		{"expires_monotonic_ns", json_integer(lease->expires_ns)},
		{"summary", json_incref(lease->summary)}, {"terms", json_incref(lease->terms)});
}

json_t *
lease_file_line(const struct lease *lease, enum lease_event event, struct store_time time)
{
	json_t *record = record_of(lease, event, time);
	char *text = json_dumps(record, JSON_COMPACT);
	json_t *line = json_string_nocheck(text);

	free(text);
	json_decref(record);
	return line;
}

static bool
is_of_this_boot(const json_t *record, struct store_time time)
{
	json_t *boot = boot_of(time);
	bool same = json_equal(boot, json_object_get(record, "boot_id"));

	json_decref(boot);
	return same;
}

/* The lease borrows the record's JSON values. */
static bool
read_lease(json_t *record, struct store_time time, struct lease *lease)
{
	bool is_token = text_is(record, "kind", lease_kind_names[LEASE_TOKEN]);
	json_int_t uid, ttl_ns, expires_ns;
	const char *id, *owner;

	*lease = (struct lease){.kind = is_token ? LEASE_TOKEN : LEASE_ALLOCATION};
	if (json_unpack(record, "{ss ss sI sI sI so s?o}", "lease", &id, "owner", &owner, "uid",
			&uid, "ttl_ns", &ttl_ns, "expires_monotonic_ns", &expires_ns, "summary",
			&lease->summary, "terms", &lease->terms) < 0 ||
	    snprintf(lease->id, sizeof(lease->id), "%s", id) != LEASE_ID_SIZE - 1 ||
	    snprintf(lease->owner, sizeof(lease->owner), "%s", owner) >= LEASE_OWNER_SIZE ||
	    uid != (uid_t)uid || ttl_ns <= 0 || ttl_ns > LEASE_TTL_MAX_NS ||
	    !json_is_object(lease->summary) ||
	    (!is_token && !text_is(json_object_get(lease->terms, "grant"), "status", "success")))
		return false;
	lease->holder.uid = (uid_t)uid;
	lease->ttl_ns = ttl_ns;
	/* No job outlives its host. */
	lease->expires_ns =
		is_of_this_boot(record, time) ? MIN(expires_ns, time.now_ns + ttl_ns) : 0;
	return true;
}

/* Returns 1 if the record is damaged. */
static int
take_record(struct lease_file *file, json_t *record, struct store_time time, struct error *err)
{
	json_int_t version = json_integer_value(json_object_get(record, "v"));
	struct lease lease;

	if (version > FORMAT_VERSION)
		return error_set(err, EINVAL,
				 "a later Sonde wrote %s (format %lld); run that one, or move the "
				 "file away to drop its leases",
				 file->path, version);
	if (version < 1 || (text_is(record, "type", "lease") && !read_lease(record, time, &lease)))
		return 1;
	if (text_is(record, "type", "lease"))
		json_object_set(file->standing, lease.id, record);
	else if (text_is(record, "type", "end"))
		json_object_del(file->standing, text_of(record, "lease"));
	else if (json_object_get(record, "lease") != NULL)
		return 1;
	if (json_object_size(file->standing) <= 4 * LEASES_MAX)
		return 0;
	return error_set(err, EINVAL, "%s has over %d leases, so no daemon wrote it; move it away",
			 file->path, 4 * LEASES_MAX);
}

/* Returns how many places were damaged. A record may have been spread over lines by an editor. */
static int
read_records(struct lease_file *file, const char *at, const char *end, struct store_time time,
	     struct error *err)
{
	int damaged = 0;

	while (at < end) {
		json_error_t stop;
		json_t *record =
			*at == '{' ? json_loadb(at, end - at, JSON_DISABLE_EOF_CHECK, &stop) : NULL;

		if (record != NULL) {
			int rc = take_record(file, record, time, err);

			json_decref(record);
			if (rc < 0)
				return rc;
			damaged += rc;
			at += stop.position;
		} else if (*at != '\0' && strchr(" \t\r\n\xef\xbb\xbf", *at) != NULL) {
			at++; /* white space, or a byte order mark */
		} else {
			/* A last line that a crash cut off was never answered. */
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

static int
keep_damaged(const struct lease_file *file, int places, struct error *err)
{
	char copy[PATH_MAX + 32];

	snprintf(copy, sizeof(copy), "%s.damaged-%" PRId64, file->path, clock_ns(CLOCK_REALTIME));
	if (link(file->path, copy) < 0)
		return error_errno(err, errno, "%s is damaged, and cannot be kept as %s",
				   file->path, copy);
	log_warning("%s is damaged in %d place(s), and any lease there is lost; the file is kept "
		    "as %s",
		    file->path, places, copy);
	return places;
}

/* Returns how many places were damaged. The file stays open only if it can be appended to. */
static int
load(struct lease_file *file, struct store_time time, struct error *err)
{
	struct stat status;
	char *text;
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
	damaged = read_records(file, text, text + status.st_size, time, err);
	if (damaged != 0 || text[status.st_size - 1] != '\n')
		drop_descriptor(file);
	munmap(text, status.st_size);
	return damaged > 0 ? keep_damaged(file, damaged, err) : damaged;
}

/* Turns the records that stand into leases, and into lines for the next file. */
static int
restore(struct lease_file *file, struct leases *leases, struct store_time time, struct error *err)
{
	json_t *record;
	const char *id;
	void *next;

	json_object_foreach_safe(file->standing, next, id, record) {
		struct lease lease;

		if (!read_lease(record, time, &lease) || lease.expires_ns <= time.now_ns) {
			json_object_del(file->standing, id);
			continue;
		}
		json_incref(lease.summary);
		json_incref(lease.terms);
		if (leases_add(leases, &lease) == NULL)
			return error_set(err, EINVAL,
					 "%s has over %d leases of one kind; move it away",
					 file->path, LEASES_MAX);
		json_object_set_new(file->standing, id,
				    lease_file_line(&lease, LEASE_GRANTED, time));
	}
	return 0;
}

/* Returns the file's new length, or -1 with errno set. */
static off_t
append(int fd, json_t *lines)
{
	json_t *line;
	const char *id;
	off_t length;

	json_object_foreach(lines, id, line)
		if (dprintf(fd, "%s\n", json_string_value(line)) < 0)
			return -1;
	length = lseek(fd, 0, SEEK_END);
	fallocate(fd, FALLOC_FL_KEEP_SIZE, length, RESERVE_BYTES);
	return length;
}

static int
write_anew(struct lease_file *file, struct error *err)
{
	char draft[PATH_MAX + 8];

	snprintf(draft, sizeof(draft), "%s.new", file->path);

	int fd = open(draft, O_WRONLY | O_APPEND | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	off_t length = fd >= 0 ? append(fd, file->standing) : -1;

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
	int damaged, rc;

	*file = (struct lease_file){
		.fd = -1, .compact_bytes = SPARE_BYTES, .standing = json_object()};
	if (snprintf(file->path, sizeof(file->path), "%s/" LEASE_STORE_NAME, folder) >= PATH_MAX)
		return error_set(err, EINVAL, "the path of %.80s... is too long", folder);
	if (file->standing == NULL)
		return error_no_memory(err);
	damaged = load(file, time, err);
	rc = damaged < 0 ? damaged : restore(file, leases, time, err);
	/* Or else the next start would meet the same damage. */
	if (rc == 0 && damaged > 0)
		write_anew(file, err);
	return rc;
}

void
lease_file_close(struct lease_file *file)
{
	drop_descriptor(file);
	json_decref(file->standing);
}

int
lease_file_write(struct lease_file *file, json_t *lines, struct error *err)
{
	json_t *line;
	const char *id;
	off_t length;

	json_object_foreach(lines, id, line) {
		if (strncmp(json_string_value(line), END_LINE, strlen(END_LINE)) == 0)
			json_object_del(file->standing, id);
		else
			json_object_set(file->standing, id, line);
	}
	length = file->fd >= 0 ? append(file->fd, lines) : -1;
	if (length < 0) {
		/* It may end in half a line, which must not be appended to. */
		drop_descriptor(file);
		return write_anew(file, err);
	}
	if (length >= file->compact_bytes && write_anew(file, err) < 0)
		file->compact_bytes = length + SPARE_BYTES;
	return 0;
}
