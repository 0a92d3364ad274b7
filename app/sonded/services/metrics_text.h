/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdio.h>

/*
 * Writes Prometheus's text format. `figures` is the telemetry with two more fields: `resources`
 * from get_bandwidth_stats, and `edge_totals`, each edge's `counts` since the start.
 */
void metrics_print(FILE *out, const json_t *figures);
