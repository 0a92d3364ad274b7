/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* From an edge's or a clock's offset to its farther bound: it need not lie midway between them. */
json_int_t offset_uncertainty_ns(const json_t *record);

/* One line from a `now` reply. */
void time_print(FILE *out, const json_t *time);

/* A `get_telemetry` reply, with the reference's view of the fleet under "fleet" if it is there. */
void status_print(FILE *out, const json_t *reply);

/* A line for each complaint in the telemetry, of ports, edges, peers and the journal. */
void troubles_print(FILE *out, const json_t *telemetry);
