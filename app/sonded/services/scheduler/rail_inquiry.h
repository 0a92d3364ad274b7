/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sched/alloc/job_share.h"
#include "sonded/services/remote.h"

/* Gets a job's rails from the reference, for an `allocate` that has `nodes`. */
struct rail_inquiries;

struct rail_inquiries *rail_inquiries_start(struct services *services, const struct node *node,
					    struct remote *remote);

/* Answers the query as its own `answer` would. The job is NULL if this is its only host. */
typedef json_t *job_allocator(struct query *query, struct job_share *job);

/*
 * Returns as a query's `answer` does. `lend` is called once, unless the query is refused: at
 * once if the job needs no rails, and else when it has them or the time is up.
 */
json_t *rail_inquire(struct rail_inquiries *inquiries, struct query *query, bool needs_rails,
		     job_allocator *lend);
