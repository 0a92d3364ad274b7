/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "base/nanotime.h"
#include "diagnose/health/port_verdict.h"
#include "seeded.h"

#define TICK_NS (NS_PER_S / 2)
#define CADENCE_NS (100 * NS_PER_MS)
#define EXCHANGES_PER_TICK 5
#define PEERS_MAX 8

/* One port of one host, which probes each of its peers ten times a second. */
static struct {
	struct edge_watch watch;
	struct edge_counts totals[PEERS_MAX];
	struct port_health health;
	int far_reach_percent;
	int64_t now_ns;
	struct seeded random;
	double loss_chance;
	unsigned int lossy_paths; /* of 8; which ones differs from peer to peer */
} host = {.far_reach_percent = 100, .now_ns = NS_PER_S};

static void
forget(void)
{
	edge_watch_free(&host.watch);
	memset(host.totals, 0, sizeof(host.totals));
	host.health = (struct port_health){0};
}

TestSuite(port_health, .fini = forget);

/*
 * A letter for each peer: . sound, x dead, l loses a packet in twenty, p has 3 dead paths of 4,
 * d has its own link down, s is silent on every network, h has hung up, w is slow,
 * r loses at random on its lossy paths, f forward on five paths of eight, b backward on one,
 * u has 4 dead paths of 8, i loses backward on two that differ from peer to peer,
 * m loses the large probes of one path, and M those of every path.
 */
static void
see_peer(unsigned int peer, char letter)
{
	struct edge_counts *totals = &host.totals[peer];
	struct edge_record recent = {.completed = 20,
				     .rtt = {true, 5000, letter == 'w' ? 900000 : 5000}};
	struct edge_sighting sighting = {.port = "0",
					 .peer = {(char)('b' + peer)},
					 .peer_port = "0",
					 .probes = true,
					 .session = 1,
					 .cadence_ns = CADENCE_NS,
					 .greetings =
						 strchr("sh", letter) != NULL ? 0 : host.now_ns,
					 .presence = letter == 's'   ? PEER_SILENT
						     : letter == 'h' ? PEER_HUNG_UP
								     : PEER_HEARD,
					 .far_port_down = letter == 'd',
					 .far_reach_percent = host.far_reach_percent};
	unsigned int path_count = strchr("rfbui", letter) != NULL ? 8 : 4;

	for (int i = 0; i < EXCHANGES_PER_TICK; i++) {
		/* Each peer has its dead paths under other numbers. */
		unsigned int place = (totals->begun + 3 * peer) % 8;
		struct exchange exchange = {.path = totals->begun % path_count,
					    .unconfirmed = strchr("sh", letter) != NULL};

		if (strchr("xd", letter) != NULL || (letter == 'p' && exchange.path < 3) ||
		    (letter == 'u' && place < 4))
			exchange.lost[FORWARD] = 3;
		else
			exchange.lost[FORWARD] = letter == 'l' && (totals->begun + peer) % 7 == 0;
		if (letter == 'r' && (exchange.path + 3 * peer) % 8 < host.lossy_paths)
			for (int part = 0; part < PACKETS_PER_TRIPLET; part++)
				exchange.lost[FORWARD] +=
					seeded_chance(&host.random, host.loss_chance);
		exchange.lost[FORWARD] += letter == 'f' && exchange.path < 5;
		exchange.lost[BACKWARD] =
			(letter == 'b' && exchange.path == 0) || (letter == 'i' && place < 2);
		exchange.large_sent[BACKWARD] = strchr("mM", letter) != NULL;
		exchange.large_lost[BACKWARD] =
			letter == 'M' || (letter == 'm' && exchange.path == 1);
		exchange.completed = exchange.lost[FORWARD] + exchange.lost[BACKWARD] == 0 &&
				     !exchange.unconfirmed;
		edge_counts_take_outcome(totals, &exchange);
		totals->begun++;
	}
	sighting.round_trips = totals->completed;
	edge_watch_see(&host.watch, &sighting, totals, &recent, host.now_ns);
}

/* Returns the states that the port passes through, by their initials, and X for down. */
static const char *
run(const char *peers, int seconds)
{
	static char states[16];
	size_t count = 0;

	for (int tick = 0; tick < 2 * seconds; tick++, host.now_ns += TICK_NS) {
		struct judged_port port = {&(struct port_facts){"0", .link = PORT_LINK_UP}};
		const struct judged_host judged = {"a", 0, &host.watch, &port, 1};

		for (unsigned int peer = 0; peers[peer] != '\0'; peer++)
			see_peer(peer, peers[peer]);
		edge_watch_sweep(&host.watch, host.now_ns);
		cr_assert_eq(ports_judge(&judged, &(struct health_limits){0, MAX_LOSS_DEFAULT},
					 host.now_ns),
			     0);
		if (port_health_update(&host.health, &port.verdict, host.now_ns))
			states[count++] = "uhdX"[host.health.state];
	}
	states[count] = '\0';
	return states;
}

static enum port_state
state_after(const char *peers, int seconds)
{
	forget();
	run(&"........"[PEERS_MAX - strlen(peers)], 12);
	run(peers, seconds);
	return host.health.state;
}

Test(port_health, needs_good_exchanges)
{
	cr_assert_str_eq(run("", 5), "");
	cr_assert_str_eq(host.health.reason, "it has no peer to probe");
	cr_assert_str_eq(run("..", 1), "h");
	cr_assert_str_eq(run("hh", 30), "u");
}

Test(port_health, one_bad_peer_does_not_count_against_a_port)
{
	cr_assert_eq(state_after("x..", 10), PORT_HEALTHY);
	cr_assert_eq(state_after("x.", 10), PORT_HEALTHY);
	cr_assert_eq(state_after("l...", 30), PORT_HEALTHY);
	cr_assert_eq(state_after("xxx", 4), PORT_DOWN);
	cr_assert_eq(state_after("lll", 6), PORT_DEGRADED);
	cr_assert_eq(state_after("l", 10), PORT_DEGRADED);
}

/* In how many of 10 trials the port is ever degraded. */
static int
count_degraded(const char *peers, unsigned int lossy_paths, double loss_chance, int seconds)
{
	int count = 0;

	host.lossy_paths = lossy_paths;
	for (int trial = 0; trial < 10; trial++) {
		forget();
		host.loss_chance = 0;
		run(peers, 5);
		host.loss_chance = loss_chance;
		count += strchr(run(peers, seconds), 'd') != NULL;
	}
	return count;
}

Test(port_health, loss_on_a_few_paths_of_each_edge_is_not_the_port_s)
{
	host.random = seeded_start("confined loss", 1);
	cr_expect_eq(count_degraded("rrrr", 1, 0.3, 30), 0);
	cr_expect_eq(count_degraded("rrrr", 2, 0.1, 30), 0);
	cr_expect_leq(count_degraded("rrrr", 2, 0.02, 60), 1);
	cr_expect_eq(count_degraded("rrrr", 8, 0.05, 10), 10);
	cr_expect_eq(count_degraded("rrrr", 8, 0.005, 60), 10);
}

/* With one dead uplink of four, about one port in 140 that has three far peers fares so badly. */
Test(port_health, a_dead_uplink_on_half_of_a_few_flows_is_not_the_port_s)
{
	run(".uuu", 60);
	cr_assert_eq(host.health.state, PORT_HEALTHY, "%s", host.health.reason);
}

Test(port_health, one_edge_whose_paths_favour_a_bad_link_does_not_make_loss_even)
{
	cr_assert_eq(state_after("fb..", 20), PORT_HEALTHY);
}

/* Two flows over one bad uplink may have the same path number, and the other edges no large probe.
 */
Test(port_health, a_low_mtu_on_one_path_is_not_the_port_s)
{
	cr_assert_eq(state_after("mm..", 20), PORT_HEALTHY, "%s", host.health.reason);
	cr_assert_eq(state_after("MMMM", 20), PORT_DEGRADED);
}

Test(port_health, an_earlier_outage_does_not_make_the_loss_of_one_link_even)
{
	host.random = seeded_start("earlier outage", 1);
	run("rrrr", 12);
	host.lossy_paths = 8;
	host.loss_chance = 1;
	run("rrrr", 3);
	host.loss_chance = 0;
	run("rrrr", 60);
	cr_assert_eq(host.health.state, PORT_HEALTHY);
	cr_assert_str_eq(run("iiii", 15), "", "%s", host.health.reason);
}

Test(port_health, loss_to_peers_behind_another_leaf_is_not_the_port_s)
{
	host.random = seeded_start("far leaf", 1);
	host.far_reach_percent = 25;
	cr_expect_eq(count_degraded("rr..", 8, 0.02, 30), 0);
	cr_expect_eq(count_degraded("rrr.", 8, 0.02, 30), 10);
}

Test(port_health, peers_that_are_off_or_down_count_against_nobody)
{
	run("....", 12);
	cr_assert_str_eq(run(".hhh", 20), "");
	cr_assert_str_eq(run(".sss", 20), "");
	cr_assert_str_eq(run(".ddd", 20), "");
	cr_assert_str_eq(run("....", 20), "");
}

Test(port_health, a_port_that_misses_most_of_its_peers_is_degraded)
{
	cr_assert_eq(state_after(".xxx", 5), PORT_DEGRADED);
	cr_assert_not_null(strstr(host.health.reason, "3 of its 4 peers"), "%s",
			   host.health.reason);
	cr_assert_eq(state_after(".ppp", 8), PORT_DEGRADED);
	cr_assert_eq(state_after("..xx", 5), PORT_DEGRADED);
	host.far_reach_percent = 25;
	cr_assert_eq(state_after("..xx", 5), PORT_HEALTHY);
}

Test(port_health, peers_that_reach_nobody_leave_a_port_unknown)
{
	host.far_reach_percent = 0;
	cr_assert_eq(state_after(".xxx", 10), PORT_UNKNOWN);
	cr_assert_not_null(strstr(host.health.reason, "reach nobody"), "%s", host.health.reason);
	cr_assert_eq(state_after("xxx", 4), PORT_DOWN);
}

Test(port_health, a_dead_port_does_not_recover_by_losing_its_control_traffic)
{
	cr_assert_eq(state_after("xxx", 5), PORT_DOWN);
	cr_assert_str_eq(run("sss", 30), "");
	cr_assert_eq(state_after("sss", 5), PORT_DEGRADED);
	cr_assert_not_null(strstr(host.health.reason, "cut off"));
	cr_assert_str_eq(run("...", 5), "h");
}

Test(port_health, recovers_soon_after_an_outage)
{
	cr_assert_eq(state_after("xxx", 5), PORT_DOWN);
	run("...", 6);
	cr_assert_eq(host.health.state, PORT_HEALTHY);
}

Test(port_health, a_moments_outage_is_soon_forgotten)
{
	run("...", 12);
	for (unsigned int peer = 0; peer < 3; peer++)
		for (int i = 0; i < 2; i++) {
			edge_counts_take_outcome(&host.totals[peer],
						 &(struct exchange){.lost = {3}});
			host.totals[peer].begun++;
		}
	run("...", 7);
	cr_assert_eq(host.health.state, PORT_HEALTHY);
}

Test(port_health, counts_that_start_again_within_a_session_do_not_wrap)
{
	run("...", 12);
	memset(host.totals, 0, sizeof(host.totals));
	cr_assert_str_eq(run("...", 1), "");
	cr_assert_leq(host.watch.edges[0].figures.sent + host.watch.edges[0].figures.unconfirmed,
		      10);
}

Test(port_health, a_delay_must_last)
{
	run("...", 12);
	cr_assert_str_eq(run("www", 3), "");
	cr_assert_str_eq(run("...", 5), "");
	cr_assert_str_eq(run("www", 6), "d");
}

Test(core_meter, tells_starvation_from_a_busy_cpu)
{
	struct core_meter meter = {0};
	int64_t stalled_ns = 0, now_ns = 0;

	for (int tick = 0; tick < 20; tick++)
		cr_assert_not(core_meter_add(&meter, stalled_ns += TICK_NS / 10, &(struct pace){0},
					     now_ns += TICK_NS));
	for (int tick = 0; tick < 3; tick++)
		core_meter_add(&meter, stalled_ns += TICK_NS * 9 / 10, &(struct pace){0},
			       now_ns += TICK_NS);
	cr_assert(meter.overloaded);
	for (int tick = 0; tick < 6; tick++)
		core_meter_add(&meter, stalled_ns, &(struct pace){0}, now_ns += TICK_NS);
	cr_assert_not(meter.overloaded);
}

/* A letter for each second: healthy, degraded, down by the probes, or X for down at first hand. */
static const char *
follow(const char *verdicts)
{
	static const char letters[] = "?hdx";
	static char states[64];
	struct port_health health = {0};
	size_t i;

	for (i = 0; verdicts[i] != '\0'; i++) {
		struct port_verdict verdict = {strchr(letters, verdicts[i] | ' ') - letters,
					       verdicts[i] == 'X'};

		port_health_update(&health, &verdict, i * NS_PER_S);
		states[i] = letters[health.state];
	}
	states[i] = '\0';
	return states;
}

Test(port_health, worsens_in_two_seconds_and_recovers_in_three)
{
	cr_assert_str_eq(follow("hddhddhxhh"), "hhhhhhhhhh");
	cr_assert_str_eq(follow("hdddhhhh"), "hhhddddh");
	cr_assert_str_eq(follow("hdddhhdhhhh"), "hhhdddddddh");
	cr_assert_str_eq(follow("hxdxxxx"), "hhhddxx");
}

Test(port_health, passing_through_degraded_does_not_restart_the_wait)
{
	cr_assert_str_eq(follow("hXddhhhh"), "hxxxxddh");
}
