/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fleet/members.h"
#include "node/timescale.h"

/* Takes over the fields of a change, for subscribers. */
typedef void change_sink(void *context, const char *type, json_t *fields);

/*
 * The members and the timescale that subscribers have been told of. Every node knows both, so these
 * changes need nothing of the reference. Start from all zeroes.
 */
struct member_mirror {
	struct known_member *known; /* a vector, by number */
	size_t count;
	uint64_t changes, timescale_id;
};

/* Makes changes of the types "member" and "timescale". `sink` and `timescale` may be NULL. */
void member_mirror_update(struct member_mirror *mirror, const struct members *members,
			  const struct timescale *timescale, change_sink *sink, void *context);

void member_mirror_free(struct member_mirror *mirror);
