/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>

#include "fleet/members.h"

/* The members that a query's "nodes" stands for. */

static inline bool
names_members(const json_t *nodes)
{
	return nodes != NULL && !json_is_null(nodes);
}

/*
 * The numbers of the members in `nodes`, without repeats: a hostlist, an array of names, or NULL or
 * null for all in the order of the member list. -EINVAL is for a malformed list. A name that is no
 * member's gives -ENOENT, and the others are still chosen. Free `*chosen` in every case.
 */
int members_choose(const struct members *members, const json_t *nodes, uint32_t **chosen,
		   size_t *count, struct error *err);
