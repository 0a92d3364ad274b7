/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/control/daemon.h"

/* The node's edges on the poll cores. All but the last are struct node_actions for a daemon. */

void *session_start(void *context, struct node_session *run, const struct edge_order *order,
		    struct error *err);
void session_stop(void *context, void *handle);
void session_set_cadence(void *context, void *handle, int64_t cadence_ns);
void session_pass_question(void *context, void *handle, const struct question *question);
void session_pass_receipt(void *context, void *handle, const struct receipt *receipt);
uint64_t session_count_round_trips(void *context, void *handle);

/*
 * Hands the poll cores' slices to the node, and frees the sessions that they have let go. Poll
 * cores wake nobody, so this and session_start() set daemon->collect_ns to when it is needed again.
 */
void sessions_collect(struct daemon *daemon, int64_t now_ns);
