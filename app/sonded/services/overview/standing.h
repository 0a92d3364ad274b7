/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/map/map_service.h"

/*
 * The diagnosis of the fleet: on demand, and all the time at the reference. Its result there is
 * overview_open_faults(), which the query `faults` gives on any node.
 */
struct standing;

/* Its request has health_limits_fields, and may have `nodes`. */
extern const struct fleet_question diagnosis_question;

struct standing *standing_start(struct services *services, struct overview *overview,
				struct remote *remote, struct map_service *maps);
