/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sched/alloc/allocate.h"

/* A grant as the reply to `allocate`. */

extern const struct field granted_nic_fields[];

/* Without a lease, and without the health of its NICs. */
json_t *grant_to_json(const struct grant *grant);

/* Takes the variables out of a reply, whose nested values it leaves alone. Takes over `why`. */
void grant_drop_settings(json_t *reply, json_t *why);

/* Fills an empty vector with the NICs that the job has, and returns their number. */
size_t grant_list_nics(const struct grant *grant, struct granted_nic **nics);

/* Allocates, and gives the whole reply for a dry run, or the error. */
json_t *allocate_dry_run(const struct topology *topology, const struct demand *demand,
			 const struct nic_state *states);

/* The reply's `reasons`: sentences on what shaped the grant. */
json_t *grant_reasons(const struct grant *grant);

/* The reply's `left_out`: the nearest NICs of the job's GPUs that it lacks for their health. */
json_t *grant_left_out(const struct grant *grant);

/*
 * Gives a reply the present `health` of `nics`, and `warnings` on the ones that are not healthy and
 * on its `left_out`. A lease may be older than a fault, so this is not part of what is stored.
 * Returns the reply, whose nested values it leaves alone.
 */
json_t *grant_add_health(json_t *reply, const struct granted_nic *nics, size_t count,
			 const struct topology *topology, const struct nic_state *states);

/* The reply of `sonde topo`: every GPU and NIC, and the distances between them. */
json_t *describe_topology(const struct topology *topology);
