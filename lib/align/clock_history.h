/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>

#include "align/breakpoint.h"
#include "align/timescale_tree.h"
#include "base/errors.h"

/* What journals say of each node's clocks, from their clock, wall and timescale records. */

/* A reading of the wall clock or of cluster time, at a time on the local clock. */
struct sample {
	uint64_t boot_id, timescale_id;
	int64_t t_ns, ns, uncertainty_ns;
	uint32_t sequence; /* in the journal */
	bool stepped;
};

struct samples {
	struct sample *all;
	size_t count;
};

enum machine {
	MACHINE_X86 = 1,
	MACHINE_OTHER = 2,
};

struct node_history {
	char name[NODE_NAME_SIZE];
	unsigned machines;              /* all that its run records name */
	struct breakpoint *breakpoints; /* in order of time, over all boots; there may be none */
	size_t breakpoint_count;
	/* Only while reading. `implied` is cluster time on a reference, from others' records. */
	struct samples wall, clock, implied;
};

struct clock_history {
	struct node_history *nodes; /* in order of name */
	size_t node_count;
	struct timescale_tree timescales;
	double max_wander_ppb_per_s;
};

/* `paths` is as for journal_read(). Clear the history after a failure too. */
int clock_history_read(const char *const *paths, struct clock_history *history, struct error *err);
void clock_history_clear(struct clock_history *history);

/* A short host name finds a full one if it fits only that, and a full one finds its short form. */
const struct node_history *clock_history_node(const struct clock_history *history,
					      const char *name);

/* The first few names, for messages. */
struct node_names {
	char text[NODE_NAME_SIZE + 192];
};

struct node_names clock_history_names(const struct clock_history *history);

/* Turns a node's samples into its breakpoints (clock_breakpoints.c). */
void clock_history_make_breakpoints(struct clock_history *history, struct node_history *node);
