/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdint.h>

/* Keeps a read that is repeated to a share of the time. Start from all zeroes. */
struct read_budget {
	int64_t took_ns[3]; /* newest first */
};

void read_budget_charge(struct read_budget *budget, int64_t took_ns);

/* How long from the start of one read to the next. One read that stalled does not lengthen it. */
int64_t read_budget_interval_ns(const struct read_budget *budget, double share);
