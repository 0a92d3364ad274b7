/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <poll.h>

#include "sched/lease/tokens.h"
#include "sched/throttle/load_sampler.h"
#include "sched/throttle/throttle.h"
#include "scratch.h"

enum {
	DISK,
	NIC
};

static struct throttle_settings settings;
static struct resource_list resources;
static struct throttle *throttle;
static struct load_sample samples[2];
static struct edge_record edges[3];
static struct path root;
static json_t *given;
static int64_t now_ns;
static enum nic_counter congestion_counter = NIC_CNP_HANDLED;

static void
set_up(void)
{
	struct nic nic = {.name = "mlx5_0", .rdma = "mlx5_0", .rdma_port = 1, .netdev = "ib0"};
	struct error err;

	scratch_create();
	root = scratch_path(".");
	given = json_pack("{so}", "resource",
			  json_sprintf("disk=%s,8", scratch_write("count", "5\n").text));
	cr_assert_eq(options_apply(throttle_options, given, NULL, &settings, &err), 0);
	cr_assert_eq(resource_list_init(&resources, root.text, &settings, &err), 0);
	cr_assert_eq(resource_list_add_port(&resources, "verbs:mlx5_0:1", &nic, &err), 0);
	throttle = throttle_create(&settings, &resources);
	for (size_t i = 0; i < ARRAY_SIZE(samples); i++)
		samples[i] = (struct load_sample){.resource = i, .gbps = 8};
}

static void
tear_down(void)
{
	throttle_destroy(throttle);
	resource_list_free(&resources);
	json_decref(given);
	scratch_remove();
}

TestSuite(throttle, .init = set_up, .fini = tear_down);

static void
count_up(size_t resource, enum nic_counter counter, double per_s)
{
	samples[resource].counts.known |= NIC_COUNTER_BIT(counter);
	samples[resource].counts.values[counter] += (uint64_t)(per_s / 100);
}

/* 300 ms of load on one resource, with the probes' `edges` on the NIC. */
static enum throttle_action
action_under(size_t resource, double utilization, double congestion_per_s)
{
	for (size_t i = 0; i < ARRAY_SIZE(edges); i++)
		throttle_add_edge(throttle, NIC, &edges[i], now_ns);
	throttle_weigh_edges(throttle);
	for (int i = 0; i < 30; i++) {
		samples[resource].t_ns = now_ns += LOAD_PROMPT_INTERVAL_NS;
		count_up(resource, resource == NIC ? NIC_RX_RDMA_BYTES : SINGLE_COUNT,
			 utilization * 1e9);
		count_up(resource, congestion_counter, congestion_per_s);
		throttle_add_sample(throttle, &samples[resource]);
		samples[resource].is_full = true;
		if (i % 10 == 0)
			throttle_add_sample(throttle, &samples[resource]);
		samples[resource].is_full = false;
		throttle_judge(throttle, now_ns);
	}
	return throttle_advice(throttle, WORST_RESOURCE).action;
}

static void
probe(size_t count, int64_t queue_ns, uint64_t lost)
{
	for (size_t i = 0; i < ARRAY_SIZE(edges); i++)
		edges[i] = (struct edge_record){
			.end_ns = now_ns + (int64_t)i,
			.sent = 1000,
			.completed = 900,
			.lost = {i < count ? lost : 0},
			.rtt = {true, .min_ns = 5000, .p50_ns = 5000 + (i < count ? queue_ns : 0)},
			.rx_source = {STAMP_NIC, STAMP_NIC},
		};
}

/* Takes over both values. The fields are those that the reply must have. */
static void
assert_reply(json_t *reply, const char *within, json_t *fields)
{
	const json_t *holder = within != NULL ? json_object_get(reply, within) : reply, *value;
	const char *key;

	json_object_foreach(fields, key, value)
		cr_assert(json_equal(json_object_get(holder, key), value), "%s in %s", key,
			  json_dumps(reply, 0));
	json_decref(reply);
	json_decref(fields);
}

Test(throttle, climbs_and_falls_with_hysteresis)
{
	static const struct {
		double utilization;
		enum throttle_action action;
	} steps[] = {
		{0.845, ACTION_NONE},         {0.855, ACTION_REDUCE_BATCH},
		{0.905, ACTION_DELAY_LAUNCH}, {0.955, ACTION_FALLBACK_CPU},
		{0.935, ACTION_FALLBACK_CPU}, {0.925, ACTION_DELAY_LAUNCH},
		{0.945, ACTION_DELAY_LAUNCH}, {0.835, ACTION_REDUCE_BATCH},
		{0.825, ACTION_NONE},
	};

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		cr_assert_eq(action_under(DISK, steps[i].utilization, 0), steps[i].action,
			     "step %zu", i);
}

Test(throttle, a_full_nic_falls_back_only_with_evidence_of_congestion)
{
	cr_assert_eq(action_under(NIC, 0.99, 100), ACTION_DELAY_LAUNCH);
	assert_reply(throttle_answer(throttle, NULL), NULL,
		     json_pack("{ss sf ss}", "resource", "mlx5_0", "utilization", 0.99, "reason",
			       "mlx5_0 is 99% busy receiving, with no sign of congestion"));
	settings.congestion_limit_per_s = 1000;
	cr_assert_eq(action_under(NIC, 0.99, 5000), ACTION_FALLBACK_CPU);
	cr_assert_eq(action_under(NIC, 0.99, 0), ACTION_DELAY_LAUNCH);
	probe(3, 300 * NS_PER_US, 0);
	cr_assert_eq(action_under(NIC, 0.99, 0), ACTION_FALLBACK_CPU);
}

Test(throttle, a_healthy_all_reduce_does_not_fall_back_for_notices_or_short_waits)
{
	static const struct {
		enum nic_counter counter;
		double per_s;
		enum throttle_action action;
	} cases[] = {
		{NIC_CNP_HANDLED, 1e5, ACTION_DELAY_LAUNCH},
		{NIC_ECN_MARKED, 1e6, ACTION_DELAY_LAUNCH},
		{NIC_RX_PAUSE_FRAMES, 1e4, ACTION_DELAY_LAUNCH},
		{NIC_TX_WAIT_TICKS, 3e7, ACTION_DELAY_LAUNCH},
		{NIC_RX_PAUSE_US, 3e4, ACTION_DELAY_LAUNCH},
		{NIC_TX_WAIT_TICKS, 3e8, ACTION_FALLBACK_CPU},
		{NIC_RX_PAUSE_US, 3e5, ACTION_FALLBACK_CPU},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		congestion_counter = cases[i].counter;
		cr_assert_eq(action_under(NIC, 0.99, cases[i].per_s), cases[i].action, "case %zu",
			     i);
	}
	assert_reply(throttle_answer(throttle, NULL), NULL,
		     json_pack("{ss}", "reason",
			       "mlx5_0 is 99% busy receiving; by rx_pause_us it cannot send for "
			       "30% of the time"));
}

Test(throttle, the_probes_raise_the_level_of_an_idle_nic_unless_one_peer_is_to_blame)
{
	probe(1, 9 * NS_PER_MS, 900);
	cr_assert_eq(action_under(NIC, 0.1, 0), ACTION_NONE);
	probe(2, 0, 120);
	cr_assert_eq(action_under(NIC, 0.1, 0), ACTION_REDUCE_BATCH);
	assert_reply(throttle_answer(throttle, NULL), NULL,
		     json_pack("{ss}", "reason", "mlx5_0 is 10% busy; 2.0% of probes are lost"));
	probe(3, 9 * NS_PER_MS, 0);
	cr_assert_eq(action_under(NIC, 0.1, 0), ACTION_DELAY_LAUNCH);
	probe(0, 0, 0);
	cr_assert_eq(action_under(NIC, 0.1, 0), ACTION_NONE);
}

Test(throttle, round_trips_that_include_the_hosts_stalls_are_no_queue)
{
	probe(3, 900 * NS_PER_MS, 0);
	edges[0].rx_source[BACKWARD] = edges[1].tx_source[FORWARD] = STAMP_USER;
	cr_assert_eq(action_under(NIC, 0.01, 0), ACTION_NONE);
	cr_assert_eq(action_under(NIC, 0.99, 0), ACTION_DELAY_LAUNCH);

	/* Clocks 100 ppm apart, and a reflector that held a probe for 5 s. */
	probe(0, 0, 0);
	for (size_t i = 0; i < ARRAY_SIZE(edges); i++)
		edges[i].rtt.min_ns = -500 * NS_PER_US;
	cr_assert_eq(action_under(NIC, 0.01, 0), ACTION_NONE);
}

Test(throttle, one_bad_peer_is_no_majority_while_the_others_are_stalled)
{
	probe(1, 9 * NS_PER_MS, 900);
	edges[1].completed = edges[2].completed = 2;
	cr_assert_eq(action_under(NIC, 0.01, 0), ACTION_NONE);
}

Test(throttle, the_last_records_of_a_stalled_poll_core_stop_counting)
{
	probe(3, 9 * NS_PER_MS, 0);
	cr_assert_eq(action_under(NIC, 0.01, 0), ACTION_DELAY_LAUNCH);
	now_ns += 3 * NS_PER_S;
	cr_assert_eq(action_under(NIC, 0.01, 0), ACTION_NONE);
}

Test(throttle, a_slow_cadence_shows_loss_but_not_by_chance)
{
	probe(3, 0, 1);
	for (size_t i = 0; i < ARRAY_SIZE(edges); i++)
		edges[i].sent = edges[i].completed = 12;
	cr_assert_eq(action_under(NIC, 0.01, 0), ACTION_NONE);
	edges[0].lost[FORWARD] = edges[1].lost[FORWARD] = 2;
	cr_assert_eq(action_under(NIC, 0.01, 0), ACTION_REDUCE_BATCH);
}

Test(throttle, a_sampler_that_stalls_in_mid_read_makes_no_load)
{
	struct load_sample *sample = &samples[DISK];

	for (int round = 0; round < 5; round++) {
		cr_assert_eq(action_under(DISK, 0.6, 0), ACTION_NONE);
		/* Each count is from the end of its read, and so of a later time than it states. */
		sample->took_ns = 900 * NS_PER_MS;
		now_ns += sample->took_ns;
		sample->t_ns = now_ns - sample->took_ns / 2;
		sample->counts.values[SINGLE_COUNT] += 540000000;
		throttle_add_sample(throttle, sample);
		throttle_judge(throttle, now_ns);
		cr_assert_eq(throttle_advice(throttle, DISK).action, ACTION_NONE);
		sample->took_ns = 0;
	}
}

static const struct tokens *
idle_tokens(void)
{
	static const struct throttle_settings one = {.tokens = 1};
	static const struct tokens *tokens;

	return tokens = tokens ?: tokens_create(&one, leases_create(1, NULL, NULL), NULL, NULL);
}

Test(throttle, unknown_load_is_not_zero_and_advises_nothing)
{
	json_t *request = json_pack("{ss}", "resource", "ib0");

	cr_assert_eq(action_under(DISK, 0.99, 0), ACTION_FALLBACK_CPU);
	assert_reply(
		throttle_answer(throttle, request), NULL,
		json_pack("{ss sn ss}", "action", "NONE", "utilization", "resource", "mlx5_0"));
	throttle_judge(throttle, now_ns + 3 * NS_PER_S);
	assert_reply(throttle_answer_stats(throttle, idle_tokens()), "bandwidth_stats",
		     json_pack("{ss sn}", "action", "NONE", "utilization"));
	json_decref(request);
}

static void
assert_work(const char *operation, const char *target, const char *device, int delay_ms)
{
	json_t *request = json_pack("{s{si ss ss}}", "data", "packet_id", 7, "operation", operation,
				    "device_target", target);

	assert_reply(throttle_answer_work(throttle, idle_tokens(), request, 0), "result",
		     json_pack("{si ss si}", "packet_id", 7, "device_used", device, "delay_ms",
			       delay_ms));
	json_decref(request);
}

Test(throttle, work_goes_to_the_accelerator_until_the_advice_is_to_fall_back)
{
	assert_work("expert_ffn", "auto", "accelerator", 0);
	action_under(DISK, 0.92, 0);
	assert_work("expert_ffn", "auto", "accelerator", 10);
	assert_work("layer_norm", "auto", "accelerator", 0);
	action_under(DISK, 0.99, 0);
	assert_work("expert_ffn", "auto", "cpu", 0);
	assert_work("expert_ffn", "gpu", "gpu", 10);
}

static struct load_sample
read_once(const struct resource_list *list, const char *name)
{
	struct resource_reader *reader = resource_reader_open(list, resource_list_find(list, name));
	struct load_sample sample;

	resource_reader_discover(reader);
	resource_reader_read(reader, &sample);
	resource_reader_close(reader);
	return sample;
}

Test(throttle, a_file_gives_a_count_only_if_it_holds_one_number)
{
	static const char *const good[] = {"1500", " 1500\r\n", "1500.0\n"};
	static const char *const bad[] = {"",      "-5",    "1,500",
					  "1.5e3", "15 00", "99999999999999999999"};

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		scratch_write("count", good[i]);
		cr_assert_eq(read_once(&resources, "disk").counts.values[SINGLE_COUNT], 1500);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		scratch_write("count", bad[i]);
		cr_assert_eq(read_once(&resources, "disk").counts.known, 0, "%s", bad[i]);
	}
}

Test(throttle, an_infiniband_port_is_read_with_its_rdma_traffic_and_its_rate)
{
	scratch_write("sys/class/infiniband/mlx5_0/ports/1/rate", "400 Gb/sec (4X NDR)\n");
	scratch_write("sys/class/infiniband/mlx5_0/ports/1/counters/port_xmit_data", "1000\n");
	scratch_write("sys/class/net/ib0/statistics/tx_bytes", "7\n");

	struct load_sample sample = read_once(&resources, "verbs:mlx5_0:1");

	cr_assert(sample.gbps == 400 && sample.counts.values[NIC_TX_RDMA_BYTES] == 4000);
}

Test(throttle, memory_traffic_is_summed_over_caches_and_control_groups)
{
	static struct resource_list list;
	struct error err;

	cr_assert_eq(resource_list_find(&resources, "memory"), -1);
	scratch_write("sys/fs/resctrl/mon_data/mon_L3_00/mbm_total_bytes", "1\n");
	scratch_write("sys/fs/resctrl/mon_data/mon_L3_01/mbm_total_bytes", "20\n");
	scratch_write("sys/fs/resctrl/jobs/mon_data/mon_L3_00/mbm_total_bytes", "300\n");
	scratch_write("sys/fs/resctrl/mon_groups/a/mon_data/mon_L3_00/mbm_total_bytes", "1\n");
	cr_assert_eq(resource_list_init(&list, root.text, &settings, &err), 0);
	cr_assert_eq(read_once(&list, "memory").counts.values[SINGLE_COUNT], 321);
	scratch_write("sys/fs/resctrl/mon_data/mon_L3_01/mbm_total_bytes", "Unavailable\n");
	cr_assert_eq(read_once(&list, "memory").counts.known, 0);
	resource_list_free(&list);
}

static bool
sampler_signals(struct load_sampler *sampler, int within_ms)
{
	struct load_sample sample;

	while (load_sampler_take(sampler, &sample))
		continue;
	return poll(&(struct pollfd){load_sampler_fd(sampler), POLLIN}, 1, within_ms) == 1;
}

Test(throttle, an_idle_hosts_samples_wake_nobody_but_load_does, .timeout = 60)
{
	struct load_sampler *sampler;
	struct load_sample sample;
	struct error err;

	cr_assert_eq(load_sampler_start(&resources, &sampler, &err), 0);
	load_sampler_set_prompt(sampler, true);
	while (sampler_signals(sampler, 300) || !load_sampler_take(sampler, &sample))
		continue;
	scratch_write("count", "900000000000\n");
	cr_assert_eq(poll(&(struct pollfd){load_sampler_fd(sampler), POLLIN}, 1, 30000), 1);
	load_sampler_stop(sampler);
}
