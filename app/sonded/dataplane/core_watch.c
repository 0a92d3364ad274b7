/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/dataplane/core_watch.h"

json_t *
core_describe_pace(const struct daemon_core *core, int64_t now_ns)
{
	return core_meter_describe(&core->meter, core->settings.cpu,
				   poller_is_stalled(core->poller, now_ns));
}

void
cores_review(struct dataplane *plane, struct health_monitor *monitor, int64_t now_ns)
{
	for (unsigned int i = 0; i < plane->core_count; i++) {
		struct daemon_core *core = &plane->cores[i];
		const struct watched_core watched = {core->settings.cpu, &core->meter,
						     poller_stalled_ns(core->poller, now_ns),
						     poller_is_stalled(core->poller, now_ns)};

		poller_set_grid(core->poller, node_best_time_ns(plane->node, now_ns) - now_ns);
		health_monitor_set_core(monitor, i, &watched);
	}
}
