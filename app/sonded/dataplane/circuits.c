/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/dataplane/circuits.h"

#include <stdlib.h>
#include <string.h>

/* A poll core can queue four times this many. */
#define SLICES_PER_VISIT 64
/* A measurement that is late is looked at after half its lateness, within these limits. */
#define LOOK_MIN_NS NS_PER_MS
#define LOOK_MAX_NS (10 * NS_PER_MS)

static struct daemon_port *
port_of(const struct circuit *circuit)
{
	return CONTAINER_OF(circuit->port, struct daemon_port, polled);
}

static void
free_circuit(struct circuit *circuit)
{
	if (circuit->route != NULL)
		port_route_close(circuit->port->port, circuit->route);
	link_destroy(circuit->link);
	reducer_destroy(circuit->reducer);
	free(circuit);
}

static void
begin_recording(struct daemon *daemon, struct circuit *circuit, const struct edge_record *identity)
{
	struct edge_session session = {.boot_id = identity->boot_id,
				       .dst_boot_id = identity->dst_boot_id,
				       .simulated = identity->simulated};

	memcpy(session.src, identity->src, sizeof(session.src));
	memcpy(session.dst, identity->dst, sizeof(session.dst));
	memcpy(session.src_port, identity->src_port, sizeof(session.src_port));
	memcpy(session.dst_port, identity->dst_port, sizeof(session.dst_port));
	circuit->lane = recorder_lane(daemon->recorder, port_of(circuit)->core);
	circuit->recording_session = recorder_begin(daemon->recorder, &session);
}

static int
set_up(struct daemon *daemon, struct circuit *circuit, const struct edge_order *order,
       struct error *err)
{
	struct link_settings link = order->link;
	struct port_address address;
	int rc;

	if (port_of(circuit)->circuit_count == ENGINE_LINKS_MAX)
		return error_set(err, ENOSPC,
				 "a port has at most %d edges: choose a sparser --graph",
				 ENGINE_LINKS_MAX);
	memcpy(address.bytes, order->peer_address, sizeof(address.bytes));
	rc = port_route_open(circuit->port->port, &address, &circuit->route, err);
	if (rc < 0)
		return rc;
	link.route = circuit->route;
	circuit->on_exchange = link.on_exchange;
	circuit->context = link.context;
	link.on_exchange = order->standing ? circuit_on_exchange : circuit_on_measured_exchange;
	link.context = circuit;
	circuit->link = link_create(&link);
	if (circuit->link == NULL ||
	    (order->standing && (circuit->reducer = reducer_create(&order->fit)) == NULL))
		return error_no_memory(err);
	if (order->standing && daemon->recorder != NULL)
		begin_recording(daemon, circuit, order->identity);
	if (!poller_order(circuit->poller, &(struct order){ORDER_ATTACH, .circuit = circuit}))
		return error_set(err, EBUSY, "its poll core has too many edges, or is not running");
	return 0;
}

void *
circuit_start(void *context, struct edge_run *run, const struct edge_order *order,
	      struct error *err)
{
	struct daemon *daemon = context;
	struct daemon_port *port = &daemon->ports[order->port];
	struct circuit *circuit = calloc(1, sizeof(*circuit));

	if (circuit == NULL) {
		error_no_memory(err);
		return NULL;
	}
	circuit->poller = daemon->cores[port->core].poller;
	circuit->port = &port->polled;
	circuit->run = run;
	circuit->exchanges_left = order->link.limit;
	if (set_up(daemon, circuit, order, err) < 0) {
		free_circuit(circuit);
		return NULL;
	}
	if (order->link.limit > 0)
		circuit->ends_ns =
			order->link.start_ns + order->link.limit * order->link.cadence_ns;
	daemon->collect_ns = daemon->collected_ns;
	port->circuit_count++;
	LIST_INSERT_HEAD(&daemon->circuits, circuit, entry);
	return circuit;
}

void
circuit_stop(void *context, void *handle)
{
	struct daemon *daemon = context;
	struct circuit *circuit = handle;

	/* A measurement that is cut short is to be answered now. */
	if (circuit->on_exchange != NULL) {
		circuit->ends_ns = daemon_now(daemon);
		daemon->collect_ns = MIN(daemon->collect_ns, circuit->ends_ns + LOOK_MIN_NS);
	}
	poller_order(circuit->poller, &(struct order){ORDER_DETACH, .circuit = circuit});
}

void
circuit_set_cadence(UNUSED void *context, void *handle, int64_t cadence_ns)
{
	struct circuit *circuit = handle;

	poller_order(circuit->poller,
		     &(struct order){ORDER_CADENCE, .circuit = circuit, .duration_ns = cadence_ns});
}

static void
lend_receipt(struct circuit *circuit, enum order_type order)
{
	atomic_store(&circuit->receipt_state, RECEIPT_LENT);
	if (!poller_order(circuit->poller, &(struct order){order, .circuit = circuit}))
		atomic_store(&circuit->receipt_state, RECEIPT_FREE);
}

void
circuit_pass_question(void *context, void *handle, const struct question *question)
{
	struct daemon *daemon = context;
	struct circuit *circuit = handle;

	if (atomic_load(&circuit->receipt_state) != RECEIPT_FREE)
		return;
	circuit->receipt.about = *question;
	circuit->asked_ns = daemon_now(daemon);
	daemon->collect_ns = MIN(daemon->collect_ns, circuit->asked_ns + LOOK_MIN_NS);
	lend_receipt(circuit, ORDER_WRITE_RECEIPT);
}

void
circuit_pass_receipt(UNUSED void *context, void *handle, const struct receipt *receipt)
{
	struct circuit *circuit = handle;

	if (atomic_load(&circuit->receipt_state) != RECEIPT_FREE)
		return;
	circuit->receipt = *receipt;
	lend_receipt(circuit, ORDER_TAKE_RECEIPT);
}

uint64_t
circuit_count_round_trips(UNUSED void *context, void *handle)
{
	return link_round_trips(((const struct circuit *)handle)->link);
}

static void
forward_question_or_receipt(struct circuit *circuit)
{
	enum receipt_state state = atomic_load(&circuit->receipt_state);
	struct question question;

	if (link_take_question(circuit->link, &question))
		node_edge_question(circuit->run, &question);
	if (state == RECEIPT_WRITTEN) {
		node_edge_receipt(circuit->run, &circuit->receipt);
		atomic_store(&circuit->receipt_state, RECEIPT_FREE);
	}
	if (state != RECEIPT_LENT)
		circuit->asked_ns = 0;
}

static int64_t
next_visit_ns(const struct daemon *daemon, int64_t now_ns)
{
	int64_t slice_ns =
		daemon->config.fit.window_ns / slices_per_window(daemon->config.fit.window_ns);
	int64_t next_ns = TIME_NEVER, slicing = 0;
	const struct circuit *circuit;

	LIST_FOREACH(circuit, &daemon->circuits, entry) {
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow LIST_REMOVE() */
		slicing += circuit->reducer != NULL;
		if (circuit->asked_ns != 0)
			next_ns =
				MIN(next_ns, now_ns + MAX(now_ns - circuit->asked_ns, LOOK_MIN_NS));
		if (circuit->on_exchange == NULL)
			continue;

		int64_t late_ns = now_ns - circuit->ends_ns;

		next_ns = MIN(next_ns, MAX(now_ns, circuit->ends_ns) +
					       CLAMP(late_ns / 2, LOOK_MIN_NS, LOOK_MAX_NS));
	}
	if (slicing == 0)
		return next_ns;
	return MIN(next_ns, now_ns + MAX(SLICES_PER_VISIT / slicing, 1) * slice_ns);
}

void
circuits_collect(struct daemon *daemon, int64_t now_ns)
{
	struct circuit *circuit, *next;
	const struct slice *slice;

	/* A circuit's slices all precede its release, so look first, then drain, then free. */
	LIST_FOREACH(circuit, &daemon->circuits, entry) {
		circuit->reapable = atomic_load(&circuit->released);
		forward_question_or_receipt(circuit);
		if (atomic_load(&circuit->finished))
			node_edge_finished(circuit->run);
	}
	for (unsigned int i = 0; i < daemon->core_count && daemon->cores[i].poller != NULL; i++)
		while ((slice = poller_take_slice(daemon->cores[i].poller, &circuit)) != NULL)
			node_edge_slice(circuit->run, slice);
	for (circuit = LIST_FIRST(&daemon->circuits); circuit != NULL; circuit = next) {
		next = LIST_NEXT(circuit, entry);
		if (!circuit->reapable)
			continue;
		if (circuit->last_slice != NULL)
			node_edge_slice(circuit->run, circuit->last_slice);
		node_edge_stopped(circuit->run);
		LIST_REMOVE(circuit, entry);
		port_of(circuit)->circuit_count--;
		free_circuit(circuit);
	}
	daemon->collect_ns = next_visit_ns(daemon, now_ns);
}
