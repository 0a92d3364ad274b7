/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/dataplane/sessions.h"

#include <glib.h>
#include <string.h>

/* A poll core can queue four times this many. */
#define SLICES_PER_VISIT 64
/* A measurement that is late is looked at after half its lateness, within these limits. */
#define LOOK_MIN_NS NS_PER_MS
#define LOOK_MAX_NS (10 * NS_PER_MS)
#define UDP_SEND_NS (2 * NS_PER_US) /* about what the kernel takes to send a packet */

static void
free_session(struct polled_session *session)
{
	if (session->route != NULL)
		port_route_close(session->port->port, session->route);
	if (session->lane != NULL)
		recorder_end(session->plane->recorder, session->recording_session);
	session_destroy(session->end);
	reducer_destroy(session->reducer);
	g_free(session);
}

static void
begin_recording(struct dataplane *plane, struct polled_session *session,
		const struct edge_record *identity)
{
	struct edge_session recorded = {.boot_id = identity->boot_id,
					.dst_boot_id = identity->dst_boot_id,
					.simulated = identity->simulated};

	memcpy(recorded.src, identity->src, sizeof(recorded.src));
	memcpy(recorded.dst, identity->dst, sizeof(recorded.dst));
	memcpy(recorded.src_port, identity->src_port, sizeof(recorded.src_port));
	memcpy(recorded.dst_port, identity->dst_port, sizeof(recorded.dst_port));
	session->lane = recorder_lane(plane->recorder, session_port(session)->core);
	session->recording_session = recorder_begin(plane->recorder, &recorded);
}

static int
set_up(struct dataplane *plane, struct polled_session *session, const struct edge_order *order,
       struct error *err)
{
	struct session_settings settings = order->session;
	int rc;

	if (session_port(session)->session_count == ENGINE_SESSIONS_MAX)
		return error_set(err, ENOSPC,
				 "a port has at most %d edges: choose a sparser --graph",
				 ENGINE_SESSIONS_MAX);
	memcpy(&session->peer, order->peer_address, sizeof(session->peer));
	rc = port_route_open(session->port->port, &session->peer, &session->route, err);
	if (rc < 0)
		return rc;
	settings.route = session->route;
	/*
	 * The first packet of a system call finds the CPU cold, and takes longer from its stamp to
	 * the wire. With no gap a pair shares one call, so that every edge has a warm packet each
	 * way.
	 */
	if (session_port(session)->spec.transport == TRANSPORT_UDP &&
	    settings.gap_ns <= UDP_SEND_NS)
		settings.gap_ns = 0;
	session->on_exchange = settings.on_exchange;
	session->context = settings.context;
	settings.on_exchange = order->standing ? session_on_exchange : session_on_measured_exchange;
	settings.context = session;
	session->end = session_create(&settings);
	if (order->standing && (session->reducer = reducer_create(&order->fit)) == NULL)
		return error_no_memory(err);
	if (order->standing && plane->recorder != NULL)
		begin_recording(plane, session, order->identity);
	if (!poller_order(session->poller, &(struct order){ORDER_ATTACH, .session = session}))
		return error_set(err, EBUSY, "its poll core has too many edges, or is not running");
	return 0;
}

void *
session_start(struct dataplane *plane, struct node_session *owner, const struct edge_order *order,
	      struct error *err)
{
	struct daemon_port *port = &plane->ports[order->port];
	struct polled_session *session = g_new0(struct polled_session, 1);

	session->plane = plane;
	session->poller = plane->cores[port->core].poller;
	session->port = &port->polled;
	session->owner = owner;
	session->exchanges_left = order->session.limit;
	if (set_up(plane, session, order, err) < 0) {
		free_session(session);
		return NULL;
	}
	if (order->session.limit > 0)
		session->ends_ns =
			order->session.start_ns + order->session.limit * order->session.cadence_ns;
	plane->collect_ns = MIN(plane->collect_ns, local_now(plane->setup));
	port->session_count++;
	LIST_INSERT_HEAD(&plane->sessions, session, entry);
	return session;
}

void
session_stop(UNUSED void *context, void *handle)
{
	struct polled_session *session = handle;
	struct dataplane *plane = session->plane;

	/* A measurement that is cut short is to be answered now. */
	if (session->on_exchange != NULL) {
		session->ends_ns = local_now(plane->setup);
		plane->collect_ns = MIN(plane->collect_ns, session->ends_ns + LOOK_MIN_NS);
	}
	poller_order(session->poller, &(struct order){ORDER_DETACH, .session = session});
}

void
session_set_cadence(UNUSED void *context, void *handle, int64_t cadence_ns)
{
	struct polled_session *session = handle;

	poller_order(session->poller,
		     &(struct order){ORDER_CADENCE, .session = session, .duration_ns = cadence_ns});
}

static void
lend_receipt(struct polled_session *session, enum order_type order)
{
	atomic_store(&session->receipt_state, RECEIPT_LENT);
	if (!poller_order(session->poller, &(struct order){order, .session = session}))
		atomic_store(&session->receipt_state, RECEIPT_FREE);
}

void
session_pass_question(UNUSED void *context, void *handle, const struct question *question)
{
	struct polled_session *session = handle;
	struct dataplane *plane = session->plane;

	if (atomic_load(&session->receipt_state) != RECEIPT_FREE)
		return;
	session->receipt.about = *question;
	session->asked_ns = local_now(plane->setup);
	plane->collect_ns = MIN(plane->collect_ns, session->asked_ns + LOOK_MIN_NS);
	lend_receipt(session, ORDER_WRITE_RECEIPT);
}

void
session_pass_receipt(UNUSED void *context, void *handle, const struct receipt *receipt)
{
	struct polled_session *session = handle;

	if (atomic_load(&session->receipt_state) != RECEIPT_FREE)
		return;
	session->receipt = *receipt;
	lend_receipt(session, ORDER_TAKE_RECEIPT);
}

uint64_t
session_count_round_trips(UNUSED void *context, void *handle)
{
	return session_round_trips(((const struct polled_session *)handle)->end);
}

static int64_t
next_visit_ns(const struct dataplane *plane, int64_t now_ns)
{
	int64_t slice_ns = plane->setup->config.fit.window_ns /
			   slices_per_window(plane->setup->config.fit.window_ns);
	int64_t next_ns = TIME_NEVER, slicing = 0;
	const struct polled_session *session;

	LIST_FOREACH(session, &plane->sessions, entry) {
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow LIST_REMOVE() */
		slicing += session->reducer != NULL;
		if (session->asked_ns != 0)
			next_ns =
				MIN(next_ns, now_ns + MAX(now_ns - session->asked_ns, LOOK_MIN_NS));
		if (session->on_exchange == NULL)
			continue;

		int64_t late_ns = now_ns - session->ends_ns;

		next_ns = MIN(next_ns, MAX(now_ns, session->ends_ns) +
					       CLAMPED(late_ns / 2, LOOK_MIN_NS, LOOK_MAX_NS));
	}
	if (slicing == 0)
		return next_ns;
	return MIN(next_ns, now_ns + MAX(SLICES_PER_VISIT / slicing, 1) * slice_ns);
}

void
sessions_collect(struct dataplane *plane, int64_t now_ns)
{
	struct polled_session *session, *next;
	const struct slice *slice;

	/* A session's slices all precede its release, so look first, then drain, then free. */
	LIST_FOREACH(session, &plane->sessions, entry) {
		session->reapable = atomic_load(&session->released);

		enum receipt_state state = atomic_load(&session->receipt_state);
		struct question question;

		if (session_take_question(session->end, &question))
			node_session_question(session->owner, &question);
		if (state == RECEIPT_WRITTEN) {
			node_session_receipt(session->owner, &session->receipt);
			atomic_store(&session->receipt_state, RECEIPT_FREE);
		}
		if (state != RECEIPT_LENT)
			session->asked_ns = 0;
		if (atomic_load(&session->finished))
			node_session_finished(session->owner);
	}
	for (unsigned int i = 0; i < plane->core_count && plane->cores[i].poller != NULL; i++)
		while ((slice = poller_take_slice(plane->cores[i].poller, &session)) != NULL)
			node_session_slice(session->owner, slice);
	for (session = LIST_FIRST(&plane->sessions); session != NULL; session = next) {
		next = LIST_NEXT(session, entry);
		if (!session->reapable)
			continue;
		if (session->last_slice != NULL)
			node_session_slice(session->owner, session->last_slice);
		node_session_stopped(session->owner);
		LIST_REMOVE(session, entry);
		session_port(session)->session_count--;
		free_session(session);
	}
	plane->collect_ns = next_visit_ns(plane, now_ns);
}
