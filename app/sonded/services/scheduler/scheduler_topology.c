/* SPDX-License-Identifier: BSD-3-Clause */
/* Loads the topology again when NICs have come, since only hwloc knows a new card's place. */
#include <stdlib.h>

#include "base/log.h"
#include "sonded/control/loop_worker.h"
#include "sonded/services/scheduler/scheduler_state.h"

struct topology_reload {
	struct scheduler *scheduler;
	struct loop_worker loader;
	bool busy, again;
	struct topology *loaded;
	int rc;
	struct error err;
};

static void
load(void *context)
{
	struct topology_reload *reload = context;
	const struct config *config = &reload->scheduler->setup->config;

	reload->rc =
		topology_load(&config->scheduler.allocator.topology, &reload->loaded, &reload->err);
}

static void
on_loaded(void *context)
{
	struct topology_reload *reload = context;
	struct scheduler *scheduler = reload->scheduler;
	struct allocator *allocator = &scheduler->allocator;

	reload->busy = false;
	if (reload->rc < 0) {
		log_warning("%s; allocations go by the NICs as they were", reload->err.text);
	} else {
		topology_destroy(scheduler->topology);
		allocator->topology = scheduler->topology = reload->loaded;
		allocator_note_topology(allocator);
		nic_list_free(&scheduler->followed_nics);
	}
	if (reload->again)
		scheduler_topology_reload(scheduler);
}

void
scheduler_topology_reload(struct scheduler *scheduler)
{
	struct topology_reload *reload = scheduler->reload ?: calloc(1, sizeof(*reload));
	struct error err;

	if (reload == NULL)
		return;
	if (scheduler->reload == NULL)
		reload->scheduler = scheduler;
	scheduler->reload = reload;
	reload->again = reload->busy;
	if (reload->loader.worker == NULL &&
	    loop_worker_start(&reload->loader, scheduler->setup->loop, "sonde-topology", NULL,
			      &err) < 0)
		log_warning("%s; allocations go by the NICs as they were", err.text);
	else if (!reload->busy)
		reload->busy = worker_submit(reload->loader.worker,
					     &(struct task){load, on_loaded, reload});
}

void
scheduler_topology_stop(struct scheduler *scheduler)
{
	if (scheduler->reload == NULL)
		return;
	scheduler->reload->again = false;
	loop_worker_stop(&scheduler->reload->loader);
	free(scheduler->reload);
}
