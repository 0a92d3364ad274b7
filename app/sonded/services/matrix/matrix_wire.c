/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/matrix/matrix_wire.h"

#include <glib.h>

#include "base/phrase.h"
#include "node/timescale.h"

/* A leader handles a quarter of a million probes and outcomes, so each is a plain array. */

static int
read_probe(UNUSED const struct field *field, const json_t *json, void *member, struct error *err)
{
	struct matrix_probe *probe = member;

	if (json_unpack((json_t *)json, "[sss]", &probe->port, &probe->peer, &probe->peer_port) < 0)
		return error_set(err, EINVAL, "a pair must begin with a port, a peer and its port");
	probe->peer_calls = json_is_true(json_array_get(json, 3));
	probe->hasty = json_is_true(json_array_get(json, 4));
	return 0;
}

static json_t *
write_probe(const void *member)
{
	const struct matrix_probe *probe = member;

	return json_pack("[sssbb]", probe->port, probe->peer, probe->peer_port, probe->peer_calls,
			 probe->hasty);
}

static int
read_outcome(UNUSED const struct field *field, const json_t *json, void *member,
	     UNUSED struct error *err)
{
	struct matrix_outcome *outcome = member;

	if (!matrix_cell_unpack(json, &outcome->cell))
		outcome->failure = g_strdup(json_string_value(json));
	return 0;
}

static json_t *
write_outcome(const void *member)
{
	const struct matrix_outcome *outcome = member;

	return outcome->failure != NULL ? text_or_null(outcome->failure)
					: matrix_cell_pack(&outcome->cell);
}

static const struct field probe_fields[] = {
	{ELEMENT_OF(CUSTOM, struct matrix_probe),
	 .codec = &(const struct field_codec){read_probe, write_probe}},
	{0},
};

const struct field matrix_order_fields[] = {
	{TABLE_OF(matrix_pace_fields, struct matrix_order, pace)},
	{FIELD_OF("run", ID, struct matrix_order, run_id), .required = true},
	{FIELD_OF("number", INTEGER, struct matrix_order, number), .required = true},
	{ARRAY_OF("pairs", probe_fields, struct matrix_order, probes, probe_count),
	 .required = true},
	{0},
};

static const struct field outcome_fields[] = {
	{ELEMENT_OF(CUSTOM, struct matrix_outcome),
	 .codec = &(const struct field_codec){read_outcome, write_outcome}},
	{0},
};

static const struct field clock_fields[] = {
	{FIELD_OF("timescale_id", ID, struct matrix_clock, timescale_id)},
	{FIELD_OF("cluster", CUSTOM, struct matrix_clock, cluster), .codec = &offset_codec,
	 .required = true},
	{0},
};

const struct field matrix_report_fields[] = {
	{ARRAY_OF("results", outcome_fields, struct matrix_report, outcomes, outcome_count)},
	{FIELD_OF("clock", OBJECT, struct matrix_report, clock), .table = clock_fields,
	 KNOWN_IF(struct matrix_report, has_clock), .unset = UNSET_OMITTED},
	{0},
};

struct matrix_report
matrix_report_read(const json_t *reply)
{
	struct matrix_report report = {
		.busy = text_is(reply, "code", "busy"),
		.error = g_strdup(json_string_value(json_object_get(reply, "error"))),
	};
	struct error err;

	if (fields_read(reply, matrix_report_fields, &report, &err) < 0)
		report.has_clock = false;
	return report;
}

#define END(member, kind) FIELD_OF(#member, kind, struct end_order, member)
#define ORDER(key, kind, member)                                                                   \
	FIELD_OF(key, kind, struct bandwidth_order, member), .required = true
#define OUTCOME(member, kind)                                                                      \
	FIELD_OF(#member, kind, struct end_outcome, member), .unset = UNSET_OMITTED

static const struct field end_fields[] = {
	{END(port, TEXT), .required = true},
	{END(sends, FLAG)},
	{END(streams, INTEGER), .required = true, .least = 1, .most = BANDWIDTH_STREAMS_MAX},
	{END(contact, TEXT)},
	{0},
};

const struct field bandwidth_order_fields[] = {
	{ORDER("run", ID, run_id)},
	{ORDER("number", INTEGER, number)},
	{ORDER("step", CHOICE, step),
	 .choices = (const char *const[]){"open", "connect", "run", "close", NULL}},
	{ORDER("duration_ns", INTEGER, duration_ns), .least = BANDWIDTH_DURATION_MIN_NS,
	 .most = BANDWIDTH_DURATION_MAX_NS},
	{ORDER("include_leased", FLAG, include_leased)},
	{ARRAY_OF("ends", end_fields, struct bandwidth_order, ends, end_count),
	 .most = BANDWIDTH_ENDS_MAX},
	{0},
};

static const struct field end_outcome_fields[] = {
	{OUTCOME(contact, TEXT)},
	{OUTCOME(failure, TEXT)},
	{OUTCOME(port_unfit, FLAG)},
	{OUTCOME(gbps, REAL), .most = 1e6},
	{OUTCOME(cpu_ratio, REAL), .most = 1e6},
	{0},
};

const struct field bandwidth_report_fields[] = {
	{FIELD_OF("error", TEXT, struct bandwidth_report, error), .unset = UNSET_OMITTED},
	{ARRAY_OF("ends", end_outcome_fields, struct bandwidth_report, outcomes, outcome_count)},
	{0},
};
