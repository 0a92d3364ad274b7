/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "matrix/matrix.h"
#include "sonded/services/remote.h"

/* A matrix that this node leads: it orders each round from the hosts, and files their results. */
struct matrix_run;

enum run_state {
	RUN_RUNNING,
	RUN_COMPLETED,
	RUN_TIMED_OUT,
	RUN_CANCELLED,
};

/* `check` is the fleet's check, which began at `asked_ns`. */
int matrix_run_start(const struct setup *setup, struct remote *remote,
		     const struct matrix_settings *settings, json_t *check, int64_t asked_ns,
		     struct matrix_run **started, struct error *err);

/* Stops the hosts that are measuring. A run that has ended stays as it is. */
void matrix_run_end(struct matrix_run *run, enum run_state state);

/* Ends a run that is past its timeout. */
void matrix_run_tick(struct matrix_run *run, int64_t now_ns);

/* Cancels it, and frees it once the last answer is in. NULL is allowed. */
void matrix_run_forget(struct matrix_run *run);

bool matrix_run_is_running(const struct matrix_run *run);
const json_t *matrix_run_id(const struct matrix_run *run);
const struct matrix *matrix_run_matrix(const struct matrix_run *run);

/* The reply that tells of its progress. */
json_t *matrix_run_describe(const struct matrix_run *run);
