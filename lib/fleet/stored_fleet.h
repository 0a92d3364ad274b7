/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/pack.h"
#include "fleet/election.h"

/*
 * What a daemon keeps of its fleet over a restart: the electorate and the roster. It is packed,
 * which is quick, and another thread can turn that into JSON for the state folder.
 */

GBytes *stored_fleet_pack(const struct electorate *electorate, const struct members *members);

/* Gives them to a new election and its plan. */
void stored_fleet_restore(struct blob packed, struct election *election, struct plan *plan);

json_t *stored_fleet_to_json(struct blob packed);

/* NULL if it is damaged. */
GBytes *stored_fleet_from_json(const json_t *json);
