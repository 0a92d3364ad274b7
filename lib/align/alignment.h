/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "align/align_settings.h"
#include "align/captures.h"
#include "align/collectives.h"
#include "align/trace_list.h"

/* What the steps of align_traces() and stragglers_find() share. */
struct alignment {
	const struct align_settings *settings;
	struct progress *progress;
	struct output_set *outputs;
	struct clock_history history;
	struct trace_list traces;
	const char **journals;
	struct captures captures;
	struct collectives collectives;
	int64_t base_ns;             /* of the output, in cluster time */
	int64_t join_uncertainty_ns; /* between any two timescales that the traces lie on */
};

/* All steps, for one whose settings and progress are set. Clear it after a failure too. */
int alignment_run(struct alignment *alignment, char *const *paths, struct error *err);
void alignment_clear(struct alignment *alignment);

/* Gives each trace its map, and sets the two times above (align_plan.c). */
int alignment_plan(struct alignment *alignment, struct error *err);

/* The second pass: reads the traces again, checks them and drafts the output (align_output.c). */
int alignment_write(struct alignment *alignment, struct error *err);
