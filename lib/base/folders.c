/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/folders.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <fts.h>
#include <glib.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

const char *
folder_choose(const char *given, const char *fallback)
{
	const char *inherited = getenv("SONDE_DIR");

	if (given != NULL)
		return given;
	return inherited != NULL && inherited[0] != '\0' ? inherited : fallback;
}

int
folder_create(const char *path)
{
	return g_mkdir_with_parents(path, 0755) < 0 ? -errno : 0;
}

struct sockaddr_un
query_socket_address(int run_dir_fd)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" QUERY_SOCKET_NAME,
		 run_dir_fd);
	return address;
}

FILE *
temporary_file_open(struct error *err)
{
	const char *folder = getenv("TMPDIR") ?: P_tmpdir;
	char path[PATH_MAX];
	FILE *file;
	int fd;

	snprintf(path, sizeof(path), "%s/sonde-XXXXXX", *folder != '\0' ? folder : P_tmpdir);
	fd = mkostemp(path, O_CLOEXEC);
	file = fd >= 0 && unlink(path) == 0 ? fdopen(fd, "w+") : NULL;
	if (file != NULL)
		return file;
	temporary_file_failure(err);
	if (fd >= 0)
		close(fd);
	return NULL;
}

int
temporary_file_failure(struct error *err)
{
	return error_set(err, EIO,
			 "cannot use a temporary file: %s; set TMPDIR to a folder with room",
			 strerror(errno));
}

/* This puts "journal-000009.jsonl" before "journal.jsonl", and so the records in order. */
static int
by_name(const FTSENT **a, const FTSENT **b)
{
	return strverscmp((*a)->fts_name, (*b)->fts_name);
}

int
folder_walk(const char *path, const char *pattern, file_visitor *visit, void *context,
	    struct error *err)
{
	struct stat status;
	FTS *tree;
	int rc = 0;

	if (stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
		return visit(path, true, context, err);
	tree = fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
	if (tree == NULL)
		return error_errno(err, errno, "cannot read %s", path);
	for (FTSENT *entry; rc >= 0 && (entry = fts_read(tree)) != NULL;) {
		int kind = entry->fts_info;

		if (entry->fts_level != FTS_ROOTLEVEL && entry->fts_name[0] == '.')
			fts_set(tree, entry, FTS_SKIP);
		else if (kind == FTS_DNR || kind == FTS_ERR ||
			 (kind == FTS_NS && entry->fts_errno != ENOENT))
			rc = error_set(err, EINVAL, "cannot read %s: %s", entry->fts_path,
				       strerror(entry->fts_errno));
		else if ((kind == FTS_F || kind == FTS_SLNONE) &&
			 fnmatch(pattern, entry->fts_name, FNM_EXTMATCH) == 0)
			rc = visit(entry->fts_path, false, context, err);
	}
	fts_close(tree);
	return rc;
}
