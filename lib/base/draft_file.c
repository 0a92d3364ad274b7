/* SPDX-License-Identifier: BSD-3-Clause */
#include "draft_file.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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
open_beside(struct draft_file *draft, const struct stat *replaced)
{
	int folder_bytes = (int)(basename(draft->path) - draft->path);
	char *name;
	FILE *stream;

	if (asprintf(&name, "%.*s.sonde-%08" PRIx32, folder_bytes, draft->path, arc4random()) < 0)
		return NULL;
	stream = fopen(name, "wxe");
	if (stream == NULL) {
		free(name);
		return NULL;
	}
	if (replaced != NULL)
		fchmod(fileno(stream), replaced->st_mode & ACCESSPERMS);
	draft->draft_path = name;
	return stream;
}

int
draft_file_open(const char *path, struct draft_file *draft, struct error *err)
{
	struct stat status;
	bool dash = strcmp(path, "-") == 0, exists = !dash && stat(path, &status) == 0;
	bool plain = exists && S_ISREG(status.st_mode);
	int rc;

	*draft = (struct draft_file){.path = plain ? realpath(path, NULL) : strdup(path)};
	if (draft->path == NULL)
		return error_errno(err, errno, "cannot write %s", path);
	if (dash || (exists && is_standard_output(&status)))
		draft->stream = fdopen(dup(STDOUT_FILENO), "w");
	else if (exists && !plain)
		draft->stream = fopen(path, "we");
	else
		draft->stream = open_beside(draft, exists ? &status : NULL);
	if (draft->stream != NULL)
		return 0;
	rc = error_errno(err, errno, "cannot write %s", path);
	draft_file_discard(draft);
	return rc;
}

int
draft_file_close(struct draft_file *draft, struct error *err)
{
	bool failed = ferror(draft->stream);

	failed |= fclose(draft->stream) != 0;
	draft->stream = NULL;
	return failed ? error_errno(err, errno, "cannot write %s", draft->path) : 0;
}

static bool
reaches_disk(const struct draft_file *draft)
{
	return draft->stream == NULL ||
	       (fflush(draft->stream) == 0 && !ferror(draft->stream) &&
		(draft->draft_path == NULL || fsync(fileno(draft->stream)) == 0));
}

int
draft_file_commit(struct draft_file *draft, struct error *err)
{
	int rc = 0;

	if (!reaches_disk(draft) ||
	    (draft->draft_path != NULL && rename(draft->draft_path, draft->path) < 0))
		rc = error_errno(err, errno, "cannot write %s", draft->path);
	draft_file_discard(draft);
	return rc;
}

void
draft_file_discard(struct draft_file *draft)
{
	if (draft->stream != NULL)
		fclose(draft->stream);
	if (draft->draft_path != NULL)
		unlink(draft->draft_path);
	free(draft->draft_path);
	free(draft->path);
	*draft = (struct draft_file){0};
}
