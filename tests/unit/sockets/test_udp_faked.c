/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "fake_kernel.h"

#define CHRONY_SLEW (1.0 / 12)

static struct port_pair pair;
static struct port_settings settings;

static void
set_up(void)
{
	fake_kernel = (struct fake_kernel){
		.wall = {.ns = 1798000000 * NS_PER_S, .rate_error = -17e-6},
		.phc = {.ns = 1798000037 * NS_PER_S, .rate_error = 29e-6},
		.driver = "ice",
		.best_ioctl = PHC_EXTENDED,
	};
	settings = pair_settings(TRANSPORT_UDP, "lo");
}

static void
tear_down(void)
{
	pair_close(&pair);
}

TestSuite(udp_faked, .init = set_up, .fini = tear_down);

static struct port_status
start(enum stamp_source tx, enum stamp_source rx)
{
	pair_open(&pair, &settings);

	struct port_status status = pair_settle(&pair, tx, rx);

	cr_assert_gt(true_trips(&pair, 200), 190);
	return status;
}

static void
await_stamps(void)
{
	int64_t deadline_ns = fake_spend(0) + 30 * NS_PER_S;

	while (true_trips(&pair, 20) < 20)
		cr_assert_lt(fake_spend(0), deadline_ns, "stamps never came back");
}

/* Each change falls between a packet's stamps and their conversion. */
static void
survive_steering(struct fake_clock *clock)
{
	const struct {
		int64_t step_ns;
		double rate_error;
	} changes[] = {
		{0, CHRONY_SLEW},
		{0, -CHRONY_SLEW},
		{0, 0},
		{0, 200e-6},
		{300, 0},
		{-300, 0},
		{25000, 0},
		{-25000, 0},
		{NS_PER_S, 10e-6},
		{-3600 * NS_PER_S, 10e-6},
	};

	for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
		struct trip trip;

		cr_assert(pair_send(&pair, 0, 0, &trip));
		fake_clock_steer(clock, changes[i].step_ns, changes[i].rate_error);
		pair_finish(&pair, 0, &trip);
		expect_truth(&pair, &trip);
		await_stamps();
	}
}

Test(udp_faked, kernel_stamps_stay_true_while_the_wall_clock_is_steered)
{
	fake_kernel.driver = NULL;
	start(STAMP_KERNEL, STAMP_KERNEL);
	survive_steering(&fake_kernel.wall);
	cr_expect_gt(port_count(pair.ports[0], PORT_STAMP_ACROSS_STEP), 0);
}

Test(udp_faked, nic_stamps_stay_true_while_either_clock_is_steered)
{
	start(STAMP_NIC, STAMP_NIC);
	survive_steering(&fake_kernel.wall);

	uint8_t epoch = stamped_trip(&pair).rx.nic_epoch;

	fake_clock_steer(&fake_kernel.phc, 37 * NS_PER_S, 29e-6);
	await_stamps();
	cr_expect_neq(stamped_trip(&pair).rx.nic_epoch, epoch);
	survive_steering(&fake_kernel.phc);
}

/* The ioctl that most of the next reads of the PHC use. */
static enum phc_ioctl
usual_ioctl(void)
{
	enum phc_ioctl usual = PHC_BASIC;

	memset(fake_kernel.phc_reads, 0, sizeof(fake_kernel.phc_reads));
	true_trips(&pair, 20);
	for (enum phc_ioctl kind = PHC_BASIC; kind <= PHC_PRECISE; kind++)
		if (fake_kernel.phc_reads[kind] > fake_kernel.phc_reads[usual])
			usual = kind;
	return usual;
}

Test(udp_faked, the_best_ioctl_reads_the_phc)
{
	for (enum phc_ioctl best = PHC_BASIC; best <= PHC_PRECISE; best++) {
		fake_kernel.best_ioctl = best;
		cr_expect_gt(start(STAMP_NIC, STAMP_NIC).nic_clock_uncertainty_ns, 0);
		cr_expect_eq(usual_ioctl(), best);
		pair_close(&pair);
	}
}

Test(udp_faked, a_precise_read_that_costs_firmware_commands_is_passed_over)
{
	fake_kernel.best_ioctl = PHC_PRECISE;
	fake_kernel.precise_cost_ns = 200 * NS_PER_US;
	start(STAMP_NIC, STAMP_NIC);
	cr_expect_eq(usual_ioctl(), PHC_EXTENDED);
	cr_expect_eq(fake_kernel.phc_reads[PHC_PRECISE], 0);
}

Test(udp_faked, a_precise_read_outside_the_bracket_is_not_believed)
{
	fake_kernel.best_ioctl = PHC_PRECISE;
	for (int sign = -1; sign <= 1; sign += 2) {
		fake_kernel.precise_error_ns = sign * NS_PER_MS;
		start(STAMP_NIC, STAMP_NIC);
		cr_expect_eq(usual_ioctl(), PHC_EXTENDED);
		pair_close(&pair);
	}
}

Test(udp_faked, ptp4l_keeps_half_of_the_slots_for_transmit_stamps)
{
	struct packet_sent sent[PACKET_BURST];
	struct packet_in packets[PACKET_BURST];
	struct route *routes[16];
	struct error err;

	start(STAMP_NIC, STAMP_NIC);

	struct port_status peer = pair_settle(&pair, STAMP_NIC, STAMP_NIC);

	fake_kernel.hardware_stamps = 0;
	for (size_t i = 0; i < ARRAY_SIZE(routes); i++) {
		uint64_t payload = ++pair.serial;

		cr_assert_eq(port_route_open(pair.ports[1], &peer.address, &routes[i], &err), 0);
		cr_assert_eq(port_send(pair.ports[1],
				       &(struct packet_out){routes[i], &payload, payload,
							    sizeof(payload)},
				       1),
			     0);
	}
	cr_expect_eq(fake_kernel.hardware_stamps, 8);
	for (int64_t until_ns = fake_spend(0) + 30 * NS_PER_S;
	     port_count(pair.ports[1], PORT_TX_STAMP_MISSING) < 8;) {
		cr_assert_lt(fake_spend(0), until_ns);
		port_collect_stamps(pair.ports[1], sent);
		port_receive(pair.ports[0], packets);
	}
	await_stamps();
}

Test(udp_faked, a_single_latch_is_left_to_ptp4l)
{
	const struct hwtstamp_config ptp4l = {0, HWTSTAMP_TX_ON, HWTSTAMP_FILTER_PTP_V2_EVENT};
	struct error err;

	fake_kernel.driver = "i40e";
	start(STAMP_NIC, STAMP_NIC);
	fake_kernel.config = ptp4l;
	cr_expect_eq(pair_await_failure(&pair, &err), -EBUSY);
	pair_close(&pair);
	fake_kernel.hardware_stamps = 0;

	struct port_status status = start(STAMP_KERNEL, STAMP_KERNEL);

	expect_text(status.note, "left to ptp4l");
	cr_expect_eq(fake_kernel.hardware_stamps, 0);
	pair_close(&pair);
	settings.spec.stamps = STAMP_NIC;
	start(STAMP_NIC, STAMP_NIC);
}

Test(udp_faked, an_idle_port_leaves_the_kernel_alone)
{
	struct packet_sent sent[PACKET_BURST];
	struct packet_in packets[PACKET_BURST];
	struct port_status status = start(STAMP_NIC, STAMP_NIC);
	struct error err;
	int costly_turns = 0;

	/* A few are costly by right: those that read the clock, inspect, or were preempted. */
	for (int turn = 0; turn < 200; turn++) {
		unsigned int calls = fake_kernel.calls;

		cr_assert_eq(port_check(pair.ports[0], &status, &err), 0);
		port_prepare_wait(pair.ports[0]);
		port_finish_wait(pair.ports[0], false);
		port_receive(pair.ports[0], packets);
		port_collect_stamps(pair.ports[0], sent);
		costly_turns += fake_kernel.calls > calls;
	}
	cr_expect_lt(costly_turns, 50);
}

Test(udp_faked, a_late_completion_stamp_reaches_back_to_before_the_send)
{
	fake_kernel.driver = "mlx5_core";
	fake_kernel.no_software_tx = true;
	fake_kernel.tx_late_ns = 30 * NS_PER_US;
	start(STAMP_NIC, STAMP_NIC);
}

Test(udp_faked, a_vlan_may_hide_a_nic_that_stamps_late)
{
	fake_kernel.driver = "802.1Q VLAN Support";
	fake_kernel.tx_late_ns = 30 * NS_PER_US;
	start(STAMP_NIC, STAMP_NIC);
}

Test(udp_faked, what_ptp4l_has_set_is_only_widened)
{
	const struct hwtstamp_config ptp4l = {HWTSTAMP_FLAG_BONDED_PHC_INDEX,
					      HWTSTAMP_TX_ONESTEP_SYNC,
					      HWTSTAMP_FILTER_PTP_V2_EVENT};

	fake_kernel.config = ptp4l;
	start(STAMP_NIC, STAMP_NIC);
	fake_kernel.config = ptp4l; /* it restarts */
	true_trips(&pair, 2);
	pair_settle(&pair, STAMP_NIC, STAMP_NIC);
	await_stamps();
	pair_close(&pair);
	cr_expect_eq(fake_kernel.config.flags, ptp4l.flags);
	cr_expect_eq(fake_kernel.config.tx_type, ptp4l.tx_type);
	cr_expect_eq(fake_kernel.config.rx_filter, HWTSTAMP_FILTER_ALL);
}

Test(udp_faked, without_privilege_it_takes_what_is_switched_on)
{
	fake_kernel.unprivileged = true;
	fake_kernel.config.tx_type = HWTSTAMP_TX_ON;

	struct port_status status = start(STAMP_NIC, STAMP_KERNEL);

	expect_text(status.note, "hwstamp_ctl -i lo");
}

Test(udp_faked, with_no_transmit_stamps_at_all_it_takes_its_own)
{
	fake_kernel.phc_forbidden = fake_kernel.no_software_tx = true;

	struct port_status status = start(STAMP_USER, STAMP_KERNEL);

	expect_text(status.note, "chmod o+r /dev/ptp4000");
	cr_expect_eq(fake_kernel.config.tx_type, HWTSTAMP_TX_OFF);
}

Test(udp_faked, its_own_stamp_leaves_out_the_sending_of_the_packet_before)
{
	struct packet_sent sent[PACKET_BURST];

	fake_kernel.phc_forbidden = fake_kernel.no_software_tx = true;
	start(STAMP_USER, STAMP_KERNEL);

	const uint64_t plain = ++pair.serial, stamped = ++pair.serial;
	const struct packet_out packets[] = {{pair.routes[0], &plain, COOKIE_NONE, sizeof(plain)},
					     {pair.routes[0], &stamped, stamped, sizeof(stamped)}};

	cr_assert_eq(port_send(pair.ports[0], packets, 2), 0);
	cr_assert_eq(port_collect_stamps(pair.ports[0], sent), 1);
	cr_assert_gt(sent->stamp.ns,
		     local_clock_from_raw(&settings.clock, fake_truth(plain)->left_ns));
}

Test(udp_faked, stamps_that_stop_are_replaced_openly_and_taken_up_again)
{
	start(STAMP_NIC, STAMP_NIC);
	fake_kernel.no_hardware_rx = true;
	cr_expect_eq(true_trips(&pair, 4), 0);
	cr_expect_eq(port_count(pair.ports[0], PORT_RX_STAMP_MISSING), 2);

	struct port_status status = pair_settle(&pair, STAMP_NIC, STAMP_KERNEL);

	expect_text(status.note, "gave none");
	fake_kernel.no_hardware_rx = false;
	pair_settle(&pair, STAMP_NIC, STAMP_NIC);
}

Test(udp_faked, a_demand_for_nic_stamps_is_judged_on_real_packets)
{
	struct error err;

	fake_kernel.no_hardware_rx = true;
	settings.spec.stamps = STAMP_NIC;
	pair_open(&pair, &settings);
	cr_expect_eq(pair_await_failure(&pair, &err), -ENOTSUP);
	expect_text(err.text, "only kernel stamps on receive");
}

Test(udp_faked, a_failed_send_does_not_shift_later_stamps)
{
	struct trip trip;

	start(STAMP_NIC, STAMP_NIC);
	fake_kernel.sends_to_fail = 4;
	for (int path = 0; path < 4; path++)
		cr_expect_not(pair_send(&pair, 0, path, &trip));
	cr_expect_eq(port_count(pair.ports[0], PORT_TX_REFUSED), 4);
	cr_expect_gt(true_trips(&pair, 100), 95);
}

Test(udp_faked, a_reused_number_may_bring_the_late_stamp_of_a_held_packet)
{
	struct trip trip;
	int tight = 0;

	start(STAMP_NIC, STAMP_NIC);
	fake_kernel.held_bytes = 768;
	fake_kernel.sends_to_fail = 1;
	cr_assert_not(pair_send(&pair, 0, 0, &trip));
	fake_kernel.tx_late_ns = NS_PER_MS;
	for (int i = 0; i < 10; i++) {
		fake_kernel.held_bytes = i < 3 ? 768 : 0;
		cr_assert(pair_send(&pair, 0, 0, &trip));
		pair_finish(&pair, 0, &trip);
		if (i <= 3)
			expect_truth(&pair, &trip);
		tight += stamp_taken(&trip.tx) && trip.tx.slack_ns < NS_PER_MS;
	}
	cr_expect_gt(tight, 0, "the wide slack must end once those packets have left");
}

Test(udp_faked, a_single_latch_slows_the_port_down)
{
	struct port_status status = start(STAMP_NIC, STAMP_NIC);
	struct packet_sent sent[PACKET_BURST];
	struct packet_in packets[PACKET_BURST];
	int64_t deadline_ns = fake_spend(0) + 30 * NS_PER_S;
	struct error err;
	struct trip trip;

	cr_expect_eq(status.stamp_interval_ns, 0);
	fake_kernel.latch_ns = 300 * NS_PER_US;
	while (status.stamp_interval_ns < fake_kernel.latch_ns) {
		cr_assert_lt(fake_spend(status.stamp_interval_ns), deadline_ns);
		pair_send(&pair, 0, 0, &trip);
		port_receive(pair.ports[1], packets);
		for (unsigned int i = port_collect_stamps(pair.ports[0], sent); i-- > 0;)
			cr_assert_eq(sent[i].stamp.source, STAMP_NIC);
		cr_assert_eq(port_check(pair.ports[0], &status, &err), 0);
	}
}
