/* SPDX-License-Identifier: BSD-3-Clause */
/* The mode that probes as a node does, and matches each answer to its question. */

#include "base/vector.h"
#include "pktgen/pktgen.h"
#include "probe/engine.h"

static void
tally_exchange(void *context, const struct exchange *exchange)
{
	const struct passage *there = &exchange->passages[FORWARD][PART_FIRST];
	const struct passage *back = &exchange->passages[BACKWARD][PART_FIRST];
	struct tally *tally = context;

	if (exchange->stage == EXCHANGE_OVERDUE && exchange->uncounted[FORWARD] > 0)
		tally->refused++;
	else
		tally->exchanges += exchange->stage != EXCHANGE_SETTLED;
	tally->completed += exchange->completed;
	if (stamp_taken(&there->tx) && stamp_taken(&there->rx) && stamp_taken(&back->tx) &&
	    stamp_taken(&back->rx))
		histogram_add(&tally->rtt_ns,
			      (back->rx.ns - there->tx.ns) - (back->tx.ns - there->rx.ns));
}

/* The engine's time counts from the start of the run, which is after its sessions are made. */
static void
turn(struct run *run, struct engine *engine, int64_t now_ns)
{
	struct packet_in received[PACKET_BURST];
	struct packet_out due[PACKET_BURST];
	struct packet_sent stamps[PACKET_BURST];
	unsigned int count = port_receive(run->port, received);

	now_ns -= run->start_ns;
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

/* The peers take turns, and share out the count. Returns NULL if this one has no share. */
static struct session *
create_session(struct run *run, int64_t peer, uint64_t triplets)
{
	const struct settings *settings = run->settings;
	int64_t apart_ns = settings->rate_pps == 0 ? 1 : PARTS * NS_PER_S / settings->rate_pps;
	struct session_settings wanted = {
		.key = run->sessions[peer],
		.route = run->route,
		.paths = settings->paths,
		.probe_bytes = settings->size_bytes,
		.cadence_ns = apart_ns * settings->peers,
		.start_ns = apart_ns * peer,
		.limit = (triplets + settings->peers - 1 - peer) / settings->peers,
		.hasty = true,
		.on_exchange = tally_exchange,
		.context = &run->tally,
	};

	return triplets > 0 && wanted.limit == 0 ? NULL : session_create(&wanted);
}

void
send_probes(struct run *run)
{
	uint64_t triplets = (run->settings->count + PARTS - 1) / PARTS;
	struct engine *engine =
		engine_create(run->settings->size_bytes, port_send_buffers(run->port));
	struct session *sessions[ENGINE_SESSIONS_MAX];
	int64_t count = 0, now_ns;

	while (count < run->settings->peers &&
	       (sessions[count] = create_session(run, count, triplets)) != NULL)
		engine_attach(engine, sessions[count++]);
	run_begin(run);
	while (run_continues(run, now_ns = clock_ns(CLOCK_MONOTONIC_RAW)) &&
	       (triplets == 0 || run->tally.exchanges + run->tally.refused < triplets))
		turn(run, engine, now_ns);
	run->tally.returned_in_time = run->tally.returned;

	/* Waits for open exchanges. The triplets that are scheduled may start, but no others. */
	if (triplets == 0 || run->tally.exchanges + run->tally.refused != triplets) {
		int64_t end_ns = now_ns + HASTY_TIMEOUT_NS;

		FOR_EACH(session, sessions, count)
			engine_set_cadence(engine, *session, INT64_MAX / 2);
		while ((now_ns = clock_ns(CLOCK_MONOTONIC_RAW)) <= end_ns)
			turn(run, engine, now_ns);
	}
	engine_destroy(engine);
	FOR_EACH(session, sessions, count)
		session_destroy(*session);
}
