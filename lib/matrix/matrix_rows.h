/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/field.h"
#include "matrix/matrix_cell.h"

/* The `hosts` and `cells` of a matrix's result, as the daemon writes and others read them. */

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
};

enum pair_state {
	PAIR_OK,
	PAIR_SLOW,
	PAIR_MTU, /* it loses only large packets */
	PAIR_LOSSY,
	PAIR_DEAD,
	PAIR_UNROUTED,
	PAIR_UNMEASURED,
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
};

extern const struct field host_row_fields[], cell_row_fields[];
