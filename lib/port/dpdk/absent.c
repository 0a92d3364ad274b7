/* SPDX-License-Identifier: BSD-3-Clause */
/* What is left of the `dpdk` transport in a build without DPDK. */

#include "port/dpdk/eal.h"
#include "port/dpdk/telemetry.h"
#include "port/port_driver.h"

static int
refuse(struct port *port UNUSED, struct error *err)
{
	return error_set(err, EINVAL,
			 "this Sonde was built without DPDK: use a udp or verbs port, or build it "
			 "with DPDK 22.11 or later and -Ddpdk=enabled");
}

static void
close_nothing(struct port *port UNUSED)
{
}

const struct port_ops dpdk_port_ops = {sizeof(struct port), refuse, close_nothing};

void
dpdk_library_plan(const struct port_spec *spec UNUSED)
{
}

void
dpdk_library_close(void)
{
}

bool
dpdk_device_is_physical(const char *device UNUSED)
{
	return false;
}

bool
dpdk_telemetry_is_on(void)
{
	return false;
}

void
dpdk_telemetry_publish(const json_t *counters UNUSED)
{
}
