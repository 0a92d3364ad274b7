/* SPDX-License-Identifier: BSD-3-Clause */
#include "folder_walk.h"

#include <fnmatch.h>
#include <fts.h>
#include <string.h>

static int
by_name(const FTSENT **a, const FTSENT **b)
{
	return strverscmp((*a)->fts_name, (*b)->fts_name);
}

int
folder_walk(const char *path, const char *pattern, file_visitor *visit, void *context,
	    struct error *err)
{
	FTS *tree = fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
	int rc = 0;

	if (!tree)
		return error_set(err, EINVAL, "cannot read \"%s\": %s", path, strerror(errno));
	for (FTSENT *entry; rc >= 0 && (entry = fts_read(tree));) {
		bool named = entry->fts_level == FTS_ROOTLEVEL;
		int kind = entry->fts_info;

		if (!named && entry->fts_name[0] == '.')
			fts_set(tree, entry, FTS_SKIP);
		else if (kind == FTS_DNR || kind == FTS_ERR || kind == FTS_NS)
			rc = error_set(err, EINVAL, "cannot read %s: %s", entry->fts_path,
				       strerror(entry->fts_errno));
		else if (kind != FTS_D && kind != FTS_DP &&
			 (named || fnmatch(pattern, entry->fts_name, FNM_EXTMATCH) == 0))
			rc = visit(entry->fts_path, named, context, err);
	}
	fts_close(tree);
	return rc;
}
