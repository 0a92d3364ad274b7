/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sched/alloc/allocate.h"

/* A grant as the reply to `allocate`. */

extern const struct field granted_nic_fields[];

/* Without a lease, and without the health of its NICs. */
json_t *grant_to_json(const struct grant *grant);

/* Allocates, and gives the whole reply for a dry run, or the error. */
json_t *allocate_dry_run(const struct topology *topology, const struct demand *demand,
			 const struct nic_state *states);

/* The reply's `reasons`: sentences on what shaped the grant. */
json_t *grant_reasons(const struct grant *grant);

/*
 * Gives a reply the present `health` of those of `nics` that have channels, and `warnings` on the
 * ones that are not healthy. A lease may be older than a fault, so this is not part of what is
 * stored. Returns the reply, whose nested values it leaves alone.
 */
json_t *grant_add_health(json_t *reply, const struct granted_nic *nics, size_t count,
			 const struct topology *topology, const struct nic_state *states);

/* The reply of `sonde topo`: every GPU and NIC, and the distances between them. */
json_t *describe_topology(const struct topology *topology);
