/* SPDX-License-Identifier: BSD-3-Clause */
#include "estimate/fit_settings.h"

#include "base/nanotime.h"

const struct field fit_options[] = {
	/* In a longer window, a probe each microsecond would overflow a histogram's bucket. */
	{FIELD_OF("window", DURATION, struct fit_settings, window_ns), .argument = "D",
	 .help = "span of one record", .preset = "4s", .least = 10 * NS_PER_MS,
	 .most = 1800 * NS_PER_S},
	{FIELD_OF("max-wander", REAL, struct fit_settings, max_wander_ppb_per_s),
	 .argument = "PPB_PER_S", .help = "fastest change of a host clock's frequency",
	 .preset = "100", .least = 0, .most = 1e6},
	{FIELD_OF("max-nic-wander", REAL, struct fit_settings, max_nic_wander_ppb_per_s),
	 .argument = "PPB_PER_S", .help = "the same for a NIC's clock, which may be steered",
	 .preset = "1000", .least = 0, .most = 1e6},
	{FIELD_OF("min-delay", DURATION, struct fit_settings, min_delay_ns), .argument = "D",
	 .help = "least one-way delay of any path; tightens intervals", .preset = "0", .least = 0,
	 .most = NS_PER_S},
	{0},
};
