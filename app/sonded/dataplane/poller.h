/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <sys/queue.h>

#include "estimate/reducer.h"
#include "fabric/trace/arrivals.h"
#include "port/port.h"
#include "probe/engine.h"
#include "recording/recorder.h"

/*
 * A poll core: one pinned thread that serves some ports. It takes no lock, allocates nothing and
 * waits for no other thread. Orders reach it and slices leave it through rings. The control core
 * makes all the calls here, and frees what it lent only after the poller has set `released`.
 */
struct poller;

struct polled_port {
	struct port *port;
	struct engine *engine;
	/* The poll core's: when packets last came, and how long the next may wait. */
	int64_t heard_ns, nap_ns;
	int64_t apart_ns;       /* between packets, on average */
	bool stamps_wait;       /* the last turn left the transmit stamps for this one */
	bool stamps_on_reading; /* so none may wait */
	bool busy;              /* since the last nap */
	atomic_bool released;
};

enum receipt_state {
	RECEIPT_FREE,
	RECEIPT_LENT, /* to the poll core, with an order */
	RECEIPT_WRITTEN,
};

/* One session of one edge, as the poll core runs it. */
struct polled_session {
	struct dataplane *plane; /* not for the poll core */
	struct poller *poller;
	struct polled_port *port;
	struct route *route;
	struct session *end;
	struct node_session *owner;
	/* At the end that probes: */
	struct reducer *reducer; /* for a standing edge; a measurement has these two: */
	void (*on_exchange)(void *context, const struct exchange *exchange);
	void *context;
	struct recorder_lane *lane; /* NULL unless it is recorded */
	uint32_t recording_session;
	uint64_t exchanges_left;        /* of a measurement */
	atomic_bool finished;           /* the limit is reached */
	const struct slice *last_slice; /* set with `released`; may be NULL */
	atomic_bool released;
	int64_t ends_ns;  /* the control core's: when a measurement should have finished */
	bool reapable;    /* the control core's own note of `released` */
	int64_t asked_ns; /* the control core's: since when it has awaited a receipt, or 0 */
	_Atomic enum receipt_state receipt_state;
	struct receipt receipt;
	_Atomic uint32_t lossy_paths[DIRECTIONS]; /* bits that the control core clears */
	struct port_address peer;                 /* the control core's, like the next */
	struct arrivals_teller arrivals;
	LIST_ENTRY(polled_session) entry;
};

/* For struct session_settings, with the session as context. */
void session_on_exchange(void *context, const struct exchange *exchange);
void session_on_measured_exchange(void *context, const struct exchange *exchange);

enum order_type {
	ORDER_ADD_PORT,
	ORDER_REMOVE_PORT,
	ORDER_STAMP_INTERVAL,
	ORDER_ATTACH,
	ORDER_DETACH,
	ORDER_CADENCE,
	ORDER_WRITE_RECEIPT,
	ORDER_TAKE_RECEIPT,
	ORDER_STOP,
};

struct order {
	enum order_type type;
	struct polled_port *port;
	struct polled_session *session;
	int64_t duration_ns;
};

struct poller_settings {
	int cpu;
	bool sleeps;
	int fifo_priority; /* 0: the usual scheduling */
	struct local_clock clock;
};

int poller_start(const struct poller_settings *settings, struct poller **started,
		 struct error *err);

/* Waits until all orders are carried out and the thread has ended. Slices can still be taken. */
void poller_stop(struct poller *poller);
void poller_destroy(struct poller *poller);

/* Orders are carried out in turn. False, and nothing is ordered, if too many are waiting. */
bool poller_order(struct poller *poller, const struct order *order);

/* The oldest slice that is waiting and its session, or NULL. It lasts until the next call. */
const struct slice *poller_take_slice(struct poller *poller, struct polled_session **session);

/* As engine_set_grid(), for all its ports. */
void poller_set_grid(struct poller *poller, int64_t offset_ns);

/* For how long in all it has been kept from running, in stalls that a busy CPU does not explain. */
int64_t poller_stalled_ns(const struct poller *poller, int64_t now_ns);

/* Whether it should have served its ports a good while ago. */
bool poller_is_stalled(const struct poller *poller, int64_t now_ns);

/* Slices lost because the control core did not take them in time. */
uint64_t poller_slices_dropped(const struct poller *poller);
