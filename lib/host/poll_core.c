/* SPDX-License-Identifier: BSD-3-Clause */
#include "host/poll_core.h"

#include <hwloc/glibc-sched.h>

#include "host/port_choice.h"
#include "host/sysfs.h"

/* Each wish outweighs all that follow it. */
static size_t
merit(hwloc_topology_t topology, hwloc_obj_t thread, const struct poll_core_wishes *wishes)
{
	hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, thread);
	size_t near = 0, score = !hwloc_bitmap_isset(wishes->taken, thread->os_index);

	for (size_t i = 0; i < wishes->nic_count; i++)
		near += wishes->numa_nodes[i] >= 0 &&
			hwloc_bitmap_isset(thread->nodeset, wishes->numa_nodes[i]);
	/* The kernel's housekeeping gathers on CPU 0, which shares a core with its siblings. */
	score = score * 2 + !hwloc_bitmap_isset((core ?: thread)->complete_cpuset, 0);
	score = score * (wishes->nic_count + 1) + near;
	return score * 2 + hwloc_bitmap_isset(wishes->isolated, thread->os_index);
}

int
poll_core_best(hwloc_topology_t topology, const struct poll_core_wishes *wishes)
{
	size_t best_merit = 0;
	int best = -1;

	for (int cpu = hwloc_bitmap_first(wishes->allowed); cpu >= 0;
	     cpu = hwloc_bitmap_next(wishes->allowed, cpu)) {
		hwloc_obj_t thread = hwloc_get_pu_obj_by_os_index(topology, cpu);

		if (thread != NULL && merit(topology, thread, wishes) >= best_merit) {
			best_merit = merit(topology, thread, wishes);
			best = cpu;
		}
	}
	return best;
}

int
poll_core_choose(const char *root, const struct nic_list *nics, const struct port_spec *specs,
		 size_t count, const cpu_set_t *taken, struct error *err)
{
	struct sysfs_path cpus = sysfs_path(root, "/sys/devices/system/cpu");
	int numa_nodes[PORTS_MAX], best = -1;
	hwloc_topology_t topology;

	if (hwloc_topology_init(&topology) < 0)
		return error_no_memory(err);

	hwloc_bitmap_t allowed = hwloc_bitmap_alloc(), isolated = hwloc_bitmap_alloc();
	hwloc_bitmap_t in_use = hwloc_bitmap_alloc();
	struct poll_core_wishes wishes = {allowed, isolated, in_use, numa_nodes,
					  MIN(count, PORTS_MAX)};

	for (size_t i = 0; i < wishes.nic_count; i++) {
		const struct nic *nic = port_spec_nic(nics, &specs[i]);

		numa_nodes[i] = nic != NULL ? nic->numa_node : -1;
	}
	/* Otherwise discovery visits every CPU, including those that jobs are running on. */
	hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
	if (allowed != NULL && isolated != NULL && in_use != NULL &&
	    hwloc_topology_load(topology) == 0 &&
	    hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_THREAD) == 0) {
		hwloc_bitmap_list_sscanf(isolated, sysfs_line(cpus.text, "isolated").text);
		if (taken != NULL)
			hwloc_cpuset_from_glibc_sched_affinity(topology, in_use, taken,
							       sizeof(*taken));
		best = poll_core_best(topology, &wishes);
	}
	hwloc_bitmap_free(in_use);
	hwloc_bitmap_free(isolated);
	hwloc_bitmap_free(allowed);
	hwloc_topology_destroy(topology);
	if (best < 0)
		return error_set(err, ENODEV,
				 "hwloc found no CPU to poll on; name one with --cores");
	return best;
}
