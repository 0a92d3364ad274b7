/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/option.h"
#include "fleet/claim.h"
#include "fleet/graph.h"

/* What a node goes by: the members that it knows of, those that it expects, and who probes whom. */

struct plan_settings {
	const char *nodes, *reference;
	int64_t control_port, degree, voters;
	int shape;     /* enum graph_shape, or PLAN_SHAPE_UNSET */
	json_t *edges; /* "SRC=DST", each side a hostlist */
};

#define PLAN_SHAPE_UNSET (-1)
#define VOTERS_DEFAULT 255
#define VOTERS_MAX 1024

extern const struct field plan_options[];

/* Who probes whom. All nodes should have the same. */
struct graph_rules {
	uint64_t id;    /* equal rules have equal ids */
	bool has_graph; /* false if the user's own edges replace it */
	enum graph_shape shape;
	uint32_t degree;
	struct own_edges {
		struct members sources, targets;
	} * own_edges; /* a vector */
	size_t own_edge_count;
};

struct plan {
	struct members members;
	uint32_t self;
	/* What this node says of itself. Its entry among the members is what the roster says. */
	struct endpoint address;
	uint32_t position, rank;
	uint32_t voters_max;
	struct graph_rules rules;
};

/*
 * The members are those of settings->nodes and then the `discovered`; either may be NULL. If those
 * have no entry for this node, its address has no host.
 */
int plan_create(const struct plan_settings *settings, const char *self,
		const struct members *discovered, struct plan *plan, struct error *err);
void plan_free(struct plan *plan);

/*
 * Takes the rules of a fresh plan for the same node, and expects its members and no others. Returns
 * whether it now expects one that it did not.
 */
bool plan_update(struct plan *plan, struct plan *fresh);

struct claim plan_own_claim(const struct plan *plan);

/* The member of this valid name, which is added if need be. MEMBER_NONE if there is no room. */
uint32_t plan_meet(struct plan *plan, const char *name);

/* The same, for one that is at this address. It takes the place of an unnamed member there. */
uint32_t plan_identify(struct plan *plan, const char *address_text, const char *name);

/* The same, and notes the rest of the claim: always if it is `current`, and else if none is known.
 */
uint32_t plan_hear(struct plan *plan, const struct claim *claim, bool current);
