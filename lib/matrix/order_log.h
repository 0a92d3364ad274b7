/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "matrix/matrix_order.h"

#define ORDER_LOG_RUNS 64

/*
 * The newest order that a host has had in each of its last runs. An order that was lost is sent
 * again, and so can come after the one that cancels it. Start from all zeroes.
 */
struct order_log {
	struct logged_run {
		uint64_t id;
		int64_t newest;
	} runs[ORDER_LOG_RUNS];
	unsigned int next;
};

/* False if a later order of its run has come already. It must then not be obeyed. */
bool order_log_admit(struct order_log *log, const struct matrix_order *order);
