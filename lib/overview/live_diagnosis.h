/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/symptom.h"
#include "fabric/map.h"
#include "overview/snapshot.h"

#define DIAGNOSIS_PARTS (PART(STATUS_LINKS) | PART(STATUS_ROUTES))

/*
 * The reply to `diagnose`, from a settled snapshot with those parts. Hosts that have left, have
 * never joined or have given no news are left out, and so are the edges towards them. The map may
 * be NULL. Each fault also has its `hosts`, as struct incident does.
 */
json_t *live_diagnosis(const struct snapshot *snapshot, const struct health_limits *limits,
		       const struct fabric_map *map);

/* The same with `outages`, as link_outages() finds them in that span. */
json_t *live_round(const struct snapshot *snapshot, const struct health_limits *limits,
		   const struct fabric_map *map, enum span span);
