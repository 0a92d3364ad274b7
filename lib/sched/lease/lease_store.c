/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/lease/lease_store.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/log.h"
#include "base/thread.h"
#include "sched/lease/lease_file.h"

#define RETRY_NS NS_PER_S

struct lease_store {
	struct lease_file file; /* the writer's */
	pthread_t writer;
	int wakeup_fd;

	pthread_mutex_t lock; /* never held across I/O; guards the rest */
	pthread_cond_t has_work;
	json_t *queued; /* the latest line of each id */
	json_t *unseen; /* the ids of which the writer has had no line yet */
	uint64_t serial;
	struct store_progress progress;
	bool closing;
};

static void
write_queued(struct lease_store *store)
{
	bool was_failing = store->progress.written < store->progress.tried;
	json_t *lines = store->queued;
	uint64_t serial = store->serial;
	struct error err;
	int rc;

	store->queued = json_object();
	json_object_clear(store->unseen);
	pthread_mutex_unlock(&store->lock);
	rc = lease_file_write(&store->file, lines, &err);
	json_decref(lines);
	if (rc < 0 && !was_failing)
		log_warning("%s; until that is mended, no allocation is granted", err.text);
	pthread_mutex_lock(&store->lock);
	store->progress.tried = serial;
	if (rc == 0)
		store->progress.written = serial;
	pthread_mutex_unlock(&store->lock);
	eventfd_write(store->wakeup_fd, 1);
	pthread_mutex_lock(&store->lock);
}

/* Nothing waits for a sync: a written change survives the daemon, and no job survives its host. */
static void *
run_writer(void *context)
{
	struct lease_store *store = context;

	pthread_mutex_lock(&store->lock);
	for (bool last = false; !last;) {
		struct timespec retry = ns_timespec(clock_ns(CLOCK_MONOTONIC) + RETRY_NS);
		bool is_idle = store->progress.tried == store->serial && !store->closing;

		if (is_idle && store->progress.written == store->serial)
			pthread_cond_wait(&store->has_work, &store->lock);
		else if (is_idle)
			pthread_cond_clockwait(&store->has_work, &store->lock, CLOCK_MONOTONIC,
					       &retry);
		last = store->closing;
		if (store->progress.written < store->serial)
			write_queued(store);
	}
	pthread_mutex_unlock(&store->lock);
	return NULL;
}

static void
store_free(struct lease_store *store)
{
	if (store->wakeup_fd >= 0)
		close(store->wakeup_fd);
	lease_file_close(&store->file);
	json_decref(store->queued);
	json_decref(store->unseen);
	free(store);
}

static int
start_writer(struct lease_store *store, struct error *err)
{
	store->queued = json_object();
	store->unseen = json_object();
	store->wakeup_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	if (store->wakeup_fd < 0)
		return error_errno(err, errno, "cannot start the writer of %s", store->file.path);
	return thread_start(&store->writer, "sonde-leases", run_writer, store, err);
}

int
lease_store_open(const char *folder, struct leases *leases, struct store_time time,
		 struct lease_store **opened, struct error *err)
{
	struct lease_store *store = malloc(sizeof(*store));
	int rc;

	if (store == NULL)
		return error_no_memory(err);
	*store = (struct lease_store){.wakeup_fd = -1,
				      .lock = PTHREAD_MUTEX_INITIALIZER,
				      .has_work = PTHREAD_COND_INITIALIZER};
	rc = lease_file_open(&store->file, folder, leases, time, err);
	if (rc == 0)
		rc = start_writer(store, err);
	if (rc < 0)
		store_free(store);
	else
		*opened = store;
	return rc;
}

void
lease_store_close(struct lease_store *store)
{
	if (store == NULL)
		return;
	pthread_mutex_lock(&store->lock);
	store->closing = true;
	pthread_mutex_unlock(&store->lock);
	pthread_cond_signal(&store->has_work);
	pthread_join(store->writer, NULL);
	store_free(store);
}

uint64_t
lease_store_put(struct lease_store *store, const struct lease *lease, enum lease_event event,
		struct store_time time)
{
	json_t *line = lease_file_line(lease, event, time);
	uint64_t serial;

	pthread_mutex_lock(&store->lock);
	json_object_set_new(store->queued, lease->id, line);
	if (event == LEASE_GRANTED)
		json_object_set_new(store->unseen, lease->id, json_true());
	/*
	 * One that came and went needs no line, so even a stalled disk cannot make the queue long.
	 */
	if (event >= LEASE_RELEASED && json_object_del(store->unseen, lease->id) == 0)
		json_object_del(store->queued, lease->id);
	serial = ++store->serial;
	pthread_mutex_unlock(&store->lock);
	pthread_cond_signal(&store->has_work);
	return serial;
}

int
lease_store_fd(const struct lease_store *store)
{
	return store->wakeup_fd;
}

struct store_progress
lease_store_progress(struct lease_store *store)
{
	struct store_progress progress;
	eventfd_t count;

	eventfd_read(store->wakeup_fd, &count);
	pthread_mutex_lock(&store->lock);
	progress = store->progress;
	pthread_mutex_unlock(&store->lock);
	return progress;
}
