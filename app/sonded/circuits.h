/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "daemon.h"

/* The node's edges on the poll cores. All but the last are struct node_actions for a daemon. */

void *circuit_start(void *context, struct edge_run *run, const struct edge_order *order,
		    struct error *err);
void circuit_stop(void *context, void *handle);
void circuit_set_cadence(void *context, void *handle, int64_t cadence_ns);
void circuit_pass_peer_counts(void *context, void *handle, const struct packet_counts *counts);
bool circuit_read_counts(void *context, void *handle, struct packet_counts *counts);

/*
 * Hands the poll cores' slices to the node, and frees the circuits that they have let go. Poll
 * cores wake nobody, so this and circuit_start() set daemon->collect_ns to when it is needed again.
 */
void circuits_collect(struct daemon *daemon, int64_t now_ns);
