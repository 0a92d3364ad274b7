/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/overview/overview.h"
#include "sonded/services/scheduler/scheduler.h"
#include "sonded/services/telemetry.h"

/* Writes --metrics-file, and feeds DPDK's telemetry socket. */
int metrics_start(struct services *services, const struct telemetry *telemetry,
		  const struct scheduler *scheduler, const struct overview *overview,
		  struct error *err);
