/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <inttypes.h>
#include <math.h>

#include "base/nanotime.h"
#include "estimate/solver.h"
#include "seeded.h"

#define NODES_MAX 200
#define EDGES_MAX 1000
#define WANDER_PPB_PER_S 100
#define PATH_NS 2000

/* It reads origin_ns at true time 0, and its frequency changes evenly. */
struct true_clock {
	int64_t origin_ns;
	long double rate_error, wander_per_ns;
};

struct network {
	struct true_clock clocks[NODES_MAX];
	struct solver_edge edges[EDGES_MAX];
	struct solver_node nodes[NODES_MAX];
	struct solver_problem problem;
};

static struct network net;
static struct seeded dice;
static struct solver *solver;

static void
set_up(void)
{
	dice = seeded_start("solver", 4);
	solver = solver_create();
}

static void
tear_down(void)
{
	solver_destroy(solver);
}

TestSuite(solver, .init = set_up, .fini = tear_down);

static long double
elapsed(uint32_t node, long double true_ns)
{
	const struct true_clock *clock = &net.clocks[node];

	return true_ns * (1 + clock->rate_error + clock->wander_per_ns * true_ns / 2);
}

static double
true_drift_ppb(uint32_t src, uint32_t dst, long double true_ns)
{
	const struct true_clock *a = &net.clocks[src], *b = &net.clocks[dst];
	long double ratio = (1 + b->rate_error + b->wander_per_ns * true_ns) /
			    (1 + a->rate_error + a->wander_per_ns * true_ns);

	return (double)((ratio - 1) * 1e9);
}

static void
start_network(uint32_t node_count, double ppm, double wander_ppb_per_s)
{
	for (uint32_t n = 0; n < node_count; n++)
		net.clocks[n] = (struct true_clock){
			.origin_ns = (int64_t)seeded_below(&dice, INT64_C(1800000000) * NS_PER_S),
			.rate_error = seeded_uniform(&dice, -ppm, ppm) * 1e-6,
			.wander_per_ns =
				(seeded_chance(&dice, 0.5) ? 1e-18 : -1e-18) * wander_ppb_per_s,
		};
	net.problem = (struct solver_problem){.node_count = node_count,
					      .t_ns = net.clocks[0].origin_ns,
					      .max_wander_ppb_per_s = WANDER_PPB_PER_S,
					      .edges = net.edges};
}

/* An edge measured at about `true_ns`, with the least delays that its two directions showed. */
static struct offset *
measure_edge(uint32_t src, uint32_t dst, int64_t true_ns, int64_t forward_ns, int64_t backward_ns)
{
	struct solver_edge *edge = &net.edges[net.problem.edge_count++];
	long double src_ns = roundl(elapsed(src, true_ns));
	long double exact_ns = true_ns + (src_ns - elapsed(src, true_ns));
	long double gained_ns = elapsed(dst, exact_ns) - src_ns;
	int64_t apart_ns = net.clocks[dst].origin_ns - net.clocks[src].origin_ns;
	double drift_ppb = true_drift_ppb(src, dst, exact_ns);

	cr_assert_leq(net.problem.edge_count, EDGES_MAX);
	*edge = (struct solver_edge){.src = src, .dst = dst};
	edge->offset = (struct offset){
		.t_ns = net.clocks[src].origin_ns + (int64_t)src_ns,
		.ns = apart_ns + llroundl(gained_ns) + (forward_ns - backward_ns) / 2,
		.lo_ns = apart_ns + (int64_t)floorl(gained_ns) - backward_ns,
		.hi_ns = apart_ns + (int64_t)ceill(gained_ns) + forward_ns,
		.drift_ppb = drift_ppb,
		.drift_lo_ppb = drift_ppb - 1,
		.drift_hi_ppb = drift_ppb + 1,
	};
	return &edge->offset;
}

static struct offset *
add_edge(uint32_t src, uint32_t dst)
{
	return measure_edge(src, dst, 0, PATH_NS, PATH_NS);
}

static void
add_mesh(uint32_t node_count)
{
	for (uint32_t a = 0; a < node_count; a++)
		for (uint32_t b = a + 1; b < node_count; b++)
			add_edge(a, b);
}

static void
falsify(struct offset *offset, int64_t by_ns)
{
	offset->ns += by_ns;
	offset->lo_ns += by_ns;
	offset->hi_ns += by_ns;
}

static int64_t
error_ns(uint32_t node)
{
	return net.nodes[node].offset.ns - (net.clocks[node].origin_ns - net.clocks[0].origin_ns);
}

/* Solves, and checks every interval that comes out. Returns how many nodes got one. */
static uint32_t
solve_and_check(void)
{
	uint32_t solved = 0;

	cr_assert_eq(solver_solve(solver, &net.problem, net.nodes), 0);
	for (uint32_t n = 0; n < net.problem.node_count; n++) {
		const struct offset *got = &net.nodes[n].offset;
		int64_t true_ns = got->ns - error_ns(n);
		double drift_ppb = true_drift_ppb(0, n, 0);

		if (net.nodes[n].outcome != NODE_SOLVED)
			continue;
		solved++;
		cr_assert(got->lo_ns <= true_ns && true_ns <= got->hi_ns,
			  "node %u: the truth is outside [%" PRId64 ", %" PRId64 "]", n,
			  got->lo_ns - true_ns, got->hi_ns - true_ns);
		cr_assert(got->lo_ns <= got->ns && got->ns <= got->hi_ns);
		cr_assert(got->drift_lo_ppb <= drift_ppb && drift_ppb <= got->drift_hi_ppb);
		cr_assert(got->drift_lo_ppb <= got->drift_ppb &&
			  got->drift_ppb <= got->drift_hi_ppb);
	}
	return solved;
}

static size_t
count_verdicts(enum edge_verdict verdict)
{
	size_t count = 0;

	for (size_t e = 0; e < net.problem.edge_count; e++)
		count += net.edges[e].verdict == verdict;
	return count;
}

Test(solver, a_lone_reference_is_exact)
{
	start_network(1, 30, 0);
	cr_assert_eq(solve_and_check(), 1);
	cr_assert_eq(net.nodes[0].offset.hi_ns - net.nodes[0].offset.lo_ns, 0);
}

Test(solver, each_bound_follows_its_own_shortest_path)
{
	start_network(3, 0, 0);
	measure_edge(0, 1, 0, 100, 9000);
	measure_edge(2, 0, 0, 300, 5000);
	measure_edge(2, 1, 0, 5000, 400);
	cr_assert_eq(solve_and_check(), 3);

	const struct offset *got = &net.nodes[1].offset;
	int64_t true_ns = got->ns - error_ns(1);

	/* Carrying rounds each bound outward by up to 1 ns. */
	cr_assert_leq(got->hi_ns - true_ns, 100 + 1);
	cr_assert_leq(true_ns - got->lo_ns, 300 + 400 + 2);
	cr_assert_geq(true_ns - got->lo_ns, 300 + 400);
}

Test(solver, parallel_edges_average_and_intersect)
{
	start_network(2, 30, 0);
	measure_edge(0, 1, 0, 2100, 1900);
	measure_edge(1, 0, 0, 2100, 1900);
	cr_assert_eq(solve_and_check(), 2);
	cr_assert_leq(llabs(error_ns(1)), 1);
	cr_assert_leq(net.nodes[1].offset.hi_ns - net.nodes[1].offset.lo_ns, 2 * 1900 + 4);
}

Test(solver, what_is_cut_off_or_malformed_is_named)
{
	start_network(5, 30, 0);
	add_edge(0, 1);
	add_edge(2, 3);
	add_edge(1, 1);
	add_edge(1, 4)->drift_lo_ppb = NAN;
	add_edge(1, 4)->t_ns += 30 * 86400 * NS_PER_S;
	add_edge(1, 4)->hi_ns = INT64_MAX;
	add_edge(1, 4);
	net.edges[6].dst = 5;
	cr_assert_eq(solve_and_check(), 2);
	cr_assert_eq(net.nodes[3].outcome, NODE_UNREACHABLE);
	cr_assert_eq(net.edges[0].verdict, EDGE_AGREES);
	cr_assert_eq(net.edges[1].verdict, EDGE_UNREACHABLE);
	cr_assert_eq(count_verdicts(EDGE_UNUSABLE), 5);
}

Test(solver, a_lopsided_link_is_outvoted)
{
	start_network(5, 30, 0);
	add_mesh(5);
	net.edges[0].offset.ns += 3000;
	net.edges[0].offset.hi_ns += 6000;
	cr_assert_eq(solve_and_check(), 5);
	cr_assert_eq(net.edges[0].verdict, EDGE_OUTVOTED);
	cr_assert_eq(count_verdicts(EDGE_OUTVOTED), 1);
	cr_assert_leq(llabs(net.edges[0].residual_ns - 3000), 2);
	cr_assert_leq(llabs(error_ns(1)), 2);
}

Test(solver, one_loop_cannot_say_which_link_is_lopsided)
{
	start_network(12, 30, 0);
	measure_edge(0, 1, 0, 8000, PATH_NS);
	add_edge(1, 2);
	for (uint32_t n = 2; n < 12; n++)
		add_edge(0, n);
	cr_assert_eq(solve_and_check(), 12);
	cr_assert_eq(count_verdicts(EDGE_OUTVOTED), 0);
}

Test(solver, the_last_answer_does_not_outvote_new_edges)
{
	start_network(8, 30, 0);
	measure_edge(0, 7, 0, 3900, 100);
	add_mesh(7);
	cr_assert_eq(solve_and_check(), 8);
	cr_assert_leq(llabs(error_ns(7) - 1900), 2);
	for (uint32_t n = 1; n < 4; n++)
		add_edge(n, 7);
	cr_assert_eq(solve_and_check(), 8);
	cr_assert_leq(llabs(error_ns(7)), 2);
	cr_assert_eq(net.edges[0].verdict, EDGE_OUTVOTED);
}

Test(solver, a_lone_false_loop_gives_no_figure)
{
	start_network(4, 30, 0);
	add_mesh(3);
	add_edge(0, 3);
	falsify(&net.edges[2].offset, 7000);
	cr_assert_eq(solve_and_check(), 2);
	cr_assert_eq(net.nodes[1].outcome, NODE_CONTRADICTED);
	cr_assert_eq(net.nodes[2].outcome, NODE_CONTRADICTED);
	cr_assert_eq(count_verdicts(EDGE_SET_ASIDE), 3);
}

Test(solver, a_tied_vote_gives_no_figure)
{
	start_network(2, 30, 0);
	for (int rail = 0; rail < 4; rail++)
		falsify(add_edge(0, 1), rail % 2 * 50000);
	cr_assert_eq(solve_and_check(), 1);
}

Test(solver, a_false_edge_alone_is_set_aside_even_if_it_is_the_tightest)
{
	const int64_t errors_ns[] = {5000, -250 * NS_PER_MS, 86400 * NS_PER_S};

	for (size_t i = 0; i < ARRAY_SIZE(errors_ns); i++) {
		start_network(6, 30, 0);
		falsify(measure_edge(0, 1, 0, 10, 10), errors_ns[i]);
		add_mesh(6);
		cr_assert_eq(solve_and_check(), 6);
		cr_assert_eq(net.edges[0].verdict, EDGE_SET_ASIDE);
		cr_assert_eq(count_verdicts(EDGE_SET_ASIDE), 1);
		cr_assert_leq(llabs(error_ns(1)), 2);
	}
}

Test(solver, a_false_drift_is_set_aside)
{
	start_network(5, 30, 0);
	add_mesh(5);
	net.edges[1].offset.drift_ppb = net.edges[1].offset.drift_lo_ppb += 500;
	net.edges[1].offset.drift_hi_ppb += 500;
	cr_assert_eq(solve_and_check(), 5);
	cr_assert_eq(net.edges[1].verdict, EDGE_SET_ASIDE);
}

Test(solver, a_step_that_only_two_edges_have_seen_is_not_outvoted)
{
	start_network(9, 30, 0);
	add_mesh(8);
	for (uint32_t n = 0; n < 8; n++) {
		if (n == 6)
			net.clocks[8].origin_ns += 250 * NS_PER_MS;
		add_edge(n, 8);
	}
	cr_assert_eq(solve_and_check(), 8);
	cr_assert_eq(net.nodes[8].outcome, NODE_CONTRADICTED);
}

/* One direction has no delay at all, so the truth lies right at a bound. */
static void
add_tight_edge(uint32_t a, uint32_t b, int64_t spread_ns)
{
	int64_t when_ns = (int64_t)seeded_uniform(&dice, -spread_ns, spread_ns);
	int64_t delay_ns = (int64_t)pow(10, seeded_uniform(&dice, 0, 7));
	bool flipped = seeded_chance(&dice, 0.5), forward = seeded_chance(&dice, 0.5);

	measure_edge(flipped ? b : a, flipped ? a : b, when_ns, forward ? delay_ns : 0,
		     forward ? 0 : delay_ns);
}

Test(solver, intervals_hold_at_the_limits_of_the_assumptions)
{
	for (int world = 0; world < 1500; world++) {
		uint32_t count = 2 + seeded_below(&dice, 14);
		int64_t spread_ns = (int64_t)pow(10, seeded_uniform(&dice, 3, 10));

		start_network(count, 1000, 0.99 * WANDER_PPB_PER_S);
		for (uint32_t n = 1; n < count; n++)
			add_tight_edge(seeded_below(&dice, n), n, spread_ns);
		for (uint64_t more = seeded_below(&dice, 3 * count); more > 0; more--) {
			uint32_t n = 1 + seeded_below(&dice, count - 1);

			add_tight_edge(seeded_below(&dice, n), n, spread_ns);
		}
		cr_assert_eq(solve_and_check(), count, "world %d", world);
		cr_assert_eq(count_verdicts(EDGE_SET_ASIDE), 0, "world %d", world);
	}
}

Test(solver, scattered_false_edges_leave_no_wrong_interval)
{
	for (int world = 0; world < 20; world++) {
		bool false_edges[EDGES_MAX] = {0};

		start_network(NODES_MAX, 30, 0);
		for (uint32_t e = 0; e < EDGES_MAX; e++) {
			uint32_t src = e % NODES_MAX;
			uint32_t dst = (src + 1 + seeded_below(&dice, NODES_MAX - 1)) % NODES_MAX;
			int64_t by_ns = (int64_t)pow(10, seeded_uniform(&dice, 4.5, 9));

			false_edges[e] = seeded_chance(&dice, 0.02);
			falsify(add_edge(src, dst), false_edges[e] ? by_ns : 0);
		}
		cr_assert_geq(solve_and_check(), NODES_MAX - 2, "world %d", world);
		for (uint32_t e = 0; e < EDGES_MAX; e++)
			cr_assert(!false_edges[e] || net.edges[e].verdict == EDGE_SET_ASIDE);
	}
}

Test(solver, an_offset_moves_to_the_nodes_own_clock)
{
	const struct offset solved = {1000, 500, 400, 700, 1e6, 0.9e6, 1.1e6};
	struct offset own = solver_node_on_own_clock(&solved, WANDER_PPB_PER_S);

	cr_assert_eq(own.t_ns, 1500);
	cr_assert_eq(own.ns, 500);
	cr_assert(own.lo_ns >= 398 && own.lo_ns <= 400 && own.hi_ns >= 700 && own.hi_ns <= 702);
	cr_assert_float_eq(own.drift_ppb, 1e6 / 1.001, 1e-3);
}
