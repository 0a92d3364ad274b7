/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "align/straggler_faults.h"

/* What held up one collective. Those after CAUSE_NETWORK are reasons why that cannot be told. */
enum delay_cause {
	CAUSE_NONE,
	CAUSE_RANK,
	CAUSE_NETWORK,
	CAUSE_NO_FAULT,
	CAUSE_SEVERAL_LATE,
	CAUSE_CLOCKS,
	CAUSE_IMPOSSIBLE,
	CAUSE_MISSING_RANKS,
	CAUSES,
};

struct judged_collective {
	const struct collective_group *group;
	const struct collective *collective;
	const GPtrArray *faults; /* the group's */
	enum delay_cause cause;
	int64_t cost_ns;
	bool has_last;        /* the clocks' bounds leave no doubt who it was */
	int64_t delay_ns;     /* from the last but one's entry to the last's */
	int64_t inherited_ns; /* the part of that lost in earlier communication */
	/* How much later than the first these two came, less what they inherited. */
	int64_t last_late_ns, runner_up_late_ns;
	int64_t uncertainty_ns;
	int64_t transfer_ns; /* from the last entry to the last exit */
	int64_t usual_ns;    /* of that, for its like; -1 if unknown */
	bool is_slow, meets_fault, is_near_fault;
};

/* Appends the group's matched collectives to a vector. `faults` is from job_faults_of(). */
void judge_collectives(const struct alignment *alignment, const struct collective_group *group,
		       const GPtrArray *faults, struct judged_collective **all, size_t *all_count);
