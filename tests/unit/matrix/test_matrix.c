/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <glib.h>

#include "base/vector.h"
#include "matrix/burst.h"
#include "matrix/matrix_plan.h"
#include "matrix/saved_matrix.h"
#include "quoted_json.h"
#include "seeded.h"

#define SEATS_MAX 40

static bool
is_wanted(enum matrix_pattern pattern, const struct matrix_seat *src, const struct matrix_seat *dst)
{
	if (pattern == PATTERN_INCAST)
		return !src->server && dst->server;
	if (pattern == PATTERN_PAIRS)
		return src->host != dst->host && src->host / 2 == dst->host / 2;
	return src != dst && (pattern == PATTERN_MESH || src->rail == dst->rail);
}

static void
check_plan(enum matrix_pattern pattern, const struct matrix_seat *seats, uint32_t count)
{
	uint32_t times[SEATS_MAX][SEATS_MAX] = {0}, probes[SEATS_MAX] = {0},
		 answers[SEATS_MAX] = {0};
	struct matrix_plan plan;
	struct error err;
	uint32_t busiest = 0;

	cr_assert_eq(
		matrix_plan_create(&(struct matrix_choice){pattern}, seats, count, &plan, &err), 0,
		"%s", err.text);
	FOR_EACH(pair, plan.pairs, plan.count) {
		if (probes[pair->src] > pair->round || answers[pair->dst] > pair->round)
			cr_assert_fail("a port has two parts in round %u", pair->round);
		probes[pair->src] = answers[pair->dst] = pair->round + 1;
		times[pair->src][pair->dst]++;
	}
	for (uint32_t a = 0; a < count; a++) {
		uint32_t out = 0, in = 0;

		for (uint32_t b = 0; b < count; b++) {
			if (times[a][b] != is_wanted(pattern, &seats[a], &seats[b]))
				cr_assert_fail("pattern %d has %u to %u %u times", pattern, a, b,
					       times[a][b]);
			out += times[a][b];
			in += times[b][a];
		}
		busiest = MAX(busiest, MAX(out, in));
	}
	cr_assert_eq(plan.rounds, busiest);
	g_free(plan.pairs);
}

/* Of hosts with one to four rails. Each host's first is never out. Returns their number. */
static uint32_t
draw_seats(struct seeded *random, double out_ratio, struct matrix_seat seats[SEATS_MAX])
{
	uint32_t hosts = 2 + 2 * seeded_below(random, 5), count = 0;
	uint32_t servers = 1 + seeded_below(random, hosts - 1);

	for (uint32_t host = 0; host < hosts; host++)
		for (uint32_t rail = 1 + seeded_below(random, 4); rail-- > 0;) {
			seats[count] = (struct matrix_seat){host, rail, host < servers};
			seats[count++].out = rail > 0 && seeded_chance(random, out_ratio);
		}
	return count;
}

Test(matrix_plan, has_each_pair_once_in_the_fewest_rounds_on_uneven_hosts)
{
	struct seeded random = seeded_start("matrix plan", 1);

	for (int trial = 0; trial < 50; trial++) {
		struct matrix_seat seats[SEATS_MAX];
		uint32_t count = draw_seats(&random, 0, seats);

		for (enum matrix_pattern pattern = 0; pattern <= PATTERN_PAIRS; pattern++)
			check_plan(pattern, seats, count);
	}
}

static uint32_t
root_of(const uint32_t *parents, uint32_t port)
{
	while (parents[port] != port)
		port = parents[port];
	return port;
}

static void
check_sample(const struct matrix_choice *choice, const struct matrix_seat *seats, uint32_t count)
{
	uint32_t probes[SEATS_MAX] = {0}, answers[SEATS_MAX] = {0}, parents[SEATS_MAX];
	bool has[SEATS_MAX][SEATS_MAX] = {0};
	enum matrix_pattern pattern = choice->pattern;
	struct matrix_plan plan;
	struct error err;

	cr_assert_eq(matrix_plan_create(choice, seats, count, &plan, &err), 0, "%s", err.text);
	for (uint32_t port = 0; port < count; port++)
		parents[port] = port;
	FOR_EACH(pair, plan.pairs, plan.count) {
		if (probes[pair->src] > pair->round || answers[pair->dst] > pair->round ||
		    has[pair->src][pair->dst] || pair->round >= plan.rounds ||
		    !is_wanted(pattern, &seats[pair->src], &seats[pair->dst]))
			cr_assert_fail("pattern %d: %u to %u in round %u", pattern, pair->src,
				       pair->dst, pair->round);
		probes[pair->src] = answers[pair->dst] = pair->round + 1;
		has[pair->src][pair->dst] = true;
		parents[root_of(parents, pair->src)] = root_of(parents, pair->dst);
	}
	for (uint32_t a = 0; a < count; a++) {
		uint32_t on_rail = 0, met_on_rail = 0;

		for (uint32_t b = 0; b < count; b++) {
			if (seats[a].out || seats[b].out ||
			    !(is_wanted(pattern, &seats[a], &seats[b]) ||
			      is_wanted(pattern, &seats[b], &seats[a])))
				continue;
			if (root_of(parents, a) != root_of(parents, b) ||
			    (pattern != PATTERN_INCAST && has[a][b] != has[b][a]))
				cr_assert_fail("pattern %d: %u and %u are apart, or one way",
					       pattern, a, b);
			on_rail += seats[a].rail == seats[b].rail;
			met_on_rail += seats[a].rail == seats[b].rail && (has[a][b] || has[b][a]);
		}
		if (met_on_rail < MIN(choice->peers, on_rail))
			cr_assert_fail("pattern %d: port %u meets %u", pattern, a, met_on_rail);
	}
	g_free(plan.pairs);
}

Test(matrix_plan, a_sample_is_connected_and_gives_each_port_its_peers_both_ways)
{
	struct seeded random = seeded_start("matrix sample", 1);

	for (uint64_t trial = 0; trial < 300; trial++) {
		struct matrix_seat seats[SEATS_MAX];
		uint32_t count = draw_seats(&random, 0.1, seats);

		for (enum matrix_pattern pattern = 0; pattern <= PATTERN_PAIRS; pattern++)
			check_sample(&(struct matrix_choice){pattern, 2 + trial % 4, trial}, seats,
				     count);
	}
}

Test(matrix_plan, takes_any_pattern_of_16384_hosts_and_refuses_no_pairs_and_too_many)
{
	static struct matrix_seat seats[16384 * 8];
	struct matrix_plan plan;
	struct error err;

	for (uint32_t port = 0; port < ARRAY_SIZE(seats); port++)
		seats[port] = (struct matrix_seat){port / 8, port % 8, .server = port < 24};
	for (enum matrix_pattern pattern = 0; pattern <= PATTERN_PAIRS; pattern++) {
		cr_assert_eq(matrix_plan_create(&(struct matrix_choice){pattern}, seats,
						ARRAY_SIZE(seats), &plan, &err),
			     0, "%s", err.text);
		cr_assert(plan.count >= 4 * (ARRAY_SIZE(seats) - 24) && plan.count < plan.possible);
		g_free(plan.pairs);
	}
	cr_assert_eq(matrix_plan_create(&(struct matrix_choice){0}, seats, 1, &plan, &err),
		     -EINVAL);
	cr_assert_eq(matrix_plan_create(&(struct matrix_choice){.peers = 5000}, seats, 5000, &plan,
					&err),
		     -EINVAL);
	cr_assert_not_null(strstr(err.text, "give fewer --peers"));
}

#define FAR_AHEAD_NS INT64_C(7000000000000)
#define FAR_GAINS 80e-6

static struct stamp
stamp_at(int64_t true_ns, bool far)
{
	return (struct stamp){.ns = true_ns +
				    (far ? FAR_AHEAD_NS + (int64_t)(true_ns * FAR_GAINS) : 0),
			      .source = STAMP_KERNEL};
}

/* With `answer_at_ns`, the reflector sleeps until then. */
static struct matrix_cell
measure(int64_t forward_ns, int64_t backward_ns, int64_t answer_at_ns)
{
	struct seeded random = seeded_start("burst", 1);
	struct burst *burst = burst_create(100);
	struct matrix_cell cell;

	for (int64_t i = 0; i < 100; i++) {
		struct exchange exchange = {.completed = true, .path = i % 4};

		for (int part = 0; part < 2; part++) {
			int64_t sent_ns = 100000 * i + 5000 * part;
			int64_t there_ns = sent_ns + forward_ns + seeded_exponential(&random, 30);
			int64_t turned_ns = MAX(there_ns + 20000, answer_at_ns + sent_ns / 5);
			int64_t back_ns = turned_ns + backward_ns + seeded_exponential(&random, 30);

			exchange.passages[FORWARD][part] = (struct passage){
				stamp_at(sent_ns, false), stamp_at(there_ns, true)};
			exchange.passages[BACKWARD][part] = (struct passage){
				stamp_at(turned_ns, true), stamp_at(back_ns, false)};
		}
		burst_add(burst, &exchange);
	}
	cell = burst_summarise(burst);
	g_free(burst);
	cr_assert_null(cell.paths);
	return cell;
}

Test(burst, drift_stays_out_of_the_round_trip_however_late_the_answers)
{
	for (int64_t answer_at_ns = 0; answer_at_ns <= 40000000; answer_at_ns += 20000000) {
		struct matrix_cell cell = measure(2000, 2000, answer_at_ns);

		cr_assert_float_eq(cell.rtt_p50_ns, 4050, 40);
		cr_assert_float_eq(cell.one_way_ns, 2020, 40);
		cr_assert_geq(cell.one_way_hi_ns, 4000);
	}
}

Test(burst, cluster_time_tells_which_way_a_standing_queue_lies)
{
	const double drift_ppb = -FAR_GAINS / (1 + FAR_GAINS) * 1e9;
	const struct offset near = {.lo_ns = -500, .hi_ns = 500};
	const struct offset far = {FAR_AHEAD_NS,
				   -FAR_AHEAD_NS + 300,
				   -FAR_AHEAD_NS - 500,
				   -FAR_AHEAD_NS + 500,
				   drift_ppb,
				   drift_ppb,
				   drift_ppb};
	struct matrix_cell cell = measure(300000, 2000, 0), copy;
	json_t *packed = matrix_cell_pack(&cell);

	cr_assert(cell.one_way_lo_ns <= 300000 && cell.one_way_hi_ns > 300000);
	cr_assert(matrix_cell_unpack(packed, &copy));
	json_decref(packed);
	matrix_cell_use_cluster_time(&copy, &near, &far, 100);
	cr_assert_float_eq(copy.one_way_ns, 300320, 50);
	cr_assert(copy.one_way_lo_ns > 298000 && copy.one_way_lo_ns <= 300000);
	cr_assert_geq(copy.one_way_hi_ns, 300100);
}

Test(burst, large_probes_that_one_path_loses_reach_the_leader)
{
	for (int small_lost = 0; small_lost < 2; small_lost++) {
		g_autofree struct burst *burst = burst_create(8);
		const struct passage passage = {stamp_at(0, false), stamp_at(0, false)};
		struct matrix_cell cell, copy;
		json_auto_t *packed = NULL;

		for (int i = 0; i < 8; i++)
			burst_add(burst,
				  &(struct exchange){.path = i % 4,
						     .completed = true,
						     .passages = {{passage}, {passage}},
						     .lost[BACKWARD] = small_lost && i == 2,
						     .large_sent = {2 * (i > 4), 2 * (i > 4)},
						     .large_lost[BACKWARD] = 2 * (i == 6)});
		cell = burst_summarise(burst);
		packed = matrix_cell_pack(&cell);
		cr_assert(matrix_cell_unpack(packed, &copy));
		cr_assert(copy.large_sent[FORWARD] == 6 && copy.large_lost[FORWARD] == 0);
		cr_assert(copy.path_count == 4 && copy.paths[2].large_lost[BACKWARD] == 2);
		cr_assert_eq(copy.untried_paths, 1);
		cr_assert_eq(matrix_cell_swallows_large(&copy), !small_lost);
		g_free(cell.paths);
		g_free(copy.paths);
	}
}

#define NO_FIGURES "'rtt_ns':null,'one_way_ns':null,'one_way_doubt_ns':null,'stamps':null"
#define UNSENT NO_FIGURES ",'loss_ratio':null,'sent':0,'completed':0"
#define TIMED(p50)                                                                                 \
	"'rtt_ns':{'min':500,'p50':" #p50 ",'p99':" #p50 ",'max':" #p50 "},'one_way_ns':300,"      \
	"'one_way_doubt_ns':500,'stamps':'nic','sent':100"
#define CELL(src, dst, state, rest)                                                                \
	"{'src':'" src "','dst':'" dst "','src_port':'p','dst_port':'p','state':'" state "'," rest \
	"},"

Test(saved_matrix, every_state_that_release_0_1_0_wrote_is_read)
{
	/* clang-format off */
	const char *text =
		"{'v':1,'state':'cancelled','threshold_ns':50000,'max_loss':0.002,"
		"'hosts':[{'node':'a','state':'COMPLETED'},{'node':'b','state':'STOPPED'},"
		"{'node':'c','state':'RUNNING'},{'node':'d','state':'COMPLETED'},"
		"{'node':'lost','state':'ERROR','error':'node lost does not answer'}],"
		"'ports':[{'node':'a','port':'p','rail':null,'state':'up','health':'degraded'},"
		"{'node':'d','port':'p','rail':'0','state':'down','note':'no device','health':'down'},"
		"{'node':'lost','port':null}],"
		"'cells':["
		CELL("a", "b", "ok", TIMED(600) ",'completed':100,'loss_ratio':0.0")
		CELL("b", "a", "slow", TIMED(90000) ",'completed':100,'loss_ratio':0.0")
		CELL("a", "c", "lossy", TIMED(600) ",'completed':50,'lost_forward':150,'paths':["
			"{'sent':50,'completed':50,'rtt_p50_ns':600},"
			"{'sent':50,'completed':0,'rtt_p50_ns':null}]")
		CELL("c", "a", "dead", NO_FIGURES ",'sent':100,'completed':0,'loss_ratio':1.0")
		CELL("b", "c", "unrouted", NO_FIGURES ",'sent':100,'completed':0,'loss_ratio':1.0")
		CELL("c", "b", "unmeasured", UNSENT)
		CELL("a", "d", "dead", UNSENT ",'reason':null")
		"{'src':'a','dst':'lost','src_port':'p','dst_port':null,'state':'dead',"
		"'reason':'node lost does not answer'," UNSENT "}]}";
	/* clang-format on */
	json_auto_t *matrix = quoted_json(text);
	json_auto_t *reply = NULL;
	g_autofree char *said = NULL;
	struct error err;

	cr_assert_eq(diagnose_matrix(matrix, (struct health_limits){.max_loss = -1}, &reply, &err),
		     0, "%s", err.text);
	said = json_dumps(reply, 0);
	cr_assert_not_null(strstr(said, "node lost does not answer"), "%s", said);
	cr_assert_not_null(strstr(said, "no device"), "%s", said);
	cr_assert_not_null(strstr(said, "1 of 8 pairs were not measured"), "%s", said);
	cr_assert_null(strstr(said, "it could not start"), "%s", said);
}
