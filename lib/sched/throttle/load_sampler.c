/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/throttle/load_sampler.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "base/ring.h"
#include "base/thread.h"
#include "base/worker.h"

#define SAMPLES_QUEUED 1024
/* Half the lowest threshold that can be set. */
#define QUIET_UTILIZATION 0.005
/* Longer than the slowest smoothing, and than a slow counter's silence. */
#define SETTLED_NS (3 * NS_PER_S)

/*
 * The shares of the time that all resources' reads may take. A cheap count can be a firmware
 * command, but takes no lock that others need. A full read holds the rtnl lock.
 */
#define PROMPT_SHARE 0.25
#define CALM_SHARE 0.025
#define FULL_SHARE 0.004
/* Reads that would need a longer interval were held up by a lock, or by a lack of CPU. */
#define INTERVAL_MAX_NS (5 * NS_PER_S)

/* Keeps a read that is repeated to a share of the time. */
struct read_budget {
	int64_t took_ns[3]; /* newest first */
};

struct watched {
	struct resource_reader *reader;
	struct load_sample last;
	struct read_budget full_budget;
	int64_t full_due_ns;
};

struct load_sampler {
	struct ring *samples;
	int samples_fd, control_fd; /* eventfds, from the thread and to it */
	atomic_bool is_prompt, is_stopping;
	struct worker *worker; /* its one task samples until the stop */

	/* The rest is the thread's. */
	int64_t full_allowed_ns;
	size_t unsignalled;
	size_t count;
	struct watched watched[];
};

static void
destroy(void *context)
{
	struct load_sampler *sampler = context;

	for (size_t i = 0; i < sampler->count; i++)
		resource_reader_close(sampler->watched[i].reader);
	if (sampler->samples_fd >= 0)
		close(sampler->samples_fd);
	if (sampler->control_fd >= 0)
		close(sampler->control_fd);
	ring_destroy(sampler->samples);
	g_free(sampler);
}

static void
read_budget_charge(struct read_budget *budget, int64_t took_ns)
{
	int64_t *took = budget->took_ns;

	took[2] = took[1] > 0 ? took[1] : took_ns;
	took[1] = took[0] > 0 ? took[0] : took_ns;
	took[0] = took_ns;
}

/* From the start of one read to the next. By the median, which one stalled read does not move. */
static int64_t
read_budget_interval_ns(const struct read_budget *budget, double share)
{
	int64_t a = budget->took_ns[0], b = budget->took_ns[1], c = budget->took_ns[2];
	int64_t median_ns = MAX(MIN(a, b), MIN(MAX(a, b), c));

	return MIN((int64_t)((double)median_ns / share), INTERVAL_MAX_NS);
}

/* Whether the step between two samples could bear on the advice. */
static bool
is_news(const struct load_sample *before, const struct load_sample *after)
{
	double quiet_bytes =
		QUIET_UTILIZATION * after->gbps / 8 * (double)(after->t_ns - before->t_ns);

	if (after->counts.known != before->counts.known || after->gbps != before->gbps)
		return true;
	for (int counter = 0; counter < NIC_COUNTERS && after->gbps > 0; counter++) {
		uint64_t step = after->counts.values[counter] - before->counts.values[counter];

		if (nic_sample_has(&after->counts, counter) && (double)step > quiet_bytes)
			return true;
	}
	return false;
}

/* The counts are running ones, so a full queue costs only detail. */
static void
queue(struct load_sampler *sampler, const struct load_sample *sample)
{
	ring_push(sampler->samples, sample);
	sampler->unsignalled++;
}

/* Makes the full read that is longest overdue, if the budget allows one. */
static bool
make_full_read(struct load_sampler *sampler)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct watched *next = &sampler->watched[0];
	struct load_sample sample;

	for (size_t i = 1; i < sampler->count; i++)
		if (sampler->watched[i].full_due_ns < next->full_due_ns)
			next = &sampler->watched[i];
	if (now_ns < MAX(next->full_due_ns, sampler->full_allowed_ns))
		return false;
	next->full_due_ns = now_ns + resource_reader_read_full(next->reader, &sample);
	read_budget_charge(&next->full_budget, clock_ns(CLOCK_MONOTONIC) - now_ns);
	/* The time slept since a read was allowed counts, but is not saved up for a burst. */
	sampler->full_allowed_ns = MAX(sampler->full_allowed_ns, now_ns - LOAD_CALM_INTERVAL_NS) +
				   read_budget_interval_ns(&next->full_budget, FULL_SHARE);
	queue(sampler, &sample);
	return true;
}

static void
run(void *context)
{
	struct load_sampler *sampler = context;
	struct read_budget round_budget = {0};
	int64_t news_ns = 0; /* when a sample last bore on the advice */
	eventfd_t count;

	/* This finds each resource's capacity, without which its other samples say nothing. */
	for (size_t i = 0; i < sampler->count; i++)
		resource_reader_discover(sampler->watched[i].reader);

	while (!sampler->is_stopping) {
		int64_t took_ns = 0;

		for (size_t i = 0; i < sampler->count; i++) {
			struct watched *watched = &sampler->watched[i];
			struct load_sample sample;

			resource_reader_read(watched->reader, &sample);
			if (is_news(&watched->last, &sample))
				news_ns = sample.t_ns;
			watched->last = sample;
			took_ns += sample.took_ns;
			queue(sampler, &sample);
		}
		read_budget_charge(&round_budget, took_ns);

		/* Wake the reader if the queue is filling, or if the advice may change. */
		if (sampler->unsignalled > SAMPLES_QUEUED / 2 ||
		    (sampler->is_prompt && clock_ns(CLOCK_MONOTONIC) < news_ns + SETTLED_NS)) {
			sampler->unsignalled = 0;
			eventfd_write(sampler->samples_fd, 1);
		}
		for (size_t i = 0; i < sampler->count && make_full_read(sampler); i++)
			continue;

		/* Sleep for as many beats as keep the reads within their share of the time. */
		bool is_prompt = sampler->is_prompt;
		int64_t beat_ns = is_prompt ? LOAD_PROMPT_INTERVAL_NS : LOAD_CALM_INTERVAL_NS;
		int64_t least_ns = read_budget_interval_ns(&round_budget,
							   is_prompt ? PROMPT_SHARE : CALM_SHARE);

		if (sleep_until_beat((least_ns / beat_ns + 1) * beat_ns, sampler->control_fd))
			eventfd_read(sampler->control_fd, &count);
	}
}

int
load_sampler_start(const struct resource_list *list, struct load_sampler **started,
		   struct error *err)
{
	static const struct worker_settings thread = {"sonde-load", 1, destroy};
	struct load_sampler *sampler =
		g_malloc0(sizeof(*sampler) + list->count * sizeof(sampler->watched[0]));
	int rc = 0;

	for (size_t i = 0; i < list->count && list->is_sampled; i++)
		if (list->resources[i].kind != RESOURCE_PORT)
			sampler->watched[sampler->count++].reader = resource_reader_open(list, i);
	sampler->samples = ring_create(SAMPLES_QUEUED, sizeof(struct load_sample));
	sampler->samples_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	sampler->control_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	if (sampler->samples == NULL || sampler->samples_fd < 0 || sampler->control_fd < 0)
		rc = error_errno(err, errno, "cannot start sampling the load");
	else if (sampler->count > 0)
		rc = worker_start(&thread, &sampler->worker, err);
	if (sampler->worker != NULL &&
	    !worker_submit(sampler->worker, &(struct task){run, .context = sampler})) {
		worker_stop(sampler->worker);
		rc = error_set(err, EAGAIN, "cannot start the thread %s", thread.name);
	}
	if (rc < 0)
		destroy(sampler);
	else
		*started = sampler;
	return rc;
}

void
load_sampler_stop(struct load_sampler *sampler)
{
	if (sampler == NULL)
		return;
	sampler->is_stopping = true;
	eventfd_write(sampler->control_fd, 1);
	if (sampler->worker != NULL)
		worker_stop(sampler->worker); /* which destroys it once the task has ended */
	else
		destroy(sampler);
}

void
load_sampler_set_prompt(struct load_sampler *sampler, bool is_prompt)
{
	if (!atomic_exchange(&sampler->is_prompt, is_prompt) && is_prompt)
		eventfd_write(sampler->control_fd, 1);
}

int
load_sampler_fd(const struct load_sampler *sampler)
{
	return sampler->samples_fd;
}

bool
load_sampler_take(struct load_sampler *sampler, struct load_sample *sample)
{
	eventfd_t count;

	if (ring_pop(sampler->samples, sample))
		return true;
	/* Look once more after clearing the signal, or a sample pushed just before would wait. */
	eventfd_read(sampler->samples_fd, &count);
	return ring_pop(sampler->samples, sample);
}
