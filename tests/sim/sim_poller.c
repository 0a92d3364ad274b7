/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Stands in for app/sonded/dataplane: one sleeping poll core for each host, which moves packets
 * between the real engines and the network, and carries out orders only when it gets to run.
 */
#include <criterion/criterion.h>
#include <glib.h>

#include "base/vector.h"
#include "estimate/reducer.h"
#include "sim_cluster.h"

/* As in poller.c. */
#define SLEEP_MAX_NS (100 * NS_PER_MS)
#define STALL_MIN_NS (20 * NS_PER_MS)
#define BEHIND_NS (200 * NS_PER_MS)

#define WAKE_UP_NS (50 * NS_PER_US)
#define TURN_NS NS_PER_US
#define SEND_NS NS_PER_US /* a core takes this long for each packet */
#define SERIALISE_NS 20   /* between the packets of a burst */

struct queued_packet {
	int64_t arrives_ns;
	uint8_t payload[PROBE_BYTES_MIN];
};

struct sim_port {
	struct engine *engine;
	uint32_t overflowed;
	unsigned int first, count;
	struct queued_packet *queue; /* a ring, in order of arrival */
};

struct route {
	unsigned int host;
};

struct polled_session {
	struct sim_poller *poller;
	struct sim_port *port;
	struct node_session *owner;
	struct route route;
	struct session *end;
	struct reducer *reducer; /* NULL at the end that reflects */
	enum {
		ATTACHING,
		ATTACHED,
		DETACHING,
		DETACHED
	} state;
	int64_t new_cadence_ns;
	enum {
		RECEIPT_FREE,
		RECEIPT_TO_WRITE,
		RECEIPT_WRITTEN,
		RECEIPT_TO_TAKE
	} receipt_state;
	struct receipt receipt;
	struct polled_session *next;
};

/* Its times are true ones. */
struct sim_poller {
	struct sim_node *node;
	int64_t due_ns, wakes_ns; /* by its timer; and by that, a packet or an order */
	int64_t busy_until_ns, stalled_ns;
	bool has_orders;
	struct polled_session *sessions;
	struct sim_port ports[SIM_RAILS_MAX];
};

static unsigned int
port_count(const struct sim_poller *poller)
{
	return poller->node->cluster->settings.ports;
}

struct sim_poller *
poller_create(struct sim_node *node)
{
	struct sim_poller *poller = g_new0(struct sim_poller, 1);

	poller->node = node;
	poller->due_ns = poller->wakes_ns = node->cluster->true_ns;
	for (unsigned int i = 0; i < port_count(poller); i++) {
		poller->ports[i].engine = engine_create(PROBE_BYTES_MIN, NULL);
		poller->ports[i].queue =
			g_new(struct queued_packet, node->cluster->settings.queue_packets);
	}
	return poller;
}

/* The control core's side. */

static void
give_order(struct sim_poller *poller)
{
	poller->has_orders = true;
	poller->wakes_ns = MIN(poller->wakes_ns, poller->node->cluster->true_ns);
}

static void
on_exchange(void *context, const struct exchange *exchange)
{
	struct polled_session *session = context;
	const struct slice *slice = reducer_add(session->reducer, exchange);

	if (slice != NULL)
		node_session_slice(session->owner, slice);
}

void *
poller_start_edge(void *context, struct node_session *owner, const struct edge_order *order,
		  UNUSED struct error *err)
{
	struct sim_poller *poller = ((struct sim_node *)context)->poller;
	struct polled_session *session = g_new(struct polled_session, 1);
	struct session_settings settings = order->session;

	settings.route = &session->route;
	settings.on_exchange = on_exchange;
	settings.context = session;
	*session = (struct polled_session){
		.poller = poller,
		.port = &poller->ports[order->port],
		.owner = owner,
		.route = {order->peer_address[0]},
		.end = session_create(&settings),
		.reducer = order->standing ? reducer_create(&order->fit) : NULL,
		.next = poller->sessions,
	};
	give_order(poller);
	return poller->sessions = session;
}

void
poller_stop_edge(UNUSED void *context, void *handle)
{
	struct polled_session *session = handle;

	session->state = DETACHING;
	give_order(session->poller);
}

void
poller_set_cadence(UNUSED void *context, void *handle, int64_t cadence_ns)
{
	struct polled_session *session = handle;

	session->new_cadence_ns = cadence_ns;
	give_order(session->poller);
}

void
poller_pass_question(UNUSED void *context, void *handle, const struct question *question)
{
	struct polled_session *session = handle;

	if (session->receipt_state != RECEIPT_FREE)
		return;
	session->receipt.about = *question;
	session->receipt_state = RECEIPT_TO_WRITE;
	give_order(session->poller);
}

void
poller_pass_receipt(UNUSED void *context, void *handle, const struct receipt *receipt)
{
	struct polled_session *session = handle;

	if (session->receipt_state != RECEIPT_FREE)
		return;
	session->receipt = *receipt;
	session->receipt_state = RECEIPT_TO_TAKE;
	give_order(session->poller);
}

uint64_t
poller_count_round_trips(UNUSED void *context, void *handle)
{
	return session_round_trips(((struct polled_session *)handle)->end);
}

static void
end_session(struct polled_session *session)
{
	const struct slice *slice = session->reducer ? reducer_flush(session->reducer) : NULL;

	if (slice != NULL)
		node_session_slice(session->owner, slice);
	node_session_stopped(session->owner);
	session_destroy(session->end);
	reducer_destroy(session->reducer);
	g_free(session);
}

void
poller_collect(struct sim_poller *poller)
{
	for (struct polled_session **link = &poller->sessions, *each; (each = *link) != NULL;) {
		struct question question;

		if (session_take_question(each->end, &question))
			node_session_question(each->owner, &question);
		if (each->receipt_state == RECEIPT_WRITTEN) {
			node_session_receipt(each->owner, &each->receipt);
			each->receipt_state = RECEIPT_FREE;
		}
		if (each->state == DETACHED) {
			*link = each->next;
			end_session(each);
		} else {
			link = &each->next;
		}
	}
}

void
poller_review(struct sim_poller *poller, int64_t grid_offset_ns, struct watched_core *core)
{
	int64_t late_ns = poller->node->cluster->true_ns - poller->due_ns;

	core->stalled_ns = poller->stalled_ns + (late_ns >= STALL_MIN_NS ? late_ns : 0);
	core->is_stalled = late_ns >= BEHIND_NS;
	for (unsigned int i = 0; i < port_count(poller); i++)
		engine_set_grid(poller->ports[i].engine, grid_offset_ns);
}

void
poller_destroy(struct sim_poller *poller)
{
	for (struct polled_session *each; (each = poller->sessions) != NULL;) {
		poller->sessions = each->next;
		engine_detach(each->port->engine, each->end);
		end_session(each);
	}
	for (unsigned int i = 0; i < port_count(poller); i++) {
		engine_destroy(poller->ports[i].engine);
		g_free(poller->ports[i].queue);
	}
	g_free(poller);
}

/* The poll core's side. */

static struct queued_packet *
queued(const struct sim_cluster *cluster, struct sim_port *port, unsigned int index)
{
	return &port->queue[(port->first + index) % cluster->settings.queue_packets];
}

static void
launch(struct sim_cluster *cluster, const struct sim_flow *flow, const void *payload,
       int64_t leaves_ns)
{
	int64_t delay_ns = sim_network_carry(cluster->settings.network, flow, cluster->random);
	struct sim_poller *receiver = cluster->nodes[flow->to].poller;
	int64_t arrives_ns = leaves_ns + delay_ns;
	struct sim_port *port;
	unsigned int at;

	if (delay_ns < 0 || receiver == NULL)
		return;
	port = &receiver->ports[flow->rail];
	if (port->count == cluster->settings.queue_packets) {
		port->overflowed++;
		cluster->audit.overflows++;
		return;
	}
	for (at = port->count++; at > 0 && queued(cluster, port, at - 1)->arrives_ns > arrives_ns;
	     at--)
		*queued(cluster, port, at) = *queued(cluster, port, at - 1);
	queued(cluster, port, at)->arrives_ns = arrives_ns;
	memcpy(queued(cluster, port, at)->payload, payload, PROBE_BYTES_MIN);
	receiver->wakes_ns =
		MIN(receiver->wakes_ns, MAX(arrives_ns + WAKE_UP_NS, receiver->busy_until_ns));
}

static bool
has_arrived(const struct sim_cluster *cluster, struct sim_port *port, int64_t true_ns)
{
	return port->count > 0 && queued(cluster, port, 0)->arrives_ns <= true_ns;
}

/* One turn of the loop in engine.h. Returns whether more packets are waiting. */
static bool
serve(struct sim_poller *poller, struct sim_port *port, int64_t true_ns, int64_t local_ns)
{
	struct sim_cluster *cluster = poller->node->cluster;
	const struct sim_host *host = &poller->node->boot->host;
	struct sim_flow flow = {port - poller->ports, poller->node - cluster->nodes};
	struct packet_in received[PACKET_BURST];
	struct packet_out due[PACKET_BURST];
	struct packet_sent sent[PACKET_BURST];
	unsigned int count = 0, stamped = 0;
	bool backlog;

	for (; count < PACKET_BURST && has_arrived(cluster, port, true_ns); count++) {
		const struct queued_packet *packet = queued(cluster, port, 0);

		received[count] = (struct packet_in){
			packet->payload,
			sim_stamp_received(host, packet->arrives_ns, cluster->random),
			PROBE_BYTES_MIN};
		port->first++;
		port->count--;
	}
	backlog = has_arrived(cluster, port, true_ns);
	engine_set_queue(port->engine, port->overflowed, backlog);
	if (count > 0)
		engine_receive(port->engine, received, count, local_ns);

	count = engine_emit(port->engine, local_ns, due);
	poller->busy_until_ns += count * SEND_NS;
	if (count > 0 && cluster->settings.network->access[flow.rail][flow.from].unplugged) {
		engine_refused(port->engine, (UINT64_C(1) << count) - 1);
		return backlog;
	}
	for (unsigned int i = 0; i < count; i++) {
		int64_t leaves_ns = true_ns + i * SERIALISE_NS;

		flow.to = due[i].route->host;
		flow.path = due[i].path;
		launch(cluster, &flow, due[i].payload, leaves_ns);
		if (due[i].cookie != COOKIE_NONE)
			sent[stamped++] = (struct packet_sent){
				due[i].cookie, sim_stamp_sent(host, leaves_ns, cluster->random)};
	}
	engine_stamped(port->engine, sent, stamped);
	return backlog;
}

static void
obey(struct sim_poller *poller, int64_t true_ns, int64_t local_ns)
{
	poller->has_orders = false;
	for (struct polled_session *each = poller->sessions; each != NULL; each = each->next) {
		if (each->state == ATTACHING) {
			cr_assert(engine_attach(each->port->engine, each->end));
			each->state = ATTACHED;
		} else if (each->state == DETACHING) {
			engine_detach(each->port->engine, each->end);
			each->state = DETACHED;
		}
	}
	for (struct polled_session *each = poller->sessions; each != NULL; each = each->next) {
		struct engine *engine = each->port->engine;

		if (each->state != ATTACHED)
			continue;
		if (each->new_cadence_ns > 0)
			engine_set_cadence(engine, each->end, each->new_cadence_ns);
		each->new_cadence_ns = 0;
		if (each->receipt_state == RECEIPT_TO_TAKE) {
			engine_take_receipt(engine, each->end, &each->receipt);
			each->receipt_state = RECEIPT_FREE;
		} else if (each->receipt_state == RECEIPT_TO_WRITE) {
			/* The order waits until the port has been drained. */
			if (serve(poller, each->port, true_ns, local_ns)) {
				poller->has_orders = true;
				continue;
			}
			each->receipt_state =
				engine_write_receipt(engine, each->end, &each->receipt)
					? RECEIPT_WRITTEN
					: RECEIPT_FREE;
		}
	}
}

static void
take_turn(struct sim_poller *poller, int64_t true_ns)
{
	const struct sim_cluster *cluster = poller->node->cluster;
	int64_t local_ns = sim_clock_read(&poller->node->boot->host.clock, true_ns, 0);
	int64_t deadline_ns = local_ns + SLEEP_MAX_NS, packet_ns = TIME_NEVER;

	if (true_ns - poller->due_ns >= STALL_MIN_NS)
		poller->stalled_ns += true_ns - poller->due_ns;
	poller->busy_until_ns = true_ns + TURN_NS;
	if (poller->has_orders)
		obey(poller, true_ns, local_ns);
	for (struct sim_port *port = poller->ports; port < poller->ports + port_count(poller);
	     port++) {
		serve(poller, port, true_ns, local_ns);
		deadline_ns = MIN(deadline_ns, engine_deadline(port->engine));
		if (port->count > 0)
			packet_ns =
				MIN(packet_ns, queued(cluster, port, 0)->arrives_ns + WAKE_UP_NS);
	}
	poller->due_ns = true_ns + MAX(deadline_ns, local_ns + TURN_NS) - local_ns;
	poller->wakes_ns = poller->has_orders ? true_ns : MIN(packet_ns, poller->due_ns);
	poller->wakes_ns = MAX(poller->wakes_ns, poller->busy_until_ns);
}

void
pollers_run(struct sim_cluster *cluster, int64_t until_ns)
{
	for (;;) {
		struct sim_poller *next = NULL;
		int64_t next_ns = until_ns;

		FOR_EACH(node, cluster->nodes, cluster->count) {
			if (node->poller == NULL || node->poller->wakes_ns >= next_ns ||
			    MAX(node->frozen_until_ns, node->core_frozen_until_ns) >
				    cluster->true_ns)
				continue;
			next = node->poller;
			next_ns = next->wakes_ns;
		}
		if (next == NULL)
			return;
		take_turn(next, MAX(next_ns, cluster->true_ns));
	}
}
