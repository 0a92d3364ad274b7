/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/*
 * Chooses, among suspects, the few that best explain what each flow lost. It knows nothing of
 * fabrics: a suspect is a set of flows and a cost.
 *
 * A cause drops a share of the packets on each of its flows, and the background a very small share
 * on all. The search maximises the log-likelihood of all counts less the costs of the causes, so a
 * clean flow speaks against a suspect as a bad one speaks for it. Gains and costs are natural logs.
 */

#define SUSPECT_NONE UINT32_MAX

/* The shape of the gamma distribution of rates under one cause: they differ by about a third. */
#define RATE_SHAPE 8.0

struct sample {
	float sent, lost;
};

struct crossing {
	uint32_t flow;
	float chance; /* below 1 if the flow's route is not known */
};

struct suspect {
	struct crossing *crossings; /* a vector, with the sure ones first */
	size_t crossing_count, sure_count;
	double cost;
	double least_rate; /* below which it explains nothing */
	uint32_t twin;     /* the same place the other way, which costs less once this is a cause */
	bool barred;       /* it is a cause only beside its twin, but may be a cause's rival */

	/* The results. */
	bool is_cause;
	double rate;
	double gain; /* what the likelihood would lose without it */
};

/* About the most that one cause can gain on flows with these totals. */
double gain_over_background(double sent, double lost, double background_rate);

struct search;

/*
 * Appends the flows that only may cross a suspect. They choose no cause, but one that is chosen can
 * explain them. Since they are many, this is called for causes alone, and once for each.
 */
struct unsure_source {
	void (*add)(void *context, uint32_t suspect);
	void *context;
};

/* The samples and suspects must outlive the search. */
struct search *search_run(const struct sample *samples, size_t flow_count, double background_rate,
			  struct suspect *suspects, size_t suspect_count,
			  struct unsure_source unsure);
void search_destroy(struct search *search);

/*
 * Appends the numbers of the suspects that, alone or with their twins, could take this cause's
 * place nearly as well.
 */
void search_find_rivals(struct search *search, uint32_t cause, GArray *rivals);

/* Whether another cause, with at least a tenth of the rate of this one, lies on the flow. */
bool search_has_other_cause(const struct search *search, uint32_t flow, uint32_t cause);
