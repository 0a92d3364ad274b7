/* SPDX-License-Identifier: BSD-3-Clause */
#include "sim_edge.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "base/nanotime.h"
#include "probe/engine.h"

#define GAP_NS (20 * NS_PER_US)
#define SERIALISE_NS 20 /* between the packets of a burst */
#define IN_FLIGHT_MAX 4096

struct flight {
	int64_t arrives_ns;
	uint8_t payload[PROBE_BYTES_MIN];
};

struct end {
	const struct sim_host *host;
	struct engine *engine;
	struct session *link;
	int64_t wakes_ns;
	/* Packets on their way here: a ring, in order of arrival. */
	unsigned first, count;
	struct flight flights[IN_FLIGHT_MAX];
};

struct sim_edge {
	const struct sim_world *world;
	struct seeded *random;
	sim_exchange_sink *sink;
	void *context;
	struct sim_liar liar;
	int64_t now_ns;
	struct end ends[DIRECTIONS];
};

struct sim_world
sim_world_quiet(struct seeded *random)
{
	struct sim_world world = {.cadence_ns = 800 * NS_PER_US, .paths = 1};

	for (int i = 0; i < DIRECTIONS; i++) {
		world.hosts[i].clock = sim_clock_random(random, 0);
		world.hosts[i].jitter_ns = 4;
		world.links[i] = sim_link_quiet();
	}
	return world;
}

static void
pass_exchange(void *context, const struct exchange *exchange)
{
	struct sim_edge *edge = context;
	struct exchange told = *exchange;

	if (edge->world->lies)
		sim_liar_touch(&edge->liar, &told, edge->random);
	edge->sink(edge->context, &told);
}

struct sim_edge *
sim_edge_create(const struct sim_world *world, struct seeded *random, sim_exchange_sink *sink,
		void *context)
{
	struct sim_edge *edge = calloc(1, sizeof(*edge));

	cr_assert_not_null(edge);
	edge->world = world;
	edge->random = random;
	edge->sink = sink;
	edge->context = context;
	for (int i = 0; i < DIRECTIONS; i++) {
		struct end *end = &edge->ends[i];
		struct session_settings settings = {
			.key.id = 1,
			.gap_ns = MIN(GAP_NS, world->cadence_ns / 4),
			.paths = world->paths,
			.probe_bytes = PROBE_BYTES_MIN,
			.cadence_ns = i == FORWARD ? world->cadence_ns : 0,
			.start_ns = sim_clock_read(&world->hosts[i].clock, 0, 0),
			.first_seq = (uint32_t)seeded_next(random),
			.on_exchange = pass_exchange,
			.context = edge,
		};

		end->host = &world->hosts[i];
		end->engine = engine_create(PROBE_BYTES_MIN, NULL);
		end->link = session_create(&settings);
		cr_assert(end->engine && end->link && engine_attach(end->engine, end->link));
	}
	return edge;
}

void
sim_edge_destroy(struct sim_edge *edge)
{
	for (int i = 0; i < DIRECTIONS; i++) {
		engine_detach(edge->ends[i].engine, edge->ends[i].link);
		session_destroy(edge->ends[i].link);
		engine_destroy(edge->ends[i].engine);
	}
	free(edge);
}

static struct flight *
flight_at(struct end *end, unsigned index)
{
	return &end->flights[(end->first + index) % IN_FLIGHT_MAX];
}

static void
launch(struct sim_edge *edge, enum direction direction, const struct packet_out *packet,
       int64_t leaves_ns)
{
	int64_t delay_ns = sim_link_carry(&edge->world->links[direction], packet->path, leaves_ns,
					  edge->random);
	struct end *to = &edge->ends[!direction];
	unsigned at = to->count;

	if (delay_ns < 0 || to->count == IN_FLIGHT_MAX)
		return;
	for (to->count++; at > 0 && flight_at(to, at - 1)->arrives_ns > leaves_ns + delay_ns; at--)
		*flight_at(to, at) = *flight_at(to, at - 1);
	flight_at(to, at)->arrives_ns = leaves_ns + delay_ns;
	memcpy(flight_at(to, at)->payload, packet->payload, PROBE_BYTES_MIN);
}

static void
send_due(struct sim_edge *edge, enum direction direction, int64_t local_ns)
{
	struct end *end = &edge->ends[direction];
	struct packet_out packets[PACKET_BURST];
	struct packet_sent sent[PACKET_BURST];
	unsigned count = engine_emit(end->engine, local_ns, packets), stamped = 0;

	for (unsigned i = 0; i < count; i++) {
		int64_t leaves_ns = edge->now_ns + i * SERIALISE_NS;

		launch(edge, direction, &packets[i], leaves_ns);
		if (seeded_chance(edge->random, edge->world->links[direction].duplicate_chance))
			launch(edge, direction, &packets[i], leaves_ns);
		if (packets[i].cookie != COOKIE_NONE)
			sent[stamped++] = (struct packet_sent){
				packets[i].cookie,
				sim_stamp_sent(end->host, leaves_ns, edge->random)};
	}
	engine_stamped(end->engine, sent, stamped);
}

static void
receive_arrived(struct sim_edge *edge, struct end *end, int64_t local_ns)
{
	while (end->count > 0 && flight_at(end, 0)->arrives_ns <= edge->now_ns) {
		const struct flight *flight = flight_at(end, 0);
		struct packet_in packet = {.payload = flight->payload, .length = PROBE_BYTES_MIN};

		packet.stamp = sim_stamp_received(end->host, flight->arrives_ns, edge->random);
		engine_receive(end->engine, &packet, 1, local_ns);
		end->first++;
		end->count--;
	}
}

static void
poll_end(struct sim_edge *edge, enum direction direction)
{
	struct end *end = &edge->ends[direction];
	int64_t local_ns = sim_clock_read(&end->host->clock, edge->now_ns, 0), deadline_ns;

	receive_arrived(edge, end, local_ns);
	send_due(edge, direction, local_ns);
	deadline_ns = CLAMPED(engine_deadline(end->engine), local_ns, local_ns + 10 * NS_PER_MS);
	end->wakes_ns = edge->now_ns + MAX(deadline_ns - local_ns, SERIALISE_NS);
}

static int64_t
next_poll(struct end *end)
{
	int64_t at_ns =
		MIN(end->wakes_ns, end->count > 0 ? flight_at(end, 0)->arrives_ns : TIME_NEVER);
	int64_t resumes_ns = end->host->stall_at_ns + end->host->stall_for_ns;

	return at_ns >= end->host->stall_at_ns ? MAX(at_ns, resumes_ns) : at_ns;
}

void
sim_edge_run_until(struct sim_edge *edge, int64_t true_ns)
{
	for (;;) {
		int64_t prober_ns = next_poll(&edge->ends[FORWARD]);
		int64_t reflector_ns = next_poll(&edge->ends[BACKWARD]);

		if (MIN(prober_ns, reflector_ns) > true_ns)
			break;
		edge->now_ns = MIN(prober_ns, reflector_ns);
		poll_end(edge, prober_ns <= reflector_ns ? FORWARD : BACKWARD);
	}
}
