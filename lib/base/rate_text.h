/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdio.h>

/* Returned by value, to be used within one expression. */
struct rate_text {
	char text[32];
};

/* To three digits: "19.1 Mb/s", "391 Gb/s". */
static inline struct rate_text
rate_text(double gbps)
{
	struct rate_text rate;

	if (gbps < 0.9995)
		snprintf(rate.text, sizeof(rate.text), "%.3g Mb/s", 1e3 * gbps);
	else
		snprintf(rate.text, sizeof(rate.text), "%.*g Gb/s", gbps < 999.5 ? 3 : 4, gbps);
	return rate;
}
