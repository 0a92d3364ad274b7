/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "matrix/bandwidth_grid.h"
#include "matrix/matrix_order.h"

/* Takes the hosts through the steps of each round of a bandwidth test. It does no I/O. */
struct bandwidth_rounds;

/* Gives the first orders, whose numbers follow `last_number`. All that it gets must outlive it. */
struct bandwidth_rounds *bandwidth_rounds_start(const struct matrix_grid *grid,
						struct bandwidth_grid *bandwidth,
						const struct matrix_leader *leader, uint64_t run_id,
						int64_t last_number);

/* Tells every host that has had an order to close its ends, and frees the rest. */
void bandwidth_rounds_stop(struct bandwidth_rounds *rounds);

bool bandwidth_rounds_are_done(const struct bandwidth_rounds *rounds);

/* A host's answers: about its transfers, and about the probes that went beside them. */
void bandwidth_rounds_take_transfers(struct bandwidth_rounds *rounds, uint32_t host,
				     const struct bandwidth_report *report);
void bandwidth_rounds_take_probes(struct bandwidth_rounds *rounds, uint32_t host,
				  const struct matrix_report *report);
