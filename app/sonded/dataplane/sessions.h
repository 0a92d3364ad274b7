/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/dataplane/dataplane.h"

/* The node's edges on the poll cores. All but the last serve as struct node_actions. */

void *session_start(struct dataplane *plane, struct node_session *owner,
		    const struct edge_order *order, struct error *err);
void session_stop(void *context, void *handle);
void session_set_cadence(void *context, void *handle, int64_t cadence_ns);
void session_pass_question(void *context, void *handle, const struct question *question);
void session_pass_receipt(void *context, void *handle, const struct receipt *receipt);
uint64_t session_count_round_trips(void *context, void *handle);

/*
 * Hands the poll cores' slices to the node, and frees the sessions that they have let go. Poll
 * cores wake nobody, so this and session_start() set plane->collect_ns to when it is needed again.
 */
void sessions_collect(struct dataplane *plane, int64_t now_ns);

static inline struct daemon_port *
session_port(const struct polled_session *session)
{
	return CONTAINER_OF(session->port, struct daemon_port, polled);
}
