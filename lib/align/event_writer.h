/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "align/trace.h"
#include "align/track_table.h"

/* Copies events, changing only the values that must change. */
struct event_writer {
	struct output_set *out;
	int64_t base_ns; /* of the output */
	/* The rest is for a merged trace. Otherwise `tracks` is NULL and all ids stay. */
	struct track_table *tracks;
	const char *label;  /* goes before each process's name; escaped for JSON */
	uint64_t id_factor; /* a power of ten, at least the number of traces */
	uint64_t trace_number;
};

/* `placed` is read only if the event has a start. */
int event_write(const struct event_writer *writer, const struct trace_event *event,
		const struct placed_event *placed, struct error *err);
