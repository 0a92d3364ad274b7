/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Whether a poll core gets to run, and keeps its cadence. Start from all zeroes. */

#define CORE_SPAN_NS INT64_C(3000000000) /* that the figures cover */

/* Summed over some edges. */
struct pace {
	unsigned int edges;
	double wanted_per_s, achieved_per_s;
};

struct core_meter {
	bool overloaded, misses_cadence;
	double stalled_ratio;
	int64_t cadence_ns, achieved_cadence_ns; /* of its average edge; 0 if it probes none */
	int64_t reported_ns;
	unsigned int count;
	struct stall_sample {
		int64_t at_ns, stalled_ns;
	} samples[8]; /* two a second, the newest first */
};

static inline bool
core_meter_keeps_up(const struct core_meter *meter)
{
	return !meter->overloaded && !meter->misses_cadence;
}

/*
 * Takes the core's running sum of stalls. Returns whether a report is due: its state has changed,
 * or it has failed to keep up for another span.
 */
bool core_meter_add(struct core_meter *meter, int64_t stalled_ns, const struct pace *pace,
		    int64_t now_ns);

/* The fields of a `core` record, and of a core in the telemetry. */
json_t *core_meter_describe(const struct core_meter *meter, int cpu, bool is_stalled);
