/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether a poll core gets to run, from its running sum of stalls. Start from all zeroes. */

#define STALL_SPAN_NS INT64_C(3000000000)

struct stall_meter {
	bool overloaded;
	double ratio; /* of the last STALL_SPAN_NS or so */
	int64_t news_ns;
	unsigned int count;
	struct stall_sample {
		int64_t at_ns, stalled_ns;
	} samples[8]; /* two a second, the newest first */
};

/* Returns whether there is news: `overloaded` changed, or has held for another span. */
bool stall_meter_add(struct stall_meter *meter, int64_t stalled_ns, int64_t now_ns);
