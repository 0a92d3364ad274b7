/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/control/state_file.h"

#include <errno.h>
#include <string.h>

#include "base/draft_file.h"
#include "base/log.h"
#include "fleet/stored_fleet.h"
#include "node/timescale.h"
#include "sonded/control/loop_worker.h"

#define FILE_VERSION 1

struct content {
	GBytes *packed;
	uint64_t tag;
};

struct state_file {
	const struct state_format *format;
	state_stored *on_stored;
	void *context;
	char *path;
	struct loop_worker writer;
	struct content latest;
	bool is_stored; /* the latest */
	bool failing;   /* and that has been logged */
	/* The worker's while it is writing; `packed` is NULL otherwise. */
	struct content writing;
	int rc;
	struct error err;
};

static const struct field timescale_file_fields[] = {
	{FIELD_NAME("timescale"), .type = FIELD_OBJECT, .table = timescale_definition_fields,
	 .required = true},
	{0},
};

static json_t *
timescale_to_json(struct blob packed)
{
	struct timescale timescale = {0};

	fields_unpack(packed, timescale_definition_fields, &timescale);
	return fields_to_json(timescale_file_fields, &timescale);
}

static GBytes *
timescale_from_json(const json_t *json)
{
	struct timescale timescale = {0};
	struct error err;

	if (fields_read(json, timescale_file_fields, &timescale, &err) < 0)
		return NULL;
	return fields_pack(timescale_definition_fields, &timescale);
}

const struct state_format timescale_format = {
	"timescale.json",
	"sonde-timescale",
	"a restart of the whole fleet would start cluster time anew",
	timescale_to_json,
	timescale_from_json,
	"going by the other nodes"};

const struct state_format roster_format = {"roster.json",
					   "sonde-roster",
					   "this node cannot agree to any change of the voters",
					   stored_fleet_to_json,
					   stored_fleet_from_json,
					   "going by the other nodes"};

static GBytes *
read_file(const struct state_file *file)
{
	FILE *stream = fopen(file->path, "re");

	if (stream == NULL && errno != ENOENT)
		log_warning("cannot read %s: %s; %s", file->path, strerror(errno),
			    file->format->if_unread);
	if (stream == NULL)
		return NULL;

	json_auto_t *json = json_loadf(stream, 0, NULL);
	bool is_known = json_integer_value(json_object_get(json, "v")) == FILE_VERSION;
	GBytes *packed = is_known ? file->format->from_json(json) : NULL;

	if (packed == NULL)
		log_warning("%s is damaged, or of a later release; %s", file->path,
			    file->format->if_unread);
	fclose(stream);
	return packed;
}

int
state_file_open(const struct setup *setup, const struct state_format *format,
		state_stored *on_stored, void *context, struct state_file **opened, GBytes **stored,
		struct error *err)
{
	struct state_file *file = *opened = g_new(struct state_file, 1);

	*file = (struct state_file){
		format, on_stored, context,
		g_build_filename(setup->config.state_dir, format->file_name, NULL),
		.is_stored = true};
	*stored = read_file(file);
	return loop_worker_start(&file->writer, setup->loop, format->thread_name, NULL, err);
}

static void
write_file(void *context)
{
	struct state_file *file = context;
	json_auto_t *json = json_pack("{si}", "v", FILE_VERSION);
	struct draft_file draft;

	json_object_update_new(json, file->format->to_json(blob_of(file->writing.packed)));
	file->rc = draft_file_open_literal(file->path, &draft, &file->err);
	if (file->rc == 0) {
		json_dumpf(json, draft.stream, JSON_INDENT(1));
		file->rc = draft_file_commit(&draft, &file->err);
	}
}

static void
note_outcome(void *context)
{
	struct state_file *file = context;

	if (file->rc == 0 && file->on_stored != NULL)
		file->on_stored(file->context, file->writing.tag);
	if (file->rc != 0 && !file->failing)
		log_warning("cannot store %s: %s; until that is mended, %s",
			    file->format->file_name, file->err.text, file->format->if_unstored);
	file->failing = file->rc != 0;
	file->is_stored = file->rc == 0 && file->writing.packed == file->latest.packed;
	g_clear_pointer(&file->writing.packed, g_bytes_unref);
	if (!file->failing)
		state_file_retry(file);
}

void
state_file_retry(struct state_file *file)
{
	if (file->is_stored || file->writing.packed != NULL)
		return;
	file->writing = (struct content){g_bytes_ref(file->latest.packed), file->latest.tag};
	if (!worker_submit(file->writer.worker, &(struct task){write_file, note_outcome, file}))
		g_clear_pointer(&file->writing.packed, g_bytes_unref);
}

void
state_file_write(struct state_file *file, GBytes *content, uint64_t tag)
{
	if (file->latest.packed != NULL && g_bytes_equal(content, file->latest.packed)) {
		g_bytes_unref(content);
		return;
	}
	g_bytes_unref(file->latest.packed);
	file->latest = (struct content){content, tag};
	file->is_stored = false;
	state_file_retry(file);
}

void
state_file_close(struct state_file *file)
{
	if (file == NULL)
		return;
	loop_worker_stop(&file->writer);
	file->writing = file->latest;
	if (!file->is_stored)
		write_file(file);
	g_bytes_unref(file->latest.packed);
	g_free(file->path);
	g_free(file);
}
