/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <glib.h>

#include "check/check.h"
#include "matrix/matrix_rows.h"
#include "matrix/matrix_settings.h"

/* A matrix's hosts, ports and cells: what is known of each pair, and which to measure next. */

#define MATRIX_RAILS_MAX 256
#define MATRIX_ORDERS_AT_ONCE 1024 /* so that the leader keeps up with the reports */

/* It keeps its port_facts in little room, since there may be 131,072 of it. */
struct matrix_port {
	const char *name;    /* "" stands for all of a host that has none */
	const char *trouble; /* why it is closed */
	enum port_link link;
	enum port_state health;
	bool kernel_has_address, drops_own_packets;
	struct port_nic nic;

	bool sends_large;                      /* in some pair, as far as is known */
	uint32_t probes, answers;              /* the pairs in which it does so */
	size_t answered;                       /* attempts in which an exchange completed */
	size_t measured, flawed;               /* of the first attempts that were answered */
	size_t confirmed;                      /* patient attempts that were flawed as well */
	size_t probing_round, answering_round; /* the last repeat round in which it did so */
};

struct matrix_task {
	size_t cell;
	uint32_t host, peer_host;
	bool hasty; /* it is the pair's first attempt */
};

/* Only matrix_grid.c writes to it. */
struct matrix_grid {
	struct matrix_settings settings;
	GStringChunk *texts; /* owns the names and reasons */
	size_t host_count, port_count, rail_count;
	size_t hosts_left_out;  /* members that the check did not reach, such as those that left */
	struct host_row *hosts; /* without their `state` */
	struct matrix_port *ports;
	struct matrix_seat *seats; /* one for each port */
	const char *rails[MATRIX_RAILS_MAX];
	struct matrix_plan plan;
	struct matrix_entry *entries; /* one for each pair of the plan */
	uint32_t *listing;            /* the entries, by src and then dst */
	struct matrix_task *tasks;
	size_t round_pairs_max; /* 0: no limit */
	size_t rounds_at_once;  /* that may be under way, if they have no host in common */
	size_t next, pairs_done, repeat_rounds;
	/* Within one host, packets can pass between rails that no switch joins. */
	bool rails_joined[MATRIX_RAILS_MAX][MATRIX_RAILS_MAX], rail_alive[MATRIX_RAILS_MAX];
};

/* The grid starts from all zeroes. Free it after a failure too. */
int matrix_grid_init(struct matrix_grid *grid, const struct matrix_settings *settings,
		     const struct check *check, uint64_t seed, struct error *err);
void matrix_grid_free(struct matrix_grid *grid);

/*
 * Puts the next round into `tasks`, in the order of their hosts, and returns how many there are.
 * Pairs with a lost host or a closed port are marked dead on the way. After the planned rounds, a
 * pair that was not sound gets up to two patient attempts; those wait while results are due.
 */
size_t matrix_grid_next_round(struct matrix_grid *grid, bool results_due);

/* A task that gets neither of these stays unmeasured. The first may take the cell's paths. */
void matrix_grid_fill(struct matrix_grid *grid, size_t cell, struct matrix_cell *measured);
void matrix_grid_fail(struct matrix_grid *grid, size_t cell, const char *reason);

void matrix_grid_lose_host(struct matrix_grid *grid, uint32_t host, const char *reason);

struct port_facts matrix_grid_port(const struct matrix_grid *grid, uint32_t number);

/* It borrows from the grid. */
struct cell_row matrix_grid_row(const struct matrix_grid *grid, size_t number);
