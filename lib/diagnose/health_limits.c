/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/nanotime.h"
#include "diagnose/symptom.h"

const struct field health_options[] = {
	{FIELD_OF("slow-rtt", DURATION, struct health_limits, threshold_ns), "D",
	 "median round trip above which an edge is slow; 0: by the others", .preset = "0",
	 .most = NS_PER_S},
	{FIELD_OF("max-loss", REAL, struct health_limits, max_loss), "RATIO",
	 "share of packets above which an edge is lossy", .preset = "0.002", .most = 1},
	{0},
};

const struct field health_limits_fields[] = {
	{FIELD_OF("threshold_ns", INTEGER, struct health_limits, threshold_ns), .least = 1,
	 .most = NS_PER_S, .unset = UNSET_NULL},
	{FIELD_OF("max_loss", REAL, struct health_limits, max_loss), .most = 1},
	{0},
};
