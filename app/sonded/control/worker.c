/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/control/worker.h"

#include <semaphore.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/ring.h"
#include "base/worker_thread.h"

#define TASKS_MAX 64

struct worker {
	pthread_t thread;
	struct ring *waiting, *finished;
	unsigned int unfinished;
	sem_t submitted;
	int finished_fd;
	sd_event_source *source;
};

static void *
run(void *context)
{
	struct worker *worker = context;
	struct task task;

	/* A post without a task ends the thread. */
	while (TEMP_FAILURE_RETRY(sem_wait(&worker->submitted)) == 0 &&
	       ring_pop(worker->waiting, &task)) {
		task.work(task.context);
		ring_push(worker->finished, &task);
		eventfd_write(worker->finished_fd, 1);
	}
	return NULL;
}

static int
on_finished(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, void *context)
{
	struct worker *worker = context;
	eventfd_t ignored;
	struct task task;

	eventfd_read(fd, &ignored);
	while (ring_pop(worker->finished, &task)) {
		worker->unfinished--;
		task.done(task.context);
	}
	return 0;
}

static void
release(struct worker *worker)
{
	sd_event_source_disable_unref(worker->source);
	close(worker->finished_fd);
	sem_destroy(&worker->submitted);
	ring_destroy(worker->waiting);
	ring_destroy(worker->finished);
	free(worker);
}

int
worker_start(sd_event *loop, const char *name, struct worker **started, struct error *err)
{
	struct worker *worker = calloc(1, sizeof(*worker));
	int rc = -ENOMEM;

	if (worker == NULL)
		return error_no_memory(err);
	worker->waiting = ring_create(TASKS_MAX, sizeof(struct task));
	worker->finished = ring_create(TASKS_MAX, sizeof(struct task));
	worker->finished_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	sem_init(&worker->submitted, 0, 0);
	if (worker->waiting != NULL && worker->finished != NULL)
		rc = sd_event_add_io(loop, &worker->source, worker->finished_fd, EPOLLIN,
				     on_finished, worker);
	if (rc < 0)
		error_errno(err, -rc, "cannot start the thread %s", name);
	else
		rc = worker_thread_start(&worker->thread, name, run, worker, err);
	if (rc < 0) {
		release(worker);
		return rc;
	}
	*started = worker;
	return 0;
}

void
worker_stop(struct worker *worker)
{
	if (worker == NULL)
		return;
	sem_post(&worker->submitted);
	pthread_join(worker->thread, NULL);
	on_finished(NULL, worker->finished_fd, 0, worker);
	release(worker);
}

bool
worker_submit(struct worker *worker, const struct task *task)
{
	if (worker->unfinished == TASKS_MAX)
		return false;
	worker->unfinished++;
	ring_push(worker->waiting, task);
	sem_post(&worker->submitted);
	return true;
}
