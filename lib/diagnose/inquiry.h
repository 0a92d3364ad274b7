/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <string.h>

#include "diagnose/diagnosis.h"

/* A diagnosis under way. Private to diagnosis.c and the blame_*.c files. */

#define DOUBT_NO_SOUND_PEER "none of its peers is seen to work with another port"

struct clue {
	const struct evidence_edge *edge;
	struct symptoms symptoms; /* paths are struck from it as they are explained */
	bool explained[DIRECTIONS];
	bool blamed;          /* some fault counts it */
	bool paths_explained; /* and so all of its loss */
};

/* An edge as one of its ports sees it. */
struct side {
	struct clue *clue;
	uint32_t port, peer;
	enum direction out, in;
};

struct inquiry {
	const struct evidence *evidence;
	const struct health_limits *limits;
	struct diagnosis *diagnosis;
	struct clue *clues;  /* one for each edge */
	struct side *sides;  /* two for each edge, by port */
	size_t *first_sides; /* for each port, and one past the last */
	uint32_t *first_ports,
		*next_ports;    /* each host's ports, as a list that ends in EVIDENCE_NONE */
	uint32_t *seen, *queue; /* scratch: one for each port */
};

#define FOR_EACH_SIDE(each, inquiry, port)                                                         \
	for (const struct side *(each) = (inquiry)->sides + (inquiry)->first_sides[port];          \
	     (each) < (inquiry)->sides + (inquiry)->first_sides[(port) + 1]; (each)++)

#define FOR_EACH_PORT(each, inquiry, host)                                                         \
	for (uint32_t each = (inquiry)->first_ports[host]; (each) != EVIDENCE_NONE;                \
	     (each) = (inquiry)->next_ports[each])

static inline size_t
side_count(const struct inquiry *inquiry, uint32_t port)
{
	return inquiry->first_sides[port + 1] - inquiry->first_sides[port];
}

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
unexplained(const struct clue *clue, enum direction way, enum symptom symptom)
{
	return clue->symptoms.ways[way] == symptom && !clue->explained[way];
}

static inline enum fault_kind
fault_kind_of(enum symptom symptom)
{
	return symptom == SYMPTOM_DEAD    ? FAULT_DEAD
	       : symptom == SYMPTOM_LOSSY ? FAULT_LOSSY
					  : FAULT_SLOW;
}

static inline void
explain_wholly(struct clue *clue)
{
	clue->explained[FORWARD] = clue->explained[BACKWARD] = true;
	memset(clue->symptoms.paths, 0, sizeof(clue->symptoms.paths));
}

/* `port` may be EVIDENCE_NONE. */
struct fault fault_start(const struct inquiry *inquiry, enum fault_kind kind,
			 enum fault_scope scope, uint32_t port);

/* Adds an edge's exchanges and delay to the fault's figures. */
void fault_count_edge(struct fault *fault, struct clue *clue);

/* Takes an edge's symptom, in these directions, as the fault's. */
void fault_explain(struct fault *fault, const struct side *side, enum symptom symptom,
		   unsigned int directions);
void fault_file(struct inquiry *inquiry, const struct fault *fault);

void blame_silent_and_busy_hosts(struct inquiry *inquiry);
void blame_late_hosts(struct inquiry *inquiry);
void discount_delay_at_full_queues(struct inquiry *inquiry);

void blame_ports_that_are_down(struct inquiry *inquiry);
void blame_network(struct inquiry *inquiry, enum symptom symptom);
void blame_faint_loss(struct inquiry *inquiry);
void blame_paths(struct inquiry *inquiry, enum symptom symptom);
