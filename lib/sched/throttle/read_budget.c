/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/throttle/read_budget.h"

#include "base/nanotime.h"
#include "base/util.h"

/* Reads that would ask for more were held up by something else: a lock, or a lack of CPU. */
#define INTERVAL_MAX_NS (5 * NS_PER_S)

void
read_budget_charge(struct read_budget *budget, int64_t took_ns)
{
	int64_t *took = budget->took_ns;

	took[2] = took[1] > 0 ? took[1] : took_ns;
	took[1] = took[0] > 0 ? took[0] : took_ns;
	took[0] = took_ns;
}

int64_t
read_budget_interval_ns(const struct read_budget *budget, double share)
{
	int64_t a = budget->took_ns[0], b = budget->took_ns[1], c = budget->took_ns[2];
	int64_t median_ns = MAX(MIN(a, b), MIN(MAX(a, b), c));

	return MIN((int64_t)((double)median_ns / share), INTERVAL_MAX_NS);
}
