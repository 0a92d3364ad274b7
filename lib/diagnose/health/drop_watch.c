/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/health/drop_watch.h"

#include <string.h>

#include "base/nanotime.h"
#include "diagnose/health/flap_history.h"

/* 15 s, which is longer than any sign lags. Unlike the clock, ticks stop while this host stalls. */
#define LULL_TICKS 60
/* The errors of one drop, or of one burst, spread over several samples. */
#define BURST_NS (30 * NS_PER_S)

/* More than this many in the span is a drop. The first two are NVSentinel's limits. */
static const struct error_limit {
	enum nic_counter counter;
	uint64_t most;
	int64_t span_ns;
} error_limits[ERROR_LIMITS] = {
	{NIC_SYMBOL_ERRORS, 120, 3600 * NS_PER_S},
	{NIC_LINK_RECOVERIES, 5, 60 * NS_PER_S},
	{NIC_RX_ERRORS, 600, 60 * NS_PER_S},
};

static void
note(struct drop_watch *watch, enum drop_sign sign, uint64_t count)
{
	watch->signs[sign] += MIN(count, FLAP_DROPS_KEPT);
	if (count > 0)
		watch->quiet_ticks = 0;
}

void
drop_watch_see_link(struct drop_watch *watch, bool up, bool lost)
{
	note(watch, SIGN_LINK, watch->was_up && lost);
	watch->was_up = up;
}

void
drop_watch_see_outage(struct drop_watch *watch)
{
	note(watch, SIGN_PROBES, 1);
}

/* 0 for a counter that has been reset. */
static uint64_t
rise(const struct nic_sample *before, const struct nic_sample *after, enum nic_counter counter)
{
	return nic_sample_has(before, counter) && nic_sample_has(after, counter) &&
			       after->values[counter] > before->values[counter]
		       ? after->values[counter] - before->values[counter]
		       : 0;
}

static bool
passes_error_limit(struct drop_watch *watch, const struct nic_sample *sample, int64_t now_ns)
{
	bool passes = false;

	for (int i = 0; i < ERROR_LIMITS; i++) {
		const struct error_limit *limit = &error_limits[i];
		struct error_sum *sum = &watch->errors[i];

		/* A cut-through switch passes on frames that other cables have damaged. */
		if (limit->counter == NIC_RX_ERRORS && nic_sample_has(sample, NIC_SYMBOL_ERRORS))
			continue;
		if (sum->count == 0 || now_ns - sum->since_ns > limit->span_ns)
			*sum = (struct error_sum){now_ns};
		sum->count += rise(&watch->sample, sample, limit->counter);
		if (sum->count > limit->most) {
			passes = true;
			sum->count = 0;
		}
	}
	return passes;
}

void
drop_watch_see_counters(struct drop_watch *watch, const struct nic_sample *sample, int64_t now_ns)
{
	note(watch, SIGN_LINK_COUNT, rise(&watch->sample, sample, NIC_LINK_DOWNS));
	if (!watch->is_out && passes_error_limit(watch, sample, now_ns) &&
	    (!watch->erred || now_ns - watch->erred_ns >= BURST_NS)) {
		watch->erred = true;
		watch->erred_ns = now_ns;
		note(watch, SIGN_ERRORS, 1);
	}
	watch->sample = *sample;
}

unsigned int
drop_watch_tick(struct drop_watch *watch, bool is_out, enum drop_sign *sign)
{
	unsigned int before = watch->counted, ended;

	watch->is_out = is_out;
	if (is_out) {
		watch->quiet_ticks = 0;
		return 0;
	}
	for (enum drop_sign each = 0; each < DROP_SIGNS; each++) {
		watch->counted = MAX(watch->counted, watch->signs[each]);
		if (watch->signs[each] > 0)
			*sign = each;
	}
	ended = MIN(watch->counted - before, FLAP_DROPS_KEPT);
	if (++watch->quiet_ticks == LULL_TICKS) {
		memset(watch->signs, 0, sizeof(watch->signs));
		watch->counted = 0;
	}
	return ended;
}
