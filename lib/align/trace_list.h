/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "align/output_set.h"
#include "align/trace.h"

struct trace_list {
	struct trace *all; /* in order of rank */
	size_t count;
};

/*
 * The first pass: finds the traces in `paths`, reads each through for its span, rank and host, and
 * protects them as inputs. Clear the list after a failure too.
 */
int trace_list_read(char *const *paths, struct output_set *outputs, struct progress *progress,
		    struct trace_list *list, struct error *err);
void trace_list_clear(struct trace_list *list);
