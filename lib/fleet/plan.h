/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/option.h"
#include "fleet/graph.h"
#include "fleet/members.h"

/* What every node must agree on: the members, who probes whom, and who may hold cluster time. */

struct plan_settings {
	const char *nodes, *reference;
	int64_t control_port, degree;
	int shape;     /* enum graph_shape, or PLAN_SHAPE_UNSET */
	json_t *edges; /* "SRC=DST", each side a hostlist */
};

#define PLAN_SHAPE_UNSET (-1)

extern const struct field plan_options[];

struct plan {
	uint64_t id; /* equal plans have equal ids; addresses do not count */
	struct members members;
	uint32_t self;
	bool has_graph; /* false if the user's own edges replace it */
	struct graph graph;
	enum graph_role *own_roles; /* by member, from the user's own edges */
	uint32_t candidate_count;
	uint32_t *candidates; /* for reference, in order of preference */
};

int plan_create(const struct plan_settings *settings, const char *self, struct plan *plan,
		struct error *err);
void plan_free(struct plan *plan);

/* What this node does on its edge with `peer`. rail_count is the smaller of the two nodes'. */
enum graph_role plan_role(const struct plan *plan, uint32_t peer, const char *rail,
			  uint32_t rail_count);

/* Sets neighbours[m] for each member with which this node may have an edge on the rail. */
void plan_mark_neighbours(const struct plan *plan, const char *rail, uint32_t rail_count,
			  bool *neighbours);
