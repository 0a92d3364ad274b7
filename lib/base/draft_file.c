/* SPDX-License-Identifier: BSD-3-Clause */
#include "draft_file.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int
draft_file_open(const char *path, struct draft_file *draft, struct error *err)
{
	struct stat status;
	int code;

	*draft = (struct draft_file){.path = path};
	if (strcmp(path, "-") == 0)
		draft->stream = fdopen(dup(STDOUT_FILENO), "w");
	else if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
		draft->stream = fopen(path, "we");
	else if (asprintf(&draft->draft_path, "%s.%d.part", path, getpid()) < 0)
		return error_no_memory(err);
	else
		draft->stream = fopen(draft->draft_path, "wxe");
	if (draft->stream != NULL)
		return 0;
	code = errno;
	free(draft->draft_path);
	return error_errno(err, code, "cannot write %s", path);
}

int
draft_file_commit(struct draft_file *draft, struct error *err)
{
	bool failed = fflush(draft->stream) != 0 || ferror(draft->stream);
	int rc = 0;

	if (failed || (draft->draft_path != NULL && (fsync(fileno(draft->stream)) < 0 ||
						     rename(draft->draft_path, draft->path) < 0)))
		rc = error_errno(err, errno, "cannot write %s", draft->path);
	draft_file_discard(draft);
	return rc;
}

void
draft_file_discard(struct draft_file *draft)
{
	fclose(draft->stream);
	if (draft->draft_path != NULL)
		unlink(draft->draft_path);
	free(draft->draft_path);
}
