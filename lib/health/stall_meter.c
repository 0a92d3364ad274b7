/* SPDX-License-Identifier: BSD-3-Clause */
#include "stall_meter.h"

#include <string.h>

#include "util.h"

#define OVERLOADED_FROM 0.3
#define RECOVERED_BELOW 0.1

bool
stall_meter_add(struct stall_meter *meter, int64_t stalled_ns, int64_t now_ns)
{
	const struct stall_sample *since = meter->samples;
	bool before = meter->overloaded;

	memmove(meter->samples + 1, meter->samples, sizeof(meter->samples) - sizeof(*since));
	meter->samples[0] = (struct stall_sample){now_ns, stalled_ns};
	meter->count = MIN(meter->count + 1, ARRAY_SIZE(meter->samples));
	while (since + 1 < meter->samples + meter->count && now_ns - since->at_ns < STALL_SPAN_NS)
		since++;
	meter->ratio = CLAMP((double)(stalled_ns - since->stalled_ns) /
				     (double)MAX(now_ns - since->at_ns, STALL_SPAN_NS),
			     0, 1);
	meter->overloaded = meter->ratio >= (before ? RECOVERED_BELOW : OVERLOADED_FROM);
	if (meter->overloaded == before && (!before || now_ns - meter->news_ns < STALL_SPAN_NS))
		return false;
	meter->news_ns = now_ns;
	return true;
}
