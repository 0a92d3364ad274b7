/* SPDX-License-Identifier: BSD-3-Clause */
/* DPDK may have net_af_xdp all the same, and unguarded it would take the host's traffic. */

#include "port/dpdk/device.h"

static int
refuse(UNUSED struct dpdk_device *device, UNUSED const struct rte_kvargs *given, struct error *err)
{
	return error_set(err, EINVAL,
			 "this Sonde was built without libxdp: use net_af_packet, or build it with "
			 "-Dxdp=enabled");
}

const struct dpdk_driver dpdk_af_xdp = {.prefix = "net_af_xdp", .prepare = refuse};
