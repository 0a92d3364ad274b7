/* SPDX-License-Identifier: BSD-3-Clause */
#include "matrix/matrix_settings.h"

#include "base/hostlist.h"

#define HOSTLIST_BYTES_MAX 65535
#define TIMEOUT_MAX_MS 86400000
#define SPAN_MAX_NS (10 * NS_PER_S) /* exchanges times cadence */
#define GRACE_NS (3 * NS_PER_S)

const struct field matrix_pace_fields[] = {
	{FIELD_OF("exchanges", INTEGER, struct matrix_pace, exchanges), .least = EXCHANGES_TO_JUDGE,
	 .most = MATRIX_EXCHANGES_MAX},
	{FIELD_OF("cadence_ns", INTEGER, struct matrix_pace, cadence_ns),
	 .least = MATRIX_CADENCE_MIN_NS, .most = NS_PER_S},
	{0},
};

#define FIELD(member, kind) FIELD_OF(#member, kind, struct matrix_settings, member)

const struct field matrix_settings_fields[] = {
	{FIELD(servers, TEXT), .least = 1, .most = HOSTLIST_BYTES_MAX},
	{FIELD(pattern, CHOICE), .choices = matrix_pattern_names},
	{FIELD(peers, INTEGER), .least = MATRIX_PEERS_MIN, .most = MATRIX_PAIRS_MAX},
	{FIELD(timeout_ms, INTEGER), .least = 1, .most = TIMEOUT_MAX_MS},
	{FIELD(parallel, INTEGER), .most = MATRIX_PAIRS_MAX},
	{TABLE_OF(matrix_pace_fields, struct matrix_settings, pace)},
	{TABLE_OF(health_limits_fields, struct matrix_settings, limits)},
	{0},
};

int
matrix_pace_check(const struct matrix_pace *pace, struct error *err)
{
	if (pace->exchanges * pace->cadence_ns > SPAN_MAX_NS)
		return error_set(
			err, EINVAL,
			"a pair would take %s, and the most is %s: ask for fewer exchanges "
			"or a shorter cadence",
			duration_text(pace->exchanges * pace->cadence_ns).text,
			duration_text(SPAN_MAX_NS).text);
	return 0;
}

int64_t
matrix_pace_limit_ns(const struct matrix_pace *pace)
{
	return pace->exchanges * pace->cadence_ns + GRACE_NS;
}

int
matrix_settings_check(struct matrix_settings *settings, struct error *err)
{
	if (matrix_pace_check(&settings->pace, err) < 0)
		return -EINVAL;
	if (settings->pattern < 0)
		settings->pattern = settings->servers != NULL ? PATTERN_INCAST : PATTERN_MESH;
	if ((settings->pattern == PATTERN_INCAST) != (settings->servers != NULL))
		return error_set(err, EINVAL,
				 "the pattern \"incast\" needs servers, and no other takes them");
	if (settings->servers != NULL && hostlist_count(settings->servers, err) < 0)
		return -EINVAL;
	return 0;
}
