/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "align/json_scan.h"
#include "base/errors.h"

/*
 * Streams a Chrome trace, packed or not: an object with `traceEvents`, or a bare array of events.
 * A member without a value reads as null. Faults are named by their offset in unpacked bytes.
 */

/* Of one event, or one other member of the outer object. */
#define TRACE_ITEM_MAX_BYTES (16 << 20)

struct trace_event {
	struct token text; /* with the white space before it */
	const char *brace; /* its opening one */
	struct token fields[EVENT_FIELDS];
	bool is_metadata, has_start, has_end;
	bool has_whole_duration;  /* a number, without parts of a nanosecond */
	int64_t start_ns, end_ns; /* from the trace's base; end_ns is start_ns unless has_end */
};

/* JAX ends its events with `{}`. */
static inline bool
event_is_empty(const struct trace_event *event)
{
	return *scan_space(event->brace + 1) == '}';
}

/* Any may be NULL. Tokens last for the call. A negative result ends the reading. */
struct trace_visitor {
	/* A member of the outer object other than the events. `text` is all of it. */
	int (*member)(void *context, struct token text, struct token key, struct token value,
		      struct error *err);
	int (*events_begin)(void *context, struct error *err);
	int (*event)(void *context, const struct trace_event *event, struct error *err);
	/* A bare array need not be closed. */
	int (*events_end)(void *context, bool closed, struct error *err);
};

/* Told every so often how much of the work is done. A negative result ends the work. */
struct progress {
	int (*report)(struct progress *progress, struct error *err);
	uint64_t done_bytes, total_bytes;
};

/* `progress` may be NULL. -ENOMSG: it cannot be read, and shows no sign of being a trace. */
int trace_read(const char *path, const struct trace_visitor *visitor, void *context,
	       struct progress *progress, struct error *err);
