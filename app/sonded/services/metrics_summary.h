/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>

/* Adds to a copy of the telemetry what only the metrics need. */

/* Each port gets `rtt_p50_ns`, `rtt_p99_ns` and `loss_ratio`, if its edges have figures. */
void metrics_sum_up_ports(json_t *telemetry);

/* `fault_count`, and `faults` with their labels. It shares nothing with `faults`, which may be
 * NULL. */
void metrics_add_faults(json_t *telemetry, const json_t *faults);
