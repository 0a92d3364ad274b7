/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/output_set.h"

#include <fnmatch.h>
#include <isa-l/igzip_lib.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/folders.h"
#include "base/vector.h"
#include "journal/journal_reader.h"

struct packer {
	struct isal_zstream stream;
	uint8_t tables[ISAL_DEF_LVL1_DEFAULT];
	uint8_t packed[OUTPUT_BUFFER_BYTES];
};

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
	if (set->inputs)
		return set;
	output_set_destroy(set);
	return NULL;
}

void
output_set_destroy(struct output_set *set)
{
	if (!set)
		return;
	for (size_t i = 0; i < set->draft_count; i++)
		draft_file_discard(&set->drafts[i]);
	json_decref(set->inputs);
	free(set->drafts);
	free(set->packer);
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
		folder_walk((*paths)[i], JOURNAL_NAMES, protect_found, set, &ignored);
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

static int
start_packing(struct output_set *set, struct error *err)
{
	struct packer *packer = set->packer = calloc(1, sizeof(*packer));

	if (!packer)
		return error_no_memory(err);
	isal_deflate_init(&packer->stream);
	packer->stream.gzip_flag = IGZIP_GZIP;
	packer->stream.level = 1;
	packer->stream.level_buf = packer->tables;
	packer->stream.level_buf_size = sizeof(packer->tables);
	return 0;
}

int
output_begin(struct output_set *set, const char *path, struct error *err)
{
	int rc = output_refuse_input(set, path, err);
	struct draft_file *draft;
	struct stat status;

	if (rc < 0)
		return rc;
	/* What is written straight could not be taken back. */
	if (strcmp(path, "-") == 0 || (stat(path, &status) == 0 && !S_ISREG(status.st_mode)))
		return error_set(err, EINVAL, "%s is not a plain file; name one for the output",
				 path);
	draft = APPEND(set->drafts, set->draft_count);
	rc = draft ? draft_file_open(path, draft, err) : error_no_memory(err);
	if (rc < 0)
		return rc;
	setbuf(draft->stream, NULL);
	return fnmatch("*.gz", path, 0) == 0 ? start_packing(set, err) : 0;
}

static struct draft_file *
current(const struct output_set *set)
{
	return &set->drafts[set->draft_count - 1];
}

static void
store(struct output_set *set, const void *bytes, size_t count)
{
	if (!set->error && fwrite(bytes, 1, count, current(set)->stream) < count)
		set->error = errno;
}

static void
write_through(struct output_set *set, const char *bytes, size_t count)
{
	struct isal_zstream *stream;

	if (!set->packer) {
		store(set, bytes, count);
		return;
	}
	stream = &set->packer->stream;
	stream->next_in = (uint8_t *)bytes;
	stream->avail_in = count;
	do {
		stream->next_out = set->packer->packed;
		stream->avail_out = sizeof(set->packer->packed);
		if (isal_deflate(stream) != COMP_OK)
			set->error = EIO;
		store(set, set->packer->packed, stream->next_out - set->packer->packed);
	} while (!set->error && stream->internal_state.state != ZSTATE_END &&
		 (stream->avail_in > 0 || stream->end_of_stream));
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
	return set->error ? error_errno(err, set->error, "cannot write %s", current(set)->path) : 0;
}

int
output_end(struct output_set *set, struct error *err)
{
	if (set->packer)
		set->packer->stream.end_of_stream = 1;
	output_spill(set, "", 0);
	free(set->packer);
	set->packer = NULL;
	return set->error ? output_check(set, err) : draft_file_close(current(set), err);
}

int
output_commit(struct output_set *set, struct error *err)
{
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < set->draft_count; i++)
		rc = draft_file_commit(&set->drafts[i], err);
	return rc;
}
