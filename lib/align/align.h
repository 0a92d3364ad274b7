/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "align/trace_reader.h"
#include "base/option.h"

/* Puts profiler traces on cluster time. It reads each twice, and holds none in memory. */

struct align_settings {
	json_t *journals;
	const char *output; /* may be NULL with `check` */
	bool per_rank, check;
	json_t *hosts;
	const char *rank_hosts;
	int64_t ranks_per_host;
	bool allow_outside, allow_unknown_host;
};

extern const struct field align_options[];

/* `paths` are files and folders, and end with NULL. The reply is the caller's. */
int align_traces(const struct align_settings *settings, char *const *paths,
		 struct progress *progress, json_t **reply, struct error *err);
