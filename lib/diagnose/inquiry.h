/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <string.h>

#include "diagnose/fault.h"

/* A diagnosis under way: each edge's symptoms, indexed by port, and what explains them so far. */

struct judged_edge {
	const struct edge_figures *figures;
	const uint32_t *senders;
	struct symptoms symptoms; /* paths are struck from it as they are explained */
	bool explained[DIRECTIONS];
	bool blamed;          /* some fault counts it */
	bool paths_explained; /* a fault of some paths accounts for all its loss */
};

/* An edge as one of its ports sees it. */
struct side {
	struct judged_edge *edge;
	uint32_t port, peer;
	enum direction out, in;
};

struct inquiry {
	const struct evidence *evidence;
	const struct health_limits *limits;
	struct diagnosis *diagnosis;
	struct judged_edge *edges; /* one for each edge */
	struct side *sides;        /* two for each edge, by port */
	size_t *first_sides;       /* for each port, and one past the last */
	/* Each host's ports, as a list that ends in EVIDENCE_NONE. */
	uint32_t *first_ports, *next_ports;
};

#define FOR_EACH_SIDE(each, inquiry, port)                                                         \
	for (const struct side *(each) = (inquiry)->sides + (inquiry)->first_sides[port];          \
	     (each) < (inquiry)->sides + (inquiry)->first_sides[(port) + 1]; (each)++)

#define FOR_EACH_PORT(each, inquiry, host)                                                         \
	for (uint32_t each = (inquiry)->first_ports[host]; (each) != EVIDENCE_NONE;                \
	     (each) = (inquiry)->next_ports[each])

static inline uint32_t
host_of(const struct inquiry *inquiry, uint32_t port)
{
	return inquiry->evidence->ports[port].host;
}

static inline enum direction
way_of(const struct side *side, unsigned int direction)
{
	return direction == FAULT_IN ? side->in : side->out;
}

static inline bool
unexplained(const struct judged_edge *edge, enum direction way, enum symptom symptom)
{
	return edge->symptoms.ways[way] == symptom && !edge->explained[way];
}

static inline void
explain_wholly(struct judged_edge *edge)
{
	edge->explained[FORWARD] = edge->explained[BACKWARD] = true;
	memset(edge->symptoms.paths, 0, sizeof(edge->symptoms.paths));
}

/* Give it the first three members. 0 or -ENOMEM; inquiry_free() is due either way. */
int inquiry_start(struct inquiry *inquiry);
void inquiry_free(struct inquiry *inquiry);

/* A fault of the fabric that has explained nothing yet. */
struct fault fault_start(const struct inquiry *inquiry, enum symptom symptom,
			 enum fault_scope scope, uint32_t port);

/* Adds an edge's exchanges and delay to the fault's figures. */
void fault_count_edge(struct fault *fault, struct judged_edge *edge);

/* Takes an edge's symptom, in these directions, as the fault's. */
void fault_explain(struct fault *fault, const struct side *side, enum symptom symptom,
		   unsigned int directions);

/* Adds the figures of `part` to those of `whole`. */
void fault_absorb(struct fault *whole, const struct fault *part);

/* Enters it in the diagnosis. */
void fault_file(struct inquiry *inquiry, const struct fault *fault);

/* An overloaded host's other edges say nothing, so a minority of them cannot accuse its port. */
static inline bool
are_too_few_to_accuse(const struct inquiry *inquiry, uint32_t port, size_t ill_edges)
{
	const struct evidence *evidence = inquiry->evidence;

	return evidence->hosts[evidence->ports[port].host].stalled_ratio > 0 &&
	       2 * ill_edges < inquiry->first_sides[port + 1] - inquiry->first_sides[port];
}
