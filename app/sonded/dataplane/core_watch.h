/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/control/journal_io.h"
#include "sonded/dataplane/dataplane.h"

/* Whether each poll core gets to run and keeps its cadence. One that does not is journalled. */

/* Twice a second. Returns the stalled ratio of the worst core that is overloaded, or 0. */
double cores_review(struct dataplane *plane, struct journal_io *journal,
		    const struct edge_watch *edges, int64_t now_ns);

/* `cpu`, `keeping_up`, `stalled_ratio`, `cadence_ns` and `achieved_cadence_ns`. */
json_t *core_describe_pace(const struct daemon_core *core, int64_t now_ns);
