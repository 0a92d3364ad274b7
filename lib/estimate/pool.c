/* SPDX-License-Identifier: BSD-3-Clause */
#include "estimate/pool.h"

#include "base/util.h"

/* A fit takes at most one pool from each of this many parts of its span. */
#define STRIDES 48

bool
pool_take(const struct kept_slice **slice, struct pool *pool)
{
	unsigned forward = 0, backward = 0;

	*pool = (struct pool){.newest = *slice};
	for (; *slice != NULL && MIN(forward, backward) < FLOOR_SAMPLES; *slice = (*slice)->older) {
		forward += (*slice)->floors.count[FORWARD];
		backward += (*slice)->floors.count[BACKWARD];
		pool->slice_count++;
	}
	return MIN(forward, backward) >= FLOOR_SAMPLES;
}

int64_t
pool_rtt_ns(const struct pool *pool)
{
	const struct kept_slice *slice = pool->newest;
	int64_t rtt_ns = INT64_MAX;

	for (unsigned i = 0; i < pool->slice_count; i++, slice = slice->older)
		rtt_ns = MIN(rtt_ns, slice->floors.rtt_ns);
	return rtt_ns;
}

/* Takes all the pools that end within stride_ns, and keeps the one with the quickest round trip. */
static bool
take_best_pool(const struct kept_slice **slice, int64_t stride_ns, struct pool *best)
{
	struct pool next;
	int64_t end_ns;

	if (!pool_take(slice, best))
		return false;
	end_ns = best->newest->end_ns;
	while (*slice != NULL && ns_minus(end_ns, (*slice)->end_ns) < stride_ns &&
	       pool_take(slice, &next))
		if (pool_rtt_ns(&next) < pool_rtt_ns(best))
			*best = next;
	return true;
}

void
pools_take(const struct kept_slice *slice, int64_t span_ns, int64_t first_start_ns,
	   struct pools *pools)
{
	int64_t end_ns = slice->end_ns;
	int64_t stride_ns = MIN(span_ns, ns_minus(end_ns, first_start_ns)) / STRIDES;

	pools->count = 0;
	while (pools->count < CURVE_POINTS_MAX &&
	       take_best_pool(&slice, stride_ns, &pools->of[pools->count]))
		if (++pools->count >= LEAST_POOLS && slice != NULL &&
		    ns_minus(end_ns, slice->end_ns) >= span_ns)
			break;
}
