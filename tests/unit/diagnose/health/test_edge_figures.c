/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "base/nanotime.h"
#include "diagnose/health/edge_watch.h"
#include "seeded.h"

#define PATHS 8

static void
expect_counts(const struct edge_figures *figures, unsigned int path, enum direction way,
	      enum span span, uint32_t sent, uint32_t lost)
{
	const struct flow_counts *counts = &figures->paths[path].flows[way].spans[span];

	cr_assert(counts->sent == sent && counts->lost == lost,
		  "path %u, way %d, span %d: %u of %u, not %u of %u", path, way, span, counts->lost,
		  counts->sent, lost, sent);
}

static struct edge_figures
figures_of_text(const char *traffic)
{
	g_autofree char *text = g_strdup_printf(
		"{\"src\":\"a\",\"dst\":\"b\",\"start_ns\":0,\"end_ns\":2,\"t_ns\":1,%s}", traffic);
	json_t *json = json_loads(text, 0, NULL), *again;
	struct edge_record record;
	struct error err;

	cr_assert_eq(edge_record_from_json(json, &record, &err), 0, "%s", err.text);
	again = edge_record_to_json(&record);
	cr_assert_eq(edge_record_from_json(again, &record, &err), 0, "%s", err.text);
	json_decref(again);
	json_decref(json);
	return edge_figures_of(&record, DELAY_UNKNOWN);
}

Test(edge_figures, a_record_gives_each_flow_its_counts_and_delay)
{
	struct edge_figures figures = figures_of_text(
		"\"sent\":20,\"completed\":15,\"lost_forward\":4,\"dropped_backward\":2,\"paths\":["
		"{\"sent\":10,\"completed\":10,\"one_way_ns\":[900,70000],\"large_sent\":[2,3],"
		"\"large_lost\":[0,3]},"
		"{\"sent\":10,\"completed\":5,\"lost_forward\":4,\"uncounted\":[3,8]}]");

	expect_counts(&figures, 0, BACKWARD, SPAN_4S, 30, 0);
	expect_counts(&figures, 1, FORWARD, SPAN_20S, 27, 4);
	expect_counts(&figures, 1, BACKWARD, SPAN_180S, 22, 0);
	cr_assert_eq(figures.paths[0].flows[BACKWARD].delay_ns, 70000);
	cr_assert_eq(figures.paths[1].flows[BACKWARD].delay_ns, DELAY_UNKNOWN);
	cr_assert_eq(figures.paths[0].flows[FORWARD].spans[SPAN_45S].large_sent, 2);
	cr_assert_eq(figures.paths[0].flows[FORWARD].spans[SPAN_45S].large_lost, 0);
	cr_assert_eq(figures.paths[0].flows[BACKWARD].spans[SPAN_45S].large_lost, 3);
}

Test(edge_figures, the_first_release_s_losses_fall_on_the_paths_that_failed)
{
	struct edge_figures figures =
		figures_of_text("\"sent\":20,\"completed\":10,\"lost_forward\":30,\"paths\":["
				"{\"sent\":10,\"completed\":10},{\"sent\":10,\"completed\":0}]");

	expect_counts(&figures, 0, FORWARD, SPAN_4S, 30, 0);
	expect_counts(&figures, 1, FORWARD, SPAN_4S, 30, 30);
	expect_counts(&figures, 1, BACKWARD, SPAN_4S, 0, 0);

	figures = figures_of_text("\"sent\":10,\"completed\":6,\"dropped_forward\":9,\"paths\":["
				  "{\"sent\":10,\"completed\":6}]");
	expect_counts(&figures, 0, FORWARD, SPAN_4S, 18, 0);
}

static struct flow_history history;
static struct edge_counts totals;
static struct edge_figures live;
static int64_t now_ns;

/* Paths take turns, and path 0 loses this many forward packets of each exchange. */
static void
probe_for(int seconds, unsigned int per_half_second, uint32_t lost)
{
	for (int i = 0; i < 2 * seconds; i++) {
		for (unsigned int k = 0; k < per_half_second; k++) {
			struct exchange exchange = {.path = totals.sent % PATHS};

			exchange.lost[FORWARD] = exchange.path == 0 ? lost : 0;
			exchange.completed = exchange.lost[FORWARD] == 0;
			exchange.large_sent[FORWARD] = exchange.large_sent[BACKWARD] =
				totals.sent % 9 == 0;
			edge_counts_take_outcome(&totals, &exchange);
		}
		now_ns += NS_PER_S / 2;
		flow_history_add(&history, &totals, now_ns, &live);
	}
}

Test(edge_figures, a_loss_leaves_each_span_in_its_time)
{
	int since_s = 0;

	probe_for(300, PATHS, 0);
	probe_for(1, PATHS, 1);
	for (enum span span = 0; span < SPANS; span++) {
		int length_s = span_lengths_ns[span] / NS_PER_S, slack_s = length_s / 7 + 2;

		probe_for(length_s - 1 - since_s, PATHS, 0);
		cr_assert_eq(live.paths[0].flows[FORWARD].spans[span].lost, 2);
		cr_assert_eq(live.paths[0].flows[FORWARD].loss_age_ds, 10 * (length_s - 1));
		cr_assert_eq(live.paths[1].flows[FORWARD].loss_age_ds, 0);
		probe_for(slack_s, PATHS, 0);
		cr_assert_eq(live.paths[0].flows[FORWARD].spans[span].lost, 0);
		cr_assert_geq(live.paths[0].flows[FORWARD].spans[span].sent, 6U * length_s);
		since_s = length_s - 1 + slack_s;
	}
}

Test(edge_figures, counts_stay_exact_across_cadences_stalls_and_sessions)
{
	probe_for(10, PATHS, 1);
	probe_for(10, 4 * PATHS, 0);
	now_ns += 30 * NS_PER_S;
	probe_for(5, PATHS, 2);
	flow_history_new_session(&history);
	totals = (struct edge_counts){0};
	probe_for(5, PATHS, 0);
	expect_counts(&live, 0, FORWARD, SPAN_180S, 3 * (20 + 80 + 10 + 10), 20 + 20);
	expect_counts(&live, 0, BACKWARD, SPAN_180S, 3 * (20 + 80 + 10 + 10), 0);
	expect_counts(&live, 0, FORWARD, SPAN_4S, 3 * 8, 0);
}

Test(edge_figures, a_new_session_keeps_the_counts_unless_its_paths_may_have_other_routes)
{
	struct edge_sighting sighting = {"0", "b", "0", .probes = true, .cadence_ns = NS_PER_MS};
	const struct edge_counts ten = {10, 10, 10, .paths = {{10, 10}}};
	static const struct {
		uint64_t session, far_run;
		uint8_t far_address;
		uint32_t packets;
	} looks[] = {{1, 1, 1, 30}, {2, 1, 1, 60}, {2, 2, 1, 60},
		     {3, 2, 1, 30}, {4, 2, 1, 60}, {5, 2, 2, 30}};
	struct edge_watch watch = {0};

	for (size_t i = 0; i < ARRAY_SIZE(looks); i++) {
		sighting.session = looks[i].session;
		sighting.far_run = looks[i].far_run;
		sighting.far_address[0] = looks[i].far_address;
		edge_watch_see(&watch, &sighting, &ten, &(struct edge_record){0},
			       (int64_t)i * NS_PER_S);
		expect_counts(&watch.edges[0].figures, 0, FORWARD, SPAN_180S, looks[i].packets, 0);
	}
	edge_watch_free(&watch);
}

static void
expect_near(int64_t got_ns, int64_t wanted_ns)
{
	cr_assert(llabs(got_ns - wanted_ns) <= wanted_ns / 100 || got_ns == wanted_ns,
		  "%ld, not %ld", got_ns, wanted_ns);
}

/* Returns the packed size. */
static size_t
expect_to_survive_packing(const struct edge_figures *figures)
{
	g_autoptr(GBytes) bytes = edge_figures_pack(figures);
	struct blob packed = blob_of(bytes);
	struct edge_figures read;

	cr_assert_not(edge_figures_unpack((struct blob){packed.start, packed.bytes - 1}, &read));
	cr_assert(edge_figures_unpack(packed, &read));
	cr_assert_arr_eq(&read, figures, offsetof(struct edge_figures, paths));
	for (unsigned int i = 0; i < figures->path_count; i++) {
		const struct path_figures *got = &read.paths[i], *wanted = &figures->paths[i];

		cr_assert(got->sent == wanted->sent && got->completed == wanted->completed);
		expect_near(got->rtt_ns, wanted->rtt_ns);
		expect_near(got->earlier_rtt_ns, wanted->earlier_rtt_ns);
		for (int way = 0; way < DIRECTIONS; way++) {
			cr_assert_arr_eq(got->flows[way].spans, wanted->flows[way].spans,
					 sizeof(got->flows[way].spans));
			expect_near(got->flows[way].delay_ns, wanted->flows[way].delay_ns);
			cr_assert_eq(got->flows[way].loss_age_ds, wanted->flows[way].loss_age_ds);
		}
	}
	return packed.bytes;
}

Test(edge_figures, a_clean_edge_packs_small)
{
	probe_for(301, 3, 0);
	live.sent = live.completed = 77;
	live.rtt_ns = live.least_rtt_ns = live.usual_rtt_ns = 12000;
	live.one_way_ns[FORWARD] = live.one_way_ns[BACKWARD] = 6000;
	live.stamps = STAMP_KERNEL;
	for (unsigned int i = 0; i < PATHS; i++) {
		live.paths[i].sent = live.paths[i].completed = 9 + i % 2;
		live.paths[i].rtt_ns = 10000 + 700 * i;
		live.paths[i].flows[FORWARD].delay_ns = live.paths[i].flows[BACKWARD].delay_ns =
			5000 + 350 * i;
	}
	cr_assert_leq(expect_to_survive_packing(&live), 115);
}

static uint32_t
draw_size(struct seeded *random, uint32_t most)
{
	return seeded_below(random, (uint64_t)most + 1) >> seeded_below(random, 33);
}

Test(edge_figures, any_figures_survive_packing)
{
	struct seeded random = seeded_start("packing", 1);

	for (int round = 0; round < 500; round++) {
		memset(&live, 0, sizeof(live));
		live.sent = draw_size(&random, UINT32_MAX);
		live.completed = draw_size(&random, live.sent);
		live.dropped[BACKWARD] = draw_size(&random, UINT32_MAX);
		live.rtt_ns = (int64_t)draw_size(&random, UINT32_MAX) - 1;
		live.stamps = STAMP_NIC;
		live.path_count = round % (PATHS_MAX + 1);
		for (unsigned int i = 0; i < live.path_count * DIRECTIONS; i++) {
			struct flow_figures *flow = &live.paths[i / 2].flows[i % 2];

			live.paths[i / 2].rtt_ns = (int64_t)draw_size(&random, UINT32_MAX) - 1;
			live.paths[i / 2].earlier_rtt_ns =
				(int64_t)draw_size(&random, UINT32_MAX) - 1;
			flow->loss_age_ds = draw_size(&random, UINT16_MAX);
			flow->delay_ns = (int32_t)draw_size(&random, INT32_MAX) - 1;
			for (struct flow_counts *c = flow->spans; c < flow->spans + SPANS; c++) {
				c->sent = draw_size(&random, UINT32_MAX);
				c->lost = draw_size(&random, c->sent);
				c->large_sent = draw_size(&random, UINT16_MAX);
				c->large_lost = draw_size(&random, c->large_sent);
			}
		}
		expect_to_survive_packing(&live);
	}
}
