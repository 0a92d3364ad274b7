/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "nanotime.h"
#include "phrase.h"
#include "port_health.h"
#include "seeded.h"

static const struct health_limits limits = {.max_loss = MAX_LOSS_DEFAULT};
static struct evidence evidence;

static const struct edge_record sound = {
	.sent = 1000, .completed = 1000, .rtt = {true, 3000, 4000}};
static const struct edge_record mute = {.sent = 1000};
static const struct edge_record lossy = {
	.sent = 1000, .completed = 860, .lost = {150}, .rtt = {true, 3000, 4000}};
static const struct edge_record late = {.sent = 1000, .completed = 300, .rtt = {true, 3000, 4000}};

/* Pairs of letters are edges: a host each, or in upper case its second port. */
static void
add(const char *pairs, struct edge_record record)
{
	for (; pairs[0] != '\0'; pairs += 2 + (pairs[2] == ' ')) {
		record.src[0] = pairs[0] | ' ';
		record.dst[0] = pairs[1] | ' ';
		record.src_port[0] = pairs[0] < 'a' ? '1' : '0';
		record.dst_port[0] = pairs[1] < 'a' ? '1' : '0';
		evidence_add_record(&evidence, &record, DELAY_UNKNOWN);
	}
}

static void
expect(const char *wanted)
{
	json_t *reply = diagnosis_reply(&evidence, &limits), *fault;
	char found[512] = "", *end = found;
	size_t i;

	json_array_foreach(json_object_get(reply, "faults"), i, fault)
		end += sprintf(end, "%s%s%s: %s", i > 0 ? "; " : "", text_of(fault, "kind"),
			       flag_of(fault, "certain") ? "" : "?", text_of(fault, "summary"));
	cr_assert_str_eq(found, wanted);
	json_decref(reply);
	evidence_free(&evidence);
}

Test(diagnosis, two_nodes_cannot_tell_port_from_path)
{
	add("ab", lossy);
	expect("lossy?: a 0 -> b 0");
	add("ab", lossy);
	add("bc ca", sound);
	expect("lossy: a 0 -> b 0");
}

Test(diagnosis, a_fault_on_all_ports_is_the_hosts)
{
	add("ba ca BA CA", lossy);
	add("bc BC", sound);
	expect("lossy: host a, inbound");
}

Test(diagnosis, a_dead_rail_is_one_finding)
{
	add("ab bc cd da ac", mute);
	add("AB BC CD DA", sound);
	expect("dead?: the whole rail of a 0");
}

Test(diagnosis, a_silent_daemon_is_no_network_fault)
{
	add("ba ca", mute);
	add("bc cb", sound);
	expect("stalled?: host a");
	add("ba ca bc", sound);
	evidence_add_silence(&evidence, "a", "no answer");
	expect("unreachable: host a");
}

Test(diagnosis, a_busy_host_is_no_network_fault)
{
	struct edge_record slow = {.sent = 1000,
				   .completed = 900,
				   .dropped = {200},
				   .rtt = {true, 9000, 9000000},
				   .tx_source = {STAMP_USER}};
	struct edge_record quick = {.sent = 1000,
				    .completed = 1000,
				    .rtt = {true, 9000, 12000},
				    .tx_source = {STAMP_USER}};

	add("ba ca da", late);
	add("bc cd db", sound);
	expect("overloaded?: host a");
	add("ba ca", slow);
	add("bc", quick);
	expect("overloaded: host a");
}

Test(diagnosis, a_port_that_answers_late_is_not_dead)
{
	add("ab ac", mute);
	add("ad ae af", late);
	add("bc cd de ef fb", sound);
	expect("dead: a 0 - c 0; dead: a 0 - b 0; overloaded?: host a");
}

/* Eight paths of 25 exchanges, as in a short matrix. The first may be worse than the others. */
static void
add_with_chance(const char *pairs, enum direction way, double loss_ratio, double first_loss_ratio,
		struct seeded *random)
{
	for (; pairs[0] != '\0'; pairs += 2 + (pairs[2] == ' ')) {
		struct edge_record record = {.rtt = sound.rtt, .path_count = 8};

		for (; record.sent < 200; record.sent++) {
			struct path_summary *path = &record.paths[record.sent % 8];
			int lost = 0;

			for (int i = 0; i < PACKETS_PER_TRIPLET; i++)
				lost += seeded_chance(random, path == record.paths
								      ? first_loss_ratio
								      : loss_ratio);
			record.lost[way] += lost;
			record.completed += lost == 0;
			path->completed += lost == 0;
			path->sent++;
		}
		add((char[]){pairs[0], pairs[1], '\0'}, record);
	}
}

Test(diagnosis, chance_makes_no_bad_paths_of_a_lossy_port)
{
	struct seeded random = seeded_start("even loss", 1);

	for (int trial = 0; trial < 200; trial++) {
		add_with_chance("ba ca da", FORWARD, 0.05, 0.05, &random);
		add_with_chance("ab ac ad", BACKWARD, 0.05, 0.05, &random);
		add("bc cd db", sound);
		expect("lossy: a 0, inbound");
	}
}

Test(diagnosis, a_much_worse_path_shows_behind_a_lossy_port)
{
	struct seeded random = seeded_start("uneven loss", 1);

	add_with_chance("ba", FORWARD, 0.05, 1, &random);
	add("ca da", lossy);
	add("bc cd db", sound);
	expect("lossy: a 0, inbound; dead: b 0 -> a 0, path 0");
}

Test(diagnosis, a_few_failures_on_one_path_are_uncertain)
{
	struct edge_record record = {.sent = 200,
				     .completed = 192,
				     .lost = {8},
				     .rtt = sound.rtt,
				     .path_count = 2,
				     .paths = {{50, 42}, {150, 150}}};

	add("ab", record);
	add("bc ca", sound);
	expect("lossy?: a 0 -> b 0, path 0");
}

static enum port_state
verdict_on_a(void)
{
	static struct diagnosis diagnosis;
	uint32_t port = evidence_port(&evidence, "a", "0");
	enum port_state state;

	for (size_t i = 0; i < evidence.host_count; i++)
		evidence.hosts[i].reported = true;
	cr_assert_eq(diagnose(&evidence, &limits, &diagnosis), 0);
	state = port_verdict_of(&evidence, &diagnosis, port).state;
	evidence_free(&evidence);
	return state;
}

Test(port_health, one_bad_peer_does_not_count_against_a_port)
{
	add("ab", mute);
	add("ac da", sound);
	cr_assert_eq(verdict_on_a(), PORT_HEALTHY);
	add("ab ac da", mute);
	cr_assert_eq(verdict_on_a(), PORT_DOWN);
	add("ba ca da", lossy);
	cr_assert_eq(verdict_on_a(), PORT_DEGRADED);
	add("ba", lossy);
	cr_assert_eq(verdict_on_a(), PORT_DEGRADED);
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
					       verdicts[i] == 'X', ""};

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
