/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "check/check.h"
#include "matrix/matrix_order.h"

/*
 * One run of the matrix, at the node that leads it: it orders each round from the hosts and files
 * their reports. A bandwidth test follows the probes' rounds. It does no I/O and reads no clock.
 * Events come in with the local time, and orders go out through a callback, which must not call
 * back in.
 */
struct matrix;

void matrix_report_free(struct matrix_report *report);

/*
 * The check, once judged, gives the hosts and their ports. Hosts are numbered in its order. The
 * run's id also seeds its sample. For a large fleet this takes a while, so call it on a worker.
 */
int matrix_create(const struct matrix_settings *settings, const struct check *check,
		  uint64_t run_id, struct matrix **created, struct error *err);

void matrix_start(struct matrix *matrix, const struct matrix_leader *leader, int64_t now_ns);

/* It must have ended, or never have started. NULL is allowed. */
void matrix_destroy(struct matrix *matrix);

/* Takes over the report's contents. */
void matrix_take_report(struct matrix *matrix, uint32_t host, struct matrix_report *report,
			int64_t now_ns);

void matrix_take_transfers(struct matrix *matrix, uint32_t host,
			   const struct bandwidth_report *report, int64_t now_ns);

/* Ends a run that is past its timeout. */
void matrix_tick(struct matrix *matrix, int64_t now_ns);

/* Stops the hosts that are measuring. A run that has ended stays as it is. */
void matrix_cancel(struct matrix *matrix, int64_t now_ns);

bool matrix_is_running(const struct matrix *matrix);
const char *matrix_id(const struct matrix *matrix);

/* The reply that tells of its progress. */
json_t *matrix_progress(const struct matrix *matrix, int64_t now_ns);

/*
 * A reply with up to `most` cells from `cursor` on, by src and then dst, and the next cursor. The
 * page at 0 also has the progress, the ports and the check's findings. A sample's ports and
 * findings may go on in the next pages.
 */
json_t *matrix_page(const struct matrix *matrix, size_t cursor, size_t most, int64_t now_ns);
