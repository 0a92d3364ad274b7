/* SPDX-License-Identifier: BSD-3-Clause */
/* Faults of links and switches in simulated fleets. tests/bench has the full-sized trials. */
#include <criterion/criterion.h>
#include <math.h>

#include "link_trial.h"

static struct seeded chance;
static struct clos *clos;
static struct diagnosis diagnosis;
static const struct fault *found[FAULTS_MAX];

static void
finish(void)
{
	diagnosis_clear(&diagnosis);
	g_clear_pointer(&clos, clos_destroy);
}

TestSuite(link_faults, .fini = finish);

/* One rail's worth of a large fleet: 8 leaves of 16 hosts, with 16 uplinks each. */
static void
start(const char *name, enum clos_routes routes, unsigned int pods)
{
	struct clos_settings settings = two_tiers(128);

	settings.model = (struct model){128,
					3,
					.hosts_per_leaf = 16,
					.spines = 16,
					.pods = pods,
					.cores = pods > 1 ? 6 : 0};
	settings.routes = routes;
	chance = seeded_start(name, 1);
	g_clear_pointer(&clos, clos_destroy);
	clos = clos_create(&settings, &chance);
}

/* The link by which a leaf's flows enter its nth spine, or by which they come back. */
static uint32_t
uplink(uint32_t leaf, uint32_t spine, bool down)
{
	for (size_t i = 0; i < clos->flow_count; i++) {
		const struct model_route *route = &clos->flows[i].route;

		if (route->count > 1 && route->switches[0] == leaf &&
		    route->switches[1] == clos->settings.model.leaves + spine)
			return route->links[1] + down;
	}
	cr_assert_fail("no flow crosses it");
	return 0;
}

#define PLANT(...)                                                                                 \
	plant((struct clos_fault[]){__VA_ARGS__},                                                  \
	      sizeof((struct clos_fault[]){__VA_ARGS__}) / sizeof(struct clos_fault))

/* Unless they say otherwise, they last from 0 s to 100 s. */
static void
plant(const struct clos_fault *faults, size_t count)
{
	for (clos->fault_count = 0; clos->fault_count < count; clos->fault_count++) {
		clos->faults[clos->fault_count] = faults[clos->fault_count];
		clos->faults[clos->fault_count].until_s = faults[clos->fault_count].until_s ?: 100;
	}
	clos_run(clos, 300, &chance);
}

/* Returns the number of faults of the fabric. */
static size_t
find_faults(void)
{
	size_t count = 0;

	cr_assert_eq(
		diagnose(&clos->evidence, &(struct health_limits){0, MAX_LOSS_DEFAULT}, &diagnosis),
		0);
	for (size_t i = 0; i < diagnosis.fault_count; i++)
		if (diagnosis.faults[i].kind != FAULT_OVERLOADED)
			found[count++] = &diagnosis.faults[i];
	return count;
}

static size_t
look_at(double now_s)
{
	clos_observe(clos, now_s, &chance);
	return find_faults();
}

static void
expect_count(double now_s, size_t wanted)
{
	g_autoptr(GString) told = g_string_new(NULL);
	size_t count = look_at(now_s);

	for (size_t i = 0; i < count; i++) {
		struct fault_record record = fault_record_of(&clos->evidence, found[i]);

		g_string_append_printf(told, "\n%s: %s: %s", record.kind, record.summary,
				       record.evidence);
	}
	cr_assert_eq(count, wanted, "at %.0f s, %zu faults:%s", now_s, count, told->str);
}

/* From `first_s` on it is one finding that keeps its id, and once it has cleared it stays away. */
static const struct fault *
expect_one(enum fault_kind kind, enum fault_scope scope, double first_s)
{
	static const double later_s[] = {130, 146, 160, 230, 290};
	uint64_t id = 0;

	for (size_t i = 0; i < ARRAY_SIZE(later_s); i++)
		expect_count(later_s[i], 0);
	for (int step = 3; step >= 0; step--) {
		expect_count(first_s + (99 - first_s) * step / 3, 1);
		cr_assert_eq(found[0]->kind, kind);
		cr_assert_eq(found[0]->scope, scope);
		cr_assert(id == 0 || id == fault_id(&clos->evidence, found[0]));
		id = fault_id(&clos->evidence, found[0]);
	}
	return found[0];
}

static bool
has_only_ports_of(const struct fault *fault, uint32_t leaf)
{
	for (size_t i = 0; i < fault->details->member_count; i++)
		if (clos->settings.model.leaf_of[fault->details->members[i]] != leaf)
			return false;
	return fault->details->member_count > 0;
}

Test(link_faults, a_cable_is_one_finding_whatever_ails_it)
{
	const struct fault *fault;

	start("cables", ROUTES_TRACED, 1);
	PLANT({ON_LINK, uplink(2, 5, true), 0.03});
	fault = expect_one(FAULT_LOSSY, SCOPE_LINK, 15);
	cr_assert(fault_is_link(clos, fault, uplink(2, 5, true)));
	cr_assert_float_eq(fault->lost / fault->packets, 0.03, 0.015);
	cr_assert_eq(fault->details->tuple_count, FIVE_TUPLES_MAX);

	PLANT({ON_LINK, uplink(2, 5, false), 1}, {ON_LINK, uplink(2, 5, true), 1});
	cr_assert_eq(expect_one(FAULT_DEAD, SCOPE_LINK, 7)->directions, FAULT_BOTH);
	PLANT({ON_LINK, uplink(3, 1, false), .delay_ns = 2e6});
	cr_assert(fault_is_link(clos, expect_one(FAULT_SLOW, SCOPE_LINK, 10), uplink(3, 1, false)));
	PLANT({ON_LINK, uplink(3, 1, false), .swallows_large = true});
	cr_assert(fault_is_link(clos, expect_one(FAULT_MTU, SCOPE_LINK, 12), uplink(3, 1, false)));
	PLANT({ON_LINK, uplink(3, 1, false), .delay_ns = 2e6},
	      {ON_LINK, uplink(3, 1, false), 0.03});
	cr_assert(
		fault_is_link(clos, expect_one(FAULT_LOSSY, SCOPE_LINK, 15), uplink(3, 1, false)));
}

Test(link_faults, a_switch_is_one_finding_and_so_is_a_port)
{
	for (unsigned int pods = 1; pods <= 2; pods++) {
		start("switches", ROUTES_TRACED, pods);
		PLANT({ON_SWITCH, clos->settings.model.leaves + 3, 1});
		cr_assert_eq(expect_one(FAULT_DEAD, SCOPE_SWITCH, 7)->details->member_count, 0);
		PLANT({ON_UPLINKS, 9, 1});
		cr_assert(has_only_ports_of(expect_one(FAULT_DEAD, SCOPE_SWITCH, 7), 9));
	}
	PLANT({ON_SWITCH, clos->settings.model.leaves + 3, 0.01});
	expect_one(FAULT_LOSSY, SCOPE_SWITCH, 10);
	PLANT({ON_PORT, 100, 0.05});
	cr_assert_eq(expect_one(FAULT_LOSSY, SCOPE_PORT, 10)->port, 100);
}

Test(link_faults, two_links_of_one_switch_are_not_the_switch)
{
	start("two links", ROUTES_TRACED, 1);
	PLANT({ON_LINK, uplink(1, 4, false), 0.03}, {ON_LINK, uplink(6, 4, false), 0.03});
	expect_count(20, 2);
	cr_assert(found[0]->scope == SCOPE_LINK && found[1]->scope == SCOPE_LINK);
}

Test(link_faults, a_new_fault_shows_where_a_wider_one_has_just_been_mended)
{
	start("succession", ROUTES_TRACED, 1);
	PLANT({ON_SWITCH, clos->settings.model.leaves + 4, 1, .until_s = 30},
	      {ON_LINK, uplink(1, 4, false), 0.05, .from_s = 35});
	expect_count(55, 1);
	cr_assert(fault_is_link(clos, found[0], uplink(1, 4, false)));
}

/* Its few losses are then on both sides of the start of the 45 s span, as a lasting fault's are. */
Test(link_faults, a_short_fault_does_not_come_back_as_it_grows_old)
{
	struct clos_settings settings = {{16, 1, .hosts_per_leaf = 4, .spines = 32}};

	chance = seeded_start("short faults", 1);
	clos = clos_create(&settings, &chance);
	for (int trial = 0; trial < 20; trial++) {
		PLANT({ON_LINK, clos->links[seeded_below(&chance, clos->link_count)], 0.01,
		       .until_s = 15});
		for (int second = 42; second < 64; second += 2)
			expect_count(second, 0);
	}
}

Test(link_faults, losses_on_an_old_route_are_not_laid_on_the_new_one)
{
	static const double ratios[] = {0.002, 0.005, 0.03, 1};

	for (size_t i = 0; i < ARRAY_SIZE(ratios); i++) {
		start("rerouting", ROUTES_TRACED, 1);
		PLANT({ON_LINK, uplink(2, 5, false), ratios[i], .from_s = -100});
		expect_count(99, 1);
		clos_withdraw(clos, clos->faults[0].at, 102);
		for (int second = 102; second < 300; second += second < 120 ? 2 : 12) {
			clos_remap(clos, second);
			expect_count(second, 0);
		}
	}
}

Test(link_faults, a_fault_must_last_in_a_fleet_that_has_just_started_too)
{
	start("young fleet", ROUTES_TRACED, 1);
	PLANT({ON_LINK, uplink(2, 5, false), 1, .from_s = -100});
	clos_observe(clos, 0, &chance);
	for (size_t i = 0; i < clos->flow_count; i++) {
		struct flow_counts *spans = clos->evidence.edges[i / DIRECTIONS / MODEL_PATHS]
						    .figures->paths[i / DIRECTIONS % MODEL_PATHS]
						    .flows[i % DIRECTIONS]
						    .spans;

		for (enum span span = SPAN_20S; span < SPANS; span++)
			spans[span] = spans[SPAN_4S];
	}
	/* A matrix has the same figures, and no later ones to wait for. */
	cr_assert_eq(find_faults(), 1);
	clos->evidence.is_young = true;
	cr_assert_eq(find_faults(), 0);
}

Test(link_faults, a_queue_that_is_dropped_once_is_no_fault)
{
	start("one burst", ROUTES_TRACED, 1);
	PLANT({ON_LINK, uplink(2, 5, false), 1, .until_s = 0.15});
	for (int second = 1; second < 20; second++)
		expect_count(second, 0);
}

Test(link_faults, bursts_that_recur_are_named_and_nothing_else_is)
{
	size_t named = 0;

	start("bursts", ROUTES_TRACED, 1);
	PLANT({ON_LINK, uplink(2, 5, false), 0.1, .period_s = 20, .on_s = 2});
	for (int second = 60; second < 80; second++)
		for (size_t i = look_at(second); i > 0; i--, named++)
			cr_assert(fault_is_link(clos, found[i - 1], uplink(2, 5, false)));
	cr_assert_geq(named, 3);

	for (int tenths = 2; tenths <= 7; tenths += 5) {
		PLANT({ON_LINK, uplink(2, 5, false), 1, .period_s = 1, .on_s = tenths / 10.0});
		for (int second = 50; second < 60; second++) {
			expect_count(second, 1);
			cr_assert(fault_is_link(clos, found[0], uplink(2, 5, false)));
		}
	}
}

/* A host without a route sends nothing, so its exchanges fail and no packet counts as lost. */
Test(link_faults, a_port_that_refuses_to_send_is_named)
{
	start("refusal", ROUTES_TRACED, 1);
	expect_count(50, 0);
	for (size_t i = 0; i < clos->evidence.edge_count; i++) {
		const struct kept_edge *edge = &clos->evidence.edges[i];

		if (edge->senders[FORWARD] == 100 || edge->senders[BACKWARD] == 100)
			edge->figures->completed = 0;
	}
	cr_assert_eq(find_faults(), 1);
	cr_assert(found[0]->kind == FAULT_DEAD && found[0]->port == 100);
}

Test(link_faults, a_link_is_named_though_its_routes_keep_changing)
{
	start("unsteady routes", ROUTES_TRACED, 1);
	PLANT({ON_LINK, uplink(2, 5, false), 0.1});
	for (size_t i = 0; i < clos->flow_count; i++)
		if (clos_crosses(clos, &clos->faults[0], i))
			clos->flows[i].rerouted_s = 70;
	clos_remap(clos, 80);
	expect_count(80, 1);
	cr_assert(fault_is_link(clos, found[0], uplink(2, 5, false)));
}

Test(link_faults, a_leaf_is_named_for_links_that_are_down_and_not_for_closed_ports)
{
	static const char *const outages[] = {OUTAGE_LINK_DOWN, OUTAGE_CLOSED "no driver"};

	start("rack", ROUTES_TRACED, 1);
	for (int closed = 0; closed <= 1; closed++) {
		for (size_t port = 0; port < clos->evidence.port_count; port++)
			if (clos->settings.model.leaf_of[port] == 9)
				g_strlcpy(clos->evidence.ports[port].outage, outages[closed],
					  EVIDENCE_REASON_SIZE);
		expect_count(10, closed ? 16 : 1);
	}
}

Test(link_faults, loss_far_under_the_limit_is_not_named)
{
	start("faint", ROUTES_TRACED, 1);
	PLANT({ON_SWITCH, clos->settings.model.leaves + 4, 0.0002, .until_s = 300},
	      {ON_PORT, 100, 0.0005, .until_s = 300});
	expect_count(250, 0);
}

Test(link_faults, without_routes_a_leaf_or_a_group_is_named)
{
	const struct fault *fault;

	start("given map", ROUTES_ONLY_LEAVES, 1);
	PLANT({ON_UPLINKS, 9, 1});
	cr_assert(has_only_ports_of(expect_one(FAULT_DEAD, SCOPE_SWITCH, 7), 9));
	PLANT({ON_LINK, uplink(9, 2, false), 1});
	cr_assert(has_only_ports_of(expect_one(FAULT_DEAD, SCOPE_SWITCH, 8), 9));

	start("no map", ROUTES_NONE, 1);
	PLANT({ON_UPLINKS, 9, 1});
	fault = expect_one(FAULT_DEAD, SCOPE_GROUP, 7);
	cr_assert(has_only_ports_of(fault, 9) && fault->details->member_count == 16);
	cr_assert_str_eq(fault_record_of(&clos->evidence, fault).summary,
			 "these 16 hosts on rail 1 (n[16-31]), both ways");
	PLANT({ON_LINK, uplink(9, 2, false), 1});
	cr_assert_not_null(expect_one(FAULT_DEAD, SCOPE_GROUP, 8)->uncertainty);
}

/* Its paths accuse only themselves, and a port that is at fault still stands out. */
Test(link_faults, without_routes_a_lossy_spine_is_not_the_whole_rail)
{
	struct clos_settings settings = {{256, 1, .hosts_per_leaf = 16, .spines = 8}, ROUTES_NONE};

	chance = seeded_start("spine and port", 1);
	clos = clos_create(&settings, &chance);
	PLANT({ON_SWITCH, clos->settings.model.leaves, 0.05, .until_s = 40},
	      {ON_PORT, 100, 0.05, .until_s = 40});
	expect_count(30, 2);
	cr_assert_eq(found[0]->scope, SCOPE_GROUP);
	cr_assert(found[1]->scope == SCOPE_PORT && found[1]->port == 100);
}

Test(link_faults, links_that_carry_the_same_flows_are_named_together)
{
	struct clos_settings settings = {{8, 1, .hosts_per_leaf = 4, .spines = 2}};

	chance = seeded_start("two leaves", 1);
	clos = clos_create(&settings, &chance);
	PLANT({ON_LINK, uplink(0, 1, false), 0.02});
	cr_assert_eq(expect_one(FAULT_LOSSY, SCOPE_LINK, 10)->details->alternative_count, 1);
	cr_assert_not(fault_record_of(&clos->evidence, found[0]).certain);
}

/* With two leaves, all that crosses a spine crosses both of its cables, one way or the other. */
Test(link_faults, a_cable_that_fails_both_ways_is_not_surely_its_spine)
{
	struct clos_settings settings = {{8, 1, .hosts_per_leaf = 4, .spines = 3}};
	const struct clos_fault faults[] = {{.loss_ratio = 0.02},
					    {.loss_ratio = 1},
					    {.delay_ns = 1e7},
					    {.swallows_large = true}};

	chance = seeded_start("both ways", 1);
	clos = clos_create(&settings, &chance);
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
		struct clos_fault up = faults[i], down = faults[i];

		up.at = uplink(0, 1, false);
		down.at = uplink(0, 1, true);
		PLANT(up, down);
		for (int now_s = 15; now_s < 60; now_s += 5) {
			expect_count(now_s, 1);
			cr_assert_not(fault_record_of(&clos->evidence, found[0]).certain,
				      "fault %zu", i);
		}
	}
}

static struct score
score_of(struct link_trial trial, int cases)
{
	struct scores scores = {0};

	for (int i = 0; i < cases; i++)
		link_trial_run(&trial, clos, &chance, &scores);
	printf("%g lost: %zu of %zu named, %zu of %zu findings right\n", trial.loss_ratio,
	       scores.blame.named, scores.blame.planted, scores.blame.right, scores.blame.findings);
	return scores.blame;
}

/* So few cases can only catch a gross change, and the limits allow for that. */
Test(link_faults, lossy_links_are_named_in_a_fleet_of_512)
{
	const struct clos_settings settings = two_tiers(512);
	struct score score;

	chance = seeded_start("512 hosts", 1);
	clos = clos_create(&settings, &chance);
	cr_assert_geq(clos_coverage(clos), 0.99);
	score = score_of((struct link_trial){0.01, 20, 1}, 12);
	cr_assert(10 * score.named >= 9 * score.planted && score.right + 1 >= score.findings);
	score = score_of((struct link_trial){0.001, 180, 1}, 12);
	cr_assert(4 * score.named >= 3 * score.planted && score.right + 1 >= score.findings);
	cr_assert_eq(score_of((struct link_trial){0, 3600, 20}, 1).findings, 0);
}

/* An edge's counts cover ten seconds, and the link is named by the last four. */
Test(link_faults, a_named_link_explains_the_earlier_loss_of_its_flows)
{
	start("explained", ROUTES_TRACED, 1);
	PLANT({ON_LINK, uplink(2, 5, true), 0.2});
	for (int now_s = 20; now_s < 100; now_s += 10) {
		expect_count(now_s, 1);
		for (size_t i = 0; i < diagnosis.leftover_count; i++) {
			size_t first = diagnosis.leftovers[i].edge * DIRECTIONS * MODEL_PATHS;

			for (size_t flow = first; flow < first + DIRECTIONS * MODEL_PATHS; flow++)
				cr_assert(diagnosis.leftovers[i].symptom != SYMPTOM_LOSSY ||
						  !clos_crosses(clos, &clos->faults[0], flow),
					  "at %d s, flow %zu is unexplained", now_s, flow);
		}
	}
}
