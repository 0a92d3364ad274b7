/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/map/map_service.h"

/* The query `place`; and on the reference `job_rails`, by which a job's hosts learn their rails. */
void place_service_start(struct services *services, struct overview *overview,
			 struct inquiries *inquiries, struct map_service *maps);

struct job_rails_request {
	uint64_t job;
	const char *nodes; /* a hostlist of the members' own names */
	int64_t node_count;
	bool keep_degraded;
};

extern const struct field job_rails_request_fields[];

/* The same text for the same members, in whatever order. g_free() it. */
char *members_as_hostlist(const struct members *members, const uint32_t *chosen, size_t count);
