/* SPDX-License-Identifier: BSD-3-Clause */
#include "load_sampler.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "ring.h"
#include "worker_thread.h"

#define ROUNDS_QUEUED 64
/* Half the lowest threshold that can be set. */
#define QUIET_UTILIZATION 0.005
/* Longer than the slowest smoothing, and than a slow counter's silence. */
#define SETTLED_NS (3 * NS_PER_S)

struct load_sampler {
	size_t count;
	struct resource_reader *readers[RESOURCES_MAX];
	struct load_sample last[RESOURCES_MAX];
	struct ring *samples;
	int wakeup_fd;
	pthread_t thread;
	bool is_running;
	atomic_bool stopping;
};

/* Whether the step between two samples could bear on the advice. */
static bool
is_news(const struct load_sample *before, const struct load_sample *after)
{
	double quiet_bytes =
		QUIET_UTILIZATION * after->gbps / 8 * (double)(after->t_ns - before->t_ns);

	if (after->counts.known != before->counts.known || after->gbps != before->gbps)
		return true;
	for (int counter = 0; counter < NIC_COUNTERS; counter++) {
		uint64_t step = after->counts.values[counter] - before->counts.values[counter];
		bool is_load = NIC_COUNTER_BIT(counter) & NIC_LOAD_COUNTERS;

		if (nic_sample_has(&after->counts, counter) &&
		    (is_load ? after->gbps > 0 && (double)step > quiet_bytes : step > 0))
			return true;
	}
	return false;
}

static void *
run(void *context)
{
	struct load_sampler *sampler = context;
	int64_t news_ns = clock_ns(CLOCK_MONOTONIC);

	while (!sampler->stopping) {
		for (size_t i = 0; i < sampler->count; i++) {
			struct load_sample sample;

			resource_reader_read(sampler->readers[i], &sample);
			if (is_news(&sampler->last[i], &sample))
				news_ns = sample.t_ns;
			sampler->last[i] = sample;
			/* The counts are running ones, so a full queue costs only detail. */
			ring_push(sampler->samples, &sample);
		}
		if (clock_ns(CLOCK_MONOTONIC) < news_ns + SETTLED_NS)
			eventfd_write(sampler->wakeup_fd, 1);
		sleep_until_beat(LOAD_SAMPLE_INTERVAL_NS);
	}
	return NULL;
}

static int
prepare(struct load_sampler *sampler, const struct resource_list *list, struct error *err)
{
	sampler->wakeup_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	if (sampler->wakeup_fd < 0)
		return error_errno(err, errno, "cannot start sampling the load");
	for (size_t i = 0; i < list->count; i++) {
		if (list->resources[i].kind == RESOURCE_PORT)
			continue;
		sampler->readers[sampler->count] = resource_reader_open(list, i);
		if (sampler->readers[sampler->count++] == NULL)
			return error_no_memory(err);
	}
	sampler->samples =
		ring_create(ROUNDS_QUEUED * MAX(sampler->count, 1), sizeof(struct load_sample));
	return sampler->samples != NULL ? 0 : error_no_memory(err);
}

int
load_sampler_start(const struct resource_list *list, struct load_sampler **started,
		   struct error *err)
{
	struct load_sampler *sampler = calloc(1, sizeof(*sampler));
	int rc;

	if (sampler == NULL)
		return error_no_memory(err);
	rc = prepare(sampler, list, err);
	if (rc == 0 && sampler->count > 0) {
		rc = worker_thread_start(&sampler->thread, "sonde-load", run, sampler, err);
		sampler->is_running = rc == 0;
	}
	if (rc < 0) {
		load_sampler_stop(sampler);
		return rc;
	}
	*started = sampler;
	return 0;
}

void
load_sampler_stop(struct load_sampler *sampler)
{
	if (sampler == NULL)
		return;
	sampler->stopping = true;
	if (sampler->is_running)
		pthread_join(sampler->thread, NULL);
	for (size_t i = 0; i < sampler->count; i++)
		resource_reader_close(sampler->readers[i]);
	if (sampler->wakeup_fd >= 0)
		close(sampler->wakeup_fd);
	ring_destroy(sampler->samples);
	free(sampler);
}

int
load_sampler_fd(const struct load_sampler *sampler)
{
	return sampler->wakeup_fd;
}

bool
load_sampler_take(struct load_sampler *sampler, struct load_sample *sample)
{
	eventfd_t count;

	if (ring_pop(sampler->samples, sample))
		return true;
	/* Look once more after clearing the signal, or a sample pushed just before would wait. */
	eventfd_read(sampler->wakeup_fd, &count);
	return ring_pop(sampler->samples, sample);
}
