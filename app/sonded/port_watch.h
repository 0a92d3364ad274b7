/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "daemon.h"

/*
 * Keeps `health` in each of the daemon's ports, and journals every change. Only an edge's prober
 * has its statistics, so it sends them to the other end once a second.
 */

/* The last second or two of every standing edge of this node, whichever end probes it. */
void port_watch_visit_edges(const struct daemon *daemon, edge_record_sink *visit, void *context);

/* [{port, rail, state, note, health}] */
json_t *port_watch_list_ports(const struct daemon *daemon);

/* The edges that this node probes, as edge records with `usual_rtt_ns`. */
json_t *port_watch_list_edges(const struct daemon *daemon);

/* Adds one of those to the evidence. False if it is malformed. */
bool port_watch_read_edge(const json_t *edge, struct evidence *evidence);
