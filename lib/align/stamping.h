/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "align/trace.h"

/*
 * How a trace's writer got its times. PyTorch reads a counter, and converts it by one straight line
 * through the wall clock's readings at the profile's two ends. Others read the wall clock itself,
 * or do not say.
 */

void writer_marks_see_member(struct writer_marks *marks, struct token key);
void writer_marks_see_event(struct writer_marks *marks, const struct trace_event *event);

/*
 * Takes a trace whose map and coverage are those of the wall clock. Replaces them if it was stamped
 * by a line, and widens the uncertainty where it is not known how it was stamped.
 */
void stamping_follow(const struct node_history *node, struct trace *trace);
