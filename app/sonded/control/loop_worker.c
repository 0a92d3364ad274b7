/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/control/loop_worker.h"

#define TASKS_MAX 64

static int
on_finished(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *worker)
{
	worker_collect(worker);
	return 0;
}

int
loop_worker_start(struct loop_worker *worker, sd_event *loop, const char *name,
		  void (*discard)(void *context), struct error *err)
{
	int rc = worker_start(&(struct worker_settings){name, TASKS_MAX, discard}, &worker->worker,
			      err);

	if (rc < 0)
		return rc;
	rc = sd_event_add_io(loop, &worker->source, worker_fd(worker->worker), EPOLLIN, on_finished,
			     worker->worker);
	if (rc >= 0)
		return 0;
	loop_worker_stop(worker);
	return error_errno(err, -rc, "cannot start the thread %s", name);
}

void
loop_worker_stop(struct loop_worker *worker)
{
	sd_event_source_disable_unref(worker->source);
	worker_stop(worker->worker);
	*worker = (struct loop_worker){0};
}
