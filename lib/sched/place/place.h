/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sched/place/fleet_facts.h"

/* The best hosts for one job: see search.h for what is best. */

struct place_request {
	int64_t hosts;
	bool allow_degraded; /* a host needs only one healthy rail */
};

extern const struct field place_request_fields[];

/* The reply to `place`, or the error "no_placement", which says what is lacking. */
json_t *place_job(const struct fleet_facts *facts, const struct place_request *request);
