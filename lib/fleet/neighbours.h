/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fleet/plan.h"

/*
 * With whom this node has edges, by its plan and the roster. The graph is laid over the active
 * members, so it stays whole however many are gone. A silent member keeps the edges that it would
 * have if it were active. Start from all zeroes.
 */
struct neighbours {
	const struct plan *plan;
	bool trusts_list;         /* every expected member counts as active */
	uint64_t changes;         /* of the members, as last seen */
	struct rail_roles *rails; /* a vector, filled as they are asked for */
	size_t rail_count;
};

enum edge_role {
	EDGE_NONE,
	EDGE_PROBES,
	EDGE_REFLECTS,
};

/* Returns whether the answers below may have changed. */
bool neighbours_update(struct neighbours *neighbours, const struct plan *plan, bool trusts_list);
void neighbours_free(struct neighbours *neighbours);

/*
 * This node's enum edge_role on the rail of this name, by member number, both as pointers. It lasts
 * until the next update. For an edge, rail_count is the smaller of the two nodes'.
 */
GHashTable *neighbours_on_rail(struct neighbours *neighbours, const char *name,
			       uint32_t rail_count);

/* The active member after this one in list order, going round; or MEMBER_NONE. */
uint32_t neighbours_next_member(const struct neighbours *neighbours);
