/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/health/port_watch.h"
#include "sonded/services/remote.h"
#include "sonded/services/service.h"

/* The query `check`, and `survey`, which it puts to each member. */

/*
 * Surveys the request's `nodes`, or all members, and hands the replies to `sink`.
 * Returns NULL, or else an error reply, and then `sink` is not called.
 */
json_t *survey_fleet(struct remote *remote, const json_t *request, int64_t watch_ms,
		     remote_replies_sink *sink, void *context);

int check_service_start(struct services *services, const struct dataplane *plane,
			const struct port_watch *watch, struct remote *remote, struct error *err);
