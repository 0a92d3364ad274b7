/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "align/output_set.h"

struct xla_settings {
	const char *nodes; /* a hostlist, in the order of XLA's node numbers */
	const char *meta;  /* the profiler's own round_offsets.jsonl, or NULL */
	int64_t window_ns;
};

/* Drafts round_offsets.jsonl and probe_windows_node<N>.jsonl, for XLA's distributed profiler. */
int export_xla(const struct xla_settings *settings, const char *const *journals, const char *folder,
	       struct output_set *out, struct error *err);
