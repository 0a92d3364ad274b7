/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "align/trace.h"

/* What a profiler's event says of the communication that it stands for. */
struct collective_event {
	enum backend backend;
	struct token name;
	bool is_bare_kernel;       /* its name is the kernel's, which may serve any operation */
	struct token group, ranks; /* absent for gloo, and in older traces */
	int64_t group_size;        /* 0 if unknown */
	int64_t seq;               /* -1 if unknown */
	uint64_t size_digest;      /* of its element count and type; 0 if unknown */
};

/* False unless a rank was communicating for the length of the event. */
bool collective_event_read(const struct trace_event *event, struct collective_event *found);

/* Whether no rank can finish before all have begun. A broadcast's root, for one, need not wait. */
bool collective_waits_for_all(const char *name);
