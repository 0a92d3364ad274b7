/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/control/daemon.h"

/*
 * Keeps `health` in each of the daemon's ports, and journals every change. Only an edge's prober
 * has its statistics, so it sends them to the other end once a second.
 */

/* The last second or two of every standing edge of this node, whichever end probes it. */
void port_watch_visit_edges(const struct daemon *daemon, edge_record_sink *visit, void *context);

/* [{port, rail, state, note, health}] */
json_t *port_watch_list_ports(const struct daemon *daemon);

/* The reply to `links`: the ports, and the figures of the edges that this node probes. */
json_t *port_watch_links(const struct daemon *daemon);
