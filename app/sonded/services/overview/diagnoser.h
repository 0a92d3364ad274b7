/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/map/map_service.h"

/* The questions that diagnose the fleet. They run on one worker, and share its map and work. */
struct diagnoser;

/* The request has health_limits_fields, and may have `nodes`. */
extern const struct fleet_question diagnosis_question;

/*
 * A round of the standing diagnosis. The request has `span`, and the reply is as from live_round(),
 * with the `cost_ns` in CPU time.
 */
extern const struct fleet_question round_question;

/* The overview frees it. */
struct diagnoser *diagnoser_start(const struct setup *setup, struct overview *overview,
				  struct map_service *maps);

/* Takes over the flapping links, which diagnoses list from now on. NULL is for none. */
void diagnoser_hold_links(struct diagnoser *diagnoser, json_t *held);
