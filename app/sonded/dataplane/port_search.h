/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/worker.h"
#include "host/port_merge.h"
#include "sonded/dataplane/dataplane.h"

/* Finds the ports that --port means: at the start, and whenever the host's NICs have changed. */
struct port_search;

/* Makes the first search, which touches no file. Destroy it even on failure. */
int port_search_create(struct dataplane *plane, struct port_search **created, struct error *err);
void port_search_destroy(struct port_search *search);

/* What the latest search found. Not for use while one is under way. */
struct port_list *port_search_found(struct port_search *search);

/* Gives the ports of the first search their rails, once the state folder is the daemon's. */
void port_search_name_rails(struct port_search *search);

/* Makes the first search again, and all later ones, as if the host had no EFA. */
int port_search_shun_efa(struct port_search *search, struct error *err);

/* Later searches run on `worker`. Each replaces plane->nics, and then calls `on_found`. */
int port_search_start(struct port_search *search, struct worker *worker,
		      void (*on_found)(struct dataplane *plane), struct error *err);

/* Asks for a search, as when a port has failed. */
void port_search_soon(struct port_search *search);
