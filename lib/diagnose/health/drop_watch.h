/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/field.h"
#include "host/nic_counters.h"

/*
 * Makes one count of a port's drops from signs that come at different times. One drop may show in
 * all of them, so signs that come close together count as often as the most frequent of them.
 * A drop counts when it is over: a link that goes down with its host has not flapped.
 * Start from all zeroes.
 */

#define DROP_WATCH_COUNTERS                                                                        \
	(NIC_COUNTER_BIT(NIC_RX_ERRORS) | NIC_COUNTER_RANGE(NIC_SYMBOL_ERRORS, NIC_LINK_DOWNS))
/* The longest pause between two samples of the counters. */
#define DROP_WATCH_SAMPLE_NS INT64_C(10000000000)

/* From the least telling to the most. */
enum drop_sign {
	SIGN_PROBES,
	SIGN_ERRORS,
	SIGN_LINK_COUNT, /* which has the drops between two looks at the link */
	SIGN_LINK,
	DROP_SIGNS,
};

#define ERROR_LIMITS 3

struct drop_watch {
	bool was_up, is_out;
	unsigned int signs[DROP_SIGNS], counted; /* since the last lull */
	unsigned int quiet_ticks;
	struct nic_sample sample;
	struct error_sum {
		int64_t since_ns;
		uint64_t count;
	} errors[ERROR_LIMITS];
	bool erred;
	int64_t erred_ns;
};

void drop_watch_see_link(struct drop_watch *watch, bool up, bool lost);
void drop_watch_see_outage(struct drop_watch *watch);

/* A sample that knows nothing makes the next one the first, as for another NIC. */
void drop_watch_see_counters(struct drop_watch *watch, const struct nic_sample *sample,
			     int64_t now_ns);

/* Four times a second. Returns how many drops have ended, and if any, their best sign. */
unsigned int drop_watch_tick(struct drop_watch *watch, bool is_out, enum drop_sign *sign);
