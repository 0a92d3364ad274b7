/* SPDX-License-Identifier: BSD-3-Clause */
/* The sampler and the throttle on fake NICs, in simulated time. */
#include <criterion/criterion.h>
#include <math.h>

#include "fake_nics.h"
#include "scratch.h"

TestSuite(load_sampler, .init = scratch_create, .fini = scratch_remove, .timeout = 120);

static struct fake_host host;

static void
start(enum fake_model model, size_t nic_count, int64_t command_us, const char *sampling)
{
	static struct path root;

	root = scratch_path(".");
	host = fake_host_start(&(struct fake_host_settings){
		root.text, model, nic_count, command_us * NS_PER_US, true, sampling});
}

static void
assert_shares(double reading_most, double rtnl_most)
{
	struct fake_costs costs = fake_host_run(60 * NS_PER_S);
	double reading = (double)costs.reading_ns / (double)costs.elapsed_ns;
	double rtnl = (double)costs.rtnl_ns / (double)costs.elapsed_ns;

	cr_assert(costs.commands > 0 && reading <= reading_most && rtnl <= rtnl_most,
		  "reads take %.4f of the time, and %.4f under the lock", reading, rtnl);
}

static void
assert_reads(struct fake_load load, int64_t within_ns, double expected)
{
	fake_host_set_load(load);
	fake_host_run(within_ns);

	double utilization = throttle_advice(host.throttle, WORST_RESOURCE).utilization;

	cr_assert(fabs(utilization - expected) < 0.02, "%.3f, not %.3f", utilization, expected);
}

Test(load_sampler, eight_connectx_hold_the_rtnl_lock_for_under_half_a_percent)
{
	start(FAKE_CONNECTX, 8, 100, NULL);
	fake_host_set_load((struct fake_load){.rdma = 0.9});
	assert_shares(0.025, 0.005);

	struct fake_costs calm = fake_host_run(10 * NS_PER_S);

	cr_assert(calm.wakeups <= 101 && calm.commands < 2100);
	load_sampler_set_prompt(host.sampler, true);
	assert_shares(0.17, 0.005);
}

Test(load_sampler, slow_firmware_is_read_less_often)
{
	start(FAKE_CONNECTX, 8, 500, NULL);
	fake_host_run(NS_PER_S);
	assert_shares(0.03, 0.005);
	assert_reads((struct fake_load){.rdma = 0.7}, 5 * NS_PER_S, 0.7);
	load_sampler_set_prompt(host.sampler, true);
	assert_shares(0.26, 0.005);
}

Test(load_sampler, switched_off_it_reads_nothing_and_says_so)
{
	start(FAKE_CONNECTX, 8, 100, "off");
	cr_assert_eq(fake_host_run(10 * NS_PER_S).reading_ns, 0);

	json_t *reply = throttle_answer(host.throttle, NULL);

	cr_assert_str_eq(json_string_value(json_object_get(reply, "reason")),
			 "the load of fake0 is unknown: --load-sampling is off");
	json_decref(reply);
}

Test(load_sampler, advice_is_prompt_from_the_moment_that_it_is_wanted)
{
	start(FAKE_CONNECTX, 8, 100, NULL);
	assert_reads((struct fake_load){0}, 2033 * NS_PER_MS, 0);
	assert_reads((struct fake_load){.rdma = 0.3}, 3 * NS_PER_S, 0.3);
	assert_reads((struct fake_load){.rdma = 0.6}, 600 * NS_PER_MS, 0.6);
	for (int i = 0; i < 40; i++) {
		double load = i % 2 == 1 ? 0.92 : i % 4 == 0 ? 0.1 : 0;

		load_sampler_set_prompt(host.sampler, false);
		fake_host_run((500 + 7 * i) * NS_PER_MS);
		load_sampler_set_prompt(host.sampler, true);
		assert_reads((struct fake_load){.rdma = load}, 90 * NS_PER_MS, load);
	}
	assert_reads((struct fake_load){0}, 100 * NS_PER_MS, 0);
	assert_reads((struct fake_load){.kernel = 0.88}, 100 * NS_PER_MS, 0.88);
}

static void
assert_counts_each_byte_once(void)
{
	assert_reads((struct fake_load){.rdma = 0.6}, 30 * NS_PER_S, 0.6);
	assert_reads((struct fake_load){.rdma = 0.5, .kernel = 0.3}, NS_PER_S, 0.8);
	assert_reads((struct fake_load){.kernel = 0.4}, NS_PER_S, 0.4);
}

static void
assert_counts_other_functions(void)
{
	assert_reads((struct fake_load){.rdma = 0.2, .other_functions = 0.7}, 30 * NS_PER_S, 0.9);
	assert_reads((struct fake_load){.rdma = 0.2}, 20 * NS_PER_S, 0.2);
}

Test(load_sampler, a_physical_function_counts_its_virtual_functions_too)
{
	start(FAKE_CONNECTX, 8, 100, NULL);
	assert_counts_each_byte_once();
	assert_counts_other_functions();
}

Test(load_sampler, a_switchdev_uplink_counts_rdma_once)
{
	start(FAKE_CONNECTX_SWITCHDEV, 1, 100, NULL);
	assert_counts_each_byte_once();
	assert_counts_other_functions();
}

Test(load_sampler, a_virtual_function_is_not_idle_for_its_port_counts_being_zero)
{
	start(FAKE_CONNECTX_VF, 1, 100, NULL);
	assert_counts_each_byte_once();

	struct nic nic = {
		.pci = "0000:00:00.0", .netdev = "fake0", .rdma = "fake0", .rdma_port = 1};
	struct nic_counters *counters =
		nic_counters_open(scratch_path(".").text, &nic, NIC_LOAD_COUNTERS);
	struct nic_sample whole;

	nic_counters_read(counters, &whole);
	cr_assert_gt(whole.values[NIC_TX_BYTES], 0);
	nic_counters_close(counters);
}

Test(load_sampler, the_e810_is_counted_and_its_registers_are_read_once_a_second)
{
	start(FAKE_E810, 2, 100, NULL);
	assert_counts_each_byte_once();
	assert_counts_other_functions();
	load_sampler_set_prompt(host.sampler, true);
	cr_assert_leq(fake_host_run(10 * NS_PER_S).register_reads, 2 * 11 * 120);
}

Test(load_sampler, thirty_two_efa_are_counted_within_the_budget)
{
	start(FAKE_EFA, 32, 100, NULL);
	assert_reads((struct fake_load){.rdma = 0.9}, 10 * NS_PER_S, 0.9);
	assert_shares(0.03, 0);
	load_sampler_set_prompt(host.sampler, true);
	assert_reads((struct fake_load){.rdma = 0.4}, NS_PER_S, 0.4);
	assert_shares(0.26, 0);
}
