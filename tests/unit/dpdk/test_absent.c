/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "rig.h"

Test(absent, a_dpdk_port_is_refused_for_good_and_a_udp_port_opens, .fini = port_library_close)
{
	struct port_settings memif = rig_settings("dpdk:net_memif0,role=server");

	port_library_plan(&memif.spec);
	rig_expect_refusal(memif, EINVAL, "built without DPDK");
	port_close(rig_open(rig_settings("udp:lo")));
}
