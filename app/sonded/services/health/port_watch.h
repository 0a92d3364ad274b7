/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "channel/channel.h"
#include "diagnose/health/monitor.h"
#include "sonded/control/journal_io.h"
#include "sonded/dataplane/dataplane.h"
#include "sonded/services/service.h"

/* Connects the health monitor to the daemon's node, ports, channel and journal. */
struct port_watch;

struct health_monitor *port_watch_monitor(const struct port_watch *watch);

/* By the port's number. */
const struct port_health *port_watch_health(const struct port_watch *watch, unsigned int number);

/* When the ports' health was last judged, on the local clock. */
int64_t port_watch_judged_ns(const struct port_watch *watch);

/* The last second or two of every standing edge of this node, whichever end probes it. */
void port_watch_visit_edges(const struct port_watch *watch, edge_record_sink *visit, void *context);

/* [{port, rail, state, note, health}] */
json_t *port_watch_list_ports(const struct port_watch *watch);

/* As health_monitor_links(). */
GBytes *port_watch_links(const struct port_watch *watch);

struct port_watch *port_watch_start(struct services *services, struct node *node,
				    struct channel *channel, struct dataplane *plane,
				    struct journal_io *journal);
