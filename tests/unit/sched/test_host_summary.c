/* SPDX-License-Identifier: BSD-3-Clause */
#include "model_host.h"
#include "sched/alloc/host_summary.h"

Test(host_summary, a_host_is_healthy_or_down_only_if_all_its_ports_are)
{
	static const enum port_state cases[][3] = {
		{PORT_HEALTHY, PORT_HEALTHY, PORT_HEALTHY},
		{PORT_HEALTHY, PORT_UNKNOWN, PORT_UNKNOWN},
		{PORT_DOWN, PORT_HEALTHY, PORT_DEGRADED},
		{PORT_UNKNOWN, PORT_DEGRADED, PORT_DEGRADED},
		{PORT_DOWN, PORT_DOWN, PORT_DOWN},
	};
	static struct topology empty;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct port_summary ports[] = {{.health = cases[i][0]}, {.health = cases[i][1]}};
		struct host_summary host = {.ports = ports, .port_count = 2};

		host_summary_complete(&host, &(struct allocator){.topology = &empty});
		cr_assert_eq(host.health, cases[i][2], "case %zu", i);
	}
}

Test(host_summary, hosts_rank_by_health_action_room_load_and_position)
{
	static struct port_summary port = {.health_age_ms = 5, .load_age_ms = -1};
	static const struct host_summary hosts[] = {
		{PORT_DOWN, ACTION_NONE, 0, 8, 64},
		{PORT_UNKNOWN, ACTION_NONE, 0, 8, 64},
		{PORT_HEALTHY, ACTION_FALLBACK_CPU, 0, 8, 64},
		{PORT_HEALTHY, ACTION_NONE, 0, 8, -1},
		{PORT_HEALTHY, ACTION_NONE, 0.5, 8, 64},
		{PORT_HEALTHY, ACTION_NONE, 0.01, 8, 64, &port, 1},
		{PORT_HEALTHY, ACTION_NONE, 0, 8, 64},
	};
	json_t *replies = json_pack("{so}", "x", reply_error("unreachable", "no answer")), *fleet,
	       *host = NULL;
	char order[ARRAY_SIZE(hosts) + 2] = "";
	size_t i;

	for (i = 0; i < ARRAY_SIZE(hosts); i++)
		json_object_set_new(
			replies, (char[]){'a' + i, '\0'},
			OBJECT({"host", fields_to_json(host_summary_fields, &hosts[i])}));
	fleet = rank_hosts(replies, 100);
	json_array_foreach(json_object_get(fleet, "hosts"), i, host)
		order[i] = text_of(host, "node")[0];
	cr_assert_str_eq(order, "fgedcbax");
	cr_assert_str_eq(text_of(host, "reason"), "no answer");

	host = json_array_get(json_object_get(fleet, "hosts"), 0);

	const json_t *aged = json_array_get(json_object_get(host, "ports"), 0);

	cr_assert_eq(number_of(aged, "health_age_ms"), 105);
	cr_assert(json_is_null(json_object_get(aged, "load_age_ms")) &&
		  json_is_null(json_object_get(aged, "utilization")));
	json_decref(fleet);
	json_decref(replies);
}
