/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "fabric/trace/arrivals.h"
#include "model_fabric.h"

static uint64_t
sent(const struct model *model)
{
	return tracer_counts(model->tracer).sent;
}

/* Returns how long it took. */
static double
run_until_complete(struct model *model, double most_s)
{
	for (int passed_s = 1; passed_s <= most_s; passed_s++) {
		model_run(model, 1);

		struct model_score score = model_score(model);

		if (score.complete == model->ports * model->peers * MODEL_PATHS)
			return passed_s;
	}
	cr_assert_fail("%u of %u routes after %g s, %u wrong", model_score(model).complete,
		       model_score(model).all, most_s, model_score(model).wrong);
	return most_s;
}

static unsigned int
count_changed_paths(const struct model *model)
{
	unsigned int count = 0;

	for (size_t i = 0; i < json_array_size(model->records); i++)
		count += json_array_size(
			json_object_get(json_array_get(model->records, i), "changed_paths"));
	return count;
}

Test(tracer, a_dozen_hosts_are_traced_under_linuxs_limit)
{
	for (uint64_t seed = 1; seed <= 20; seed++) {
		struct model model = model_dozen("dozen", seed);

		model_run(&model, 12);
		cr_assert_geq(model_score(&model).placed, 78);
		cr_assert_leq(model.first_hop_questions, 7);
		model_run(&model, 8);
		cr_assert_eq(model_score(&model).placed, 88);
		cr_assert_geq(model_score(&model).complete, 75);
		cr_assert_eq(model_score(&model).wrong, 0);
		run_until_complete(&model, 15);
		cr_assert_eq(model.arrived, 0);
		cr_assert_eq(count_changed_paths(&model), 0);
		model_free(&model);
	}
}

Test(tracer, it_slows_to_a_trickle_and_repeats_its_records)
{
	struct model model = model_dozen("trickle", 1);

	run_until_complete(&model, 40);
	model_run(&model, 10);

	uint64_t before = sent(&model), published = model.published;

	json_array_clear(model.records);
	model_run(&model, 240);
	cr_assert(sent(&model) - before >= 240 && sent(&model) - before <= 310);
	cr_assert_eq(model.published, published);
	cr_assert_eq(json_array_size(model.records), 2 * model.peers);
	model_free(&model);
}

Test(tracer, no_second_has_more_packets_than_the_rate)
{
	const int64_t rates[] = {0, 1, 7, 100};

	for (size_t i = 0; i < ARRAY_SIZE(rates); i++) {
		struct model model = model_dozen("rate", 1);

		model.ports = 8;
		model.rate_per_s = rates[i];
		model_run(&model, 30);
		cr_assert_eq(model.most_in_a_second, (uint64_t)rates[i]);
		cr_assert_eq(model.status.port_count, 8);
		cr_assert_eq(model.status.ports[0].tracing,
			     rates[i] > 0 ? TRACING_ON : TRACING_OFF);
		cr_assert_eq(json_array_size(model.records) > 0, rates[i] > 0);
		model_free(&model);
	}
}

Test(tracer, eight_rails_keep_within_the_budget_of_their_status)
{
	struct model model = model_dozen("rails", 1);

	model.ports = model.peers = 8;
	model.leaves = 16;
	model.spines = 32;
	model_run(&model, 15);
	cr_assert_eq(model_score(&model).placed, 512);

	double took_s = 15 + run_until_complete(&model, 10);

	cr_assert_leq(model.published_bytes / took_s, 3000);
	model_free(&model);
}

Test(tracer, routers_may_quote_little_use_a_loopback_or_be_busy)
{
	for (int kind = 0; kind < 3; kind++) {
		struct model model = model_dozen("kinds", 1 + kind);

		model.short_quotes = kind == 0;
		model.from_loopback = kind == 1;
		model.global_per_s = kind == 2 ? 0.2 : 0;
		run_until_complete(&model, kind == 2 ? 400 : 35);
		model_free(&model);
	}
}

Test(tracer, a_silent_spine_leaves_gaps_until_it_speaks)
{
	struct model model = model_dozen("silent", 1);

	model.silent_spines = 1;
	model_run(&model, 50);

	struct model_score score = model_score(&model);
	uint64_t before = sent(&model);

	cr_assert(score.placed == 88 && score.complete < 88 && score.wrong == 0);
	model_run(&model, 100);
	cr_assert_leq(sent(&model) - before, 130);
	model.silent_spines = 0;
	run_until_complete(&model, 150);
	model_free(&model);
}

Test(tracer, silent_routers_still_give_lengths_and_are_left_alone)
{
	struct model model = model_dozen("mute", 1);

	model.all_silent = true;
	model_run(&model, 20);

	const struct traced_route *route = &model.status.peers[1].paths[0];
	uint64_t before = sent(&model);

	cr_assert(route->whole && route->hop_count == 3 && route->hops[0] == ADDRESS_NONE);
	model_run(&model, 100);
	cr_assert_leq(sent(&model) - before, 130);
	model_free(&model);
}

Test(tracer, changed_routes_are_noticed_and_journalled_once)
{
	for (uint64_t seed = 1; seed <= 10; seed++) {
		struct model model = model_dozen("change", seed);

		run_until_complete(&model, 35);
		model_run(&model, 30);
		model.drained_spines = 2;

		unsigned int moved = model_score(&model).wrong;

		run_until_complete(&model, 90);
		model_run(&model, 10);
		cr_assert_gt(moved, 0);
		cr_assert_eq(count_changed_paths(&model), moved);
		model_free(&model);
	}
}

Test(tracer, a_path_that_turns_bad_is_traced_at_once)
{
	struct model model = model_dozen("loss", 1);
	unsigned int path = 0;

	run_until_complete(&model, 35);
	model_run(&model, 30);
	model.drained_spines = UINT64_C(1) << model_spine(&model, 0, 1, path);
	arrivals_apply(&(struct arrivals){.lossy_paths = 1 << path}, model_peer(&model, 0, 1),
		       model.now_ns);
	model_run(&model, 2);

	const struct traced_route *route = &model.status.peers[1].paths[path];

	cr_assert_lt(route->steady_s, 3);
	cr_assert_eq(host_routes_address(&model.status, route->hops[1])->bytes[15],
		     2 * model_spine(&model, 0, 1, path));

	/* A diagnosis must learn how long the new route has lasted, until that no longer matters.
	 */
	for (unsigned int passed_s = 30; passed_s <= 330; passed_s += 30) {
		model_run(&model, 30);
		route = &model.status.peers[1].paths[path];
		cr_assert(route->rerouted && route->steady_s >= MIN(passed_s / 2, ROUTE_NEW_S));
	}
	cr_assert(route->steady_s >= ROUTE_NEW_S && route->steady_s < 320);
	model_free(&model);
}

Test(tracer, dead_paths_and_edges_that_pause_keep_their_routes)
{
	struct model model = model_dozen("dead", 1);

	run_until_complete(&model, 35);
	model.dead_spines = 1;
	model_run(&model, 30);

	uint64_t before = sent(&model);

	model_run(&model, 100);
	cr_assert_leq(sent(&model) - before, 130);
	model.peers_gone = true;
	model_run(&model, 50);
	cr_assert_eq(model_score(&model).complete, 88);
	cr_assert_eq(count_changed_paths(&model), 0);
	model_run(&model, 15);
	cr_assert_eq(model.status.peer_count, 0);
	model_free(&model);
}

Test(tracer, a_path_that_never_worked_is_partial)
{
	struct model model = model_dozen("never", 1);

	model.dead_spines = UINT64_C(1) << model_spine(&model, 0, 1, 0);
	model_run(&model, 40);

	const struct traced_route *route = &model.status.peers[1].paths[0];

	cr_assert(!route->whole && route->hop_count == 1);
	model.dead_spines = 0;
	run_until_complete(&model, 30);
	model_free(&model);
}

Test(tracer, without_lengths_it_walks_on_unless_packets_must_not_arrive)
{
	for (int careful = 0; careful < 2; careful++) {
		struct model model = model_dozen("blind", 1);

		model.peers_mute = true;
		model.must_not_arrive = careful;
		model_run(&model, 60);
		cr_assert_eq(model.status.peers[1].paths[0].hop_count, careful ? 1 : 3);
		cr_assert_not(model.status.peers[1].paths[0].whole);
		cr_assert_eq(model.arrived == 0, careful);
		model_free(&model);
	}
}

Test(tracer, a_cable_that_moves_changes_every_route)
{
	struct model model = model_dozen("cable", 1);

	run_until_complete(&model, 35);
	model.first_leaf = 2;
	model_run(&model, 7);
	cr_assert_eq(model_score(&model).wrong, 0);
	cr_assert_eq(host_routes_address(&model.status, model.status.ports[0].first_hop)->bytes[15],
		     3);
	run_until_complete(&model, 35);
	model_free(&model);
}

Test(tracer, a_port_with_two_gateways_has_each_flows_first_hop_traced)
{
	for (uint64_t seed = 1; seed <= 10; seed++) {
		struct model model = model_dozen("gateways", seed);

		model.two_gateways = true;
		run_until_complete(&model, 150);
		model_free(&model);
	}
}

Test(tracer, sprayed_hops_are_gaps_and_no_events)
{
	for (uint64_t seed = 1; seed <= 10; seed++) {
		struct model model = model_dozen("spray", seed);

		model.sprays = true;
		model_run(&model, 30);

		uint64_t changes = tracer_counts(model.tracer).changes;

		for (int minute = 0; minute < 5; minute++) {
			cr_assert_eq(model_score(&model).placed, 24); /* the leaf's own peers */
			cr_assert_eq(model_score(&model).wrong, 0);
			model_run(&model, 60);
		}
		cr_assert_eq(tracer_counts(model.tracer).changes, changes);
		model.sprays = false;
		run_until_complete(&model, 600);
		model_free(&model);
	}
}

Test(tracer, stray_late_and_single_false_answers_change_nothing)
{
	struct model model = model_dozen("false", 1);
	const struct ip_address stranger = ip_from_v4((uint8_t[]){192, 0, 2, 1});

	run_until_complete(&model, 35);
	model_run(&model, 10);
	do
		model_run(&model, 0.25);
	while (model.replies->len != 1 || model.last_question.hop_limit == 1);

	const struct trace_reply fitting = model_reply(&model.last_question, stranger);
	struct trace_reply unfit[] = {fitting, fitting, fitting, fitting, fitting, fitting};

	unfit[0].token += 2;
	unfit[1].path = 200;
	unfit[2].port = 9;
	unfit[3].to_udp_port++;
	unfit[4].router = (struct ip_address){0};
	unfit[5].router = fitting.to;
	for (size_t i = 0; i < ARRAY_SIZE(unfit); i++)
		tracer_take_reply(model.tracer, &unfit[i], model.now_ns);
	cr_assert_eq(tracer_counts(model.tracer).ignored, ARRAY_SIZE(unfit));
	/* The first is taken, and its copy comes too late. */
	tracer_take_reply(model.tracer, &fitting, model.now_ns);
	tracer_take_reply(model.tracer, &fitting, model.now_ns);
	cr_assert_eq(tracer_counts(model.tracer).ignored, ARRAY_SIZE(unfit) + 1);
	model_run(&model, 20);
	cr_assert_eq(model_score(&model).complete, 88);
	cr_assert_eq(count_changed_paths(&model), 0);
	model_free(&model);
}

Test(arrivals, news_is_told_soon_and_the_rest_now_and_then)
{
	struct arrivals_teller teller = {0};
	struct arrivals seen = {0};
	struct arrivals_message read;

	cr_assert_not(arrivals_are_due(&teller, &seen, 100 * NS_PER_S));
	seen.hop_limits[2] = 61;
	cr_assert(arrivals_are_due(&teller, &seen, 100 * NS_PER_S));
	arrivals_note_told(&teller, 100 * NS_PER_S);
	seen.lossy_paths = 4;
	cr_assert_not(arrivals_are_due(&teller, &seen, 100 * NS_PER_S + 1));
	seen.lossy_paths = 0;
	cr_assert(arrivals_are_due(&teller, &seen, 101 * NS_PER_S));

	json_auto_t *message = arrivals_message(&teller, "udp:a", "udp:b");

	cr_assert(arrivals_message_read(message, &read));
	cr_assert(read.arrivals.hop_limits[2] == 61 && read.arrivals.lossy_paths == 4);
	cr_assert_str_eq(read.sender_port, "udp:b");
	arrivals_note_told(&teller, 101 * NS_PER_S);
	cr_assert_not(arrivals_are_due(&teller, &seen, 130 * NS_PER_S));
	cr_assert(arrivals_are_due(&teller, &seen, 131 * NS_PER_S));
	for (int i = 0; i < PATHS_MAX; i++)
		json_array_append_new(json_object_get(message, "hop_limits"), json_integer(1));
	cr_assert_not(arrivals_message_read(message, &read));
}
