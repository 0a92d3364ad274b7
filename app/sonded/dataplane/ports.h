/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "host/port_choice.h"
#include "sonded/dataplane/dataplane.h"

/* The node's ports: finding them, opening them, and opening them again after a failure. */

static inline bool
daemon_port_is_open(const struct daemon_port *port)
{
	return port->polled.port != NULL && !port->closing;
}

int ports_find(struct dataplane *plane, struct error *err);

/* What ports_find() found, and whether more may come. Only until ports_open(). */
const struct port_list *ports_found(const struct dataplane *plane);

/*
 * Fails if none can be opened and none is worth waiting for. The others are named, and retried by
 * ports_tend(). From here on, NICs that appear become ports.
 */
int ports_open(struct dataplane *plane, struct error *err);

/*
 * Call a few times a second. Fails once every port has proved unable to give the stamps demanded.
 */
int ports_tend(struct dataplane *plane, int64_t now_ns, struct error *err);

/* For when this node's control address has changed, from which a port may follow. */
void ports_search_again(struct dataplane *plane);

/* Once the pollers have stopped and the sessions are gone. */
void ports_close(struct dataplane *plane);

json_t *ports_describe(const struct dataplane *plane);
