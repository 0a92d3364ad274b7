/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Sonde's counters among DPDK's telemetry commands, as /sonde/node, /sonde/port and /sonde/edge. */

/* Before EAL starts. */
void dpdk_telemetry_enable(void);
bool dpdk_telemetry_is_on(void);

/*
 * Copies what the commands give from now on: {"port": {NAME: {COUNTER: N, ...}, ...}, ...}. A
 * command lists the names, and with a name as its parameter gives those counters. NULL is nothing.
 */
void dpdk_telemetry_publish(const json_t *counters);
