/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/health/monitor.h"
#include "sonded/dataplane/dataplane.h"

/* Tells the monitor of each poll core's stalls, and each core of cluster time. */
void cores_review(struct dataplane *plane, struct health_monitor *monitor, int64_t now_ns);

/* As core_meter_describe(). */
json_t *core_describe_pace(const struct daemon_core *core, int64_t now_ns);
