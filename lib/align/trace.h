/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "align/time_map.h"
#include "align/trace_reader.h"
#include "align/xplane.h"

#define RANK_UNKNOWN (-1)
/* The member in which the output says what was done to it. */
#define SUMMARY_KEY "sonde"

/* Signs of which profiler wrote a trace (see stamping.h). */
struct writer_marks {
	bool is_kineto, is_jax;
	bool has_base;          /* Kineto, since May 2024 */
	bool has_cupti_version; /* since September 2024, by when CUPTI read the counter too */
	bool has_device_events;
	unsigned profiles;        /* PyTorch writes an event that spans each */
	int64_t start_ns, end_ns; /* of the last such, from the trace's base */
};

enum backend {
	BACKEND_NCCL,
	BACKEND_GLOO,
	BACKENDS,
};

/* One input. */
struct trace {
	char *path;
	bool named; /* on the command line, rather than found in a folder */
	size_t number;

	/* From the first pass: */
	int64_t base_ns;
	int64_t rank, world_size;
	bool has_subgroups[BACKENDS]; /* process groups of fewer than all ranks */
	char host_name[HOST_NAME_SIZE];
	uint64_t events;
	bool has_span;             /* false if it holds only metadata */
	int64_t first_ns, last_ns; /* on its host's wall clock */
	struct writer_marks marks;

	/* Where and how it is placed: */
	char node[HOST_NAME_SIZE]; /* empty if unknown */
	const char *node_source;
	struct time_map map;
	struct time_coverage coverage;
	bool by_line;                    /* the map follows PyTorch's line, not the wall clock */
	int64_t stamping_uncertainty_ns; /* included in that of `coverage` */
	size_t capture;                  /* see captures.h */

	uint64_t events_by_way[WAYS]; /* counted by the second pass */
};

/* An event's start and end, on the wall clock and in cluster time. */
struct placed_event {
	int64_t wall_start_ns, wall_end_ns;
	int64_t start_ns, end_ns;
	bool in_step; /* of the wall clock, which puts it outside the trace's bound */
};

static inline struct placed_event
trace_place(struct trace *trace, const struct trace_event *event)
{
	struct placed_event placed = {.wall_start_ns = trace->base_ns + event->start_ns,
				      .wall_end_ns = trace->base_ns + event->end_ns};
	enum way way = WAY_SMOOTH;

	placed.start_ns = placed.end_ns = time_map_apply(&trace->map, placed.wall_start_ns, &way);
	if (event->has_end)
		placed.end_ns = time_map_apply(&trace->map, placed.wall_end_ns, &way);
	placed.in_step = way == WAY_STEP_FORWARD || way == WAY_STEP_BACK;
	trace->events_by_way[way] += !event->is_metadata;
	return placed;
}
