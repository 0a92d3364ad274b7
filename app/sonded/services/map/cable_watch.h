/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fabric/route.h"
#include "sonded/services/health/port_watch.h"

/* Listens for LLDP on the ports, and looks for swapped cables while two ports are in trouble. */
struct cable_watch;

int cable_watch_start(struct services *services, const struct dataplane *plane,
		      const struct port_watch *health, struct cable_watch **started,
		      struct error *err);

struct port_cabling cable_watch_port(const struct cable_watch *watch, unsigned int number);
