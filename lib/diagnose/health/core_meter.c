/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/health/core_meter.h"

#include <math.h>

#include "base/nanotime.h"
#include "base/phrase.h"

/* Shares of the time, and of the exchanges. Each state is entered at FROM and left below UNTIL. */
#define OVERLOADED_FROM 0.3
#define OVERLOADED_UNTIL 0.1
#define MISSING_FROM 0.2
#define MISSING_UNTIL 0.1

static void
measure_stalls(struct core_meter *meter, int64_t stalled_ns, int64_t now_ns)
{
	const struct stall_sample *since = meter->samples;

	memmove(meter->samples + 1, meter->samples, sizeof(meter->samples) - sizeof(*since));
	meter->samples[0] = (struct stall_sample){now_ns, stalled_ns};
	meter->count = MIN(meter->count + 1, ARRAY_SIZE(meter->samples));
	while (since + 1 < meter->samples + meter->count && now_ns - since->at_ns < CORE_SPAN_NS)
		since++;
	meter->stalled_ratio = CLAMPED((double)(stalled_ns - since->stalled_ns) /
					       (double)MAX(now_ns - since->at_ns, CORE_SPAN_NS),
				       0, 1);
	meter->overloaded =
		meter->stalled_ratio >= (meter->overloaded ? OVERLOADED_UNTIL : OVERLOADED_FROM);
}

static void
measure_pace(struct core_meter *meter, const struct pace *pace)
{
	bool known = pace->achieved_per_s > 0;
	double missing = known ? 1 - pace->achieved_per_s / pace->wanted_per_s : 0;

	meter->cadence_ns =
		known ? (int64_t)(0.5 + pace->edges * (NS_PER_S / pace->wanted_per_s)) : 0;
	meter->achieved_cadence_ns =
		known ? (int64_t)(pace->edges * (NS_PER_S / pace->achieved_per_s)) : 0;
	meter->misses_cadence = missing >= (meter->misses_cadence ? MISSING_UNTIL : MISSING_FROM);
}

bool
core_meter_add(struct core_meter *meter, int64_t stalled_ns, const struct pace *pace,
	       int64_t now_ns)
{
	bool was_overloaded = meter->overloaded, kept_up = core_meter_keeps_up(meter);

	measure_stalls(meter, stalled_ns, now_ns);
	measure_pace(meter, pace);
	if (meter->overloaded == was_overloaded && core_meter_keeps_up(meter) == kept_up &&
	    (kept_up || now_ns - meter->reported_ns < CORE_SPAN_NS))
		return false;
	meter->reported_ns = now_ns;
	return true;
}

json_t *
core_meter_describe(const struct core_meter *meter, int cpu, bool is_stalled)
{
	bool probes = meter->cadence_ns > 0;

	return OBJECT({"cpu", json_integer(cpu)},
		      {"keeping_up", json_boolean(core_meter_keeps_up(meter) && !is_stalled)},
		      {"overloaded", json_boolean(meter->overloaded)},
		      {"stalled_ratio", json_real(round(100 * meter->stalled_ratio) / 100)},
		      {"cadence_ns", integer_if(probes, meter->cadence_ns)},
		      {"achieved_cadence_ns", integer_if(probes, meter->achieved_cadence_ns)});
}
