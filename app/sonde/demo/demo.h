/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/util.h"

/* The two demonstrations. Each knows a truth that its daemons do not, and fails if they miss it. */

enum demo_transport {
	DEMO_DPDK,
	DEMO_UDP,
};

struct demo_settings {
	int64_t nodes;
	int transport; /* enum demo_transport */
	int64_t cadence_ns, window_ns, duration_ns;
	const char *dir;
	bool fabric, json;
};

/* Daemons with falsified clocks, and each estimate beside the truth. */
enum exit_status demo_clocks(const struct demo_settings *settings);

/* Daemons on a routed fabric, which map it, name a broken link and keep a job away from that. */
enum exit_status demo_fabric(const struct demo_settings *settings);
