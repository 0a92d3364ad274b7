/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fabric/trace/tracer_types.h"

/*
 * Decides which trace packets a host sends, and keeps the routes that they show. It does no I/O.
 *
 * The far end tells how many routers each path has, from the hop limit that probes arrive with.
 * So each packet asks one router that is known to be there, and none reaches the far end.
 *
 * Every TRACE_TICK_NS: set the ports, keep each peer that has an edge, pass on the answers, and
 * call tracer_tick().
 */
struct tracer;
struct trace_peer;

extern const struct field tracer_counts_fields[];

struct tracer *tracer_create(const struct tracer_settings *settings,
			     const struct tracer_actions *actions, void *context);
void tracer_destroy(struct tracer *tracer);

/* Numbers count up from 0. A port whose 5-tuples have changed loses its routes. */
void tracer_set_port(struct tracer *tracer, unsigned int number, const struct trace_port *told);

/*
 * Returns the peer, to be used at once, or NULL if the port does not trace. One that is no longer
 * kept is forgotten after a minute.
 */
struct trace_peer *tracer_keep_peer(struct tracer *tracer, const struct trace_target *target,
				    int64_t now_ns);

/* What the far end has seen of an edge's path. */
void tracer_take_length(struct trace_peer *peer, unsigned int path, unsigned int routers,
			int64_t now_ns);
void tracer_take_loss(struct trace_peer *peer, unsigned int path, int64_t now_ns);

/* Anything may come. */
void tracer_take_reply(struct tracer *tracer, const struct trace_reply *reply, int64_t now_ns);

void tracer_tick(struct tracer *tracer, int64_t now_ns);

/* Fills in an empty set, with the peers in order of port and name. */
void tracer_routes(const struct tracer *tracer, int64_t now_ns, struct host_routes *routes);

struct tracer_counts tracer_counts(const struct tracer *tracer);
