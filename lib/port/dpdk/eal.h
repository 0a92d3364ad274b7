/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/port_types.h"

/* DPDK's environment, which a process has one of, and the devices plugged into it. */

/* Whether an EAL device string names hardware on a bus, as against a virtual device. */
bool dpdk_device_is_physical(const char *device);

/* Starts EAL unless it runs. It probes nothing, and its threads get the caller's affinity. */
int dpdk_eal_start(const struct port_settings *settings, struct error *err);

bool dpdk_eal_has_hugepages(void);

/* Probes one device and returns the id of its first Ethernet port. */
int dpdk_eal_plug(const char *device, struct error *err);

/* Closes every port of that device, which can then be plugged again. */
void dpdk_eal_unplug(uint16_t id);

struct dpdk_complaint {
	char text[400];
};

/* The errors that DPDK has logged on this thread since the last call, or else strerror(code). */
struct dpdk_complaint dpdk_complaint(int code);
