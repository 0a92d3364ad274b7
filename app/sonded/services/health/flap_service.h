/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/health/monitor.h"
#include "sonded/dataplane/dataplane.h"
#include "sonded/services/service.h"

/* Gives the monitor the NICs' counters, keeps its record of drops in flaps.json, and answers
 * `clear`. */
int flap_service_start(struct services *services, const struct dataplane *plane,
		       struct health_monitor *monitor, struct error *err);
