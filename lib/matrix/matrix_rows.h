/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/field.h"
#include "matrix/matrix_cell.h"

/* A matrix's `hosts`, `ports` and `cells`, as the daemon writes and others read them. */

enum host_state {
	HOST_RUNNING,
	HOST_COMPLETED,
	HOST_STOPPED,
	HOST_ERROR,
};

struct host_row {
	const char *node;
	enum host_state state;
	size_t pairs, pairs_done; /* of those that it is part of */
	const char *error;        /* why it is out of the run, or NULL */
	bool cause_known;
	const char *serial;
};

enum role {
	SENDER,
	RECEIVER,
	ROLES,
};

/* Under a port, as the check found it. What is unknown is NULL or 0. */
struct port_nic {
	const char *name, *model, *board, *driver, *firmware;
	double link_gbps;
};

/* What a port's row has besides its node and its port_facts. */
struct port_row {
	struct port_nic nic;
	bool has_best[ROLES], has_incast;
	double best_gbps[ROLES];
	double incast_gbps, incast_min_gbps; /* from all its senders at once */
	const char *untested;                /* why a bandwidth test passed it over, or NULL */
};

enum bandwidth_state {
	BANDWIDTH_OK,
	BANDWIDTH_LOW,
	BANDWIDTH_UNTESTED,
};

/* Of the probes that went beside a transfer. */
struct loaded_delay {
	bool timed, probed;
	int64_t p50_ns, p99_ns;
	double loss_ratio;
};

enum pair_state {
	PAIR_OK,
	PAIR_SLOW,
	PAIR_MTU, /* it loses only large packets */
	PAIR_LOSSY,
	PAIR_DEAD,
	PAIR_UNROUTED,
	PAIR_UNMEASURED,
	/* The probes found nothing, but the bandwidth test did not pass it. */
	PAIR_LOW_BANDWIDTH,
	PAIR_UNTESTED,
	PAIR_STATES,
};

struct cell_row {
	const char *src, *dst, *src_port, *dst_port;
	enum pair_state state;
	const char *reason;
	struct matrix_cell cell;
	bool timed, probed; /* it has delays; it has a loss ratio */
	double loss_ratio;
	int64_t one_way_uncertainty_ns;

	/* From a bandwidth test. In an incast `gbps` is its share, and it is judged by
	 * `alone_gbps`. */
	bool has_bandwidth, has_gbps, has_alone_gbps, has_min_gbps, cpu_bound;
	enum bandwidth_state bandwidth;
	double gbps, alone_gbps, min_gbps;
	struct loaded_delay loaded;
};

extern const struct field host_row_fields[], port_row_fields[], cell_row_fields[];
