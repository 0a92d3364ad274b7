/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/lease/lease_store.h"

#include "base/log.h"
#include "base/worker.h"

#define RETRY_NS NS_PER_S

struct lease_store {
	struct worker *writer;
	uint64_t boot_id;
	struct lease_changes queued;
	uint64_t serial;
	struct store_progress progress;
	int64_t retry_ns;

	/* The writer's, while it has a task: */
	struct lease_file file;
	struct lease_changes batch;
	uint64_t batch_serial;
	int rc;
	struct error err;
};

static void
take_batch(struct lease_store *store)
{
	store->batch = store->queued;
	store->batch_serial = store->serial;
	store->queued = lease_changes_create();
}

/* Nothing waits for a sync: a written change survives the daemon, and no job survives its host. */
static void
write_batch(void *context)
{
	struct lease_store *store = context;

	store->rc = lease_file_write(&store->file, &store->batch, &store->err);
	lease_changes_free(&store->batch);
}

static void
finish_batch(void *context)
{
	struct lease_store *store = context;

	if (store->rc == 0)
		store->progress.written = store->batch_serial;
	else if (store->progress.written == store->progress.tried)
		log_warning("%s; until that is mended, no allocation is granted", store->err.text);
	store->progress.tried = store->batch_serial;
}

int
lease_store_open(const char *folder, struct leases *leases, struct store_time time,
		 struct lease_store **opened, struct error *err)
{
	struct lease_store *store = g_new(struct lease_store, 1);
	int rc;

	*store = (struct lease_store){.boot_id = time.boot_id, .queued = lease_changes_create()};
	rc = lease_file_open(&store->file, folder, leases, time, err);
	if (rc == 0)
		rc = worker_start(&(struct worker_settings){"sonde-leases", 1}, &store->writer,
				  err);
	if (rc < 0)
		lease_store_close(store);
	else
		*opened = store;
	return rc;
}

void
lease_store_close(struct lease_store *store)
{
	if (store == NULL)
		return;
	worker_stop(store->writer);
	if (store->progress.written < store->serial) {
		take_batch(store);
		write_batch(store);
		finish_batch(store);
	}
	lease_file_close(&store->file);
	lease_changes_free(&store->queued);
	g_free(store);
}

uint64_t
lease_store_put(struct lease_store *store, const struct lease *lease, enum lease_event event)
{
	lease_changes_add(&store->queued, lease, event, store->boot_id);
	return ++store->serial;
}

int64_t
lease_store_flush(struct lease_store *store, int64_t now_ns)
{
	if (worker_pending(store->writer) > 0 || store->progress.written == store->serial)
		return TIME_NEVER;
	if (store->progress.tried == store->serial && now_ns < store->retry_ns)
		return store->retry_ns;
	store->retry_ns = now_ns + RETRY_NS;
	take_batch(store);
	worker_submit(store->writer, &(struct task){write_batch, finish_batch, store});
	return TIME_NEVER;
}

int
lease_store_fd(const struct lease_store *store)
{
	return worker_fd(store->writer);
}

struct store_progress
lease_store_progress(struct lease_store *store)
{
	worker_collect(store->writer);
	return store->progress;
}
