/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/control/timescale_file.h"

#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

#include "base/draft_file.h"
#include "base/log.h"
#include "sonded/control/loop_worker.h"

#define FILE_NAME "timescale.json"
#define FILE_VERSION 1

struct timescale_file {
	const char *folder;
	char *path;
	struct loop_worker writer;
	struct timescale stored;
	bool writing;
	bool failing; /* and that has been logged */
	/* The worker's while it is writing. */
	struct timescale next;
	int rc;
	struct error err;
};

static struct timescale
read_file(const struct timescale_file *file)
{
	int fd = open(file->path, O_RDONLY | O_CLOEXEC);
	struct timescale timescale = {0};

	if (fd < 0)
		return timescale;

	json_t *stored = json_loadfd(fd, 0, NULL);

	if (stored == NULL ||
	    !timescale_from_json(json_object_get(stored, "timescale"), &timescale)) {
		log_warning(FILE_NAME " in %s is damaged; going by the other nodes", file->folder);
		timescale = (struct timescale){0};
	}
	json_decref(stored);
	close(fd);
	return timescale;
}

int
timescale_file_open(const struct setup *setup, struct timescale_file **opened,
		    struct timescale *stored, struct error *err)
{
	struct timescale_file *file = *opened = g_new0(struct timescale_file, 1);

	file->folder = setup->config.state_dir;
	file->path = g_build_filename(file->folder, FILE_NAME, NULL);
	*stored = file->stored = read_file(file);
	return loop_worker_start(&file->writer, setup->loop, "sonde-timescale", NULL, err);
}

void
timescale_file_close(struct timescale_file *file)
{
	if (file == NULL)
		return;
	loop_worker_stop(&file->writer);
	g_free(file->path);
	g_free(file);
}

static void
write_file(void *context)
{
	struct timescale_file *file = context;
	json_t *json = json_pack("{si so}", "v", FILE_VERSION, "timescale",
				 timescale_to_json(&file->next));
	struct draft_file draft;

	file->rc = draft_file_open_literal(file->path, &draft, &file->err);
	if (file->rc == 0) {
		json_dumpf(json, draft.stream, JSON_INDENT(1));
		file->rc = draft_file_commit(&draft, &file->err);
	}
	json_decref(json);
}

static void
note_outcome(void *context)
{
	struct timescale_file *file = context;

	if (file->rc == 0)
		file->stored = file->next;
	else if (!file->failing)
		log_warning("cannot store the timescale: %s; until that is mended, a restart of "
			    "the whole fleet would start cluster time anew",
			    file->err.text);
	file->failing = file->rc != 0;
	file->writing = false;
}

void
timescale_file_store(struct timescale_file *file, const struct timescale *timescale)
{
	if (file->writing ||
	    (timescale->id == file->stored.id && timescale->term == file->stored.term))
		return;
	file->next = *timescale;
	file->writing =
		worker_submit(file->writer.worker, &(struct task){write_file, note_outcome, file});
}
