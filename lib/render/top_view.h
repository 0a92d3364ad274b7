/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>

/* Gives each edge of the telemetry its `trends`: those in `previous`, and the newest figures. */
void top_extend_trends(json_t *telemetry, const json_t *previous);

/* Puts the telemetry and the bandwidth statistics, which may be NULL, on the screen's page. */
void top_show(const json_t *telemetry, const json_t *bandwidth);
