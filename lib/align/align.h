/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "align/align_settings.h"
#include "align/align_summary.h"
#include "align/trace_reader.h"

/*
 * Puts profiler traces on cluster time. It reads each twice, and holds none in memory.
 * `paths` are files and folders, and end with NULL. After a success, clear the summary.
 */
int align_traces(const struct align_settings *settings, char *const *paths,
		 struct progress *progress, struct align_summary *summary, struct error *err);
