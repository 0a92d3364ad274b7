/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/lineup.h"

/*
 * What a cause that the search has chosen amounts to. The search explains whatever it can; only a
 * cause that is proven, over its limit and not yet mended is a fault.
 */

enum cause_standing {
	CAUSE_TOLERATED,
	CAUSE_PASSING, /* it has been mended, or is changing too fast to be placed */
	CAUSE_FAULTY,
};

struct cause {
	/* The caller sets these. */
	const struct layout *layout;
	const struct search *search;
	const struct lineup *lineup;
	uint32_t number;
	enum measure measure;
	enum span span;
	bool twin_is_faulty; /* then less proof will do */

	/* cause_judge() sets these. */
	enum cause_standing standing;
	enum fault_kind kind;
	enum span steady_span; /* the longest over which it has been as it is now */
	double sent, lost;     /* over that span */
	size_t flow_count;
	bool is_changing; /* it is passing, and began or ended only seconds ago */
	bool is_new;      /* it began */
	bool scattered;   /* it is no fault of the place, but of something on some of its paths */
};

void cause_judge(struct cause *cause);
