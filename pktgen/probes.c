/* SPDX-License-Identifier: BSD-3-Clause */
/* The mode that probes as a node does, and matches each answer to its question. */

#include "pktgen/pktgen.h"
#include "probe/engine.h"

static void
tally_exchange(void *context, const struct exchange *exchange)
{
	const struct passage *there = &exchange->passages[FORWARD][PART_FIRST];
	const struct passage *back = &exchange->passages[BACKWARD][PART_FIRST];
	struct tally *tally = context;

	tally->exchanges += exchange->stage != EXCHANGE_SETTLED;
	tally->completed += exchange->completed;
	if (stamp_taken(&there->tx) && stamp_taken(&there->rx) && stamp_taken(&back->tx) &&
	    stamp_taken(&back->rx))
		histogram_add(&tally->rtt_ns,
			      (back->rx.ns - there->tx.ns) - (back->tx.ns - there->rx.ns));
}

static void
turn(struct run *run, struct engine *engine, int64_t now_ns)
{
	struct packet_in received[PACKET_BURST];
	struct packet_out due[PACKET_BURST];
	struct packet_sent stamps[PACKET_BURST];
	unsigned int count = port_receive(run->port, received);

	run->tally.returned += count;
	engine_receive(engine, received, count, now_ns);
	count = engine_emit(engine, now_ns, due);
	if (count > 0) {
		uint32_t refused = port_send(run->port, due, count);

		engine_refused(engine, refused);
		run->tally.sent += count - __builtin_popcount(refused);
		run->tally.bursts++;
		run->tally.bursts_cut += refused != 0;
	}
	engine_stamped(engine, stamps, port_collect_stamps(run->port, stamps));
}

void
send_probes(struct run *run)
{
	const struct settings *settings = run->settings;
	struct session_settings wanted = {
		.key = run->session,
		.route = run->route,
		.paths = settings->paths,
		.probe_bytes = settings->size_bytes,
		.cadence_ns = settings->rate_pps == 0 ? 1 : PARTS * NS_PER_S / settings->rate_pps,
		.limit = (settings->count + PARTS - 1) / PARTS,
		.hasty = true,
		.on_exchange = tally_exchange,
		.context = &run->tally,
	};
	struct engine *engine = engine_create(wanted.probe_bytes);
	struct session *session;
	int64_t now_ns;

	run_begin(run);
	wanted.start_ns = run->start_ns;
	session = session_create(&wanted);
	engine_attach(engine, session);
	while (run_continues(run, now_ns = clock_ns(CLOCK_MONOTONIC_RAW)) &&
	       (wanted.limit == 0 || run->tally.exchanges < wanted.limit))
		turn(run, engine, now_ns);
	run->tally.returned_in_time = run->tally.returned;

	/* Waits for open exchanges. The triplet that is scheduled may start, but no other. */
	if (wanted.limit == 0 || run->tally.exchanges != wanted.limit) {
		int64_t end_ns = now_ns + HASTY_TIMEOUT_NS;

		engine_set_cadence(engine, session, INT64_MAX / 2);
		while ((now_ns = clock_ns(CLOCK_MONOTONIC_RAW)) <= end_ns)
			turn(run, engine, now_ns);
	}
	engine_destroy(engine);
	session_destroy(session);
}
