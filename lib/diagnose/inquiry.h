/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/fault.h"

/* A diagnosis under way: each edge's symptoms, indexed by port, and what explains them so far. */

struct judged_edge {
	const struct edge_figures *figures;
	const uint32_t *senders;
	struct symptoms symptoms;
	bool explained[DIRECTIONS];
	bool excused; /* a host's silence or a link that is down explains all that it shows */
	bool blamed;  /* some fault counts it */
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

static inline bool
unexplained(const struct judged_edge *edge, enum direction way, enum symptom symptom)
{
	return edge->symptoms.ways[way] == symptom && !edge->explained[way];
}

static inline void
excuse_delay(struct judged_edge *edge)
{
	edge->symptoms.slow_paths = edge->symptoms.quick_paths = 0;
}

static inline void
explain_wholly(struct judged_edge *edge)
{
	edge->explained[FORWARD] = edge->explained[BACKWARD] = edge->excused = true;
	excuse_delay(edge);
}

/* Give it the first three members. 0 or -ENOMEM; inquiry_free() is due either way. */
int inquiry_start(struct inquiry *inquiry);
void inquiry_free(struct inquiry *inquiry);

/* Adds an edge's exchanges and delay to the fault's figures. */
void fault_count_edge(struct fault *fault, struct judged_edge *edge);

/* Enters it in the diagnosis, which takes over its details. */
void fault_file(struct inquiry *inquiry, const struct fault *fault);
