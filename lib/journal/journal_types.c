/* SPDX-License-Identifier: BSD-3-Clause */
#include "journal/journal_types.h"

#include <glib.h>
#include <string.h>

static const char *const clock_types[] = {"clock", "wall", "timescale", "run", NULL};
static const char *const edge_types[] = {"edge",  "health",  "core",     "load",
					 "route", "verdict", "incident", NULL};
static const char *const file_types[] = {"gap", "span", NULL};

int
record_type_check(const char *type, const char *const *others, struct error *err)
{
	const char *const *const lists[] = {edge_types, clock_types, file_types, others};
	const char *separator = "";

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		if (lists[i] != NULL && g_strv_contains(lists[i], type))
			return 0;
	error_set(err, EINVAL, "there is no type \"%.60s\"; choose from ", type);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		for (size_t n = 0; lists[i] != NULL && lists[i][n] != NULL; n++, separator = ", ")
			error_set(err, EINVAL, "%s%s%s", err->text, separator, lists[i][n]);
	return -EINVAL;
}

/* The type "gap" selects both kinds, since either may have gaps. */
static bool
selects(const char *const *types, const char *const *kind)
{
	for (const char *const *type = types; type != NULL && *type != NULL; type++)
		if (g_strv_contains(kind, *type) || strcmp(*type, "gap") == 0)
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
