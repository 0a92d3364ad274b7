/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/hostlist.h"
#include "base/nanotime.h"
#include "base/request.h"
#include "matrix/matrix.h"

#define HOSTLIST_TEXT_SIZE 65536
#define TIMEOUT_MAX_MS 86400000

int
matrix_pace_read(const json_t *request, int64_t *exchanges, int64_t *cadence_ns, struct error *err)
{
	*exchanges = 100;
	*cadence_ns = 100 * NS_PER_US;
	if (request_integer(request, "exchanges", EXCHANGES_TO_JUDGE, MATRIX_EXCHANGES_MAX,
			    exchanges, err) < 0 ||
	    request_integer(request, "cadence_ns", MATRIX_CADENCE_MIN_NS, NS_PER_S, cadence_ns,
			    err) < 0)
		return -EINVAL;
	if (*exchanges * *cadence_ns > MATRIX_SPAN_MAX_NS)
		return error_set(
			err, EINVAL,
			"a pair would take %s, and the most is %s: ask for fewer exchanges "
			"or a shorter cadence",
			duration_text(*exchanges * *cadence_ns).text,
			duration_text(MATRIX_SPAN_MAX_NS).text);
	return 0;
}

int
matrix_settings_read(const json_t *request, struct matrix_settings *settings, struct error *err)
{
	*settings = (struct matrix_settings){.timeout_ms = 300000,
					     .limits = {50 * NS_PER_US, MAX_LOSS_DEFAULT}};
	if (request_text(request, "servers", HOSTLIST_TEXT_SIZE, &settings->servers, err) < 0)
		return -EINVAL;
	settings->pattern = settings->servers != NULL ? PATTERN_INCAST : PATTERN_MESH;
	if (request_choice(request, "pattern", matrix_pattern_names, &settings->pattern, err) < 0 ||
	    request_integer(request, "timeout_ms", 1, TIMEOUT_MAX_MS, &settings->timeout_ms, err) <
		    0 ||
	    request_integer(request, "parallel", 0, MATRIX_PAIRS_MAX, &settings->parallel, err) <
		    0 ||
	    matrix_pace_read(request, &settings->exchanges, &settings->cadence_ns, err) < 0 ||
	    health_limits_read(request, &settings->limits, err) < 0)
		return -EINVAL;
	if ((settings->pattern == PATTERN_INCAST) != (settings->servers != NULL))
		return error_set(err, EINVAL,
				 "the pattern \"incast\" needs servers, and no other takes them");
	return settings->servers != NULL && hostlist_count(settings->servers, err) < 0 ? -EINVAL
										       : 0;
}
