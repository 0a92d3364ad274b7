/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/likelihood.h"

/* What search.c, which chooses the causes, shares with weighing.c, which weighs them. */

/* A cable that is bad one way is often bad the other way too. */
#define TWIN_COST 3.0

/* For each flow, a list of suspects. */
struct flow_lists {
	uint32_t *firsts; /* an index into the entries plus 1, or 0 */
	struct list_entry {
		uint32_t suspect, next;
		float chance;
	} * entries;
	size_t entry_count;
};

#define FOR_EACH_ENTRY(each, lists, flow)                                                          \
	for (const struct list_entry *(each) = entry_at(lists, (lists)->firsts[flow]);             \
	     (each) != NULL; (each) = entry_at(lists, (each)->next))

struct search {
	const struct sample *samples;
	double background_rate;
	struct suspect *suspects;
	size_t suspect_count;
	struct flow_lists accused; /* all the suspects, for flows that lost packets */
	struct flow_lists causes;  /* those that are or have been causes, for all flows */
	struct unsure_source unsure;
	enum listing {
		NOT_LISTED,
		SURE_LISTED,
		ALL_LISTED,
	} * listings;            /* for each suspect: which of its flows are in `causes` */
	uint32_t on_trial;       /* the cause that is being reconsidered, or SUSPECT_NONE */
	double *hopes;           /* for each suspect: about the most that it can gain */
	double *passings;        /* room for those of any suspect's flows */
	uint32_t *visits, visit; /* to collect each suspect once */
};

static inline const struct list_entry *
entry_at(const struct flow_lists *lists, uint32_t number)
{
	return number != 0 ? &lists->entries[number - 1] : NULL;
}

static inline bool
has_twin(const struct search *search, const struct suspect *suspect)
{
	return suspect->twin != SUSPECT_NONE && search->suspects[suspect->twin].is_cause;
}

static inline double
cost_of(const struct search *search, const struct suspect *suspect)
{
	return has_twin(search, suspect) ? TWIN_COST : suspect->cost;
}

/* Sets the rate and gain of one that is not a cause, and returns the gain less the cost. */
double suspect_weigh(const struct search *search, struct suspect *suspect);

/* What it would gain at its rate, on its crossings from `first` up to `end`. */
double suspect_gain(const struct search *search, const struct suspect *suspect, size_t first,
		    size_t end);

/* What would be gained if each of a cause's flows had a rate of its own. */
double suspect_misfit(const struct search *search, const struct suspect *suspect);
