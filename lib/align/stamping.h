/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "align/trace_reader.h"

/*
 * How a trace's writer got its times. PyTorch reads a counter, and converts it by one straight line
 * through the wall clock's readings at the profile's two ends. Others read the wall clock itself,
 * or do not say.
 */

/* What a reading of the trace found. All zeroes is nothing. */
struct writer_marks {
	bool is_kineto, is_jax;
	bool has_base;          /* Kineto, since May 2024 */
	bool has_cupti_version; /* since September 2024, by when CUPTI read the counter too */
	bool has_device_events;
	unsigned profiles;        /* PyTorch writes an event that spans each */
	int64_t start_ns, end_ns; /* of the last such, from the trace's base */
};

void writer_marks_see_member(struct writer_marks *marks, struct token key);
void writer_marks_see_event(struct writer_marks *marks, const struct trace_event *event);

struct trace;
struct node_history;

/*
 * The trace's map and coverage must be those of the wall clock. Replaces them if it was stamped by
 * a line, and widens the uncertainty by what is left open. Returns false if memory is short.
 */
bool stamping_follow(const struct node_history *node, struct trace *trace);
