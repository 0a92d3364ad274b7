/* SPDX-License-Identifier: BSD-3-Clause */
/* Two engines on a cable whose faults each test chooses. Both ends share one clock. */
#include <criterion/criterion.h>

#include "base/nanotime.h"
#include "probe/engine.h"
#include "seeded.h"

#define DELAY_NS 3000
#define CADENCE_NS (800 * NS_PER_US)
#define IN_FLIGHT_MAX 4096
#define PATHS 4
#define TURN_NS 1000
#define LARGE_BYTES 8972
#define FIRST_SEQ (UINT32_MAX - 100)

static const struct session_key session = {{9}, 77};

static struct cable {
	struct engine *engines[DIRECTIONS]; /* by the direction in which each sends */
	struct session *sessions[DIRECTIONS];
	struct flight {
		int64_t arrival_ns;
		enum direction way;
		uint8_t payload[PROBE_BYTES_MIN];
	} flights[IN_FLIGHT_MAX];
	unsigned int flight_count;
	int64_t now_ns;
	struct seeded random;
	/* Faults */
	double loss[DIRECTIONS], overflow[DIRECTIONS], refusal, duplication, stamp_loss, shuffle_ns;
	int64_t extra_delays_ns[DIRECTIONS][PATHS];
	bool stalled[DIRECTIONS], control_is_cut, backlog, shares_wake_ups;
	unsigned int large_bytes;
	bool large_at_once;
	enum {
		CARRIED,
		SWALLOWED,
		REFUSED,
		OVERFLOWS,
		HELD_BACK
	} large_fates[DIRECTIONS][PATHS];
	/* What happened, and what the prober made of it */
	uint64_t lost[DIRECTIONS], overflowed[DIRECTIONS], duplicated;
	int64_t last_stamped_ns[DIRECTIONS], least_stamp_spacing_ns;
	uint64_t exchanges, completed, samples, told_lost[DIRECTIONS], told_dropped[DIRECTIONS];
	uint64_t unconfirmed, sent[DIRECTIONS], told_sent[DIRECTIONS];
	unsigned int large_left[DIRECTIONS], large_sent[DIRECTIONS][PATHS],
		large_lost[DIRECTIONS][PATHS];
	int64_t lost_by_path[DIRECTIONS][PATHS]; /* those that were, less those told */
	int64_t newest_sent_ns, last_lossy_sent_ns, longest_delay_ns;
} cable;

static void
on_exchange(UNUSED void *context, const struct exchange *exchange)
{
	if (exchange->stage != EXCHANGE_SETTLED) {
		if (exchange->sent_ns < cable.newest_sent_ns - EXCHANGE_REORDER_NS)
			cr_assert_fail("exchange %u is far out of order", exchange->seq);
		cable.newest_sent_ns = MAX(cable.newest_sent_ns, exchange->sent_ns);
	}
	if (exchange->lost[FORWARD] + exchange->lost[BACKWARD] > 0)
		cable.last_lossy_sent_ns = exchange->sent_ns;
	cable.exchanges += exchange->stage != EXCHANGE_OVERDUE;
	cable.unconfirmed += exchange->unconfirmed;
	cable.completed += exchange->completed;
	for (int way = 0; way < DIRECTIONS; way++) {
		if (exchange->stage != EXCHANGE_OVERDUE)
			cable.told_sent[way] += PACKETS_PER_TRIPLET - exchange->uncounted[way];
		cable.large_sent[way][exchange->path] += exchange->large_sent[way];
		cable.large_lost[way][exchange->path] += exchange->large_lost[way];
		cable.told_lost[way] += exchange->lost[way];
		cable.lost_by_path[way][exchange->path] -= exchange->lost[way];
		cable.told_dropped[way] += exchange->dropped[way];
		for (int part = 0; part < 2; part++) {
			const struct passage *passage = &exchange->passages[way][part];

			if (!stamp_taken(&passage->tx) || !stamp_taken(&passage->rx))
				continue;
			cable.samples++;
			cable.longest_delay_ns =
				MAX(cable.longest_delay_ns, passage->rx.ns - passage->tx.ns);
			/* A stamp paired with another packet's would show here. */
			if (cable.shuffle_ns == 0 &&
			    passage->rx.ns - passage->tx.ns !=
				    DELAY_NS + cable.extra_delays_ns[way][exchange->path])
				cr_assert_fail("exchange %u has another packet's stamp",
					       exchange->seq);
		}
	}
}

static void
connect_cable(int64_t cadence_ns, uint64_t limit)
{
	struct session_settings settings = {.key = session,
					    .gap_ns = 500,
					    .paths = PATHS,
					    .probe_bytes = PROBE_BYTES_MIN,
					    .large_bytes = cable.large_bytes,
					    .large_at_once = cable.large_at_once,
					    .limit = limit,
					    .shares_wake_ups = cable.shares_wake_ups,
					    .first_seq = FIRST_SEQ,
					    .on_exchange = on_exchange};

	cable.random = seeded_start("engine", 1);
	cable.least_stamp_spacing_ns = TIME_NEVER;
	for (int way = 0; way < DIRECTIONS; way++) {
		settings.cadence_ns = way == FORWARD ? cadence_ns : 0;
		cable.engines[way] = engine_create(PROBE_BYTES_MIN, NULL);
		cable.sessions[way] = session_create(&settings);
		cable.last_stamped_ns[way] = -NS_PER_S;
		engine_attach(cable.engines[way], cable.sessions[way]);
	}
}

static void
disconnect_cable(void)
{
	for (int way = 0; way < DIRECTIONS; way++) {
		engine_destroy(cable.engines[way]);
		session_destroy(cable.sessions[way]);
	}
}

TestSuite(engine, .fini = disconnect_cable);

static void
launch(enum direction way, const void *payload, int64_t delay_ns)
{
	struct flight *flight = &cable.flights[cable.flight_count++];

	*flight = (struct flight){cable.now_ns + delay_ns, way};
	memcpy(flight->payload, payload, PROBE_BYTES_MIN);
}

static void
carry(enum direction way, const struct packet_out *packet)
{
	struct packet_sent sent = {packet->cookie, {.ns = cable.now_ns, .source = STAMP_USER}};

	cable.sent[way]++;
	if (seeded_chance(&cable.random, cable.loss[way])) {
		cable.lost[way]++;
		cable.lost_by_path[way][packet->path]++;
	} else if (seeded_chance(&cable.random, cable.overflow[way])) {
		engine_set_queue(cable.engines[!way], ++cable.overflowed[way], false);
	} else {
		launch(way, packet->payload,
		       DELAY_NS + cable.extra_delays_ns[way][packet->path] +
			       seeded_uniform(&cable.random, 0, cable.shuffle_ns));
		if (seeded_chance(&cable.random, cable.duplication)) {
			launch(way, packet->payload, 2 * DELAY_NS);
			cable.duplicated++;
		}
	}
	if (packet->cookie == COOKIE_NONE)
		return;
	cable.least_stamp_spacing_ns =
		MIN(cable.least_stamp_spacing_ns, cable.now_ns - cable.last_stamped_ns[way]);
	cable.last_stamped_ns[way] = cable.now_ns;
	if (!seeded_chance(&cable.random, cable.stamp_loss))
		engine_stamped(cable.engines[way], &sent, 1);
}

static void
carry_large(enum direction way, const struct packet_out *packet, unsigned int place)
{
	static const uint8_t zeroes[LARGE_BYTES - PROBE_BYTES_MIN];
	int fate = cable.large_fates[way][packet->path];

	cr_assert(packet->cookie == COOKIE_NONE &&
		  memcmp((const uint8_t *)packet->payload + PROBE_BYTES_MIN, zeroes,
			 sizeof(zeroes)) == 0);
	cable.large_left[way]++;
	if (fate == REFUSED)
		engine_refused(cable.engines[way], 1U << place);
	else if (fate == OVERFLOWS)
		engine_set_queue(cable.engines[!way], ++cable.overflowed[way], false);
	else if (fate != SWALLOWED && !seeded_chance(&cable.random, cable.loss[way]))
		launch(way, packet->payload, fate == HELD_BACK ? 100 * NS_PER_MS : DELAY_NS);
}

static void
send_due(enum direction way)
{
	struct packet_out packets[PACKET_BURST];
	unsigned int count =
		cable.stalled[way] ? 0 : engine_emit(cable.engines[way], cable.now_ns, packets);

	for (unsigned int i = 0; i < count; i++)
		if (packets[i].length == LARGE_BYTES)
			carry_large(way, &packets[i], i);
		else if (seeded_chance(&cable.random, cable.refusal))
			engine_refused(cable.engines[way], 1U << i);
		else
			carry(way, &packets[i]);
}

static int64_t
deliver_due(void)
{
	int64_t next_ns = TIME_NEVER;

	for (unsigned int i = 0, taken = 0; i < cable.flight_count;) {
		struct flight *flight = &cable.flights[i];
		struct packet_in packet = {flight->payload,
					   {.ns = flight->arrival_ns, .source = STAMP_USER},
					   PROBE_BYTES_MIN};

		if (cable.stalled[!flight->way]) {
			i++;
			continue;
		}
		if (flight->arrival_ns > cable.now_ns) {
			next_ns = MIN(next_ns, flight->arrival_ns);
			i++;
			continue;
		}
		cable.backlog = taken++ == PACKET_BURST;
		if (cable.backlog)
			return cable.now_ns;
		engine_receive(cable.engines[!flight->way], &packet, 1, cable.now_ns);
		memmove(flight, flight + 1, (--cable.flight_count - i) * sizeof(*flight));
	}
	return next_ns;
}

static void
carry_control_messages(void)
{
	struct receipt receipt;

	if (!session_take_question(cable.sessions[FORWARD], &receipt.about) ||
	    cable.control_is_cut || cable.stalled[BACKWARD])
		return;
	cr_assert(
		engine_write_receipt(cable.engines[BACKWARD], cable.sessions[BACKWARD], &receipt));
	engine_take_receipt(cable.engines[FORWARD], cable.sessions[FORWARD], &receipt);
}

/* Time jumps to each deadline, so an engine that names too late a one fails. */
static void
run_for(int64_t duration_ns)
{
	int64_t end_ns = cable.now_ns + duration_ns;

	while (cable.now_ns < end_ns) {
		send_due(FORWARD);
		send_due(BACKWARD);

		int64_t next_ns = deliver_due();

		/* As a poll core does, it first reads all that has arrived. */
		if (!cable.backlog)
			carry_control_messages();
		for (int way = 0; way < DIRECTIONS; way++)
			if (!cable.stalled[way])
				next_ns = MIN(next_ns, engine_deadline(cable.engines[way]));
		cable.now_ns = CLAMPED(next_ns, cable.now_ns + cable.backlog * TURN_NS, end_ns);
	}
}

static void
mend_and_settle(void)
{
	cable.loss[FORWARD] = cable.loss[BACKWARD] = cable.overflow[FORWARD] = cable.refusal = 0;
	run_for(3 * NS_PER_S / 2);
}

static void
expect_exact_losses(void)
{
	for (int way = 0; way < DIRECTIONS; way++) {
		cr_assert_eq(cable.told_lost[way], cable.lost[way], "%lu of %lu",
			     cable.told_lost[way], cable.lost[way]);
		for (int path = 0; path < PATHS; path++)
			cr_assert_eq(cable.lost_by_path[way][path], 0);
	}
}

Test(engine, keeps_its_cadence_and_stops_at_its_limit)
{
	connect_cable(CADENCE_NS, 1000);
	run_for(500 * CADENCE_NS);
	cr_assert_eq(cable.completed, 500);
	run_for(NS_PER_S);
	cr_assert_eq(cable.exchanges, 1000);
	cr_assert_eq(cable.samples, 4000);
	cr_assert_eq(engine_deadline(cable.engines[FORWARD]), TIME_NEVER);
}

Test(engine, sessions_that_share_wake_ups_send_on_the_grid_of_cluster_time)
{
	const int64_t cadence_ns = 100 * NS_PER_MS, offset_ns = INT64_C(1790000000012345678);

	cable.shares_wake_ups = true;
	connect_cable(cadence_ns, 0);
	engine_set_grid(cable.engines[FORWARD], offset_ns);
	run_for(NS_PER_S);
	cr_assert_eq((cable.newest_sent_ns + offset_ns) % cadence_ns, 0);
	cr_assert(cable.completed >= 10 && cable.completed <= 11);
}

Test(engine, exchanges_overlap_when_the_cadence_is_below_the_round_trip)
{
	connect_cable(NS_PER_US, 5000);
	run_for(5020 * NS_PER_US);
	cr_assert_eq(cable.completed, 5000);
}

Test(engine, a_loss_does_not_hold_up_a_fast_cadence)
{
	connect_cable(NS_PER_US, 0);
	cable.loss[FORWARD] = 0.001;
	run_for(20 * NS_PER_MS);
	cr_assert_gt(cable.lost[FORWARD], 0);
	cr_assert_gt(cable.completed, 19700);
}

Test(engine, loss_is_counted_exactly_in_each_direction)
{
	connect_cable(CADENCE_NS, 0);
	cable.control_is_cut = true;
	cable.loss[FORWARD] = 0.2;
	cable.loss[BACKWARD] = 0.05;
	run_for(2 * NS_PER_S);
	mend_and_settle();
	cr_assert_gt(cable.lost[BACKWARD], 0);
	expect_exact_losses();
	cr_assert_lt(cable.last_lossy_sent_ns, 2 * NS_PER_S);
}

Test(engine, loss_is_counted_exactly_at_any_cadence_and_ratio)
{
	static const struct {
		int64_t cadence_ns, duration_ns;
		double ratio;
	} cases[] = {{NS_PER_US, 30 * NS_PER_MS, 0.001},
		     {NS_PER_US, 10 * NS_PER_MS, 0.2},
		     {CADENCE_NS, 2 * NS_PER_S, 0.9},
		     {100 * NS_PER_MS, 60 * NS_PER_S, 0.3}};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		disconnect_cable();
		memset(&cable, 0, sizeof(cable));
		connect_cable(cases[i].cadence_ns, 0);
		cable.loss[FORWARD] = cable.loss[BACKWARD] = cases[i].ratio;
		run_for(cases[i].duration_ns);
		engine_set_cadence(cable.engines[FORWARD], cable.sessions[FORWARD],
				   MAX(cases[i].cadence_ns, CADENCE_NS));
		mend_and_settle();
		cr_assert_gt(cable.lost[FORWARD], 0);
		expect_exact_losses();
	}
}

static void
expect_delay_to_be_no_loss(enum direction way, unsigned int slow_paths, int64_t delay_ns)
{
	disconnect_cable();
	memset(&cable, 0, sizeof(cable));
	connect_cable(CADENCE_NS, 600);
	for (unsigned int path = 0; path < slow_paths; path++)
		cable.extra_delays_ns[way][path] = delay_ns;
	run_for(10 * NS_PER_S);
	cr_assert_eq(cable.completed, 600, "%lu with %ld ns", cable.completed, delay_ns);
	cr_assert_eq(cable.longest_delay_ns, DELAY_NS + delay_ns);
	expect_exact_losses();
}

Test(engine, a_long_delay_is_no_loss_and_is_measured)
{
	for (enum direction way = 0; way < DIRECTIONS; way++)
		for (int64_t delay_ns = 60 * NS_PER_MS; delay_ns < NS_PER_S; delay_ns *= 3) {
			expect_delay_to_be_no_loss(way, 1, delay_ns);
			expect_delay_to_be_no_loss(way, PATHS, delay_ns);
		}
}

static void
run_starved(enum direction end, int seconds)
{
	while (seconds-- > 0) {
		cable.stalled[end] = true;
		run_for(950 * NS_PER_MS);
		cable.stalled[end] = false;
		run_for(50 * NS_PER_MS);
	}
}

Test(engine, a_starved_end_loses_nothing_but_real_loss_is_found)
{
	connect_cable(CADENCE_NS, 0);
	for (enum direction end = 0; end < DIRECTIONS; end++)
		run_starved(end, 5);
	mend_and_settle();
	cr_assert_eq(cable.completed, cable.exchanges);
	cable.loss[FORWARD] = cable.loss[BACKWARD] = 0.05;
	for (enum direction end = 0; end < DIRECTIONS; end++) {
		uint64_t before = cable.told_lost[FORWARD];

		run_starved(end, 15);
		cr_assert_gt(cable.told_lost[FORWARD], before);
	}
	mend_and_settle();
	expect_exact_losses();
}

Test(engine, a_stopped_reflector_is_probed_gently_and_nothing_is_called_lost)
{
	connect_cable(CADENCE_NS, 0);
	cable.stalled[BACKWARD] = true;
	run_for(8 * NS_PER_S);
	cr_assert_lt(cable.sent[FORWARD], PARTS * (200 + 8 * NS_PER_S / SILENT_CADENCE_NS));
	cr_assert(cable.unconfirmed > 0 && cable.unconfirmed == cable.exchanges);
	cable.stalled[BACKWARD] = false;
	mend_and_settle();
	cr_assert_gt(cable.completed, 1000);
	expect_exact_losses();
}

Test(engine, the_hosts_own_drops_are_not_loss)
{
	connect_cable(CADENCE_NS, 0);
	run_for(NS_PER_S / 2);
	cable.overflow[FORWARD] = 0.1;
	cable.refusal = 0.1;
	run_for(NS_PER_S);
	mend_and_settle();
	cr_assert_gt(cable.overflowed[FORWARD], 0);
	cr_assert_eq(cable.told_dropped[FORWARD], cable.overflowed[FORWARD]);
	cr_assert_eq(cable.told_lost[FORWARD] + cable.told_lost[BACKWARD], 0);
}

Test(engine, reordering_is_not_loss)
{
	connect_cable(20 * NS_PER_US, 0);
	cable.shuffle_ns = 100000;
	run_for(NS_PER_S / 2);
	cr_assert_eq(cable.completed, cable.exchanges);
	cr_assert_eq(cable.told_lost[FORWARD] + cable.told_lost[BACKWARD], 0);
}

static void
expect_blame_for_silence(enum direction dead)
{
	connect_cable(CADENCE_NS, 0);
	cable.loss[dead] = 1;
	run_for(4 * NS_PER_S);
	cr_assert_eq(cable.completed, 0);
	cr_assert_gt(cable.told_lost[dead], cable.lost[dead] / 3);
	cr_assert_eq(cable.told_lost[!dead], 0);
	mend_and_settle();
	expect_exact_losses();
}

Test(engine, control_messages_tell_a_dead_forward_path)
{
	expect_blame_for_silence(FORWARD);
}

Test(engine, control_messages_tell_a_dead_backward_path)
{
	expect_blame_for_silence(BACKWARD);
}

Test(engine, duplicates_are_dropped_and_never_answered)
{
	connect_cable(CADENCE_NS, 1000);
	cable.duplication = 0.3;
	run_for(NS_PER_S);
	cr_assert_eq(cable.completed, 1000);
	cr_assert_eq(cable.sent[BACKWARD], 3000);
	cr_assert_eq(engine_drops(cable.engines[FORWARD], DROP_DUPLICATE) +
			     engine_drops(cable.engines[BACKWARD], DROP_DUPLICATE),
		     cable.duplicated);
}

Test(engine, an_old_or_mirrored_packet_gets_no_answer)
{
	uint8_t first[PROBE_BYTES_MIN];

	connect_cable(CADENCE_NS, 1000);
	run_for(1);
	memcpy(first, cable.flights[0].payload, sizeof(first));
	run_for(NS_PER_S);
	launch(FORWARD, first, 0);
	launch(BACKWARD, first, 0);
	run_for(NS_PER_S);
	cr_assert_eq(engine_drops(cable.engines[BACKWARD], DROP_LATE), 1);
	cr_assert_eq(engine_drops(cable.engines[FORWARD], DROP_BAD_FIELD), 1);
	cr_assert_eq(cable.sent[BACKWARD], 3000);
}

static void
launch_probe(const struct probe *probe)
{
	uint8_t payload[PROBE_BYTES_MIN] = {0};

	wire_write(&(struct wire_draft){probe, &session, payload, probe->part}, 1);
	launch(probe->reply ? BACKWARD : FORWARD, payload, 0);
}

/* As if recorded 2^32 exchanges before those that are next: 72 minutes at the fastest cadence. */
Test(engine, a_probe_from_long_ago_neither_passes_for_a_new_one_nor_shuts_those_out)
{
	const uint64_t next_seq = (uint64_t)FIRST_SEQ + 200;

	connect_cable(CADENCE_NS, 1000);
	run_for(200 * CADENCE_NS - 1);
	launch_probe(&(struct probe){.seq = next_seq - (UINT64_C(1) << 32)});
	launch_probe(&(struct probe){.seq = next_seq - (UINT64_C(3) << 30)});
	run_for(2);
	launch_probe(&(struct probe){.reply = true, .seq = next_seq - (UINT64_C(1) << 32)});
	run_for(NS_PER_S);
	cr_assert_eq(cable.completed, 1000);
	cr_assert_eq(engine_drops(cable.engines[BACKWARD], DROP_LATE), 2);
}

Test(engine, probing_goes_on_when_the_clock_steps_back)
{
	connect_cable(CADENCE_NS, 0);
	cable.now_ns = 10 * NS_PER_S;
	run_for(100 * CADENCE_NS + CADENCE_NS / 2);
	send_due(FORWARD);

	uint64_t before = cable.completed;

	cable.now_ns -= 5 * NS_PER_S;
	cable.newest_sent_ns = 0;
	run_for(100 * CADENCE_NS);
	cr_assert_eq(cable.completed, before + 100);
}

Test(engine, a_missing_transmit_stamp_costs_one_sample)
{
	connect_cable(CADENCE_NS, 2000);
	cable.stamp_loss = 0.1;
	run_for(2 * NS_PER_S);
	cr_assert_eq(cable.completed, 2000);
	cr_assert(cable.samples > 7000 && cable.samples < 7400, "%lu", cable.samples);
}

Test(engine, a_slow_stamp_latch_slows_the_cadence)
{
	connect_cable(NS_PER_US, 0);
	engine_set_stamp_interval(cable.engines[FORWARD], 100 * NS_PER_US);
	engine_set_stamp_interval(cable.engines[BACKWARD], 100 * NS_PER_US);
	run_for(NS_PER_S / 10);
	cr_assert_geq(cable.least_stamp_spacing_ns, 100 * NS_PER_US);
	cr_assert(cable.completed >= 495 && cable.completed == cable.exchanges);
}

Test(engine, counts_the_packets_that_the_network_was_given_and_no_host_dropped)
{
	cable.loss[FORWARD] = 0.5;
	cable.loss[BACKWARD] = cable.refusal = 0.1;
	connect_cable(10 * NS_PER_MS, 500);
	run_for(8 * NS_PER_S);
	cr_assert_eq(cable.exchanges, 500);
	cr_assert_lt(cable.sent[BACKWARD], cable.sent[FORWARD]);
	for (int way = 0; way < DIRECTIONS; way++)
		cr_assert_eq(cable.told_sent[way], cable.sent[way]);
}

Test(engine, leaves_what_a_host_dropped_out_of_the_packets_sent)
{
	cable.overflow[FORWARD] = 0.1;
	connect_cable(10 * NS_PER_MS, 500);
	run_for(8 * NS_PER_S);
	cr_assert_gt(cable.overflowed[FORWARD], 0);
	cr_assert_eq(cable.told_sent[FORWARD], cable.sent[FORWARD] - cable.overflowed[FORWARD]);
}

static void
expect_large(enum direction way, unsigned int path, unsigned int sent, unsigned int lost)
{
	cr_assert(cable.large_sent[way][path] == sent && cable.large_lost[way][path] == lost,
		  "way %d, path %u: %u lost of %u", way, path, cable.large_lost[way][path],
		  cable.large_sent[way][path]);
}

Test(engine, a_black_hole_for_large_probes_is_placed_and_disturbs_nothing_else)
{
	cable.large_bytes = LARGE_BYTES;
	cable.large_fates[FORWARD][1] = cable.large_fates[BACKWARD][2] = SWALLOWED;
	connect_cable(25 * NS_PER_MS, 0);
	run_for(16 * NS_PER_S - 1);
	/* Paths begin 2 s apart. Each is tried every 8 s, or every second while it loses them. */
	for (int way = 0; way < DIRECTIONS; way++) {
		expect_large(way, 0, 2, 0);
		expect_large(way, 1, 14, way == FORWARD ? 14 : 0);
		expect_large(way, 2, 12, way == BACKWARD ? 12 : 0);
		expect_large(way, 3, 2, 0);
	}
	cr_assert(cable.completed == 640 && cable.samples == 4 * 640);
	cr_assert_eq(cable.told_lost[FORWARD] + cable.told_lost[BACKWARD], 0);

	cable.large_fates[FORWARD][1] = CARRIED;
	run_for(8 * NS_PER_S);
	expect_large(FORWARD, 1, 15, 14);
}

Test(engine, large_probes_that_a_host_refused_or_dropped_or_that_came_late_are_not_lost)
{
	cable.large_bytes = LARGE_BYTES;
	for (int way = 0; way < DIRECTIONS; way++) {
		cable.large_fates[way][1] = REFUSED;
		cable.large_fates[way][2] = OVERFLOWS;
		cable.large_fates[way][3] = HELD_BACK;
	}
	connect_cable(5 * NS_PER_MS, 0);
	run_for(16 * NS_PER_S - 1);
	for (int way = 0; way < DIRECTIONS; way++)
		for (unsigned int path = 0; path < PATHS; path++)
			expect_large(way, path, path == 0 || path == 3 ? 2 : 0, 0);
}

Test(engine, an_outage_or_a_stall_loses_no_large_probe)
{
	cable.large_bytes = LARGE_BYTES;
	connect_cable(25 * NS_PER_MS, 0);
	for (int way = 0; way < DIRECTIONS; way++) {
		run_for(10 * NS_PER_MS);
		cable.loss[way] = 1;
		run_for(9 * NS_PER_S);
		cable.loss[way] = 0;
		cable.stalled[way] = true;
		run_for(9 * NS_PER_S);
		cable.stalled[way] = false;
		run_for(9 * NS_PER_S);
	}
	for (unsigned int i = 0; i < DIRECTIONS * PATHS; i++)
		cr_assert(cable.large_sent[i / PATHS][i % PATHS] > 0 &&
			  cable.large_lost[i / PATHS][i % PATHS] == 0);
}

Test(engine, a_short_session_tries_every_path_twice_and_ends_no_later)
{
	cable.large_bytes = LARGE_BYTES;
	cable.large_at_once = true;
	cable.large_fates[BACKWARD][3] = SWALLOWED;
	connect_cable(100 * NS_PER_US, 2 * PATHS);
	run_for(2 * PATHS * 100 * NS_PER_US);
	cr_assert_eq(cable.completed, 2 * PATHS);
	for (int way = 0; way < DIRECTIONS; way++) {
		cr_assert_eq(cable.large_left[way], 2 * PATHS);
		for (unsigned int path = 0; path < PATHS; path++)
			expect_large(way, path, 2, way == BACKWARD && path == 3 ? 2 : 0);
	}
}
