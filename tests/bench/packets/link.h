/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/port.h"
#include "probe/engine.h"

/* Both ends of a memif link in one process, by the direction in which each sends. */
void link_open(struct port *ports[DIRECTIONS]);

/* For one end of edge number `edge`, with a route of its own. The rest is the caller's to set. */
struct session_settings link_edge(struct port *const ports[DIRECTIONS], enum direction way,
				  unsigned int edge);

/* Ends the program if `rc` is negative. */
void require_success(int rc, const struct error *err);
