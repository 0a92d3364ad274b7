/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "align/align_settings.h"
#include "align/trace_list.h"

/*
 * Sets each trace's node from the first of these that names one: --host, --rank-hosts, its side
 * note, the host name in it, its file name, a lone note in its folder, and the name of a folder
 * above it. The journal may still lack it.
 */
int traces_find_nodes(struct trace_list *list, const struct align_settings *settings,
		      const struct clock_history *history, struct output_set *outputs,
		      struct error *err);
