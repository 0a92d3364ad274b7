/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/control/timescale_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "sonded/control/worker.h"

#define FILE_NAME "timescale.json"
#define DRAFT_NAME FILE_NAME ".new"
#define FILE_VERSION 1

struct timescale_file {
	const char *folder;
	int folder_fd;
	struct worker *worker;
	struct timescale stored;
	bool writing;
	bool failing; /* and that has been logged */
	/* The worker's while it is writing. */
	struct timescale next;
	int error;
};

static struct timescale
read_file(const struct timescale_file *file)
{
	int fd = openat(file->folder_fd, FILE_NAME, O_RDONLY | O_CLOEXEC);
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
timescale_file_open(struct daemon *daemon, struct timescale *stored, struct error *err)
{
	struct timescale_file *file = calloc(1, sizeof(*file));

	if (file == NULL)
		return error_no_memory(err);
	daemon->timescale_file = file;
	file->folder = daemon->config.state_dir;
	file->folder_fd = daemon->state_dir_fd;
	*stored = file->stored = read_file(file);
	return worker_start(daemon->loop, "sonde-timescale", &file->worker, err);
}

void
timescale_file_close(struct timescale_file *file)
{
	if (file != NULL)
		worker_stop(file->worker);
	free(file);
}

/* It matters only until the next reboot, so it need not be synced. */
static void
write_file(void *context)
{
	struct timescale_file *file = context;
	json_t *json = json_pack("{si so}", "v", FILE_VERSION, "timescale",
				 timescale_to_json(&file->next));
	int fd =
		openat(file->folder_fd, DRAFT_NAME, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
	bool written = fd >= 0 && json_dumpfd(json, fd, JSON_INDENT(1)) == 0 &&
		       renameat(file->folder_fd, DRAFT_NAME, file->folder_fd, FILE_NAME) == 0;

	file->error = written ? 0 : errno ?: EIO;
	if (fd >= 0)
		close(fd);
	json_decref(json);
}

static void
note_outcome(void *context)
{
	struct timescale_file *file = context;

	if (file->error == 0)
		file->stored = file->next;
	else if (!file->failing)
		log_warning("cannot store " FILE_NAME
			    " in %s: %s; until that is mended, a restart of the whole fleet would "
			    "start cluster time anew",
			    file->folder, strerror(file->error));
	file->failing = file->error != 0;
	file->writing = false;
}

void
timescale_file_store(struct timescale_file *file, const struct timescale *timescale)
{
	if (file->writing ||
	    (timescale->id == file->stored.id && timescale->term == file->stored.term))
		return;
	file->next = *timescale;
	file->writing = worker_submit(file->worker, &(struct task){write_file, note_outcome, file});
}
