/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <unistd.h>

#include "base/exchange.h"
#include "fake_nic.h"
#include "port/port_driver.h"
#include "rig.h"
#include "scratch.h"

static struct port *port;
static struct route *route;
static uint64_t serial;

static void
finish(void)
{
	if (route != NULL)
		port_route_close(port, route);
	port_close(port);
	scratch_remove();
}

TestSuite(nic, .init = scratch_create, .fini = finish, .timeout = 120);

static struct port_settings
settings_with(const char *more)
{
	struct port_settings settings = rig_settings("dpdk:3b:00.0%s", more);

	settings.eal_arguments = "--no-pci"; /* whatever the fake does, the machine's are safe */
	settings.clock = (struct local_clock){.offset_ns = 5 * NS_PER_S, .rate_error = 20e-6};
	return settings;
}

static void
open_with(const char *more)
{
	port = rig_open(settings_with(more));
	route = rig_route(port, port);
}

static void
open_owned(enum fake_model model, const char *more)
{
	char all[64];

	snprintf(all, sizeof(all), ",address=10.0.0.1/24%s", more);
	fake_nic_install(model, "vfio-pci");
	open_with(all);
}

static void
install_mlx5(void)
{
	rig_enter_namespace();
	cr_assert(rig_shell("ip link add fake0 mtu 9000 type veth peer name far && "
			    "ip link set lo up && ip link set far up && "
			    "ip address add 10.0.0.1/24 dev fake0 && ip link set fake0 up"));
	fake_nic_install(FAKE_MLX5, "mlx5_core");
}

static void
expect_within_slack(const struct stamp *stamp, int64_t true_raw_ns, int side)
{
	int64_t error_ns = stamp->ns - local_clock_from_raw(&port->settings.clock, true_raw_ns);

	if (stamp->source == STAMP_NIC && llabs(error_ns) > stamp->slack_ns)
		cr_assert_fail("off by %ld ns, with a slack of %u", error_ns, stamp->slack_ns);
	if (stamp->source == STAMP_USER && side * error_ns > stamp->slack_ns)
		cr_assert_fail("a user stamp is %ld ns on the wrong side", error_ns);
}

/* Collects transmit stamps until the port has nothing pending. Returns how many came. */
static unsigned int
collect(struct stamp *last)
{
	struct packet_sent sent[PACKET_BURST];
	unsigned int total = 0;

	do {
		unsigned int count = port_collect_stamps(port, sent);

		for (unsigned int i = 0; i < count; i++) {
			expect_within_slack(&sent[i].stamp, fake_truth(sent[i].cookie)->left_ns, 1);
			*last = sent[i].stamp;
		}
		total += count;
		port_receive(port, (struct packet_in[PACKET_BURST]){0});
	} while (port_prepare_wait(port) == 0);
	return total;
}

/* One packet round the loop. Whatever stamps it gets must hold the truth. */
static struct passage
pass(void)
{
	struct passage passage = {0};

	RIG_AWAIT((rig_status(port), rig_send(port, route, ++serial)));
	passage.rx = rig_receive(port, serial);
	expect_within_slack(&passage.rx, fake_truth(serial)->arrived_ns, -1);
	collect(&passage.tx);
	return passage;
}

static bool
passes_with(enum stamp_source tx, enum stamp_source rx)
{
	struct passage passage = pass();

	return passage.tx.source == tx && passage.rx.source == rx;
}

/* A stamp may be lost to a stall, so this counts until enough have come. */
static void
expect_sources(enum stamp_source tx, enum stamp_source rx)
{
	for (int i = 0; i < 200; i++)
		RIG_AWAIT(passes_with(tx, rx));
	cr_assert_eq(rig_status(port).tx_stamps, tx);
	cr_assert_eq(rig_status(port).rx_stamps, rx);
	/* The slack includes a reading of the clock, which takes over 1 us when emulated. */
	if (rx == STAMP_NIC)
		RIG_AWAIT(pass().rx.slack_ns < 5000 &&
			  rig_status(port).nic_clock_uncertainty_ns >= 450);
}

Test(nic, ice_stamps_both_ways_and_reports_its_cadence)
{
	struct passage passage;

	open_owned(FAKE_ICE, ",stamps=nic");
	cr_assert_eq(rig_status(port).tx_stamps, STAMP_NONE, "claimed before any packet");
	cr_assert_eq(rig_status(port).rx_stamps, STAMP_NONE);
	expect_sources(STAMP_NIC, STAMP_NIC);
	RIG_AWAIT((passage = pass(), stamp_taken(&passage.tx) && stamp_taken(&passage.rx)));
	cr_assert_eq(passage.tx.nic_ns, fake_truth(serial)->nic_left_ns);
	cr_assert_eq(passage.rx.nic_ns, fake_truth(serial)->nic_arrived_ns);
	cr_assert_geq(rig_status(port).stamp_interval_ns, fake_nic.latch_ns);
}

Test(nic, ice_makes_a_burst_wait_for_its_latch)
{
	struct stamp last;

	open_owned(FAKE_ICE, "");
	expect_sources(STAMP_NIC, STAMP_NIC);
	for (int i = 0; i < 40; i++)
		cr_assert(rig_send(port, route, ++serial));
	cr_assert_eq(collect(&last), 40);
	for (uint64_t later = serial - 38; later <= serial; later++)
		cr_assert_geq(fake_truth(later)->left_ns - fake_truth(later - 1)->left_ns,
			      fake_nic.latch_ns);
}

Test(nic, ice_repeats_its_last_stamp_and_that_costs_one_sample)
{
	uint64_t before;

	open_owned(FAKE_ICE, "");
	expect_sources(STAMP_NIC, STAMP_NIC);
	before = port_count(port, PORT_TX_STAMP_STALE);
	fake_nic.tx_stamps_to_lose = 1;
	cr_assert(passes_with(STAMP_NONE, STAMP_NIC));
	cr_assert_eq(port_count(port, PORT_TX_STAMP_STALE), before + 1);
	cr_assert(passes_with(STAMP_NIC, STAMP_NIC));
}

Test(nic, a_stamp_that_came_too_late_is_not_the_next_packets)
{
	open_owned(FAKE_ICE, "");
	expect_sources(STAMP_NIC, STAMP_NIC);
	/* It appears while the next packet, whose own is lost, is waiting. */
	for (int i = 0; i < 20; i++) {
		fake_nic.latch_ns = 1500 * NS_PER_US;
		pass();
		fake_nic.tx_stamps_to_lose = 1;
		cr_assert_eq(pass().tx.source, STAMP_NONE);
	}
}

/* False if a stall left so long a gap between polls that the garbled value might be true. */
static bool
tried_garbled_stamp(void)
{
	uint64_t before = port_count(port, PORT_RX_STAMP_MISSING);
	int64_t polled_ns = fake_spend(0);
	struct stamp arrival;

	port_receive(port, (struct packet_in[PACKET_BURST]){0});
	fake_nic.rx_stamps_to_garble = 1;
	cr_assert(rig_send(port, route, ++serial));
	arrival = rig_receive(port, serial);
	if (fake_spend(0) - polled_ns > 10 * NS_PER_MS)
		return false;
	cr_assert_eq(arrival.source, STAMP_NONE);
	cr_assert_eq(port_count(port, PORT_RX_STAMP_MISSING), before + 1);
	return true;
}

Test(nic, a_garbled_receive_stamp_costs_one_sample)
{
	open_owned(FAKE_ICE, "");
	expect_sources(STAMP_NIC, STAMP_NIC);
	/* Long enough that the garbled value is one that the clock was seen to pass. */
	for (int64_t until_ns = fake_spend(0) + 40 * NS_PER_MS; fake_spend(0) < until_ns;)
		usleep((pass(), 500));
	RIG_AWAIT(tried_garbled_stamp());
}

Test(nic, ice_miscounts_wraps_after_a_stamp_out_of_order)
{
	int stamped_at_once = 0;

	open_owned(FAKE_ICE, "");
	expect_sources(STAMP_NIC, STAMP_NIC);
	for (int i = 0; i < 20; i++) {
		RIG_AWAIT(passes_with(STAMP_NIC, STAMP_NIC));
		fake_nic.next_rx_ticks = fake_truth(serial)->nic_arrived_ns - 2 * NS_PER_MS;
		cr_assert_eq(pass().rx.source, STAMP_NONE);
		stamped_at_once += pass().rx.source == STAMP_NIC;
	}
	cr_assert_geq(stamped_at_once, 15); /* a stall may cost a stamp */
}

/* The last stamp's low word and the new one's high word then make a time just after the send. */
Test(nic, ice_gives_half_of_a_stamp_that_comes_during_the_read)
{
	const int64_t low_word_ns = 1 << 24;
	struct stamp last;

	open_owned(FAKE_ICE, "");
	expect_sources(STAMP_NIC, STAMP_NIC);
	for (int64_t lead_ns = 0; lead_ns < fake_nic.latch_ns; lead_ns += NS_PER_US) {
		int64_t due_ns = fake_truth(serial)->left_ns + low_word_ns - lead_ns;

		fake_spend(due_ns - fake_spend(0));
		cr_assert(rig_send(port, route, ++serial));
		collect(&last);
	}
	expect_sources(STAMP_NIC, STAMP_NIC);
}

Test(nic, the_nic_finishes_the_checksum_of_a_probe_unless_it_is_to_stamp_it)
{
	open_owned(FAKE_ICE, ",vlan=7");
	expect_sources(STAMP_NIC, STAMP_NIC);
	for (unsigned int i = 0; i < 6; i++) {
		uint8_t *payload = port_send_buffers(port)[0];
		bool stamped = i % 2;
		struct packet_out packet = {route, payload, stamped ? serial + 1 : COOKIE_NONE,
					    RIG_PAYLOAD_BYTES};

		rig_fill(payload, ++serial);
		cr_assert_eq(port_send(port, &packet, 1), 0);
		cr_assert_eq(rig_receive(port, serial).source, STAMP_NIC);
		cr_assert_eq(collect(&(struct stamp){0}), stamped);
	}
	cr_assert_eq(fake_nic.checksums, 3);
}

Test(nic, igb_never_stamps_and_falls_back)
{
	open_owned(FAKE_IGB, "");
	expect_sources(STAMP_USER, STAMP_USER);
	cr_assert_not_null(strstr(rig_status(port).note, "transmit stamps"));
	cr_assert_eq(rig_status(port).stamp_interval_ns, 0);
	cr_assert_eq(rig_status(port).nic_clock_uncertainty_ns, -1);
}

Test(nic, bnxt_only_claims_to_stamp_so_a_demand_fails)
{
	struct port_status status;
	struct stamp none = {0};
	struct error err;

	open_owned(FAKE_BNXT, ",stamps=nic");
	RIG_AWAIT(port_check(port, &status, &err) == -ENOTSUP ||
		  (rig_send(port, route, ++serial), collect(&none) > 0));
	cr_assert_not(stamp_taken(&none));
	cr_assert_not_null(strstr(err.text, "nic stamps are demanded"), "%s", err.text);
}

Test(nic, mlx5_counts_raw_ticks_and_leaves_the_host_alone)
{
	unsigned int phc_reads;

	install_mlx5();
	open_with("");
	expect_sources(STAMP_USER, STAMP_NIC);
	phc_reads = fake_nic.phc_reads;
	expect_sources(STAMP_USER, STAMP_NIC);
	cr_assert_eq(fake_nic.phc_reads, phc_reads);
	cr_assert_not(fake_nic.took_host_traffic);
	cr_assert(rig_shell("ip link show fake0 | grep -q 'mtu 9000'"));
}

Test(nic, mlx5_in_real_time_is_read_through_its_bar)
{
	unsigned int other_reads;

	install_mlx5();
	fake_nic.real_time = fake_nic.bar_access = true;
	open_with("");
	expect_sources(STAMP_USER, STAMP_NIC);
	other_reads = fake_nic.phc_reads + fake_nic.verbs_reads;
	expect_sources(STAMP_USER, STAMP_NIC);
	cr_assert_eq(fake_nic.phc_reads + fake_nic.verbs_reads, other_reads);
}

Test(nic, mlx5_in_real_time_stays_true_while_ptp_steers_it)
{
	static const int64_t steps_ns[] = {250 * NS_PER_MS, -3 * NS_PER_US, 0, -37 * NS_PER_S};

	install_mlx5();
	fake_nic.real_time = true;
	open_with("");
	expect_sources(STAMP_USER, STAMP_NIC);
	for (size_t i = 0; i < ARRAY_SIZE(steps_ns); i++) {
		struct stamp arrival;

		cr_assert(rig_send(port, route, ++serial));
		fake_clock_steer(&fake_nic.phc, steps_ns[i], i % 2 ? 400e-6 : -400e-6);
		arrival = rig_receive(port, serial);
		expect_within_slack(&arrival, fake_truth(serial)->arrived_ns, -1);
		expect_sources(STAMP_USER, STAMP_NIC);
	}
	cr_assert_gt(port_count(port, PORT_STAMP_ACROSS_STEP), 0);
}

Test(nic, mlx5_is_not_started_where_it_would_harm_the_host)
{
	install_mlx5();
	rig_expect_refusal(settings_with(",udp_port=4791"), EINVAL, "RoCE");
	rig_expect_refusal(settings_with(",address=10.0.0.9/24"), EADDRNOTAVAIL, "ARP");
	rig_expect_refusal(settings_with(",stamps=nic"), ENOTSUP, "verbs:");
	fake_nic.refuses_isolation = true;
	rig_expect_refusal(settings_with(""), ENOTSUP, "udp:fake0");
	cr_assert_not(fake_nic.took_host_traffic || fake_nic.started || fake_nic.probed);
}

Test(nic, mlx5_is_not_probed_while_its_interface_is_down)
{
	install_mlx5();
	scratch_write("pci/" FAKE_PCI_ADDRESS "/net/" FAKE_INTERFACE, "");
	cr_assert(rig_shell("ip link set fake0 down"));
	rig_expect_refusal(settings_with(""), ENETDOWN, "ip link set fake0 up");
	cr_assert_eq(fake_nic.probes, 0);
	cr_assert(rig_shell("ip link set fake0 up"));
	open_with("");
}

Test(nic, what_is_missing_forbidden_or_busy_is_named_and_can_be_retried)
{
	struct port_status status;
	struct error err;

	fake_nic_install(FAKE_ICE, "vfio-pci");
	rig_expect_refusal(rig_settings("dpdk:0000:99:00.0"), ENODEV, "no PCI device 0000:99:00.0");
	fake_nic.forbidden = true;
	rig_expect_refusal(settings_with(""), EACCES, "chown");
	fake_nic.forbidden = false;
	rig_expect_refusal(settings_with(""), EINVAL, "address=");
	open_with(",address=10.0.0.1/24");
	rig_expect_refusal(settings_with(",address=10.0.0.2/24"), EBUSY, "another port");
	fake_nic.link_down = true;
	cr_assert_not(rig_status(port).link_up);
	cr_assert_not(rig_send(port, route, 1));
	fake_nic.link_down = false;
	RIG_AWAIT(passes_with(STAMP_NIC, STAMP_NIC));
	fake_nic.removed = true;
	cr_assert_eq(port_check(port, &status, &err), -ENODEV);
}

Test(nic, a_device_is_never_taken_from_the_kernel)
{
	fake_nic_install(FAKE_ICE, "ice");
	rig_expect_refusal(settings_with(""), ENXIO, "dpdk-devbind.py");
	scratch_write("pci/" FAKE_PCI_ADDRESS "/net/ens1", "");
	rig_expect_refusal(settings_with(""), EBUSY, "udp:ens1");
	cr_assert_eq(fake_nic.probes, 0);
}

Test(nic, a_queue_that_ran_full_is_a_backlog_until_its_drops_are_counted)
{
	struct packet_in packets[PACKET_BURST];

	open_owned(FAKE_IGB, "");
	pass();
	cr_assert_not(port_has_backlog(port));
	for (int i = 0; i < 300; i++)
		rig_send(port, route, COOKIE_NONE);
	fake_nic.missed = 7;
	while (port_receive(port, packets) > 0)
		cr_assert(port_has_backlog(port));
	cr_assert(port_has_backlog(port));
	rig_status(port);
	port_receive(port, packets);
	cr_assert_not(port_has_backlog(port));
	cr_assert_eq(port_count(port, PORT_RX_OVERFLOW), 7);
}
