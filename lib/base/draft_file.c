/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/draft_file.h"

#include <glib.h>
#include <inttypes.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>

struct draft_name {
	LIST_ENTRY(draft_name) link;
	bool listed;
	char text[];
};

static LIST_HEAD(, draft_name) unfinished;

static void
remove_unfinished(int number)
{
	for (const struct draft_name *name = LIST_FIRST(&unfinished); name != NULL;
	     name = LIST_NEXT(name, link))
		unlink(name->text);
	raise(number);
}

static void
set_listed(struct draft_name *name, bool listed)
{
	sigset_t all, old;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &old);
	if (listed)
		LIST_INSERT_HEAD(&unfinished, name, link);
	else
		LIST_REMOVE(name, link);
	name->listed = listed;
	sigprocmask(SIG_SETMASK, &old, NULL);
}

/* As /dev/stdout is, also while that is a plain file. */
static bool
is_standard_output(const struct stat *status)
{
	struct stat out;

	return fstat(STDOUT_FILENO, &out) == 0 && out.st_dev == status->st_dev &&
	       out.st_ino == status->st_ino;
}

/* The name is random, so that one left by a crash is never in the way. */
static FILE *
open_beside(struct draft_file *draft, bool until_signal)
{
	static const int endings[] = {SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
	const struct sigaction once = {.sa_handler = remove_unfinished, .sa_flags = SA_RESETHAND};
	struct sigaction old;
	int folder_bytes = (int)(basename(draft->path) - draft->path);
	size_t size = folder_bytes + sizeof(".sonde-01234567");
	uint32_t suffix;

	if (getentropy(&suffix, sizeof(suffix)) != 0)
		return NULL;
	draft->name = g_malloc0(sizeof(*draft->name) + size);
	snprintf(draft->name->text, size, "%.*s.sonde-%08" PRIx32, folder_bytes, draft->path,
		 suffix);
	if (until_signal) {
		/* A signal that is ignored, or that the command handles, stays so. */
		for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
			if (sigaction(endings[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
				sigaction(endings[i], &once, NULL);
		set_listed(draft->name, true);
	}
	return fopen(draft->name->text, "wxe");
}

static int
check_opened(struct draft_file *draft, const char *path, struct error *err)
{
	int rc = draft->stream != NULL ? 0 : error_errno(err, errno, "cannot write %s", path);

	if (rc < 0)
		draft_file_discard(draft);
	return rc;
}

int
draft_file_open_literal(const char *path, struct draft_file *draft, struct error *err)
{
	struct stat status;

	if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode))
		return error_set(err, EINVAL, "cannot write %s: it is not a plain file", path);
	*draft = (struct draft_file){.path = strdup(path)};
	if (draft->path != NULL)
		draft->stream = open_beside(draft, false);
	return check_opened(draft, path, err);
}

int
draft_file_open(const char *path, struct draft_file *draft, struct error *err)
{
	struct stat status;
	bool dash = strcmp(path, "-") == 0, exists = !dash && stat(path, &status) == 0;
	bool plain = exists && S_ISREG(status.st_mode);

	*draft = (struct draft_file){.path = plain ? realpath(path, NULL) : strdup(path)};
	if (draft->path == NULL)
		return error_errno(err, errno, "cannot write %s", path);
	if (dash || (exists && is_standard_output(&status)))
		draft->stream = fdopen(dup(STDOUT_FILENO), "w");
	else if (exists && !plain)
		draft->stream = fopen(path, "we");
	else
		draft->stream = open_beside(draft, true);
	if (plain && draft->name != NULL && draft->stream != NULL)
		fchmod(fileno(draft->stream), status.st_mode & ACCESSPERMS);
	return check_opened(draft, path, err);
}

int
draft_file_close(struct draft_file *draft, struct error *err)
{
	bool failed = ferror(draft->stream);

	failed |= fclose(draft->stream) != 0;
	draft->stream = NULL;
	return failed ? error_errno(err, errno, "cannot write %s", draft->path) : 0;
}

int
draft_file_commit(struct draft_file *draft, struct error *err)
{
	bool on_disk = draft->stream == NULL ||
		       (fflush(draft->stream) == 0 && !ferror(draft->stream) &&
			(draft->name == NULL || fsync(fileno(draft->stream)) == 0));
	int rc = 0;

	if (!on_disk || (draft->name != NULL && rename(draft->name->text, draft->path) < 0))
		rc = error_errno(err, errno, "cannot write %s", draft->path);
	draft_file_discard(draft);
	return rc;
}

void
draft_file_discard(struct draft_file *draft)
{
	if (draft->stream != NULL)
		fclose(draft->stream);
	if (draft->name != NULL)
		unlink(draft->name->text);
	if (draft->name != NULL && draft->name->listed)
		set_listed(draft->name, false);
	g_free(draft->name);
	free(draft->path);
	*draft = (struct draft_file){0};
}
