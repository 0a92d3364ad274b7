/* SPDX-License-Identifier: BSD-3-Clause */
/* Two engines with many edges between them, on a cable with no delay. */
#include <criterion/criterion.h>

#include "base/nanotime.h"
#include "base/vector.h"
#include "probe/engine.h"
#include "seeded.h"

#define CADENCE_NS NS_PER_MS
#define PROBE_BYTES 200

static struct engine *engines[DIRECTIONS];
static struct edge {
	struct session *ends[DIRECTIONS];
	unsigned int completed, samples;
} edges[ENGINE_SESSIONS_MAX];
static uint8_t lent[DIRECTIONS][PACKET_BURST][PROBE_BYTES], *buffers[DIRECTIONS][PACKET_BURST];
static int64_t now_ns;
static bool has_latch;
/* While it is set, that end's transmit stamps wait here. */
static bool holds_stamps[DIRECTIONS];
static struct packet_sent held[PACKET_BURST];
static unsigned int held_count;

static void
count_exchange(void *context, const struct exchange *exchange)
{
	struct edge *edge = context;

	edge->completed += exchange->completed;
	for (int way = 0; way < DIRECTIONS; way++)
		FOR_EACH(passage, exchange->passages[way], 2) {
			if (!stamp_taken(&passage->tx) || !stamp_taken(&passage->rx))
				continue;
			edge->samples++;
			if (passage->tx.ns != passage->rx.ns)
				cr_assert_fail("a packet has another's stamp");
		}
}

static void
connect_edge(size_t number, uint32_t id, int64_t cadence_ns)
{
	for (int way = 0; way < DIRECTIONS; way++) {
		edges[number].ends[way] = session_create(
			&(struct session_settings){.key = {{number, number >> 8}, id},
						   .paths = 1,
						   .probe_bytes = PROBE_BYTES,
						   .cadence_ns = way == FORWARD ? cadence_ns : 0,
						   .start_ns = now_ns,
						   .on_exchange = count_exchange,
						   .context = &edges[number]});
		cr_assert(engine_attach(engines[way], edges[number].ends[way]));
	}
}

static void
disconnect_edge(size_t number)
{
	for (int way = 0; way < DIRECTIONS && edges[number].ends[way] != NULL; way++) {
		engine_detach(engines[way], edges[number].ends[way]);
		session_destroy(edges[number].ends[way]);
	}
	edges[number] = (struct edge){0};
}

static void
create_engines(void)
{
	for (int way = 0; way < DIRECTIONS; way++) {
		for (int i = 0; i < PACKET_BURST; i++)
			buffers[way][i] = lent[way][i];
		engines[way] = engine_create(PROBE_BYTES, buffers[way]);
	}
}

static void
destroy_engines(void)
{
	for (size_t i = 0; i < ENGINE_SESSIONS_MAX; i++)
		disconnect_edge(i);
	for (int way = 0; way < DIRECTIONS; way++)
		engine_destroy(engines[way]);
}

TestSuite(many_edges, .init = create_engines, .fini = destroy_engines);

static void
carry_burst(enum direction way)
{
	static const uint8_t zeroes[PROBE_BYTES];
	const struct stamp stamp = {.ns = now_ns, .source = STAMP_USER};
	struct packet_out sent[PACKET_BURST];
	struct packet_in received[PACKET_BURST];
	unsigned int count;

	memset(lent[way], 0xee, sizeof(lent[way]));
	count = engine_emit(engines[way], now_ns, sent);
	for (unsigned int i = 0; i < count; i++) {
		size_t padding = MAX(sent[i].padding_bytes, PROBE_BYTES - PROBE_BYTES_MIN);
		struct probe probe;

		wire_read_head(sent[i].payload, &probe);
		if (sent[i].payload != lent[way][i] ||
		    memcmp(lent[way][i] + PROBE_BYTES - padding, zeroes, padding) != 0)
			cr_assert_fail("a probe is not in its buffer, or leaks what was there");
		if (probe.part == PART_FIRST && i + 1 == count && !has_latch)
			cr_assert_fail("a pair with no gap is split");
		received[i] = (struct packet_in){sent[i].payload, stamp, sent[i].length};
		if (sent[i].cookie != COOKIE_NONE && holds_stamps[way])
			held[held_count++] = (struct packet_sent){sent[i].cookie, stamp};
		else if (sent[i].cookie != COOKIE_NONE)
			engine_stamped(engines[way], &(struct packet_sent){sent[i].cookie, stamp},
				       1);
	}
	engine_receive(engines[!way], received, count, now_ns);
}

static void
run_for(int64_t duration_ns)
{
	for (int64_t end_ns = now_ns + duration_ns; now_ns < end_ns;) {
		int64_t next_ns = end_ns;

		carry_burst(FORWARD);
		carry_burst(BACKWARD);
		for (int way = 0; way < DIRECTIONS; way++) {
			int64_t deadline_ns = engine_deadline(engines[way]);

			next_ns = MIN(next_ns, deadline_ns);
		}
		now_ns = MAX(now_ns + 1, next_ns);
	}
}

/* Few ids, so that many edges share one, and all crowd the end of the index. */
Test(many_edges, each_keeps_its_cadence_as_others_come_and_go_whatever_their_ids)
{
	struct seeded random = seeded_start("edges", 1);

	for (int round = 0; round < 4; round++) {
		for (size_t i = 0; i < ENGINE_SESSIONS_MAX; i++) {
			if (round == 0 || seeded_chance(&random, 0.3)) {
				disconnect_edge(i);
				connect_edge(i, UINT32_MAX - 300 + seeded_below(&random, 600),
					     CADENCE_NS);
			}
			edges[i].completed = edges[i].samples = 0;
		}
		run_for(3 * CADENCE_NS);
		FOR_EACH(edge, edges, ENGINE_SESSIONS_MAX)
			if (edge->completed != 3 || edge->samples != 12)
				cr_assert_fail("edge %td completed %u", edge - edges,
					       edge->completed);
		cr_assert_not(engine_expects_packets(engines[FORWARD]) ||
			      engine_expects_packets(engines[BACKWARD]));
	}
}

Test(many_edges, they_share_a_slow_stamp_latch_evenly)
{
	has_latch = true;
	for (size_t i = 0; i < 7; i++)
		connect_edge(i, i, NS_PER_US);
	for (int way = 0; way < DIRECTIONS; way++)
		engine_set_stamp_interval(engines[way], 100 * NS_PER_US);
	run_for(140 * NS_PER_MS);
	FOR_EACH(edge, edges, 7)
		cr_assert(edge->completed >= 95 && edge->completed <= 100, "%u", edge->completed);
}

Test(many_edges, an_exchange_awaits_transmit_stamps_that_come_after_its_answer)
{
	connect_edge(0, 1, NS_PER_S);
	holds_stamps[FORWARD] = true;
	run_for(NS_PER_MS);
	cr_assert(session_round_trips(edges[0].ends[FORWARD]) == 1 && edges[0].completed == 0);
	engine_stamped(engines[FORWARD], held, held_count);
	cr_assert(edges[0].completed == 1 && edges[0].samples == 4);
	/* Those of the next never come. */
	run_for(NS_PER_S + 5 * NS_PER_MS);
	cr_assert(edges[0].completed == 2 && edges[0].samples == 6);
}

Test(many_edges, a_stamp_for_a_session_that_has_ended_is_not_its_successors)
{
	unsigned int old_count;

	connect_edge(0, 1, NS_PER_S);
	holds_stamps[FORWARD] = true;
	run_for(NS_PER_MS);
	old_count = held_count;
	disconnect_edge(0);
	connect_edge(0, 1, NS_PER_S);
	run_for(NS_PER_MS);
	engine_stamped(engines[FORWARD], held, old_count);
	cr_assert_eq(edges[0].completed, 0);
	engine_stamped(engines[FORWARD], held + old_count, held_count - old_count);
	cr_assert_eq(edges[0].samples, 4);
}

/* A reflector that keeps up gives each reply the same slot. */
Test(many_edges, a_stamp_that_comes_too_late_for_a_reply_is_not_the_next_ones)
{
	connect_edge(0, 1, NS_PER_S);
	holds_stamps[BACKWARD] = true;
	run_for(NS_PER_S + NS_PER_MS);
	cr_assert(held_count == 4 && edges[0].completed == 1 && edges[0].samples == 2);
	engine_stamped(engines[BACKWARD], held, held_count);
	run_for(NS_PER_MS);
	cr_assert(edges[0].completed == 2 && edges[0].samples == 6);
}

Test(many_edges, both_ends_of_a_broken_request_expect_packets_until_they_are_detached)
{
	struct packet_out sent[PACKET_BURST];

	connect_edge(0, 1, NS_PER_S);
	cr_assert_eq(engine_emit(engines[FORWARD], now_ns, sent), PARTS);
	cr_assert_eq(engine_deadline(engines[FORWARD]), now_ns + EXCHANGE_TIMEOUT_NS);
	engine_receive(engines[BACKWARD],
		       &(struct packet_in){sent->payload, .length = sent->length}, 1, now_ns);
	cr_assert_eq(engine_emit(engines[BACKWARD], now_ns, sent), 0);
	cr_assert(engine_expects_packets(engines[FORWARD]) &&
		  engine_expects_packets(engines[BACKWARD]));
	disconnect_edge(0);
	cr_assert_not(engine_expects_packets(engines[FORWARD]) ||
		      engine_expects_packets(engines[BACKWARD]));
}
