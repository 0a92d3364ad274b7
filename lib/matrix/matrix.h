/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/symptom.h"
#include "matrix/matrix_cell.h"
#include "matrix/matrix_plan.h"

/*
 * One run of the latency matrix. It does no I/O and reads no clock: its owner asks for a round,
 * has the hosts measure it, hands in what they found, and asks for the next.
 */
struct matrix;

#define MATRIX_EXCHANGES_MAX 10000
#define MATRIX_CADENCE_MIN_NS 10000
#define MATRIX_SPAN_MAX_NS INT64_C(10000000000) /* exchanges times cadence */
/* What a pair may take beyond that, for greetings and the last answers. */
#define MATRIX_GRACE_NS INT64_C(3000000000)

struct matrix_settings {
	int pattern;         /* enum matrix_pattern */
	const char *servers; /* a hostlist, for incast */
	int64_t exchanges, cadence_ns, timeout_ms;
	int64_t parallel; /* the most pairs at once; 0: a whole round */
	struct health_limits limits;
};

/* From a request, which must outlive them. What it leaves out gets its default. */
int matrix_settings_read(const json_t *request, struct matrix_settings *settings,
			 struct error *err);

/* Only `exchanges` and `cadence_ns`. */
int matrix_pace_read(const json_t *request, int64_t *exchanges, int64_t *cadence_ns,
		     struct error *err);

/* `check` is the reply of check_judge(), which gives the hosts and their ports. */
int matrix_create(const struct matrix_settings *settings, json_t *check, struct matrix **created,
		  struct error *err);
void matrix_destroy(struct matrix *matrix);

/* One pair that a host is to probe. The names last as long as the matrix. */
struct matrix_task {
	size_t cell;
	uint32_t host, peer_host;
	const char *port, *peer, *peer_port;
	bool hasty; /* a first attempt does not wait long for what is missing */
};

/*
 * The next round's tasks, in the order of their hosts; they last until the next call. Pairs with a
 * lost host or a closed port are marked dead on the way. After the planned rounds, a pair that
 * was not sound gets up to two patient attempts; those wait while earlier results are due. Returns
 * 0 if there is nothing to do.
 */
size_t matrix_next_round(struct matrix *matrix, bool results_due, const struct matrix_task **tasks);

/* How many of those may be under way together, if they have no host in common. */
size_t matrix_rounds_at_once(const struct matrix *matrix);

uint32_t matrix_host_count(const struct matrix *matrix);
const char *matrix_host_name(const struct matrix *matrix, uint32_t host);

/* A task that gets neither of these stays unmeasured. The first takes over the cell. */
void matrix_fill(struct matrix *matrix, size_t cell, const struct matrix_cell *measured);
void matrix_fail(struct matrix *matrix, size_t cell, const char *reason);

void matrix_lose_host(struct matrix *matrix, uint32_t host, const char *reason);

/* Adds the progress to a reply: `pairs`, `pairs_done`, `rounds`, `hosts` and the settings. */
void matrix_describe_progress(const struct matrix *matrix, bool running, json_t *reply);

/* Adds `ports` and the check's `findings`. */
void matrix_describe_ports(const struct matrix *matrix, json_t *reply);

/* Appends up to `most` cells, by src and then dst, and returns the cursor after them or 0. */
size_t matrix_list_cells(const struct matrix *matrix, size_t cursor, size_t most, json_t *cells);
