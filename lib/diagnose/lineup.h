/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/layout.h"

/* The places that could be at fault, given the flows' samples, each with the flows that cross it.
 */

/* Places of the first kinds are numbered densely. */
enum place_kind {
	AT_PORT,
	AT_UPLINKS, /* of a leaf: all its flows to, or from, other leaves */
	AT_CUT,     /* the same for a set of ports that work with each other, on no known leaf */
	AT_SWITCH,
	AT_ISLAND,
	AT_LINK,
	AT_PAIR,
	AT_PATH,      /* of a pair */
	AT_PORT_PATH, /* the path with one number, on all of a port's edges */
};

struct place {
	enum place_kind kind;
	uint32_t at;   /* a switch or a link of the map; otherwise a port */
	uint32_t peer; /* the receiving port of a pair or a path; what a group's hosts report */
	uint8_t path;
	uint8_t direction; /* FAULT_IN or FAULT_OUT, as `at` sees it; 0 for a switch or an island */
};

struct lineup {
	const struct layout *layout;
	struct suspect *suspects;
	struct place *places; /* one for each suspect */
	size_t count;
	uint32_t *cuts;     /* for each port, the one that stands for its cut, or EVIDENCE_NONE */
	uint32_t *untraced; /* flows that have lost packets */
	size_t untraced_count;
};

static inline bool
place_is_in_switches(enum place_kind kind)
{
	return kind == AT_LINK || kind == AT_SWITCH || kind == AT_UPLINKS;
}

/*
 * Delay and a low MTU hit every packet, so they are laid on a place only if most of its flows have
 * them; one bad spine of two is on half of a port's. A link may be a bundle with one bad cable.
 */
static inline double
least_rate_at(enum place_kind kind, enum measure measure)
{
	if (measure == MEASURE_LOSS)
		return 0;
	return kind == AT_LINK ? 0.2 : place_is_in_switches(kind) ? 0.6 : 0.75;
}

/* Only places that do plainly worse than the background are listed. */
void lineup_create(struct lineup *lineup, const struct layout *layout, enum measure measure,
		   double background_rate);
void lineup_free(struct lineup *lineup);

/* For a link, or a switch above the leaves. That of any other suspect has no shares. */
struct catchment lineup_catchment(const struct lineup *lineup, uint32_t suspect);

/* For struct unsure_source. */
void lineup_add_unsure(void *context, uint32_t number);
