/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/health/edge_watch.h"
#include "estimate/edge_tracker.h"
#include "fleet/greeting.h"
#include "fleet/plan.h"
#include "node/node_types.h"
#include "node/wall_watch.h"

/*
 * A daemon's decisions: which edges to run, whom to follow, what time it is, what to journal.
 * It does no I/O and reads no clock. Events come in with the local time, and actions go out
 * through callbacks, none of which may call back in. Call node_tick() after every event.
 */
struct node;

/* The plan must outlive the node, which alone changes it from now on. */
struct node *node_create(const struct node_settings *settings, struct plan *plan,
			 const struct node_actions *actions, void *context, int64_t now_ns);

/* Every edge must have stopped, and no solve may be running. */
void node_destroy(struct node *node);

/* Stops all edges and starts no more. Journals the last clock record. */
void node_stop(struct node *node, int64_t now_ns);

/* Begins to leave the fleet in good order. That takes at most 5 s, and node_stop() comes after. */
void node_leave(struct node *node, int64_t now_ns);
bool node_has_left(const struct node *node);

/* As plan_update(). */
void node_replan(struct node *node, struct plan *fresh);

/* Lets this node, and those who join it, go on without the majority. */
int node_force_quorum(struct node *node, int64_t now_ns, struct error *err);

/*
 * On the reference, drops all of these members from the roster, or none: -EBUSY if one is active,
 * and -EEXIST if the source lists one.
 */
int node_forget(struct node *node, const uint32_t *members, size_t count, struct error *err);

void node_fleet_stored(struct node *node, uint64_t electorate_id);

/* The member that is the reference now, perhaps this node; or MEMBER_NONE. */
uint32_t node_reference(const struct node *node);
bool node_is_voter(const struct node *node, uint32_t member);

/*
 * Takes over the bytes, up to 256 KiB. They go to the reference with the next report, or at once if
 * they are urgent; and again only if they are lost, or to a new reference.
 */
void node_set_status(struct node *node, enum status_part part, GBytes *bytes, bool urgent);

/* This node's own; or on the reference another member's, if that has reported. Else NULL. */
const struct held_status *node_held_status(const struct node *node, uint32_t member);

/* Does what is due, and returns when it must be called again. */
int64_t node_tick(struct node *node, int64_t now_ns);

/*
 * Adds or updates the port with this number; numbers count up from 0. Its edges start afresh if
 * it has closed or its address has changed. least_cadence_ns is for a port with a single edge.
 */
void node_set_port(struct node *node, unsigned int number, const struct greeting_port *port);

/* Any JSON may come from a holder of the key. */
enum message_outcome node_receive(struct node *node, const json_t *json, int64_t now_ns);

void node_session_slice(struct node_session *session, const struct slice *slice);

/* Names the other end, until the next event. False unless it is that of a standing edge. */
bool node_session_peer(const struct node_session *session, const char **peer, const char **port);

/* From the session's engine, for its other end. */
void node_session_question(struct node_session *session, const struct question *question);
void node_session_receipt(struct node_session *session, const struct receipt *receipt);

/* The session has yielded as many exchanges as its limit. */
void node_session_finished(struct node_session *session);
void node_session_stopped(struct node_session *session);

void node_solved(struct node *node, int64_t now_ns);

/* About every 10 ms, first before any other event, and once after node_stop(). */
void node_wall_reading(struct node *node, const struct wall_reading *reading);

const struct node_time *node_time(const struct node *node);

/* Cluster time, or the wall clock while there is none. */
int64_t node_best_time_ns(const struct node *node, int64_t now_ns);

/* The fields of a `now` reply, and the node's part of the telemetry. */
json_t *node_describe_time(const struct node *node, int64_t now_ns);
json_t *node_describe(const struct node *node, int64_t now_ns);

/* Visits the standing edges that this node probes, with the last second or two of statistics. */
void node_visit_edges(const struct node *node, edge_record_sink *visit, void *context);

/* The end of the oldest window whose `edge` record has yet to be journalled; or TIME_NEVER. */
int64_t node_pending_window_ns(const struct node *node);

/* Shows the watch every standing edge that runs, whichever end probes it, and sweeps it. */
void node_show_edges(const struct node *node, struct edge_watch *watch, int64_t now_ns);

/* For the greetings. */
void node_set_condition(struct node *node, unsigned int port, struct port_condition condition);
void node_set_stalled(struct node *node, double stalled_ratio);

/*
 * A bandwidth test is about to fill a link for this long. Until a little after that, the standing
 * edges of the whole fleet count only the exchanges that complete, and give no delays.
 */
void node_announce_load(struct node *node, int64_t lasts_ns);
bool node_is_under_load(const struct node *node);

bool node_peer_hung_up(const struct node *node, const char *member);

int node_measure(struct node *node, const struct measurement *measurement, struct error *err);

/* Brings forward the deadline of every measurement with this context. */
void node_cut_measurements(struct node *node, const void *context);
