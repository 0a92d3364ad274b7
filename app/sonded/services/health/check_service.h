/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/health/port_watch.h"
#include "sonded/services/remote.h"
#include "sonded/services/service.h"

/* The query `check`, and `survey`, which it puts to each member. */

struct fleet_survey {
	json_t *nodes; /* as for remote_gather() */
	int64_t watch_ms;
};

extern const struct field fleet_survey_fields[];

/* Hands the replies to `sink`. Returns NULL, or else an error reply, and then it does not. */
json_t *survey_fleet(struct remote *remote, const struct fleet_survey *survey, replies_sink *sink,
		     void *context);

int check_service_start(struct services *services, const struct dataplane *plane,
			const struct port_watch *watch, struct remote *remote, struct error *err);
