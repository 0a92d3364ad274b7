/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/matrix/transfer_service.h"

#include <glib.h>

#include "base/log.h"
#include "host/port_choice.h"
#include "matrix/order_log.h"
#include "port/transfer/transfer.h"
#include "sched/lease/lease.h"
#include "sonded/control/loop_worker.h"
#include "sonded/dataplane/ports.h"
#include "sonded/services/matrix/matrix_wire.h"

/* After this long without an order, the leader is taken to have gone. Other hosts may be slow. */
#define ABANDONED_NS (8 * NS_PER_S)

G_STATIC_ASSERT(BANDWIDTH_STREAMS_MAX <= TRANSFER_STREAMS_MAX);

/* One order, while the worker carries it out. */
struct job {
	struct transfer_service *service;
	struct query *query; /* NULL if the daemon itself ends the run */
	struct bandwidth_order order;
	struct transfer_settings *settings; /* for each end */
	struct end_outcome *outcomes;
	GStringChunk *texts;
	atomic_bool cancelled;
};

struct transfer_service {
	const struct setup *setup;
	struct node *node;
	const struct dataplane *plane;
	const struct scheduler *scheduler;
	struct loop_worker worker; /* started by the first order */
	struct order_log orders;
	uint64_t run_id; /* that has this host, or 0 */
	uint64_t logged_run_id;
	int64_t abandoned_ns;
	struct job *newest; /* NULL once it is done */
	/* The worker's alone. One that has failed is NULL. */
	struct transfer *ends[BANDWIDTH_ENDS_MAX];
	bool connected;
};

static void
fail_end(struct job *job, size_t end, int rc, const struct error *err)
{
	job->outcomes[end] = (struct end_outcome){
		.failure = g_string_chunk_insert(job->texts, err->text),
		.port_unfit = job->order.step == STEP_OPEN && rc == -EOPNOTSUPP};
}

static void
open_ends(struct job *job)
{
	struct transfer **ends = job->service->ends;
	struct error err;

	for (size_t i = 0; i < BANDWIDTH_ENDS_MAX; i++)
		g_clear_pointer(&ends[i], transfer_close);
	job->service->connected = false;
	for (size_t i = 0; job->order.step == STEP_OPEN && i < job->order.end_count; i++) {
		g_autofree char *contact = NULL;
		int rc;

		if (job->outcomes[i].failure != NULL)
			continue;
		rc = transfer_open(&job->settings[i], &ends[i], &err);
		if (rc < 0) {
			fail_end(job, i, rc, &err);
			continue;
		}
		contact = transfer_contact(ends[i]);
		job->outcomes[i].contact = g_string_chunk_insert(job->texts, contact);
	}
}

static void
work_ends(struct job *job)
{
	const struct bandwidth_order *order = &job->order;
	struct transfer **ends = job->service->ends;
	bool in_turn = job->service->connected == (order->step == STEP_RUN);
	int64_t load_ns = bandwidth_load_ns(order->duration_ns);

	for (size_t i = 0; i < order->end_count; i++) {
		const struct end_order *end = &order->ends[i];
		struct transfer_span span = {BANDWIDTH_WARM_UP_NS, order->duration_ns,
					     load_ns + (end->sends ? 0 : BANDWIDTH_PATIENCE_NS)};

		if (end->contact == NULL || !in_turn || job->outcomes[i].failure != NULL)
			g_clear_pointer(&ends[i], transfer_close);
		if (ends[i] == NULL)
			job->outcomes[i].failure = job->outcomes[i].failure ?: "its end has closed";
		else if (order->step == STEP_CONNECT)
			transfer_connect(ends[i], end->contact, BANDWIDTH_PATIENCE_NS,
					 &job->cancelled);
		else
			transfer_run(ends[i], span, &job->cancelled);
	}
	for (size_t i = 0; i < order->end_count; i++) {
		struct transfer_result result;
		struct error err;
		int rc;

		if (ends[i] == NULL)
			continue;
		rc = transfer_wait(ends[i], &result, &err);
		job->outcomes[i] =
			(struct end_outcome){.gbps = result.gbps, .cpu_ratio = result.cpu_ratio};
		if (rc < 0)
			fail_end(job, i, rc, &err);
		/* A receiver stays, since an RDMA sender may still be writing to it. */
		if (rc < 0 || (order->step == STEP_RUN && order->ends[i].sends))
			g_clear_pointer(&ends[i], transfer_close);
	}
	job->service->connected = true;
}

static void
work(void *context)
{
	struct job *job = context;

	if (job->order.step == STEP_OPEN || job->order.step == STEP_CLOSE)
		open_ends(job);
	else
		work_ends(job);
}

static void
free_job(struct job *job)
{
	fields_free(bandwidth_order_fields, &job->order);
	g_free(job->settings);
	g_free(job->outcomes);
	g_string_chunk_free(job->texts);
	g_free(job);
}

static void
finish(void *context)
{
	struct job *job = context;
	struct bandwidth_report report = {NULL, job->outcomes, job->order.end_count};

	if (job->service->newest == job)
		job->service->newest = NULL;
	if (job->query != NULL)
		query_finish(job->query,
			     fields_write(reply_success(), bandwidth_report_fields, &report));
	free_job(job);
}

static struct job *
create_job(struct transfer_service *service, struct query *query)
{
	struct job *job = g_new(struct job, 1);

	*job = (struct job){
		service, query, {.step = STEP_CLOSE}, .texts = g_string_chunk_new(1024)};
	return job;
}

/* An order ends the one before it. */
static bool
submit(struct job *job)
{
	struct transfer_service *service = job->service;

	if (service->newest != NULL)
		service->newest->cancelled = true;
	if (!worker_submit(service->worker.worker, &(struct task){work, finish, job}))
		return false;
	service->newest = job;
	service->run_id = job->order.step == STEP_CLOSE ? 0 : job->order.run_id;
	service->abandoned_ns = local_now(service->setup) + ABANDONED_NS +
				bandwidth_load_ns(job->order.duration_ns);
	return true;
}

static bool
is_named(const struct granted_nic *granted, const char *name)
{
	return name[0] != '\0' &&
	       (strcmp(granted->name, name) == 0 || strcmp(granted->pci, name) == 0 ||
		strcmp(granted->netdev, name) == 0 || strcmp(granted->rdma, name) == 0);
}

static const struct lease *
find_lease(const struct transfer_service *service, const struct port_spec *spec)
{
	const struct nic *nic = port_spec_nic(&service->plane->nics, spec);
	const struct leases *leases = scheduler_leases(service->scheduler);
	const struct lease *lease;

	for (size_t i = 0; nic != NULL && (lease = leases_at(leases, i)) != NULL; i++)
		for (const struct granted_nic *granted = lease->nics;
		     granted != NULL && granted < lease->nics + lease->nic_count; granted++)
			if (is_named(granted, nic->pci) || is_named(granted, nic->netdev) ||
			    is_named(granted, nic->rdma) || is_named(granted, spec->device))
				return lease;
	return NULL;
}

/* At each step, for a job may have been given the NIC since the last. */
static int
choose_port(const struct job *job, const struct end_order *end, struct transfer_settings *settings,
	    struct error *err)
{
	const struct dataplane *plane = job->service->plane;
	const struct daemon_port *port = plane->ports;
	const struct lease *lease;

	while (port < plane->ports + plane->port_count && strcmp(port->spec.name, end->port) != 0)
		port++;
	if (port == plane->ports + plane->port_count || !daemon_port_is_open(port))
		return error_set(err, ENETDOWN, "the port is not open");
	if (!job->order.include_leased && (lease = find_lease(job->service, &port->spec)) != NULL)
		return error_set(err, EOPNOTSUPP,
				 "a job has its NIC (lease %s); wait, or give --include-leased",
				 lease->id);
	*settings = (struct transfer_settings){port->spec, port->status.address, end->sends,
					       end->streams};
	return 0;
}

static json_t *
take_order(struct job *job)
{
	struct transfer_service *service = job->service;
	const struct bandwidth_order *order = &job->order;
	struct error err;

	if (!service->setup->config.allow_bandwidth)
		return reply_error("forbidden", "its daemon runs without --allow-bandwidth");
	if (fields_read(job->query->request, bandwidth_order_fields, &job->order, &err) < 0)
		return reply_bad_request(&err);
	if (service->run_id != 0 && service->run_id != order->run_id)
		return reply_error("busy", "it is in another bandwidth test");
	if (!order_log_admit(&service->orders,
			     &(struct matrix_order){order->run_id, order->number}))
		return reply_error("busy", "a later order of that test has come already");
	if (service->worker.worker == NULL &&
	    loop_worker_start(&service->worker, service->setup->loop, "sonde-transfer", NULL,
			      &err) < 0)
		return reply_error("failed", "%s", err.text);
	if (service->logged_run_id != order->run_id)
		log_info("a bandwidth test begins on this host");
	service->logged_run_id = order->run_id;

	job->settings = g_new(struct transfer_settings, order->end_count);
	job->outcomes = g_new0(struct end_outcome, order->end_count);
	for (size_t i = 0; i < order->end_count; i++) {
		int rc = choose_port(job, &order->ends[i], &job->settings[i], &err);

		if (rc < 0)
			fail_end(job, i, rc, &err);
	}
	if (order->step == STEP_CONNECT || order->step == STEP_RUN)
		node_announce_load(service->node, bandwidth_load_ns(order->duration_ns));
	return submit(job) ? NULL : reply_error("busy", "too many orders are under way");
}

static json_t *
answer_transfer(void *state, struct query *query)
{
	struct job *job = create_job(state, query);
	json_t *refusal = take_order(job);

	if (refusal != NULL)
		free_job(job);
	return refusal;
}

static const struct query_type types[] = {
	{"transfer", bandwidth_order_fields, true, answer_transfer, .daemons_only = true},
	{0},
};

static void
tick(void *state, int64_t now_ns)
{
	struct transfer_service *service = state;
	struct job *job;

	if (service->run_id != 0 && now_ns >= service->abandoned_ns &&
	    !submit(job = create_job(service, NULL)))
		free_job(job);
}

static void
stop(void *state)
{
	struct transfer_service *service = state;

	if (service->newest != NULL)
		service->newest->cancelled = true;
	loop_worker_stop(&service->worker);
	for (size_t i = 0; i < BANDWIDTH_ENDS_MAX; i++)
		transfer_close(service->ends[i]);
	g_free(service);
}

void
transfer_service_start(struct services *services, struct node *node, const struct dataplane *plane,
		       const struct scheduler *scheduler)
{
	struct transfer_service *service = g_new(struct transfer_service, 1);

	*service = (struct transfer_service){services->setup, node, plane, scheduler};
	services_add(services, &(struct service){service, stop, tick});
	query_register(&services->queries, types, service, NULL);
}
