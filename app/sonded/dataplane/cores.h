/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "host/port_choice.h"
#include "sonded/dataplane/dataplane.h"

/*
 * Picks the CPUs, shares the ports among them and starts their pollers. Call it before any other
 * thread starts: it moves the caller off the CPUs that spin, and later threads inherit that.
 */
int cores_start(struct dataplane *plane, const struct port_list *found, struct error *err);

/* The core for a port that comes late. */
unsigned int cores_least_busy(const struct dataplane *plane);

/* Ends the pollers' threads. Their last slices can be taken until cores_free(). */
void cores_stop(struct dataplane *plane);
void cores_free(struct dataplane *plane);

json_t *cores_describe(const struct dataplane *plane);
