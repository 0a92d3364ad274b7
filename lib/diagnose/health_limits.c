/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/nanotime.h"
#include "base/request.h"
#include "diagnose/symptom.h"

const struct field health_options[] = {
	{FIELD_OF("slow-rtt", DURATION, struct health_limits, threshold_ns), "D",
	 "median round trip above which an edge is slow; 0: by the others", .preset = "0",
	 .most = NS_PER_S},
	{FIELD_OF("max-loss", REAL, struct health_limits, max_loss), "RATIO",
	 "share of packets above which an edge is lossy", .preset = "0.002", .most = 1},
	{0},
};

int
health_limits_read(const json_t *request, struct health_limits *limits, struct error *err)
{
	const json_t *max_loss = json_object_get(request, "max_loss");

	if (max_loss != NULL && !json_is_null(max_loss)) {
		limits->max_loss = json_number_value(max_loss);
		if (!json_is_number(max_loss) || limits->max_loss < 0 || limits->max_loss > 1)
			return error_set(err, EINVAL, "\"max_loss\" must be a ratio from 0 to 1");
	}
	return request_integer(request, "threshold_ns", 1, NS_PER_S, &limits->threshold_ns, err);
}
