/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>

/*
 * Judges each host's NICs, alone and against their like: the same NIC of the other hosts or, on a
 * lone host, its other fabric NICs of that model.
 *
 * `surveys` maps each node to what survey_report() gave there, or to an error reply. A daemon adds
 * `ports`: [{port, rail, state, note}]. Returns the reply to `check`.
 */
json_t *check_judge(json_t *surveys);
