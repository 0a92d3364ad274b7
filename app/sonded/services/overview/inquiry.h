/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/overview/overview.h"

/*
 * Gets a client's question about the fleet answered: by way of the reference or, if there is none
 * or it does not answer, by asking the members.
 */
struct inquiries;

struct inquiries *inquiries_start(struct services *services, struct overview *overview,
				  struct remote *remote);

/*
 * Returns as a query's `answer` does. It takes over `request`, which is for the question's own
 * `answer` and may have `nodes`. The timeout is for other nodes, and not for this one's worker.
 */
json_t *inquire(struct inquiries *inquiries, struct query *query,
		const struct fleet_question *question, json_t *request, int64_t timeout_ns);
