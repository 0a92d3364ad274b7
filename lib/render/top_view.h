/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* Gives each edge of the telemetry its `trends`: those in `previous`, and the newest figures. */
void top_extend_trends(json_t *telemetry, const json_t *previous);

/*
 * Puts a reply to `diagnose`, which may be an error, in a few lines on the screen's page. NULL
 * means that none has come yet.
 */
void top_show_verdict(const json_t *diagnosis, int64_t age_ns);

/* Puts the telemetry and the bandwidth statistics, which may be NULL, on the screen's page. */
void top_show(const json_t *telemetry, const json_t *bandwidth);
