/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/reply.h"
#include "diagnose/diagnosis.h"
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
expect_in(json_t *reply, const char *wanted)
{
	json_t *fault;
	char found[512] = "", *end = found;
	size_t i;

	json_array_foreach(json_object_get(reply, "faults"), i, fault)
		end += sprintf(end, "%s%s%s: %s", i > 0 ? "; " : "", text_of(fault, "kind"),
			       flag_of(fault, "certain") ? "" : "?", text_of(fault, "summary"));
	cr_assert_str_eq(found, wanted);
	json_decref(reply);
}

static void
expect(const char *wanted)
{
	expect_in(diagnosis_reply(&evidence, &limits), wanted);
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

static void
report_ports(const char *hosts, enum port_link link)
{
	for (; *hosts != '\0'; hosts++)
		evidence_add_port(&evidence, (char[]){*hosts, '\0'},
				  &(struct port_facts){.name = "0", .rail = "0", .link = link});
}

Test(diagnosis, ports_that_are_down_take_no_lossy_one_into_their_group)
{
	add("ax bx cx dx ex fx gx hx", mute);
	report_ports("abcdefgh", PORT_LINK_DOWN);
	add("ix iy iz", lossy);
	add("xy yz zx", sound);
	expect("dead?: these 8 hosts on rail 0 (a,b,c,d,e,f,g,h), both ways; lossy: i 0, outbound");
}

Test(diagnosis, ports_that_will_not_open_are_each_their_hosts_fault)
{
	struct diagnosis diagnosis = {0};

	add("ax bx cx dx ex fx gx hx", mute);
	report_ports("abcdefgh", PORT_LINK_CLOSED);
	cr_assert_eq(diagnose(&evidence, &limits, &diagnosis), 0);
	cr_assert_eq(diagnosis.fault_count, 8);
	diagnosis_clear(&diagnosis);
	evidence_free(&evidence);
}

Test(diagnosis, a_silent_daemon_is_no_network_fault)
{
	add("ba ca", mute);
	add("bc cb", sound);
	expect("stalled?: host a");
	add("ba ca bc", sound);
	evidence_add_silence(&evidence, "a", HOST_SILENT, "no answer");
	expect("unreachable: host a");
}

Test(diagnosis, a_host_that_has_just_paused_is_no_dead_pair)
{
	for (uint64_t sent = 20; sent <= 80; sent += 60) {
		add("ba", (struct edge_record){.sent = 80, .unconfirmed = 80});
		add("ac", (struct edge_record){.sent = sent, .completed = sent, .rtt = sound.rtt});
		add("bc cd db", sound);
		expect(sent == 80 ? "dead: b 0 - a 0" : "");
	}
}

Test(diagnosis, a_dead_port_may_be_its_switch_while_most_hosts_are_unheard)
{
	for (int unheard = 1; unheard <= 5; unheard += 4) {
		struct diagnosis diagnosis = {0};
		const struct fault *last;

		add("ba ac", (struct edge_record){.sent = 30, .lost = {90}});
		add("bc cd db", sound);
		for (const char *host = "abcd"; *host != '\0'; host++)
			evidence_add_answer(&evidence, (char[]){*host, '\0'}, 0);
		for (int i = 0; i < unheard; i++)
			evidence_add_silence(&evidence, (char[]){"efghi"[i], '\0'}, HOST_SILENT,
					     "no answer");
		cr_assert_eq(diagnose(&evidence, &limits, &diagnosis), 0);
		last = &diagnosis.faults[diagnosis.fault_count - 1];
		cr_expect(last->kind == FAULT_DEAD && last->scope == SCOPE_PORT);
		cr_expect_eq(last->uncertainty != NULL, unheard == 5);
		diagnosis_clear(&diagnosis);
		evidence_free(&evidence);
	}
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
	expect("overloaded?: host a; dead: a 0 - b 0; dead: a 0 - c 0");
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
	expect("dead: b 0 -> a 0, path 0; lossy: a 0, inbound");
}

/* Live counts, in which one path lost a triplet ten seconds ago. */
static void
add_with_past_outage(const char *src, const char *dst)
{
	struct evidence_edge edge = {.figures = edge_figures_of(&sound, DELAY_UNKNOWN)};

	edge.figures.completed -= 3;
	edge.figures.lost[FORWARD] = PACKETS_PER_TRIPLET;
	edge.figures.path_count = 8;
	for (unsigned int i = 0; i < edge.figures.path_count * DIRECTIONS; i++) {
		struct path_figures *path = &edge.figures.paths[i / DIRECTIONS];
		struct flow_figures *flow = &path->flows[i % DIRECTIONS];

		path->sent = path->completed = 25;
		flow->loss_age_ds = 100;
		for (enum span span = 0; span < SPANS; span++)
			flow->spans[span] =
				span == SPAN_4S
					? (struct flow_counts){75}
					: (struct flow_counts){180, i == 2 * (src[0] & 7U) ? 3 : 0};
	}
	edge.senders[FORWARD] = evidence_port(&evidence, src, "0");
	edge.senders[BACKWARD] = evidence_port(&evidence, dst, "0");
	evidence_add_edge(&evidence, &edge);
}

Test(diagnosis, two_triplets_that_a_moments_outage_took_are_no_fault)
{
	add_with_past_outage("b", "a");
	add_with_past_outage("c", "a");
	add("bc", sound);
	expect("");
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

static size_t
count_unexplained(void)
{
	json_t *reply = diagnosis_reply(&evidence, &limits);
	size_t count = json_array_size(json_object_get(reply, "unexplained"));

	json_decref(reply);
	return count;
}

static const struct edge_record faint = {
	.sent = 100, .completed = 97, .lost = {3}, .rtt = {true, 3000, 4000}};

Test(diagnosis, faint_loss_adds_up_at_a_port_and_the_rest_is_listed)
{
	add("ba ca da ea", faint);
	add("bf cf df ef", lossy);
	add("bc cd de eb", sound);
	add("bd", faint);
	cr_assert_eq(count_unexplained(), 1);
	expect("lossy: f 0, inbound; lossy: a 0, inbound");
}

Test(diagnosis, a_clean_edge_clears_a_port_with_two_lossy_pairs)
{
	add("ab ac", lossy);
	add("ad bc cd db", sound);
	expect("lossy: a 0 -> b 0; lossy: a 0 -> c 0");
}

Test(diagnosis, faint_loss_everywhere_is_no_ports_fault)
{
	add("ba ca da ea bc cd de eb ab cb dc ed", faint);
	cr_assert_eq(count_unexplained(), 12);
	expect("");
}

Test(diagnosis, a_round_trip_near_the_limit_is_not_slow)
{
	struct edge_record usual = sound, longer;

	usual.rtt.p50_ns = 8300;
	longer = usual;
	longer.rtt.p50_ns = 34300;
	add("ab ac", longer);
	add("bc cd db", usual);
	expect("");
	longer.rtt.p50_ns = 60000;
	add("ab ac", longer);
	add("bc cd db", usual);
	expect("slow: a 0");
}

Test(diagnosis, sixty_milliseconds_are_slow_with_nothing_to_compare)
{
	add("ab", (struct edge_record){
			  .sent = 1000, .completed = 1000, .rtt = {true, 60000000, 60000000}});
	expect("slow?: a 0 - b 0");
}

Test(diagnosis, a_starved_host_is_one_finding_and_hides_no_loss)
{
	add("ba ca", (struct edge_record){.sent = 100, .unconfirmed = 100});
	add("bc", sound);
	evidence_add_answer(&evidence, "a", 0.9);
	expect("overloaded: host a");
	add("ba ca", lossy);
	add("bc", sound);
	evidence_add_answer(&evidence, "a", 0.9);
	expect("overloaded: host a; lossy: a 0, inbound");
}

Test(diagnosis, a_starved_hosts_port_is_not_blamed_for_a_few_of_its_edges)
{
	add("ab ac", lossy);
	add("ad ae af", (struct edge_record){.sent = 100, .unconfirmed = 100});
	add("bc cd de ef", sound);
	evidence_add_answer(&evidence, "a", 0.9);
	expect("overloaded: host a; lossy?: a 0 -> b 0; lossy?: a 0 -> c 0");
}

/* Four paths, of which the first `slow_paths` take 300 ms. */
static struct edge_record
delayed(unsigned int slow_paths, enum stamp_source stamps)
{
	const struct delay_summary slow = {true, 300 * NS_PER_MS, 300 * NS_PER_MS};
	struct edge_record record = sound;

	record.tx_source[FORWARD] = stamps;
	record.path_count = 4;
	for (unsigned int i = 0; i < record.path_count; i++)
		record.paths[i] =
			(struct path_summary){250, 250, i < slow_paths ? slow : sound.rtt};
	record.rtt = record.paths[record.path_count / 2].rtt;
	return record;
}

static const struct {
	const char *edges;
	unsigned int slow_paths;
	const char *fault; /* if the hosts are sound */
} delays[] = {
	{"ba", 1, "slow: b 0 - a 0, path 0"},
	{"ba ca da", 1, "slow: a 0, path 0"},
	{"ba", 4, "slow: b 0 - a 0"},
	{"ba ca da", 4, "slow: a 0"},
};

/* The first of the slow edges has `dropped` packets. */
static void
add_delay(size_t which, enum stamp_source stamps, uint64_t dropped)
{
	struct edge_record record = delayed(delays[which].slow_paths, stamps);

	add(delays[which].edges + 2 + (delays[which].edges[2] == ' '), record);
	record.dropped[FORWARD] = dropped;
	add("ba", record);
	add(strlen(delays[which].edges) == 2 ? "ca da bc cd db" : "bc cd db", delayed(0, stamps));
}

Test(diagnosis, delay_at_a_busy_host_is_no_slow_fabric)
{
	for (enum stamp_source stamps = STAMP_KERNEL; stamps <= STAMP_NIC; stamps++)
		for (size_t i = 0; i < ARRAY_SIZE(delays); i++) {
			add_delay(i, stamps, 0);
			expect(delays[i].fault);
			add_delay(i, stamps, 0);
			evidence_add_answer(&evidence, "a", 0.9);
			expect("overloaded: host a");
			add_delay(i, stamps, 100);
			expect("overloaded: host a");
			add_delay(i, stamps, 2);
			expect("");
		}
}

/* As just after an outage. The median of the whole edge is slow. */
Test(diagnosis, a_path_with_few_exchanges_is_not_slow_if_those_were_quick)
{
	struct edge_record record = {
		.sent = 16, .completed = 16, .rtt = {true, 3000, 9000000}, .path_count = 8};
	struct edge_figures figures;

	for (unsigned int i = 0; i < record.path_count; i++)
		record.paths[i] =
			(struct path_summary){2, 2, .rtt = i < 5 ? record.rtt : sound.rtt};
	figures = edge_figures_of(&record, 4000);
	cr_assert_eq(symptoms_of(&figures, &limits, 4000).slow_paths, 0x1f);
}

Test(diagnosis, a_host_that_only_answers_late_is_no_slow_pair)
{
	add("ba ca da", late);
	add("ea", delayed(4, STAMP_NIC));
	add("bc cd de eb", sound);
	expect("overloaded?: host a");
}

Test(diagnosis, a_busy_host_hides_no_delay_elsewhere)
{
	add_delay(3, STAMP_KERNEL, 0);
	add("eb ec", delayed(0, STAMP_KERNEL));
	evidence_add_answer(&evidence, "e", 0.9);
	expect("overloaded: host e; slow: a 0");
}

static void
add_lone_host(enum host_presence others)
{
	add("ab ac", (struct edge_record){.sent = 100, .unconfirmed = 100});
	evidence_add_answer(&evidence, "a", 0);
	evidence_add_silence(&evidence, "b", others, "why");
	evidence_add_silence(&evidence, "c", others, "why");
}

Test(diagnosis, a_node_with_another_member_list_is_no_dead_pair)
{
	add("ad", (struct edge_record){.sent = 100, .unconfirmed = 100});
	add("ab bc ca bd dc", sound);
	evidence_add_silence(&evidence, "d", HOST_REFUSES, "its list lacks a");
	expect("unreachable: host d");
}

Test(diagnosis, a_host_that_hears_nobody_suspects_itself)
{
	add_lone_host(HOST_SILENT);
	expect("unreachable?: host a");
	add_lone_host(HOST_REFUSES);
	expect("unreachable: host a");
	add_lone_host(HOST_HUNG_UP);
	expect("stalled: host b; stalled: host c");
}

Test(diagnosis, a_reason_is_the_finding_without_remarks)
{
	static struct diagnosis diagnosis;
	char reason[128];

	add("ab", lossy);
	cr_assert_eq(diagnose(&evidence, &limits, &diagnosis), 0);
	fault_reason(&evidence, &diagnosis.faults[0], reason, sizeof(reason));
	cr_assert_str_eq(reason, "lossy: a 0 -> b 0: 150 of 3000 packets were lost (5.00%)");
	diagnosis_clear(&diagnosis);
	evidence_free(&evidence);
}
