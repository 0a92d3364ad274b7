/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <glib.h>

#include "estimate/fit_settings.h"
#include "estimate/solver.h"
#include "node/timescale.h"
#include "node/utc_vote.h"
#include "probe/engine.h"

/* What passes between a node (node.h) and the daemon or simulator that runs it. */

/* One session of one edge, from its start until node_session_stopped(). */
struct node_session;

#define AUTO_CADENCE_MIN_NS INT64_C(800000)

struct node_settings {
	uint64_t boot_id;
	bool simulated;
	bool feeds_chrony; /* so its wall clock follows that of the reference */
	int64_t cadence_ns, gap_ns;
	bool keeps_to_budgets;      /* it slows an edge down to what both ends' budgets allow */
	int64_t probe_budget_per_s; /* for all edges of the ports that sleep; 0: none */
	int64_t holdover_ns;
	unsigned int probe_bytes;
	struct fit_settings fit;
	struct timescale stored; /* the last one that an earlier run held, if any */
	GBytes *stored_fleet; /* what it last gave to store_fleet(), or NULL; read only at the start
			       */
};

struct edge_order {
	unsigned int port;
	const uint8_t *peer_address;
	struct session_settings session; /* without its route; only a measurement sets a callback */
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
	bool has_utc;
	struct utc_reading utc; /* against the local clock; carry it likewise */
};

struct node_actions {
	/* Both take over the JSON. `own` is false for a record kept for another node. */
	bool (*send)(void *context, const char *to, json_t *message);
	void (*journal)(void *context, json_t *record, bool own);
	/* Returns a handle for the calls below, or NULL and why not. */
	void *(*start_edge)(void *context, struct node_session *session,
			    const struct edge_order *order, struct error *err);
	/* The session's last slices and node_session_stopped() must follow. */
	void (*stop_edge)(void *context, void *handle);
	void (*set_cadence)(void *context, void *handle, int64_t cadence_ns);
	/* To the edge's engine. Either may be dropped; node_session_receipt() answers the first. */
	void (*pass_question)(void *context, void *handle, const struct question *question);
	void (*pass_receipt)(void *context, void *handle, const struct receipt *receipt);
	uint64_t (*count_round_trips)(void *context, void *handle);
	/* node_solved() must follow. There is one job at a time. */
	void (*solve)(void *context, struct solve_job *job);
	void (*publish)(void *context, const struct node_time *time);
	/*
	 * Takes over the bytes (fleet/stored_fleet.h), which replace any that are still waiting.
	 * Once they are on the disk, node_fleet_stored() must follow with this id.
	 */
	void (*store_fleet)(void *context, GBytes *packed, uint64_t electorate_id);
	struct wall_claim (*read_wall)(void *context);
};

/* What the reference holds for a member besides its time. Only the daemon's services read it. */
enum status_part {
	STATUS_HOST,
	STATUS_LINKS,
	STATUS_ROUTES,
	STATUS_PARTS,
};

struct held_status {
	GBytes *parts[STATUS_PARTS]; /* NULL if never sent */
	int64_t taken_ns[STATUS_PARTS], heard_ns;
};

enum message_outcome {
	MESSAGE_TAKEN,
	MESSAGE_MALFORMED,
	MESSAGE_UNKNOWN_TYPE,
};

/* A short-lived edge from one of this node's ports to any other port in the fleet. */
struct measurement {
	unsigned int port;
	const char *peer, *peer_port;
	int64_t cadence_ns;
	uint64_t exchanges;
	unsigned int probe_bytes; /* 0: as on a standing edge */
	bool hasty;               /* as in struct session_settings */
	bool large_probes;        /* as large_at_once there; it takes two exchanges for each path */
	int64_t deadline_ns;
	/* Gets every exchange, on the poll core. */
	void (*on_exchange)(void *context, const struct exchange *exchange);
	/* Called once, after those and never before node_measure() returns. NULL: the edge ran. */
	void (*done)(void *context, const char *failure);
	void *context;
};
