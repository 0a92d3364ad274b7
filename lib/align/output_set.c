/* SPDX-License-Identifier: BSD-3-Clause */
#include "output_set.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "folder_walk.h"
#include "record.h"

struct file_key {
	char text[40];
};

static struct file_key
key_of(const struct stat *status)
{
	struct file_key key;

	snprintf(key.text, sizeof(key.text), "%jx:%jx", (uintmax_t)status->st_dev,
		 (uintmax_t)status->st_ino);
	return key;
}

struct output_set *
output_set_create(void)
{
	struct output_set *set = calloc(1, sizeof(*set));

	if (!set)
		return NULL;
	set->inputs = json_object();
	set->drafts = json_object();
	if (set->inputs && set->drafts)
		return set;
	output_set_destroy(set);
	return NULL;
}

void
output_set_destroy(struct output_set *set)
{
	const char *path;
	json_t *draft;

	if (!set)
		return;
	if (set->file)
		gzclose(set->file);
	json_object_foreach(set->drafts, path, draft)
		unlink(json_string_value(draft));
	json_decref(set->drafts);
	json_decref(set->inputs);
	free(set);
}

void
output_protect(struct output_set *set, const char *input)
{
	struct stat status;

	if (stat(input, &status) == 0)
		json_object_set_new(set->inputs, key_of(&status).text, json_true());
}

bool
output_is_input(const struct output_set *set, const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && json_object_get(set->inputs, key_of(&status).text);
}

int
output_refuse_input(const struct output_set *set, const char *path, struct error *err)
{
	if (!output_is_input(set, path))
		return 0;
	return error_set(err, EINVAL, "%s is an input; choose another place for the output", path);
}

static int
protect_found(const char *path, bool named UNUSED, void *set, struct error *err UNUSED)
{
	output_protect(set, path);
	return 0;
}

int
output_take_journals(struct output_set *set, const json_t *option, const char ***paths,
		     struct error *err)
{
	size_t count = json_array_size(option);
	struct error ignored; /* the journal's reader reports it */

	if (count == 0)
		return error_set(err, EINVAL,
				 "name a --journal; `sonde journal -o FILE` gathers one");
	*paths = calloc(count + 1, sizeof(**paths));
	if (!*paths)
		return error_no_memory(err);
	for (size_t i = 0; i < count; i++) {
		(*paths)[i] = json_string_value(json_array_get(option, i));
		folder_walk((*paths)[i], "*.jsonl?(.gz)", protect_found, set, &ignored);
	}
	return 0;
}

int
output_folder(const char *path, struct error *err)
{
	if (mkdir(path, ACCESSPERMS) < 0 && errno != EEXIST)
		return error_errno(err, errno, "cannot make the folder %s", path);
	return 0;
}

/* Follows a link, so that it is the file that is replaced. */
static int
resolve_target(const char *path, char target[PATH_MAX], struct error *err)
{
	struct stat status;

	if (strcmp(path, "-") == 0)
		return error_set(err, EINVAL,
				 "this output cannot go to a pipe; name a file for it");
	if (stat(path, &status) < 0)
		return snprintf(target, PATH_MAX, "%s", path) < PATH_MAX
			       ? 0
			       : error_errno(err, ENAMETOOLONG, "cannot write %s", path);
	if (!S_ISREG(status.st_mode))
		return error_set(err, EINVAL, "%s is not a plain file; name one for the output",
				 path);
	return realpath(path, target) ? 0 : error_errno(err, errno, "cannot write %s", path);
}

int
output_begin(struct output_set *set, const char *path, struct error *err)
{
	char target[PATH_MAX] = "", draft[PATH_MAX + 32];
	int fd, rc = output_refuse_input(set, path, err);
	mode_t mask = umask(0);

	umask(mask);
	if (rc == 0)
		rc = resolve_target(path, target, err);
	if (rc < 0)
		return rc;
	snprintf(draft, sizeof(draft), "%.*s.sonde-XXXXXX", (int)(basename(target) - target),
		 target);
	fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		return error_errno(err, errno, "cannot write %s", path);
	fchmod(fd, DEFFILEMODE & ~mask);

	if (json_object_set_new_nocheck(set->drafts, target, json_string_nocheck(draft)) == 0)
		set->file = gzdopen(fd, fnmatch("*.gz", path, 0) == 0 ? "w1" : "wT");
	if (!set->file) {
		close(fd);
		unlink(draft);
		return error_no_memory(err);
	}
	set->path = json_object_iter_key(json_object_iter_at(set->drafts, target));
	return 0;
}

static void
write_through(struct output_set *set, const char *bytes, size_t count)
{
	if (count > 0 && !set->error && gzwrite(set->file, bytes, count) == 0)
		set->error = errno ? errno : EIO;
}

void
output_spill(struct output_set *set, const char *bytes, size_t count)
{
	write_through(set, set->buffer, set->filled);
	set->filled = 0;
	if (count > OUTPUT_BUFFER_BYTES)
		write_through(set, bytes, count);
	else
		output_bytes(set, bytes, count);
}

static int
take_json_text(const char *bytes, size_t count, void *set)
{
	output_bytes(set, bytes, count);
	return 0;
}

void
output_json(struct output_set *set, const json_t *json)
{
	if (json_dump_callback(json, take_json_text, set, RECORD_DUMP_FLAGS | JSON_ENCODE_ANY) < 0)
		set->error = ENOMEM;
}

int
output_check(const struct output_set *set, struct error *err)
{
	return set->error ? error_errno(err, set->error, "cannot write %s", set->path) : 0;
}

int
output_end(struct output_set *set, struct error *err)
{
	output_spill(set, "", 0);
	if (gzclose(set->file) != Z_OK && !set->error)
		set->error = errno ? errno : EIO;
	set->file = NULL;
	return output_check(set, err);
}

int
output_commit(struct output_set *set, struct error *err)
{
	const char *path;
	json_t *draft;

	json_object_foreach(set->drafts, path, draft)
		if (rename(json_string_value(draft), path) < 0)
			return error_errno(err, errno, "cannot write %s", path);
	json_object_clear(set->drafts);
	return 0;
}
