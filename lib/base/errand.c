/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/errand.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/worker_thread.h"

struct errands {
	pthread_mutex_t lock;
	int fd;
	unsigned int count;
	bool closed;
	STAILQ_HEAD(, errand) ended;
};

struct errands *
errands_open(void)
{
	struct errands *errands = malloc(sizeof(*errands));

	if (errands == NULL)
		return NULL;
	*errands = (struct errands){.lock = PTHREAD_MUTEX_INITIALIZER,
				    .fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
	STAILQ_INIT(&errands->ended);
	if (errands->fd >= 0)
		return errands;
	free(errands);
	return NULL;
}

/* Once the set is closed, the last thread to leave frees it. */
static void
tidy_and_unlock(struct errands *errands)
{
	struct errand *errand;
	bool last;

	while (errands->closed && (errand = STAILQ_FIRST(&errands->ended)) != NULL) {
		STAILQ_REMOVE_HEAD(&errands->ended, entry);
		errands->count--;
		errand->discard(errand);
	}
	last = errands->closed && errands->count == 0;
	pthread_mutex_unlock(&errands->lock);
	if (last) {
		close(errands->fd);
		free(errands);
	}
}

void
errands_close(struct errands *errands)
{
	if (errands == NULL)
		return;
	pthread_mutex_lock(&errands->lock);
	errands->closed = true;
	tidy_and_unlock(errands);
}

int
errands_fd(const struct errands *errands)
{
	return errands->fd;
}

static void *
run(void *context)
{
	struct errand *errand = context;
	struct errands *errands = errand->errands;

	errand->run(errand);
	pthread_mutex_lock(&errands->lock);
	STAILQ_INSERT_TAIL(&errands->ended, errand, entry);
	eventfd_write(errands->fd, 1);
	tidy_and_unlock(errands);
	return NULL;
}

int
errands_start(struct errands *errands, const char *name, struct errand *errand, struct error *err)
{
	pthread_t thread;
	int rc;

	errand->errands = errands;
	rc = worker_thread_start(&thread, name, run, errand, err);
	if (rc < 0)
		return rc;
	pthread_detach(thread);
	errands->count++;
	return 0;
}

struct errand *
errands_collect(struct errands *errands)
{
	struct errand *errand;
	eventfd_t ignored;

	pthread_mutex_lock(&errands->lock);
	errand = STAILQ_FIRST(&errands->ended);
	if (errand != NULL) {
		STAILQ_REMOVE_HEAD(&errands->ended, entry);
		errands->count--;
		if (STAILQ_EMPTY(&errands->ended))
			eventfd_read(errands->fd, &ignored);
	}
	pthread_mutex_unlock(&errands->lock);
	return errand;
}

unsigned int
errands_count(const struct errands *errands)
{
	return errands->count;
}
