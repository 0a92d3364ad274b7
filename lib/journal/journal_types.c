/* SPDX-License-Identifier: BSD-3-Clause */
#include "journal/journal_types.h"

#include <string.h>

static const char *const clock_types[] = {"clock", "wall", "timescale", "run", NULL};
static const char *const edge_types[] = {"edge", "health", "core", "load", "verdict", NULL};
static const char *const file_types[] = {"gap", "span", NULL};

static bool
is_among(const char *type, const char *const *types)
{
	for (; types != NULL && *types != NULL; types++)
		if (strcmp(*types, type) == 0)
			return true;
	return false;
}

int
record_type_check(const char *type, const char *const *others, struct error *err)
{
	const char *const *const lists[] = {edge_types, clock_types, file_types, others};
	const char *separator = "";

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		if (is_among(type, lists[i]))
			return 0;
	error_set(err, EINVAL, "there is no type \"%.60s\"; choose from ", type);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		for (size_t n = 0; lists[i] != NULL && lists[i][n] != NULL; n++, separator = ", ")
			error_set(err, EINVAL, "%s%s%s", err->text, separator, lists[i][n]);
	return -EINVAL;
}

/* One who asks for gaps asks for those of both kinds. */
static bool
selects(const char *const *types, const char *const *kind)
{
	for (const char *const *type = types; type != NULL && *type != NULL; type++)
		if (is_among(*type, kind) || strcmp(*type, "gap") == 0)
			return true;
	return types == NULL;
}

bool
types_select_clocks(const char *const *types)
{
	return selects(types, clock_types);
}

bool
types_select_edges(const char *const *types)
{
	return selects(types, edge_types);
}
