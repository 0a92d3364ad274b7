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
