/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/map.h"
#include "diagnose/fault_span.h"
#include "diagnose/saved_selection.h"

/* Joins the faults of successive steps in time into those that last. Start from all zeroes. */

struct episode {
	struct fault fault; /* at its gravest */
	int64_t first_ns, last_ns;
	uint64_t last_step;
	struct fault_span sightings; /* its runs of steps, until recurrences are joined */
	struct fault_span times;     /* that it has shown, once recurrences are joined */
	bool absorbed;               /* by a fault that explains it */
};

struct episodes {
	const struct saved_history *history;
	int64_t window_ns, step_ns;
	struct episode *all; /* by the time that each began */
	size_t count;
	struct byte_map latest; /* from each place to the index of its latest episode */
};

/* Orders faults by kind and place. A pair is the same place from either end. */
int fault_places_compare(const struct fault *a, const struct fault *b);

void episodes_free(struct episodes *episodes);

/* In order of time. Steps count only the times for which there are records. */
void episodes_add(struct episodes *episodes, const struct fault *fault, uint64_t step,
		  int64_t from_ns);

/* At any time: a fault that only the sum of many windows shows. */
void episodes_add_span(struct episodes *episodes, const struct fault *fault, int64_t first_ns,
		       int64_t last_ns);

/* By beginning. Nothing is added after it, and the functions below need it. */
void episodes_sort(struct episodes *episodes);

/* Leaves out those that were not chosen, and cuts the others to the span. */
void episodes_choose(struct episodes *episodes, const struct saved_choice *choice);

/* A fault that comes and goes becomes one, unless it is an outage. */
void episodes_join_recurrences(struct episodes *episodes);

/* Once, at the end: a reply's `faults`. */
json_t *episodes_list(struct episodes *episodes);
