/* SPDX-License-Identifier: BSD-3-Clause */
#include "lease_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "log.h"

#define FORMAT_VERSION 1
/* The file is written anew once it has this many more lines than twice the leases. */
#define SPARE_LINES 1024

json_t *
lease_file_record(const struct lease *lease, enum lease_event event, struct store_time time)
{
	if (event >= LEASE_RELEASED)
		return json_pack("{ss si ss}", "type", "end", "v", FORMAT_VERSION, "lease",
				 lease->id);
	return json_pack("{ss si ss ss sI sI sI sO sO}", "type", "lease", "v", FORMAT_VERSION,
			 "lease", lease->id, "owner", lease->owner, "uid",
			 (json_int_t)lease->holder.uid, "ttl_ns", (json_int_t)lease->ttl_ns,
			 "expires_wall_ns",
			 (json_int_t)time.wall_ns + (lease->expires_ns - time.now_ns), "summary",
			 lease->summary, "terms", lease->terms);
}

/* The lease borrows the record's JSON values. */
static bool
read_lease(json_t *record, struct store_time time, struct lease *lease)
{
	json_int_t uid, ttl_ns, expires_wall_ns;
	const char *id, *owner;

	*lease = (struct lease){.kind = LEASE_ALLOCATION};
	if (json_unpack(record, "{ss ss sI sI sI so so}", "lease", &id, "owner", &owner, "uid",
			&uid, "ttl_ns", &ttl_ns, "expires_wall_ns", &expires_wall_ns, "summary",
			&lease->summary, "terms", &lease->terms) < 0 ||
	    snprintf(lease->id, sizeof(lease->id), "%s", id) != LEASE_ID_SIZE - 1 ||
	    snprintf(lease->owner, sizeof(lease->owner), "%s", owner) >= LEASE_OWNER_SIZE ||
	    ttl_ns <= 0 || ttl_ns > LEASE_TTL_MAX_NS || expires_wall_ns < 0 ||
	    !json_is_object(json_object_get(lease->terms, "grant")))
		return false;
	lease->holder.uid = (uid_t)uid;
	lease->ttl_ns = ttl_ns;
	/* A wall clock that was set back must not lengthen a lease beyond its term. */
	lease->expires_ns = time.now_ns + MIN(expires_wall_ns - time.wall_ns, ttl_ns);
	return true;
}

static bool
has_type(const json_t *record, const char *type)
{
	const char *found = json_string_value(json_object_get(record, "type"));

	return found != NULL && strcmp(found, type) == 0;
}

static void
apply(struct lease_file *file, json_t *record)
{
	const char *id = json_string_value(json_object_get(record, "lease"));

	if (has_type(record, "lease"))
		json_object_set(file->record_by_id, id, record);
	else if (has_type(record, "end") && id != NULL)
		json_object_del(file->record_by_id, id);
}

/* Returns how many lines were damaged. */
static int
read_lines(struct lease_file *file, FILE *in, struct store_time time, struct error *err)
{
	char *line = NULL;
	size_t size = 0;
	ssize_t length;
	int damaged = 0;

	for (size_t number = 1; damaged >= 0 && (length = getline(&line, &size, in)) > 0;
	     number++) {
		json_t *record = json_loadb(line, length, 0, NULL);
		json_int_t version = json_integer_value(json_object_get(record, "v"));
		struct lease lease;

		if (version > FORMAT_VERSION)
			damaged = error_set(
				err, EINVAL,
				"%s:%zu: a later Sonde wrote this (format %lld); run that "
				"one, or move the file away to drop its leases",
				file->path, number, version);
		else if (version < 1 ||
			 (has_type(record, "lease") && !read_lease(record, time, &lease)))
			damaged +=
				line[length - 1] == '\n'; /* else a crash cut it off, unanswered */
		else
			apply(file, record);
		json_decref(record);
	}
	free(line);
	return ferror(in) ? error_errno(err, errno, "cannot read %s", file->path) : damaged;
}

static int
load(struct lease_file *file, struct store_time time, struct error *err)
{
	FILE *in = fopen(file->path, "re");
	char copy[PATH_MAX + 32];
	int damaged;

	if (in == NULL)
		return errno == ENOENT ? 0 : error_errno(err, errno, "cannot open %s", file->path);
	damaged = read_lines(file, in, time, err);
	fclose(in);
	if (damaged <= 0)
		return damaged;
	snprintf(copy, sizeof(copy), "%s.damaged-%lld", file->path, (long long)time.wall_ns);
	if (link(file->path, copy) < 0)
		return error_errno(err, errno, "%s is damaged, and cannot be kept as %s",
				   file->path, copy);
	log_warning("%s: skipped %d damaged line(s); the file is kept as %s", file->path, damaged,
		    copy);
	return 0;
}

static void
restore(struct lease_file *file, struct leases *leases, struct store_time time)
{
	json_t *record;
	const char *id;
	void *next;

	json_object_foreach_safe(file->record_by_id, next, id, record) {
		struct lease lease;

		if (!read_lease(record, time, &lease) || lease.expires_ns <= time.now_ns) {
			json_object_del(file->record_by_id, id);
			continue;
		}
		json_incref(lease.summary);
		json_incref(lease.terms);
		leases_add(leases, &lease);
	}
}

/* Returns false with errno set. */
static bool
write_records(int fd, json_t *records)
{
	json_t *record;
	const char *id;

	json_object_foreach(records, id, record) {
		char *line = json_dumps(record, JSON_COMPACT);
		bool written = line != NULL && dprintf(fd, "%s\n", line) > 0;

		free(line);
		if (!written)
			return false;
	}
	return true;
}

static void
sync_folder(const char *folder)
{
	int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd >= 0) {
		fsync(fd);
		close(fd);
	}
}

static void
drop_descriptor(struct lease_file *file)
{
	if (file->fd >= 0)
		close(file->fd);
	file->fd = -1;
}

static int
write_anew(struct lease_file *file, struct error *err)
{
	char draft[PATH_MAX + 8];

	snprintf(draft, sizeof(draft), "%s.new", file->path);
	drop_descriptor(file);
	file->fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (file->fd < 0 || !write_records(file->fd, file->record_by_id) || fsync(file->fd) < 0 ||
	    rename(draft, file->path) < 0) {
		int rc = error_errno(err, errno, "cannot write %s", draft);

		drop_descriptor(file);
		return rc;
	}
	sync_folder(file->folder);
	file->lines = json_object_size(file->record_by_id);
	return 0;
}

int
lease_file_open(struct lease_file *file, const char *folder, struct leases *leases,
		struct store_time time, struct error *err)
{
	int rc;

	*file = (struct lease_file){.fd = -1, .record_by_id = json_object()};
	snprintf(file->folder, sizeof(file->folder), "%s", folder);
	if (snprintf(file->path, sizeof(file->path), "%s/" LEASE_STORE_NAME, folder) >= PATH_MAX)
		return error_set(err, EINVAL, "the path of %.80s... is too long", folder);
	if (file->record_by_id == NULL)
		return error_no_memory(err);
	rc = load(file, time, err);
	if (rc == 0)
		restore(file, leases, time);
	return rc;
}

void
lease_file_close(struct lease_file *file)
{
	drop_descriptor(file);
	json_decref(file->record_by_id);
}

int
lease_file_write(struct lease_file *file, json_t *records, struct error *err)
{
	json_t *record;
	const char *id;

	json_object_foreach(records, id, record)
		apply(file, record);
	file->lines += json_object_size(records);
	/* A failed append may leave half a line, which must not be appended to. */
	if (file->fd >= 0 && file->lines < 2 * json_object_size(file->record_by_id) + SPARE_LINES &&
	    write_records(file->fd, records))
		return 0;
	return write_anew(file, err);
}
