/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * count_work EDGES EXCHANGES: both ends of that many edges take turns on one thread, with full
 * bursts and a made-up clock. So callgrind can count the work of each end with no idle turns in it.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "../../support/fit_defaults.h"
#include "estimate/reducer.h"
#include "link.h"

#define APART_NS 100 /* between exchanges */
#define EXCHANGES_PER_TURN (PACKET_BURST / PARTS)

static struct port *ports[DIRECTIONS];
static struct engine *engines[DIRECTIONS];
static uint64_t completed;

static void
reduce(void *reducer, const struct exchange *exchange)
{
	completed += exchange->completed;
	reducer_add(reducer, exchange);
}

static void
turn(struct port *port, struct engine *engine, int64_t now_ns)
{
	struct packet_in received[PACKET_BURST];
	struct packet_out due[PACKET_BURST];
	struct packet_sent sent[PACKET_BURST];

	engine_receive(engine, received, port_receive(port, received), now_ns);
	engine_refused(engine, port_send(port, due, engine_emit(engine, now_ns, due)));
	engine_stamped(engine, sent, port_collect_stamps(port, sent));
}

/* callgrind looks for these two names. */
static __attribute__((noinline)) void
probing_turn(int64_t now_ns)
{
	turn(ports[FORWARD], engines[FORWARD], now_ns);
}

static __attribute__((noinline)) void
reflecting_turn(int64_t now_ns)
{
	turn(ports[BACKWARD], engines[BACKWARD], now_ns);
}

int
main(int argc, char **argv)
{
	struct fit_settings fit = fit_settings_default();
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC_RAW);

	if (argc != 3)
		return EXIT_BAD_INPUT;

	int64_t edges = strtol(argv[1], NULL, 10), exchanges = strtol(argv[2], NULL, 10);

	link_open(ports);
	for (int way = 0; way < DIRECTIONS; way++) {
		engines[way] = engine_create(PROBE_BYTES_MIN, port_send_buffers(ports[way]));
		for (int edge = 0; edge < edges; edge++) {
			struct session_settings settings = link_edge(ports, way, edge);

			if (way == FORWARD) {
				settings.cadence_ns = edges * APART_NS;
				settings.start_ns = now_ns + (int64_t)edge * APART_NS;
				settings.on_exchange = reduce;
				settings.context = reducer_create(&fit);
			}
			engine_attach(engines[way], session_create(&settings));
		}
	}
	for (int64_t begun = 0; begun < exchanges; begun += EXCHANGES_PER_TURN) {
		now_ns += (int64_t)EXCHANGES_PER_TURN * APART_NS;
		probing_turn(now_ns);
		reflecting_turn(now_ns);
	}
	printf("{\"completed\": %" PRIu64 "}\n", completed);
	return EXIT_FINE;
}
