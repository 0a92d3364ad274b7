/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <hwloc.h>
#include <sched.h>

#include "host/nic.h"
#include "host/port_spec.h"

/*
 * Returns the CPU on which to poll these ports. It is always inside the calling thread's affinity
 * mask. In order of weight it is: not in `taken` (which may be NULL), not on the core of CPU 0,
 * near most of the ports' NICs, isolated, and highly numbered.
 */
int poll_core_choose(const char *root, const struct nic_list *nics, const struct port_spec *specs,
		     size_t count, const cpu_set_t *taken, struct error *err);

/* The same choice on any machine. */
struct poll_core_wishes {
	hwloc_const_cpuset_t allowed, isolated, taken;
	const int *numa_nodes; /* one for each NIC; -1 if unknown */
	size_t nic_count;
};

/* -1 if no CPU is allowed. */
int poll_core_best(hwloc_topology_t topology, const struct poll_core_wishes *wishes);
