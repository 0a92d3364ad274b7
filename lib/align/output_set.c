/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/output_set.h"

#include <isa-l/igzip_lib.h>
#include <sys/stat.h>

#include "base/folders.h"
#include "base/vector.h"
#include "journal/journal_reader.h"

struct packer {
	struct isal_zstream stream;
	uint8_t tables[ISAL_DEF_LVL1_DEFAULT];
	uint8_t packed[OUTPUT_BUFFER_BYTES];
};

struct output_set *
output_set_create(void)
{
	return g_new0(struct output_set, 1);
}

void
output_set_destroy(struct output_set *set)
{
	for (size_t i = 0; i < set->draft_count; i++)
		draft_file_discard(&set->drafts[i]);
	byte_map_clear(&set->inputs, NULL);
	g_free(set->drafts);
	g_free(set->packer);
	g_free(set);
}

static bool
identify(const char *path, uint64_t id[2])
{
	struct stat status;

	if (stat(path, &status) < 0)
		return false;
	id[0] = status.st_dev;
	id[1] = status.st_ino;
	return true;
}

void
output_protect(struct output_set *set, const char *input)
{
	uint64_t id[2];

	if (identify(input, id) && !byte_map_get(&set->inputs, VALUE_KEY(id)))
		byte_map_add(&set->inputs, VALUE_KEY(id), set);
}

bool
output_is_input(const struct output_set *set, const char *path)
{
	uint64_t id[2];

	return identify(path, id) && byte_map_get(&set->inputs, VALUE_KEY(id));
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
	*paths = g_new0(const char *, count + 1);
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

int
output_begin(struct output_set *set, const char *path, struct error *err)
{
	int rc = output_refuse_input(set, path, err);
	struct draft_file *draft;
	struct stat status;

	if (rc < 0)
		return rc;
	/* A pipe or a device has no draft, so a failure could not be undone. */
	if (strcmp(path, "-") == 0 || (stat(path, &status) == 0 && !S_ISREG(status.st_mode)))
		return error_set(err, EINVAL, "%s is not a plain file; name one for the output",
				 path);
	draft = APPEND(set->drafts, set->draft_count);
	rc = draft_file_open(path, draft, err);
	if (rc < 0)
		return rc;
	setbuf(draft->stream, NULL);

	if (g_str_has_suffix(path, ".gz")) {
		struct packer *packer = set->packer = g_new0(struct packer, 1);

		isal_deflate_init(&packer->stream);
		packer->stream.gzip_flag = IGZIP_GZIP;
		packer->stream.level = 1;
		packer->stream.level_buf = packer->tables;
		packer->stream.level_buf_size = sizeof(packer->tables);
	}
	return 0;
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
	g_clear_pointer(&set->packer, g_free);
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
