/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/evidence.h"

/* The measurement of one ordered pair. A large matrix has a quarter of a million of these. */

enum cell_figure {
	CELL_SENT,
	CELL_COMPLETED,
	CELL_LOST_FORWARD,
	CELL_LOST_BACKWARD,
	CELL_DROPPED_FORWARD,
	CELL_DROPPED_BACKWARD,
	CELL_UNCONFIRMED,
	CELL_STAMPS, /* the worst enum stamp_source; with STAMP_NONE the rest is unknown */
	CELL_RTT_MIN_NS,
	CELL_RTT_P50_NS,
	CELL_RTT_P99_NS,
	CELL_RTT_MAX_NS,
	/* Of the forward packet with the median delay. */
	CELL_ONE_WAY_NS,
	CELL_ONE_WAY_LO_NS,
	CELL_ONE_WAY_HI_NS,
	CELL_MEDIAN_TX_NS, /* on the clock of src */
	CELL_MEDIAN_RX_NS, /* on that of dst */
	CELL_MEDIAN_SLACK_NS,
	CELL_FIGURES,
};

struct matrix_cell {
	int64_t figures[CELL_FIGURES];
	unsigned int path_count;    /* 0 unless the paths differ */
	struct path_figures *paths; /* the cell owns them */
};

/*
 * Within a burst, a queue that stands in one direction looks like an offset between the clocks.
 * Cluster time tells the two apart: give it, minus the local clock, for each end.
 */
void matrix_cell_use_cluster_time(struct matrix_cell *cell, const struct offset *src,
				  const struct offset *dst, double max_wander_ppb_per_s);

/* Between daemons, as one array of integers, which costs a tenth of a record to write and read. */
json_t *matrix_cell_pack(const struct matrix_cell *cell);
bool matrix_cell_unpack(const json_t *packed, struct matrix_cell *cell);

/* The share of its packets that the network lost; all of them if no exchange completed. */
double matrix_cell_loss_ratio(const struct matrix_cell *cell);

/* Adds the figures to a cell of the reply. */
void matrix_cell_describe(const struct matrix_cell *cell, json_t *json);

/* Reads a cell of the reply, as evidence. Returns -EINVAL naming a wrong field. */
int matrix_cell_read(const json_t *json, struct edge_record *record, struct error *err);
