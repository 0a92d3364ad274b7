/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/dataplane/poller.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/ring.h"

/* Each session and port has room kept for the order that ends it, which therefore never fails. */
#define ORDERS_MAX 8192
#define SLICES_MAX 256
/* Going to sleep and waking costs more than a wait this short. */
#define SPIN_BELOW_NS (10 * NS_PER_US)
#define SLEEP_MAX_NS (100 * NS_PER_MS)
#define NAP_MAX_NS (900 * NS_PER_US) /* a turnaround of 1 ms would need its drift removed */
/* A few time slices: longer than the wait for a CPU that is only busy. */
#define STALL_MIN_NS (20 * NS_PER_MS)
#define BEHIND_NS (200 * NS_PER_MS)
#define DRAIN_TURNS_MAX 256

struct slice_note {
	struct polled_session *session;
	struct slice slice;
};

struct poller {
	struct poller_settings settings;
	pthread_t thread;
	struct ring *orders, *slices;
	/* Of sessions: a peer's first probes may be read before the order is. */
	struct ring *attachments;
	int wake_fd;
	/* The control core's. */
	uint64_t orders_given, orders_reserved;
	struct slice_note taken;
	struct counter grid_offset_ns;
	/* The poll core's. */
	struct counter orders_done, slices_dropped;
	struct counter due_ns, stalled_ns; /* when it should next run; its stalls in all */
	bool stopping;
	unsigned int port_count;
	struct polled_port *ports[PORTS_MAX];
	struct slice_note outgoing;
	struct pollfd waits[1 + PORTS_MAX];
};

void
session_on_exchange(void *context, const struct exchange *exchange)
{
	struct polled_session *session = context;
	struct poller *poller = session->poller;
	const struct slice *slice = reducer_add(session->reducer, exchange);

	for (int way = 0; way < DIRECTIONS; way++)
		if (exchange->lost[way] > 0)
			atomic_fetch_or(&session->lossy_paths[way], UINT32_C(1) << exchange->path);
	if (session->lane != NULL)
		recorder_push(session->lane, session->recording_session, exchange);
	if (slice != NULL) {
		poller->outgoing.session = session;
		poller->outgoing.slice = *slice;
		if (!ring_push(poller->slices, &poller->outgoing))
			counter_add(&poller->slices_dropped, 1);
	}
}

void
session_on_measured_exchange(void *context, const struct exchange *exchange)
{
	struct polled_session *session = context;

	session->on_exchange(session->context, exchange);
	if (exchange->stage != EXCHANGE_OVERDUE && --session->exchanges_left == 0)
		atomic_store(&session->finished, true);
}

static void
remove_port(struct poller *poller, struct polled_port *port)
{
	for (unsigned int i = 0; i < poller->port_count; i++)
		if (poller->ports[i] == port)
			poller->ports[i] = poller->ports[--poller->port_count];
	atomic_store(&port->released, true);
}

static void
detach(struct polled_session *session)
{
	engine_detach(session->port->engine, session->end);
	if (session->reducer != NULL)
		session->last_slice = reducer_flush(session->reducer);
	atomic_store(&session->released, true);
}

/*
 * A packet that the kernel or the NIC has stamped loses nothing by waiting, and wake-ups are most
 * of a sleeping core's cost. So while more are on their way, the core naps for about half a burst
 * of them before it looks at any port again.
 */
static void
plan_nap(struct polled_port *polled, const struct packet_in *received, unsigned int count,
	 int64_t now_ns)
{
	int64_t apart_ns = MIN(now_ns - polled->heard_ns, NS_PER_S) / count;

	polled->apart_ns += (apart_ns - polled->apart_ns) / 8;
	polled->heard_ns = now_ns;
	polled->stamps_on_reading = received[count - 1].stamp.source == STAMP_USER;
	polled->nap_ns = count < PACKET_BURST ? MIN(apart_ns * (PACKET_BURST / 2), NAP_MAX_NS) : 0;
}

static int64_t
nap_length_ns(const struct poller *poller)
{
	int64_t nap_ns = TIME_NEVER;

	for (unsigned int i = 0; i < poller->port_count; i++) {
		const struct polled_port *polled = poller->ports[i];

		if (polled->stamps_on_reading)
			return 0;
		if (polled->busy && (PARTS * polled->apart_ns < NAP_MAX_NS ||
				     engine_expects_packets(polled->engine)))
			nap_ns = MIN(nap_ns, polled->nap_ns);
	}
	return nap_ns != TIME_NEVER ? nap_ns : 0;
}

/* Returns whether it has stalled since the last call, so that what it saw of its ports is old. */
static bool
note_time(struct poller *poller, int64_t now_ns)
{
	int64_t late_ns = now_ns - (int64_t)counter_read(&poller->due_ns);

	counter_set(&poller->due_ns, now_ns);
	if (late_ns < STALL_MIN_NS)
		return false;
	counter_add(&poller->stalled_ns, late_ns);
	for (unsigned int i = 0; i < poller->port_count; i++)
		port_finish_wait(poller->ports[i]->port, true);
	return true;
}

static void
attach_waiting(struct poller *poller)
{
	struct polled_session *session;

	while (ring_pop(poller->attachments, &session))
		engine_attach(session->port->engine, session->end);
}

/* Returns whether more packets may be waiting. */
static bool
serve(struct poller *poller, struct polled_port *polled)
{
	struct packet_in received[PACKET_BURST];
	struct packet_out due[PACKET_BURST];
	struct packet_sent sent[PACKET_BURST];
	/* Reading the clock waits for every prefetch, so it comes before those of the port. */
	int64_t now_ns = local_clock_now(&poller->settings.clock);
	bool stalled = note_time(poller, now_ns);
	unsigned int count = port_receive(polled->port, received);
	bool backlog = port_has_backlog(polled->port) || stalled;

	engine_set_queue(polled->engine, port_count(polled->port, PORT_RX_OVERFLOW), backlog);
	if (count > 0) {
		attach_waiting(poller);
		engine_receive(polled->engine, received, count, now_ns);
		if (poller->settings.sleeps)
			plan_nap(polled, received, count, now_ns);
		polled->busy = true;
	}
	engine_set_grid(polled->engine, (int64_t)counter_read(&poller->grid_offset_ns));
	count = engine_emit(polled->engine, now_ns, due);
	if (count > 0) {
		engine_refused(polled->engine, port_send(polled->port, due, count));
		polled->busy = true;
	}
	/* One system call can fetch the stamps of both packets of a pair. */
	polled->stamps_wait = poller->settings.sleeps && count > 0 && !polled->stamps_wait &&
			      engine_deadline(polled->engine) < now_ns + SPIN_BELOW_NS;
	count = polled->stamps_wait ? 0 : port_collect_stamps(polled->port, sent);
	if (count > 0)
		engine_stamped(polled->engine, sent, count);
	return backlog;
}

static void
write_receipt(struct poller *poller, struct polled_session *session)
{
	port_finish_wait(session->port->port, true);
	for (int turn = 0; turn < DRAIN_TURNS_MAX && serve(poller, session->port); turn++)
		continue;
	atomic_store(&session->receipt_state,
		     engine_write_receipt(session->port->engine, session->end, &session->receipt)
			     ? RECEIPT_WRITTEN
			     : RECEIPT_FREE);
}

static void
obey(struct poller *poller, const struct order *order)
{
	struct polled_session *session = order->session;

	attach_waiting(poller);
	switch (order->type) {
	case ORDER_ADD_PORT:
		poller->ports[poller->port_count++] = order->port;
		break;
	case ORDER_REMOVE_PORT:
		remove_port(poller, order->port);
		break;
	case ORDER_STAMP_INTERVAL:
		engine_set_stamp_interval(order->port->engine, order->duration_ns);
		break;
	case ORDER_ATTACH:
		break;
	case ORDER_DETACH:
		detach(session);
		break;
	case ORDER_CADENCE:
		engine_set_cadence(session->port->engine, session->end, order->duration_ns);
		break;
	case ORDER_WRITE_RECEIPT:
		write_receipt(poller, session);
		break;
	case ORDER_TAKE_RECEIPT:
		engine_take_receipt(session->port->engine, session->end, &session->receipt);
		atomic_store(&session->receipt_state, RECEIPT_FREE);
		break;
	case ORDER_STOP:
		poller->stopping = true;
		break;
	}
	counter_add(&poller->orders_done, 1);
}

/* Returns how long it took, of the time that the wait may last. */
static int64_t
nap(struct poller *poller, int64_t wait_ns)
{
	int64_t nap_ns = MIN(nap_length_ns(poller), wait_ns);
	struct timespec length = ns_timespec(nap_ns);

	if (nap_ns < SPIN_BELOW_NS)
		return 0;
	for (unsigned int i = 0; i < poller->port_count; i++)
		poller->ports[i]->busy = false;
	ppoll(poller->waits, 1, &length, NULL);
	return nap_ns;
}

static void
wait_for_work(struct poller *poller)
{
	int64_t now_ns = local_clock_now(&poller->settings.clock), wait_ns = SLEEP_MAX_NS;
	struct pollfd *waits = poller->waits;
	struct timespec timeout;
	eventfd_t ignored;

	note_time(poller, now_ns);
	for (unsigned int i = 0; i < poller->port_count; i++)
		if (engine_deadline(poller->ports[i]->engine) < now_ns + wait_ns)
			wait_ns = MAX(engine_deadline(poller->ports[i]->engine), now_ns) - now_ns;
	if (wait_ns < SPIN_BELOW_NS && poller->port_count == 1)
		return;
	waits[0] = (struct pollfd){.fd = poller->wake_fd, .events = POLLIN};
	for (unsigned int i = 0; i < poller->port_count; i++) {
		const struct polled_port *polled = poller->ports[i];
		int64_t allowed_ns = port_prepare_wait(polled->port);

		wait_ns = MIN(wait_ns, allowed_ns);
		waits[1 + i] = (struct pollfd){.fd = port_wait_fd(polled->port), .events = POLLIN};
	}
	counter_set(&poller->due_ns, now_ns + wait_ns);
	wait_ns -= nap(poller, wait_ns);
	timeout = ns_timespec(wait_ns < SPIN_BELOW_NS ? 0 : wait_ns);
	ppoll(waits, 1 + poller->port_count, &timeout, NULL);
	if (waits[0].revents != 0)
		eventfd_read(poller->wake_fd, &ignored);
	for (unsigned int i = 0; i < poller->port_count; i++)
		port_finish_wait(poller->ports[i]->port, waits[1 + i].revents != 0);
}

static void *
run(void *context)
{
	struct poller *poller = context;
	struct order order;

	/* The default slack of 50 us would blur the cadence. */
	prctl(PR_SET_TIMERSLACK, 1);
	for (;;) {
		while (ring_pop(poller->orders, &order))
			obey(poller, &order);
		if (poller->stopping)
			return NULL;
		for (unsigned int i = 0; i < poller->port_count; i++)
			serve(poller, poller->ports[i]);
		if (poller->settings.sleeps || poller->port_count == 0)
			wait_for_work(poller);
	}
}

static int
start_thread(struct poller *poller, struct error *err)
{
	const struct poller_settings *settings = &poller->settings;
	struct sched_param priority = {.sched_priority = settings->fifo_priority};
	pthread_attr_t attributes;
	cpu_set_t cpus;
	int code;

	CPU_ZERO(&cpus);
	CPU_SET(settings->cpu, &cpus);
	pthread_attr_init(&attributes);
	pthread_attr_setaffinity_np(&attributes, sizeof(cpus), &cpus);
	if (settings->fifo_priority > 0) {
		pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED);
		pthread_attr_setschedpolicy(&attributes, SCHED_FIFO);
		pthread_attr_setschedparam(&attributes, &priority);
	}
	code = pthread_create(&poller->thread, &attributes, run, poller);
	pthread_attr_destroy(&attributes);
	if (code == EPERM)
		return error_set(
			err, code,
			"--fifo-priority: SCHED_FIFO is not allowed: grant CAP_SYS_NICE, raise "
			"`ulimit -r`, or leave the option out");
	if (code == EINVAL)
		return error_set(err, code,
				 "--cores: CPU %d is offline, or outside this process's cpuset",
				 settings->cpu);
	if (code != 0)
		return error_errno(err, code, "cannot start a poll core");
	pthread_setname_np(poller->thread, "sonde-poll");
	return 0;
}

int
poller_start(const struct poller_settings *settings, struct poller **started, struct error *err)
{
	struct poller *poller = g_new0(struct poller, 1);
	int rc;

	poller->settings = *settings;
	poller->orders = ring_create(ORDERS_MAX, sizeof(struct order));
	poller->attachments = ring_create(ORDERS_MAX, sizeof(struct polled_session *));
	poller->slices = ring_create(SLICES_MAX, sizeof(struct slice_note));
	poller->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	poller->orders_reserved = 1;
	counter_set(&poller->due_ns, local_clock_now(&settings->clock));
	if (poller->orders == NULL || poller->attachments == NULL || poller->slices == NULL ||
	    poller->wake_fd < 0)
		rc = error_errno(err, errno, "cannot set up a poll core");
	else
		rc = start_thread(poller, err);
	if (rc < 0)
		poller_destroy(poller);
	else
		*started = poller;
	return rc;
}

void
poller_stop(struct poller *poller)
{
	poller_order(poller, &(struct order){.type = ORDER_STOP});
	pthread_join(poller->thread, NULL);
}

void
poller_destroy(struct poller *poller)
{
	close(poller->wake_fd);
	ring_destroy(poller->orders);
	ring_destroy(poller->attachments);
	ring_destroy(poller->slices);
	g_free(poller);
}

bool
poller_order(struct poller *poller, const struct order *order)
{
	bool begins = order->type == ORDER_ADD_PORT || order->type == ORDER_ATTACH;
	bool ends = order->type == ORDER_REMOVE_PORT || order->type == ORDER_DETACH ||
		    order->type == ORDER_STOP;
	uint64_t waiting = poller->orders_given - counter_read(&poller->orders_done);

	if (!ends && waiting + poller->orders_reserved + 2 > ORDERS_MAX)
		return false;
	poller->orders_reserved += begins - ends;
	poller->orders_given++;
	if (order->type == ORDER_ATTACH)
		ring_push(poller->attachments, &order->session);
	ring_push(poller->orders, order);
	eventfd_write(poller->wake_fd, 1);
	return true;
}

const struct slice *
poller_take_slice(struct poller *poller, struct polled_session **session)
{
	if (!ring_pop(poller->slices, &poller->taken))
		return NULL;
	*session = poller->taken.session;
	return &poller->taken.slice;
}

void
poller_set_grid(struct poller *poller, int64_t offset_ns)
{
	counter_set(&poller->grid_offset_ns, offset_ns);
}

static int64_t
overdue_ns(const struct poller *poller, int64_t now_ns)
{
	return now_ns - (int64_t)counter_read(&poller->due_ns);
}

int64_t
poller_stalled_ns(const struct poller *poller, int64_t now_ns)
{
	int64_t stalled_ns = (int64_t)counter_read(&poller->stalled_ns);
	int64_t late_ns = overdue_ns(poller, now_ns);

	return stalled_ns + (late_ns >= STALL_MIN_NS ? late_ns : 0);
}

bool
poller_is_stalled(const struct poller *poller, int64_t now_ns)
{
	return overdue_ns(poller, now_ns) >= BEHIND_NS;
}

uint64_t
poller_slices_dropped(const struct poller *poller)
{
	return counter_read(&poller->slices_dropped);
}
