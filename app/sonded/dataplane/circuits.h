/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/control/daemon.h"

/* The node's edges on the poll cores. All but the last are struct node_actions for a daemon. */

void *circuit_start(void *context, struct edge_run *run, const struct edge_order *order,
		    struct error *err);
void circuit_stop(void *context, void *handle);
void circuit_set_cadence(void *context, void *handle, int64_t cadence_ns);
void circuit_pass_question(void *context, void *handle, const struct question *question);
void circuit_pass_receipt(void *context, void *handle, const struct receipt *receipt);
uint64_t circuit_count_round_trips(void *context, void *handle);

/*
 * Hands the poll cores' slices to the node, and frees the circuits that they have let go. Poll
 * cores wake nobody, so this and circuit_start() set daemon->collect_ns to when it is needed again.
 */
void circuits_collect(struct daemon *daemon, int64_t now_ns);
