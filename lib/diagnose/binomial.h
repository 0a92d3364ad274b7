/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <math.h>

/* Comparing the failure ratios of two sets of exchanges. */

struct outcomes {
	double sent, failed;
};

static inline double
failure_ratio(struct outcomes outcomes)
{
	return outcomes.sent > 0 ? outcomes.failed / outcomes.sent : 0;
}

static inline double
log_likelihood(struct outcomes outcomes)
{
	double ratio = failure_ratio(outcomes);

	if (ratio <= 0 || ratio >= 1)
		return 0;
	return outcomes.failed * log(ratio) + (outcomes.sent - outcomes.failed) * log(1 - ratio);
}

/* The G-test. If the two have one ratio, it passes 11 once in a thousand times. */
static inline double
g_statistic(struct outcomes a, struct outcomes b)
{
	struct outcomes pooled = {a.sent + b.sent, a.failed + b.failed};

	return 2 * (log_likelihood(a) + log_likelihood(b) - log_likelihood(pooled));
}
