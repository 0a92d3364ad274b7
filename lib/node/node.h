/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/health/edge_watch.h"
#include "estimate/edge_tracker.h"
#include "estimate/solver.h"
#include "fleet/greeting.h"
#include "fleet/plan.h"
#include "node/timescale.h"
#include "node/wall_watch.h"
#include "probe/cluster_key.h"
#include "probe/engine.h"

/*
 * A daemon's decisions: which edges to run, whom to follow, what time it is, what to journal.
 * It does no I/O and reads no clock. Events come in with the local time, and actions go out
 * through callbacks, none of which may call back in. Call node_tick() after every event.
 */
struct node;

/* One session of one edge, from its start until node_session_stopped(). */
struct node_session;

#define AUTO_CADENCE_MIN_NS INT64_C(800000)

struct node_settings {
	uint64_t boot_id;
	bool simulated;
	int64_t cadence_ns, gap_ns;
	bool keeps_to_budgets;      /* it slows an edge down to what both ends' budgets allow */
	int64_t probe_budget_per_s; /* for all edges of the ports that sleep; 0: none */
	int64_t holdover_ns;
	unsigned int probe_bytes;
	struct fit_settings fit;
	const struct cluster_key *key;
	struct timescale stored; /* the last one that an earlier run held, if any */
};

struct edge_order {
	unsigned int port;
	const uint8_t *peer_address;
	struct session_settings session; /* but for the route; only a measurement has a callback */
	/* For the end that probes: */
	struct fit_settings fit;
	const struct edge_record *identity;
	bool standing; /* not a measurement */
};

struct solve_job {
	struct solver_problem problem;
	struct solver_node *nodes;
	int rc; /* of solver_solve() */
};

enum time_state {
	TIME_NONE,
	TIME_IN_SYNC,
	TIME_HOLDOVER,
};

struct node_time {
	enum time_state state;
	struct timescale timescale;
	struct offset cluster; /* cluster time minus the local clock; carry it to the time wanted */
	int64_t expires_ns;    /* when the holdover will end, unless news comes */
};

struct node_actions {
	/* The two take over the reference. `own` is false for a record kept for another node. */
	bool (*send)(void *context, const char *to, json_t *message);
	void (*journal)(void *context, json_t *record, bool own);
	/* Returns a handle for the calls below, or NULL and why not. */
	void *(*start_edge)(void *context, struct node_session *run, const struct edge_order *order,
			    struct error *err);
	/* The run's last slices and node_session_stopped() must follow. */
	void (*stop_edge)(void *context, void *handle);
	void (*set_cadence)(void *context, void *handle, int64_t cadence_ns);
	/* To the edge's engine. Either may be dropped; node_session_receipt() answers the first. */
	void (*pass_question)(void *context, void *handle, const struct question *question);
	void (*pass_receipt)(void *context, void *handle, const struct receipt *receipt);
	uint64_t (*count_round_trips)(void *context, void *handle);
	/* node_solved() must follow. There is one job at a time. */
	void (*solve)(void *context, struct solve_job *job);
	void (*publish)(void *context, const struct node_time *time);
};

/* The plan must outlive the node, and may change only with node_replan(). */
struct node *node_create(const struct node_settings *settings, const struct plan *plan,
			 const struct node_actions *actions, void *context, int64_t now_ns);

/* Every edge must have stopped, and no solve may be running. */
void node_destroy(struct node *node);

/* Stops all edges and starts no more. Journals the last clock record. */
void node_stop(struct node *node, int64_t now_ns);

/* The plan has been replaced; `before` is the old one. After a failure the node is of no use. */
int node_replan(struct node *node, const struct plan *before);

/* Does what is due, and returns when it must be called again. */
int64_t node_tick(struct node *node, int64_t now_ns);

/*
 * Adds or updates the port with this number; numbers count up from 0. Its edges start afresh if
 * it has closed or its address has changed. least_cadence_ns is for a port with a single edge.
 */
void node_set_port(struct node *node, unsigned int number, const struct greeting_port *port);

enum message_outcome {
	MESSAGE_TAKEN,
	MESSAGE_MALFORMED,
	MESSAGE_UNKNOWN_TYPE,
};

/* `from` must name a member and `type` be text. */
enum message_outcome node_receive(struct node *node, const json_t *message, int64_t now_ns);

void node_session_slice(struct node_session *run, const struct slice *slice);

/* From the run's engine, for its other end. */
void node_session_question(struct node_session *run, const struct question *question);
void node_session_receipt(struct node_session *run, const struct receipt *receipt);

/* The run has yielded as many exchanges as its limit. */
void node_session_finished(struct node_session *run);
void node_session_stopped(struct node_session *run);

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

bool node_peer_hung_up(const struct node *node, const char *member);

/* A short-lived edge from one of this node's ports to any other port in the fleet. */
struct measurement {
	unsigned int port;
	const char *peer, *peer_port;
	int64_t cadence_ns;
	uint64_t exchanges;
	bool hasty; /* as in struct session_settings */
	int64_t deadline_ns;
	/* Gets every exchange, on the poll core. */
	void (*on_exchange)(void *context, const struct exchange *exchange);
	/* Called once, after those and never before node_measure() returns. NULL: the edge ran. */
	void (*done)(void *context, const char *failure);
	void *context;
};

int node_measure(struct node *node, const struct measurement *measurement, struct error *err);

/* Brings forward the deadline of every measurement with this context. */
void node_cut_measurements(struct node *node, const void *context);
