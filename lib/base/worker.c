/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/worker.h"

#include <glib.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/thread.h"

struct job {
	struct task task;
	STAILQ_ENTRY(job) entry;
};

STAILQ_HEAD(jobs, job);

struct worker {
	struct worker_settings settings;
	int finished_fd;
	pthread_t thread; /* unless each task has its own */

	pthread_mutex_t lock; /* for the rest; the owner reads the last two without it */
	pthread_cond_t submitted;
	struct jobs waiting, finished;
	unsigned int pending;
	bool stopping;
};

static struct job *
pop(struct jobs *jobs)
{
	struct job *job = STAILQ_FIRST(jobs);

	if (job != NULL)
		STAILQ_REMOVE_HEAD(jobs, entry);
	return job;
}

/* Call it with the lock held. It drops the lock while the task runs. */
static void
run_job(struct worker *worker, struct job *job)
{
	pthread_mutex_unlock(&worker->lock);
	job->task.work(job->task.context);
	pthread_mutex_lock(&worker->lock);
	STAILQ_INSERT_TAIL(&worker->finished, job, entry);
	eventfd_write(worker->finished_fd, 1);
}

static void *
run_in_order(void *context)
{
	struct worker *worker = context;
	struct job *job;

	pthread_mutex_lock(&worker->lock);
	while ((job = pop(&worker->waiting)) != NULL || !worker->stopping) {
		if (job != NULL)
			run_job(worker, job);
		else
			pthread_cond_wait(&worker->submitted, &worker->lock);
	}
	pthread_mutex_unlock(&worker->lock);
	return NULL;
}

/* Once the worker is stopping, the last thread to leave frees it. */
static void
unlock_and_leave(struct worker *worker)
{
	struct job *job;
	bool is_last;

	while (worker->stopping && (job = pop(&worker->finished)) != NULL) {
		worker->pending--;
		worker->settings.discard(job->task.context);
		g_free(job);
	}
	is_last = worker->stopping && worker->pending == 0;
	pthread_mutex_unlock(&worker->lock);
	if (is_last) {
		close(worker->finished_fd);
		g_free(worker);
	}
}

static void *
run_one(void *context)
{
	struct worker *worker = context;

	pthread_mutex_lock(&worker->lock);
	run_job(worker, pop(&worker->waiting));
	unlock_and_leave(worker);
	return NULL;
}

int
worker_start(const struct worker_settings *settings, struct worker **started, struct error *err)
{
	int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), rc = 0;
	struct worker *worker;

	if (fd < 0)
		return error_errno(err, errno, "cannot start the thread %s", settings->name);
	worker = g_new(struct worker, 1);
	*worker = (struct worker){*settings, fd, .lock = PTHREAD_MUTEX_INITIALIZER,
				  .submitted = PTHREAD_COND_INITIALIZER};
	STAILQ_INIT(&worker->waiting);
	STAILQ_INIT(&worker->finished);
	if (settings->discard == NULL)
		rc = thread_start(&worker->thread, settings->name, run_in_order, worker, err);
	if (rc < 0) {
		close(fd);
		g_free(worker);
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
	pthread_mutex_lock(&worker->lock);
	worker->stopping = true;
	if (worker->settings.discard == NULL) {
		pthread_cond_signal(&worker->submitted);
		pthread_mutex_unlock(&worker->lock);
		pthread_join(worker->thread, NULL);
		worker_collect(worker);
		pthread_mutex_lock(&worker->lock);
	}
	unlock_and_leave(worker);
}

bool
worker_submit(struct worker *worker, const struct task *task)
{
	bool taken = !worker->stopping && worker->pending < worker->settings.tasks_max;
	pthread_t thread;
	struct error err;

	pthread_mutex_lock(&worker->lock);
	if (taken && worker->settings.discard != NULL) {
		taken = thread_start(&thread, worker->settings.name, run_one, worker, &err) == 0;
		if (taken)
			pthread_detach(thread);
	}
	if (taken) {
		struct job *job = g_memdup2(&(struct job){*task}, sizeof(*job));

		STAILQ_INSERT_TAIL(&worker->waiting, job, entry);
		worker->pending++;
	}
	pthread_mutex_unlock(&worker->lock);
	pthread_cond_signal(&worker->submitted);
	return taken;
}

int
worker_fd(const struct worker *worker)
{
	return worker->finished_fd;
}

void
worker_collect(struct worker *worker)
{
	eventfd_t ignored;

	eventfd_read(worker->finished_fd, &ignored);
	for (;;) {
		pthread_mutex_lock(&worker->lock);

		g_autofree struct job *job = pop(&worker->finished);

		worker->pending -= job != NULL;
		pthread_mutex_unlock(&worker->lock);
		if (job == NULL)
			return;
		if (job->task.done != NULL)
			job->task.done(job->task.context);
	}
}

unsigned int
worker_pending(const struct worker *worker)
{
	return worker->pending;
}
