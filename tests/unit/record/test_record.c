/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

#include "record/record.h"

static json_t *
through_text(json_t *json)
{
	char *text = json_dumps(json, RECORD_DUMP_FLAGS);

	json_decref(json);
	json = json_loads(text, 0, NULL);
	free(text);
	cr_assert_not_null(json);
	return json;
}

static int
read_clock(const char *fields, struct clock_record *record, struct error *err)
{
	char text[256];
	json_t *json;
	int rc;

	snprintf(text, sizeof(text), "{\"type\":\"clock\",\"node\":\"a\",%s}", fields);
	json = json_loads(text, 0, NULL);
	cr_assert_not_null(json);
	rc = clock_record_from_json(json, record, err);
	json_decref(json);
	return rc;
}

Test(record, an_edge_comes_back_whole)
{
	static const struct edge_record sent = {
		.src = "a\"",
		.dst = "b",
		.src_port = "udp:eth0",
		.dst_port = "udp:eth1",
		.boot_id = UINT64_MAX,
		.dst_boot_id = 1,
		.simulated = true,
		.start_ns = 1790000000000000001,
		.end_ns = 1790000004000000001,
		.status = "ok",
		.has_offset = true,
		.has_nic = true,
		.offset = {1790000002000000001, -5, -7, 3, 1.5, -20.001, 30.007},
		.nic = {9, 8, 7, 10, 0, -1, 1},
		.sent = 1,
		.completed = 2,
		.pure = 3,
		.lost = {4, 5},
		.dropped = {6, 7},
		.rtt = {true, 1, 2, 3, 4},
		.one_way[BACKWARD] = {true, -1, 6, 7, 8},
		.tx_source = {STAMP_NIC, STAMP_USER},
		.rx_source = {STAMP_KERNEL, STAMP_NONE},
		.path_count = 2,
		.paths = {{5, 4, {true, 1, 1, 1, 1}}, {.sent = 3}},
	};
	json_t *json = through_text(edge_record_to_json(&sent));
	struct edge_record got;
	struct error err;

	cr_assert_eq(edge_record_from_json(json, &got, &err), 0, "%s", err.text);
	cr_assert_arr_eq(&got, &sent, sizeof(got));
	cr_assert_str_eq(
		json_string_value(json_object_get(json_object_get(json, "stamps"), "dst_rx")),
		"kernel");
	json_decref(json);
}

Test(record, what_is_unknown_is_null)
{
	const char *const fields[] = {"offset_ns", "offset_lo_ns", "offset_hi_ns",
				      "drift_ppb", "nic",          "rtt_ns"};
	json_t *json = edge_record_to_json(&(struct edge_record){.src = "a", .dst = "b"});

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		cr_assert(json_is_null(json_object_get(json, fields[i])), "%s", fields[i]);
	cr_assert_null(json_object_get(json, "boot_id"));
	json_decref(json);
}

Test(record, rounding_only_widens_drift_bounds)
{
	struct clock_record got, sent = {.node = "a", .has_offset = true};
	struct error err;
	json_t *json;

	sent.offset = (struct offset){.drift_ppb = 1.0005, .drift_lo_ppb = 0.9999};
	sent.offset.drift_hi_ppb = 1.0011;
	json = through_text(clock_record_to_json(&sent));
	cr_assert_eq(clock_record_from_json(json, &got, &err), 0);
	cr_assert_eq(got.offset.drift_lo_ppb, 0.999);
	cr_assert_eq(got.offset.drift_hi_ppb, 1.002);
	cr_assert_not(got.has_cluster);
	json_decref(json);
}

Test(record, wall_and_timescale_come_back_whole)
{
	static const struct wall_record wall = {"a", 7, true, true, 1, 1790000000000000001, 30};
	static const struct timescale_record timescale = {"a", 7, true,     1,      2, "b",
							  3,   4, 1L << 60, -0.125, 5, 6};
	json_t *wall_json = through_text(wall_record_to_json(&wall));
	json_t *timescale_json = through_text(timescale_record_to_json(&timescale));
	struct wall_record got_wall;
	struct timescale_record got_timescale;
	struct error err;

	cr_assert_eq(wall_record_from_json(wall_json, &got_wall, &err), 0);
	cr_assert_arr_eq(&got_wall, &wall, sizeof(wall));
	cr_assert_eq(timescale_record_from_json(timescale_json, &got_timescale, &err), 0);
	cr_assert_arr_eq(&got_timescale, &timescale, sizeof(timescale));
	json_decref(wall_json);
	json_decref(timescale_json);
}

Test(record, another_tools_clock_record_needs_little)
{
	struct clock_record got;
	struct error err;

	cr_assert_eq(read_clock("\"t_ns\":5,\"offset_ns\":2.6,\"more\":[]", &got, &err), 0);
	cr_assert(got.has_offset && got.unbounded && isnan(got.offset.drift_lo_ppb));
	cr_assert_eq(got.offset.ns, 3);
	cr_assert_eq(got.boot_id, 0);
}

Test(record, a_wrong_field_is_named)
{
	const char *const cases[][2] = {
		{"\"offset_ns\":1", "\"t_ns\" is missing"},
		{"\"t_ns\":1.79e18", "was rounded"},
		{"\"t_ns\":\"5\"", "must be a number"},
		{"\"t_ns\":9223372036854775807", "smaller than 2^62"},
		{"\"t_ns\":5,\"boot_id\":\"xyz\"", "16 hex digits"},
		{"\"t_ns\":5,\"offset_ns\":9,\"offset_lo_ns\":1,\"offset_hi_ns\":2", "must lie"},
		{"\"t_ns\":5,\"offset_ns\":9,\"offset_lo_ns\":1", "offset_hi_ns"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct clock_record got;
		struct error err;

		cr_assert_eq(read_clock(cases[i][0], &got, &err), -EINVAL, "%s", cases[i][0]);
		cr_assert_not_null(strstr(err.text, cases[i][1]), "%s", err.text);
	}
}
