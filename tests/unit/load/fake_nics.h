/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sched/throttle/load_sampler.h"
#include "sched/throttle/throttle.h"

/*
 * A host of 400 Gb/s NICs, with a real sampler and throttle at their default settings. Each read
 * of a counter takes as long as the driver's firmware commands and uncached register reads would.
 * Link with the flags in meson.build.
 */

enum fake_model {
	FAKE_CONNECTX,
	FAKE_CONNECTX_VF,
	FAKE_CONNECTX_SWITCHDEV,
	FAKE_E810,
	FAKE_EFA,
};

/* What every NIC sends, as shares of its speed. */
struct fake_load {
	double rdma, kernel, other_functions;
};

struct fake_costs {
	int64_t elapsed_ns, reading_ns, rtnl_ns;
	int64_t commands, register_reads, wakeups;
};

struct fake_host_settings {
	const char *root; /* an empty folder */
	enum fake_model model;
	size_t nic_count;
	int64_t command_ns;
	bool simulates_time;  /* the sampler then runs only within fake_host_run(), and at once */
	const char *sampling; /* as for --load-sampling; NULL: the default */
};

struct fake_host {
	struct load_sampler *sampler;
	struct throttle *throttle;
};

/* Once in a process. */
struct fake_host fake_host_start(const struct fake_host_settings *settings);
void fake_host_set_load(struct fake_load load);

/* Feeds the throttle for this long, and returns what the sampler cost meanwhile. */
struct fake_costs fake_host_run(int64_t span_ns);
