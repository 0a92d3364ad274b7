/* SPDX-License-Identifier: BSD-3-Clause */
/* Loads the topology again when NICs have come, since only hwloc knows a new card's place. */
#include <stdlib.h>

#include "base/log.h"
#include "sonded/control/worker.h"
#include "sonded/services/scheduler.h"

struct topology_reload {
	struct scheduler *scheduler;
	struct worker *worker;
	bool busy, again;
	struct topology *loaded;
	int rc;
	struct error err;
};

static void
load(void *context)
{
	struct topology_reload *reload = context;
	const struct config *config = &reload->scheduler->daemon->config;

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
	if (reload->worker == NULL &&
	    worker_start(scheduler->daemon->loop, "sonde-topology", &reload->worker, &err) < 0)
		log_warning("%s; allocations go by the NICs as they were", err.text);
	else if (!reload->busy)
		reload->busy =
			worker_submit(reload->worker, &(struct task){load, on_loaded, reload});
}

void
scheduler_topology_stop(struct scheduler *scheduler)
{
	if (scheduler->reload == NULL)
		return;
	scheduler->reload->again = false;
	worker_stop(scheduler->reload->worker);
	free(scheduler->reload);
}
