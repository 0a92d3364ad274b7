/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/map/map_service.h"

/*
 * At the reference, tells daemons their tier labels: {"type": "tiers", "of": NODE} gives `labels`,
 * as in `sonde map --format labels`, or null while the host's place is unknown or changing.
 */
void tier_service_start(struct services *services, struct overview *overview,
			struct map_service *maps);

/* How often a daemon asks, and the reference looks at the map: 100 questions a second at most. */
static inline int64_t
tiers_period_ns(const struct plan *plan)
{
	return MAX(5 * NS_PER_S, (int64_t)plan->members.count * 10 * NS_PER_MS);
}
