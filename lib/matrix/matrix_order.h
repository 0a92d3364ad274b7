/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "matrix/matrix_cell.h"
#include "matrix/matrix_settings.h"

/* What the leader of a matrix and its hosts tell each other. */

/* One pair that a host is to probe. */
struct matrix_probe {
	const char *port, *peer, *peer_port;
	bool peer_calls; /* the peer will make the control connection */
	bool hasty;      /* a first attempt does not wait long for what is missing */
};

/* One host's part in a round. It ends the host's earlier order, so one without probes cancels. */
struct matrix_order {
	uint64_t run_id;
	int64_t number; /* rises within the run */
	struct matrix_pace pace;
	struct matrix_probe *probes;
	size_t probe_count;
};

struct matrix_outcome {
	struct matrix_cell cell;
	char *failure; /* why nothing was sent, or NULL */
};

/* A host's answer to an order. It owns what it points to. */
struct matrix_report {
	bool busy;
	char *error;                     /* why the host is out of the run, or NULL */
	struct matrix_outcome *outcomes; /* in the order of the probes */
	size_t outcome_count;
	bool has_clock;
	struct matrix_clock {
		uint64_t timescale_id;
		struct offset cluster; /* cluster time minus the host's clock */
	} clock;
};

struct matrix_leader {
	/*
	 * Returns false if it cannot ask. Otherwise matrix_take_report() must follow, with an error
	 * if the timeout passes.
	 */
	bool (*order)(void *context, uint32_t host, const char *node,
		      const struct matrix_order *order, int64_t timeout_ns);
	void *context;
	int64_t asked_ns; /* the timeout counts from then */
	double max_wander_ppb_per_s;
	int64_t asked_wall_ns;
	/* As `order`, for matrix_take_transfers(). Only a bandwidth test needs it. */
	bool (*order_transfers)(void *context, uint32_t host, const char *node,
				const struct bandwidth_order *order, int64_t timeout_ns);
};
