/* SPDX-License-Identifier: BSD-3-Clause */
#include "matrix/matrix_settings.h"

#include "base/hostlist.h"
#include "probe/wire.h"

#define HOSTLIST_BYTES_MAX 65535
#define TIMEOUT_MAX_MS 86400000
#define SPAN_MAX_NS (10 * NS_PER_S) /* exchanges times cadence */
#define GRACE_NS (3 * NS_PER_S)
/* Each takes two rounds, so a test of any rack ends in about a minute. */
#define BANDWIDTH_PEERS 16

const struct field matrix_pace_fields[] = {
	{FIELD_OF("exchanges", INTEGER, struct matrix_pace, exchanges), .least = EXCHANGES_TO_JUDGE,
	 .most = MATRIX_EXCHANGES_MAX},
	{FIELD_OF("cadence_ns", INTEGER, struct matrix_pace, cadence_ns),
	 .least = MATRIX_CADENCE_MIN_NS, .most = NS_PER_S},
	{FIELD_OF("probe_bytes", INTEGER, struct matrix_pace, probe_bytes),
	 .least = PROBE_BYTES_MIN, .most = PROBE_BYTES_MAX, .unset = UNSET_OMITTED},
	{0},
};

#define BANDWIDTH(member, kind) FIELD_OF(#member, kind, struct bandwidth_settings, member)

const struct field bandwidth_settings_fields[] = {
	{BANDWIDTH(duration_ms, INTEGER), .least = (double)BANDWIDTH_DURATION_MIN_NS / NS_PER_MS,
	 .most = (double)BANDWIDTH_DURATION_MAX_NS / NS_PER_MS},
	{BANDWIDTH(min_link_ratio, REAL), .most = 1},
	{BANDWIDTH(min_peer_ratio, REAL), .most = 1},
	{BANDWIDTH(include_leased, FLAG)},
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
	{FIELD_OF("bandwidth", FLAG, struct matrix_settings, tests_bandwidth)},
	{TABLE_OF(bandwidth_settings_fields, struct matrix_settings, bandwidth)},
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

int
matrix_pace_ration(struct matrix_pace *pace, bool cadence_given, struct error *err)
{
	int64_t least_us =
		howmany(pace->probe_bytes * MATRIX_CADENCE_MIN_NS, PROBE_BYTES_MIN * NS_PER_US);

	if (cadence_given && pace->cadence_ns < least_us * NS_PER_US)
		return error_set(err, EPERM,
				 "only root may send probes of %d bytes at a cadence under %s: ask "
				 "for a longer cadence or smaller probes",
				 (int)pace->probe_bytes, duration_text(least_us * NS_PER_US).text);
	pace->cadence_ns = MAX(pace->cadence_ns, least_us * NS_PER_US);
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
	if (settings->tests_bandwidth && settings->peers == 0 &&
	    settings->pattern != PATTERN_INCAST)
		settings->peers = BANDWIDTH_PEERS;
	if (settings->servers != NULL && hostlist_count(settings->servers, err) < 0)
		return -EINVAL;
	return 0;
}
