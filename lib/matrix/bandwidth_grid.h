/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "matrix/matrix_grid.h"

/*
 * The throughput of a matrix's pairs: what is known, which to load next, and by what limit each is
 * judged. In a round a port either sends or receives, since its own load would otherwise hold up
 * the acknowledgements of the other direction. Only in an incast do several send to one port.
 */
struct bandwidth_grid;

struct transfer_task {
	uint32_t cell;
	uint32_t ports[ROLES], hosts[ROLES];
	unsigned int streams;
	/* The rest is its outcome. */
	const char *failure; /* or NULL; from bandwidth_grid_keep_text() */
	double gbps;
	double cpu_ratio; /* of both ends, added up */
	struct loaded_delay delay;
};

/* The grid must outlive it. NULL if memory is short. */
struct bandwidth_grid *bandwidth_grid_create(const struct matrix_grid *grid);
void bandwidth_grid_destroy(struct bandwidth_grid *bandwidth);

/*
 * Files the outcomes of the last round, and gives the next; 0 at the end. The first call must come
 * after the matrix's own rounds, for only pairs that have answered probes are loaded.
 */
size_t bandwidth_grid_next_round(struct bandwidth_grid *bandwidth, struct transfer_task **tasks);

const char *bandwidth_grid_keep_text(struct bandwidth_grid *bandwidth, const char *text);

/* The port takes no further part. */
void bandwidth_grid_exclude(struct bandwidth_grid *bandwidth, uint32_t port, const char *reason);

/* These add to what the matrix's own grid gives. */
void bandwidth_grid_fill_cell(const struct bandwidth_grid *bandwidth, size_t cell,
			      struct cell_row *row);
void bandwidth_grid_fill_port(const struct bandwidth_grid *bandwidth, uint32_t number,
			      struct port_row *row);

/* The settings, and how far it has got. */
json_t *bandwidth_grid_describe(const struct bandwidth_grid *bandwidth);
