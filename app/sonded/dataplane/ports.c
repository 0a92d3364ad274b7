/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/dataplane/ports.h"

#include <assert.h>
#include <glib.h>
#include <string.h>

#include "base/log.h"
#include "base/vector.h"
#include "sonded/control/loop_worker.h"
#include "sonded/dataplane/cores.h"
#include "sonded/dataplane/port_search.h"

#define RETRY_NS NS_PER_S
/* Each try at a verbs port costs firmware commands. A change of the NICs ends the wait. */
#define RETRY_VERBS_MAX_NS (64 * NS_PER_S)
#define OPENING_PER_TURN_NS (10 * NS_PER_MS)
/* A port that lacks the stamps demanded will hardly gain them soon. */
#define RETRY_STAMPS_NS (60 * NS_PER_S)
/* An exchange has two stamped sends at each end; the rest is margin. */
#define STAMP_INTERVALS_PER_EXCHANGE 3

static_assert(PORT_ADDRESS_BYTES == GREETING_ADDRESS_BYTES && PORTS_MAX == GREETING_PORTS_MAX,
	      "a greeting holds every port");

/* One opening or closing. A driver may take a second over either, so a worker does them. */
struct port_job {
	struct dataplane *plane;
	unsigned int number;
	bool busy; /* the rest is then the worker's */
	struct port_settings settings;
	struct port *port;
	struct port_status status;
	int rc;
	struct error err;
};

struct port_keeper {
	struct port_search *search;
	struct loop_worker jobs_worker;
	struct port_roster roster;
	struct port_job jobs[PORTS_MAX];
	int64_t retry_after_ns[PORTS_MAX];         /* 0 until a try has failed */
	struct port_identity nic_names[PORTS_MAX]; /* as the services last saw them */
	bool stopping;
};

static void
take_first_ports(struct dataplane *plane)
{
	const struct port_list *found = ports_found(plane);

	plane->port_count = found->count;
	for (size_t i = 0; i < found->count; i++)
		plane->ports[i] =
			(struct daemon_port){.spec = found->specs[i], .core = plane->ports[i].core};
}

int
ports_find(struct dataplane *plane, struct error *err)
{
	struct port_keeper *keeper = plane->port_keeper = g_new0(struct port_keeper, 1);
	int rc = port_search_create(plane, &keeper->search, err);

	if (rc < 0)
		return rc;
	take_first_ports(plane);
	if (plane->port_count == 0 && !ports_found(plane)->open_ended)
		return error_set(err, EINVAL,
				 "no usable port: `sonde doctor` lists what to give --port");
	return 0;
}

const struct port_list *
ports_found(const struct dataplane *plane)
{
	return port_search_found(plane->port_keeper->search);
}

static void
tell_node(struct dataplane *plane, const struct daemon_port *port)
{
	struct greeting_port told = {.open = daemon_port_is_open(port),
				     .sleeps = plane->cores[port->core].settings.sleeps};

	memccpy(told.name, port->spec.name, '\0', sizeof(told.name));
	memccpy(told.rail, port->spec.rail, '\0', sizeof(told.rail));
	if (told.open) {
		memcpy(told.address, port->status.address.bytes, sizeof(told.address));
		told.paths = port->status.paths;
		told.large_bytes = port->status.large_bytes;
		told.least_cadence_ns =
			STAMP_INTERVALS_PER_EXCHANGE * port->status.stamp_interval_ns;
	}
	node_set_port(plane->node, port - plane->ports, &told);
}

static void
note_failure(struct dataplane *plane, struct daemon_port *port, int rc, const struct error *err)
{
	int64_t *after_ns = &plane->port_keeper->retry_after_ns[port - plane->ports];

	*after_ns =
		CLAMPED(2 * *after_ns, RETRY_NS,
			port->spec.transport == TRANSPORT_VERBS ? RETRY_VERBS_MAX_NS : RETRY_NS);
	if (port->failure == 0 || strcmp(port->trouble.text, err->text) != 0)
		log_warning("%s", err->text);
	port->failure = rc;
	port->trouble = *err;
	port->retry_ns = local_now(plane->setup) + (rc == -ENOTSUP ? RETRY_STAMPS_NS : *after_ns);
}

static struct port_job *
job_of(const struct dataplane *plane, const struct daemon_port *port)
{
	return &plane->port_keeper->jobs[port - plane->ports];
}

/* DPDK's control calls are not for two threads. The job is done here if it is not handed over. */
static void
run_job(struct port_job *job, void (*work)(void *job), void (*done)(void *job))
{
	const struct port_keeper *keeper = job->plane->port_keeper;

	job->busy = true;
	if (keeper->jobs_worker.worker != NULL && !keeper->stopping &&
	    job->settings.spec.transport != TRANSPORT_DPDK &&
	    worker_submit(keeper->jobs_worker.worker, &(struct task){work, done, job}))
		return;
	work(job);
	done(job);
}

static void
close_device(void *context)
{
	struct port_job *job = context;

	port_close(job->port);
}

static void
on_closed(void *context)
{
	struct port_job *job = context;

	job->port = NULL;
	job->busy = false;
}

static void
close_port(struct dataplane *plane, struct daemon_port *port)
{
	struct port_job *job = job_of(plane, port);

	engine_destroy(port->polled.engine);
	port->polled = (struct polled_port){0};
	port->closing = false;
	if (job->port != NULL)
		run_job(job, close_device, on_closed);
}

static void
take_status(struct dataplane *plane, struct daemon_port *port, const struct port_status *status)
{
	struct order order = {ORDER_STAMP_INTERVAL, &port->polled,
			      .duration_ns = status->stamp_interval_ns};
	const struct port_status before = port->status;
	struct roster_entry *entry = &plane->port_keeper->roster.entries[port - plane->ports];

	port->status = *status;
	if (status->stamp_interval_ns != before.stamp_interval_ns &&
	    !poller_order(plane->cores[port->core].poller, &order))
		port->status.stamp_interval_ns = before.stamp_interval_ns;
	if (status->note[0] != '\0' && strcmp(status->note, before.note) != 0)
		log_info("port %s: %s", port->spec.name, status->note);
	if (status->link_up != before.link_up)
		log_info("port %s: the link is %s", port->spec.name,
			 status->link_up ? "up" : "down");
	if (status->link_up && !entry->proven) {
		entry->proven = true;
		plane->on_ports_changed(plane->context);
	}
}

static void
open_device(void *context)
{
	struct port_job *job = context;

	job->rc = port_open(&job->settings, &job->port, &job->err);
	if (job->rc == 0)
		job->rc = port_check(job->port, &job->status, &job->err);
	else
		job->port = NULL;
}

static void
on_opened(void *context)
{
	struct port_job *job = context;
	struct dataplane *plane = job->plane;
	struct daemon_port *port = &plane->ports[job->number];
	struct polled_port *polled = &port->polled;

	job->busy = false;
	if (plane->port_keeper->stopping || strcmp(job->settings.spec.name, port->spec.name) != 0) {
		close_port(plane, port);
		return;
	}
	if (job->rc == 0) {
		polled->port = job->port;
		polled->engine = engine_create(plane->setup->config.probe_bytes,
					       port_send_buffers(polled->port));
		if (!poller_order(plane->cores[port->core].poller,
				  &(struct order){ORDER_ADD_PORT, .port = polled}))
			job->rc = error_no_memory(&job->err);
	}
	if (job->rc != 0) {
		note_failure(plane, port, job->rc, &job->err);
		close_port(plane, port);
		return;
	}
	if (port->failure != 0)
		log_info("port %s is open", port->spec.name);
	port->reopenings += port->failure != 0 && port->failure != -EINPROGRESS;
	port->failure = 0;
	plane->port_keeper->retry_after_ns[job->number] = 0;
	port->status = (struct port_status){.link_up = true};
	take_status(plane, port, &job->status);
}

static void
open_port(struct dataplane *plane, struct daemon_port *port)
{
	const struct config *config = &plane->setup->config;
	struct port_job *job = job_of(plane, port);

	*job = (struct port_job){plane, port - plane->ports};
	job->settings = (struct port_settings){
		.spec = port->spec,
		.clock = config->clock,
		.max_wander_ppb_per_s = config->fit.max_wander_ppb_per_s,
		.paths = config->paths,
		.payload_bytes = config->probe_bytes,
		.large_bytes = config->large_probe_bytes,
		.sleeps = plane->cores[port->core].settings.sleeps,
		.eal_arguments = config->eal_arguments,
	};
	run_job(job, open_device, on_opened);
}

static void
begin_closing(struct dataplane *plane, struct daemon_port *port)
{
	port->closing = true;
	/* Its edges must be detached first. */
	tell_node(plane, port);
	poller_order(plane->cores[port->core].poller,
		     &(struct order){ORDER_REMOVE_PORT, .port = &port->polled});
}

static void
check_port(struct dataplane *plane, struct daemon_port *port)
{
	struct port_status status;
	struct error err;
	int rc = port_check(port->polled.port, &status, &err);

	if (rc == 0) {
		take_status(plane, port, &status);
		return;
	}
	note_failure(plane, port, rc, &err);
	begin_closing(plane, port);
	/* So that its device is watched while it is closed. */
	if (port->spec.transport == TRANSPORT_VERBS)
		port_search_soon(plane->port_keeper->search);
}

/* Opening a dpdk port holds up the control core, so many that are due take turns, oldest first. */
static void
reopen_due_ports(struct dataplane *plane, int64_t now_ns)
{
	int64_t start_ns = local_now(plane->setup);

	do {
		struct daemon_port *due = NULL;

		for (unsigned int i = 0; i < plane->port_count; i++) {
			struct daemon_port *port = &plane->ports[i];

			if (port->polled.port == NULL && !job_of(plane, port)->busy &&
			    port->retry_ns <= now_ns &&
			    (due == NULL || port->retry_ns < due->retry_ns))
				due = port;
		}
		if (due == NULL)
			return;
		open_port(plane, due);
	} while (local_now(plane->setup) - start_ns < OPENING_PER_TURN_NS);
}

/* `port` is a new one, or one that gives up its index. */
static void
adopt(struct dataplane *plane, struct daemon_port *port, const struct port_spec *spec)
{
	if (port == plane->ports + plane->port_count) {
		log_info("port %s has appeared, on rail %s", spec->name, spec->rail);
		port->core = cores_least_busy(plane);
		plane->port_count++;
	} else {
		log_info("port %s takes over from %s, on rail %s", spec->name, port->spec.name,
			 spec->rail);
	}
	if (daemon_port_is_open(port))
		begin_closing(plane, port);
	port->spec = *spec;
	port->reopenings = 0;
	port->failure = error_set(&port->trouble, EINPROGRESS, "it is being opened");
}

/* The node renews a port's edges only when the port closes. */
static void
move_to_rail(struct dataplane *plane, struct daemon_port *port, const struct port_spec *spec)
{
	bool closing = port->closing;

	log_warning(
		"port %s moves from rail %s to rail %s, as on a host that starts with these NICs",
		spec->name, port->spec.rail, spec->rail);
	port->closing = true;
	tell_node(plane, port);
	port->closing = closing;
	memcpy(port->spec.rail, spec->rail, sizeof(spec->rail));
}

/* Whether the NIC under a port is another than at the last call. One that has gone is not news. */
static bool
has_new_nic(struct dataplane *plane, unsigned int number)
{
	const struct nic *nic = port_spec_nic(&plane->nics, &plane->ports[number].spec);
	struct port_identity *known = &plane->port_keeper->nic_names[number], before = *known;

	if (nic != NULL)
		snprintf(known->text, sizeof(known->text), "%.20s %.20s %.40s", nic->pci,
			 nic->netdev, nic->rdma);
	return strcmp(before.text, known->text) != 0;
}

static void
follow_nics(struct dataplane *plane)
{
	struct port_keeper *keeper = plane->port_keeper;
	bool changed = false;

	if (keeper->stopping)
		return;
	port_roster_merge(&keeper->roster, ports_found(plane), &plane->nics);
	for (unsigned int i = 0; i < keeper->roster.count; i++) {
		const struct port_spec *spec = &keeper->roster.entries[i].spec;
		struct daemon_port *port = &plane->ports[i];

		if (i == plane->port_count || strcmp(spec->name, port->spec.name) != 0) {
			adopt(plane, port, spec);
			changed = true;
		} else if (strcmp(spec->rail, port->spec.rail) != 0) {
			move_to_rail(plane, port, spec);
		}
		changed |= has_new_nic(plane, i);
		if (port->failure != -ENOTSUP) {
			port->retry_ns = INT64_MIN;
			keeper->retry_after_ns[i] = 0;
		}
		tell_node(plane, port);
	}
	if (changed)
		plane->on_ports_changed(plane->context);
	reopen_due_ports(plane, local_now(plane->setup));
}

/* A name that was given outright and is not there is more likely mistyped than late. */
static bool
is_worth_waiting_for(const struct dataplane *plane, unsigned int number)
{
	const struct daemon_port *port = &plane->ports[number];

	if (port->failure == -ENETDOWN || port->failure == -EADDRNOTAVAIL)
		return true;
	if (port->failure != -ENODEV || port->spec.transport == TRANSPORT_DPDK)
		return false;
	for (size_t i = 0; i < plane->nics.count; i++)
		if (plane->nics.nics[i].verdict == RAIL_AWAITS_DRIVER)
			return true;
	return ports_found(plane)->origins[number] != PORT_NAMED;
}

static bool
any_open(const struct dataplane *plane)
{
	for (unsigned int i = 0; i < plane->port_count; i++)
		if (daemon_port_is_open(&plane->ports[i]))
			return true;
	return false;
}

static bool
efa_has_failed(const struct dataplane *plane)
{
	for (unsigned int i = 0; i < plane->port_count; i++) {
		const struct nic *nic = port_spec_nic(&plane->nics, &plane->ports[i].spec);

		if (daemon_port_is_open(&plane->ports[i]) ||
		    ports_found(plane)->origins[i] != PORT_AUTO || nic == NULL || !nic_is_efa(nic))
			return false;
	}
	return plane->port_count > 0;
}

static void
open_first_ports(struct dataplane *plane)
{
	struct port_keeper *keeper = plane->port_keeper;

	port_search_name_rails(keeper->search);
	take_first_ports(plane);
	keeper->roster.count = 0;
	port_roster_merge(&keeper->roster, ports_found(plane), &plane->nics);
	for (unsigned int i = 0; i < plane->port_count; i++)
		port_library_plan(&plane->ports[i].spec);
	for (unsigned int i = 0; i < plane->port_count; i++) {
		has_new_nic(plane, i);
		open_port(plane, &plane->ports[i]);
	}
}

int
ports_open(struct dataplane *plane, struct error *err)
{
	struct port_keeper *keeper = plane->port_keeper;
	bool hopeful;
	int rc;

	open_first_ports(plane);
	if (efa_has_failed(plane)) {
		log_warning("no EFA device can be used, so the probes take ENA, which jobs do not");
		rc = port_search_shun_efa(keeper->search, err);
		if (rc < 0)
			return rc;
		open_first_ports(plane);
	}
	hopeful = ports_found(plane)->has_unmatched || plane->port_count == 0;
	for (unsigned int i = 0; i < plane->port_count; i++) {
		if (plane->ports[i].failure == -EINVAL)
			return error_set(err, EINVAL,
					 "port %s cannot be used as it is written: see above",
					 plane->ports[i].spec.name);
		hopeful |= is_worth_waiting_for(plane, i);
		tell_node(plane, &plane->ports[i]);
	}
	if (!any_open(plane) && !hopeful)
		return error_set(
			err, EINVAL,
			"no usable port: see above; `sonde doctor` lists what to give --port");
	if (!any_open(plane))
		log_warning("waiting for a port to come up; `sonde doctor` shows this host's NICs");
	rc = loop_worker_start(&keeper->jobs_worker, plane->setup->loop, "sonde-ports", NULL, err);
	return rc < 0 ? rc
		      : port_search_start(keeper->search, keeper->jobs_worker.worker, follow_nics,
					  err);
}

int
ports_tend(struct dataplane *plane, int64_t now_ns, struct error *err)
{
	unsigned int hopeless = 0;

	reopen_due_ports(plane, now_ns);
	FOR_EACH(port, plane->ports, plane->port_count) {
		if (daemon_port_is_open(port))
			check_port(plane, port);
		else if (port->closing && atomic_load(&port->polled.released) &&
			 port->session_count == 0)
			close_port(plane, port);
		tell_node(plane, port);
		hopeless += port->failure == -ENOTSUP;
	}
	if (hopeless == 0 || hopeless < plane->port_count)
		return 0;
	return error_set(err, ENOTSUP, "no usable port: %s", plane->ports[0].trouble.text);
}

void
ports_search_again(struct dataplane *plane)
{
	port_search_soon(plane->port_keeper->search);
}

void
ports_close(struct dataplane *plane)
{
	struct port_keeper *keeper = plane->port_keeper;

	if (keeper != NULL) {
		keeper->stopping = true;
		loop_worker_stop(&keeper->jobs_worker);
		for (unsigned int i = 0; i < plane->port_count; i++)
			close_port(plane, &plane->ports[i]);
		port_search_destroy(keeper->search);
		g_free(keeper);
	}
	port_library_close();
	nic_list_free(&plane->nics);
}
