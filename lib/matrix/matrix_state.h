/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "matrix/matrix.h"

/* The inside of a matrix, shared by matrix.c and matrix_result.c. */

#define MATRIX_RAILS_MAX 256

struct matrix_host {
	const char *name;
	json_t *loss;             /* why it is out of the run, or NULL */
	size_t pairs, pairs_done; /* of those that it is part of */
};

struct matrix_port {
	const char *name;        /* NULL stands for all those of a host that never answered */
	json_t *facts;           /* as its daemon gave them */
	size_t answered;         /* attempts in which an exchange completed */
	size_t measured, flawed; /* of the first attempts that were answered */
	size_t confirmed;        /* patient attempts that were flawed as well */
	size_t probing_round, answering_round; /* the last repeat round in which it did so */
};

struct matrix_entry {
	unsigned int attempts, slow_attempts;
	bool done;
	json_t *failure; /* why it could not be measured, or NULL */
	struct matrix_cell cell;
};

struct matrix {
	struct matrix_settings settings;
	json_t *check; /* owns the names */
	uint32_t host_count, port_count;
	struct matrix_host *hosts;
	struct matrix_port *ports;
	struct matrix_seat *seats;
	struct matrix_plan plan;
	struct matrix_entry *entries; /* one for each pair of the plan */
	uint32_t *listing;            /* the entries, by src and then dst */
	struct matrix_task *tasks;
	size_t round_pairs_max, rounds_at_once; /* the first is 0 for no limit */
	size_t next, pairs_done, repeat_rounds;
	/* Within one host, packets can pass between rails that no switch joins. */
	bool rails_joined[MATRIX_RAILS_MAX][MATRIX_RAILS_MAX], rail_alive[MATRIX_RAILS_MAX];
};

/* Whether the pair needs another attempt. */
bool matrix_cell_is_suspect(const struct matrix *matrix, size_t cell);

bool matrix_cell_is_slow(const struct matrix *matrix, const struct matrix_cell *cell);

/* Whether the set-up explains a pair's silence, so that it is no fault. */
bool matrix_pair_unrouted(const struct matrix *matrix, const struct matrix_pair *pair);
