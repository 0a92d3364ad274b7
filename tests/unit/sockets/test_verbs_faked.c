/* SPDX-License-Identifier: BSD-3-Clause */
#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <unistd.h>

#include "fake_kernel.h"
#include "fake_verbs.h"
#include "port/port_trace.h"
#include "port/verbs/clock.h"
#include "scratch.h"

static struct port_pair pair;
static struct port_settings settings;

static void
set_gid(int index, enum ibv_gid_type type, const char *address)
{
	fake_verbs.gids[index] = (struct ibv_gid_entry){.port_num = 1, .gid_type = type};
	inet_pton(AF_INET6, address, fake_verbs.gids[index].gid.raw);
}

/* A ConnectX-6 on RoCE, whose GID table has the gaps that removed addresses leave. */
static void
set_up(void)
{
	fake_verbs = (struct fake_verbs){
		.abilities = {.orig_attr = {.vendor_id = 0x02c9,
					    .vendor_part_id = 4123,
					    .phys_port_cnt = 1},
			      .completion_timestamp_mask = INT64_MAX,
			      .hca_core_clock = 156250},
		.link = {.state = IBV_PORT_ACTIVE,
			 .active_mtu = IBV_MTU_1024,
			 .gid_tbl_len = FAKE_GIDS,
			 .link_layer = IBV_LINK_LAYER_ETHERNET},
		.pkeys = {0xffff, 0x0012, 0x8012, 0x0034},
		/* After a year, so that ticks times a million overflow 64 bits. */
		.clock = {.ns = 365 * 86400 * NS_PER_S, .rate_error = -31e-6},
		.completion_late_ns = 400,
		.inline_bytes_max = 956,
	};
	fake_kernel = (struct fake_kernel){.wall.ns = 1798000000 * NS_PER_S};
	set_gid(0, IBV_GID_TYPE_ROCE_V1, "fe80::1");
	set_gid(1, IBV_GID_TYPE_ROCE_V2, "fe80::1");
	set_gid(3, IBV_GID_TYPE_ROCE_V2, "fd00::1");
	set_gid(5, IBV_GID_TYPE_ROCE_V1, "::ffff:192.0.2.1");
	set_gid(6, IBV_GID_TYPE_ROCE_V2, "::ffff:192.0.2.1");
	settings = pair_settings(TRANSPORT_VERBS, "fake0:1");
}

static void
stop(void)
{
	fake_verbs.peer_dead = false;
	pair_close(&pair);
	cr_assert_eq(fake_verbs.objects, 0);
}

TestSuite(verbs, .init = set_up, .fini = stop);

static void
await_route(int from)
{
	struct trip trip;

	for (int tries = 0; !pair_send(&pair, from, 0, &trip); tries++) {
		cr_assert_lt(tries, 30000, "the route was never resolved");
		usleep(1000);
	}
	pair_finish(&pair, from, &trip);
}

static void
open_pair(void)
{
	pair_open(&pair, &settings);
	await_route(0);
	await_route(1);
}

static struct port_status
start(enum stamp_source source)
{
	open_pair();

	struct port_status status = pair_settle(&pair, source, source);

	/* More than there are receive slots. */
	cr_assert_gt(true_trips(&pair, 2200), 2150);
	return status;
}

static void
use_infiniband(void)
{
	fake_verbs.link.link_layer = IBV_LINK_LAYER_INFINIBAND;
	fake_verbs.link.lid = 0x123;
	set_gid(0, IBV_GID_TYPE_IB, "fe80::2:c903:0:1");
}

Test(verbs, roce_takes_the_routable_gid_the_class_and_a_label_per_path)
{
	struct trip trip;

	settings.spec.traffic_class = 106;
	settings.spec.service_level = 3;

	struct port_status status = start(STAMP_NIC);

	cr_expect(status.paths == 4 && status.nic_clock_uncertainty_ns >= 500 &&
		  status.note[0] == '\0');
	for (uint16_t path = 0; path < 4; path++) {
		const struct ibv_ah_attr *way = &fake_verbs.last_way;

		cr_assert(pair_send(&pair, 0, path, &trip));
		cr_expect_eq(ibv_flow_label_to_udp_sport(way->grh.flow_label), 0xc001 + path);
		cr_expect(way->grh.sgid_index == 6 && way->grh.traffic_class == 106 &&
			  way->sl == 3 && way->grh.hop_limit > 1);
	}
}

Test(verbs, an_address_chooses_the_gid)
{
	snprintf(settings.spec.address, sizeof(settings.spec.address), "fd00:0::1/64");
	open_pair();
	cr_expect_eq(fake_verbs.last_way.grh.sgid_index, 3);
}

Test(verbs, a_late_completion_feeds_the_estimate_but_not_the_bound)
{
	fake_verbs.completion_late_ns = 50 * NS_PER_US;
	start(STAMP_NIC);

	struct trip trip = stamped_trip(&pair);

	cr_expect_leq(llabs(trip.tx.nic_ns - fake_truth(trip.serial)->nic_left_ns - 50000), 10);
	cr_expect_geq(trip.tx.slack_ns, 50000);
}

Test(verbs, an_allowance_replaces_the_read_before_the_send)
{
	settings.spec.tx_allowance_ns = fake_verbs.completion_late_ns;
	start(STAMP_NIC);
	cr_expect_lt(stamped_trip(&pair).tx.nic_slack_ns, 420);
}

Test(verbs, mlx4_wraps_at_48_bits)
{
	const uint64_t mask = (UINT64_C(1) << 48) - 1;
	const int64_t wrap_ns = (int64_t)((mask + 1) * 5 / 2);

	fake_verbs.abilities.orig_attr.vendor_part_id = 4103;
	fake_verbs.abilities.completion_timestamp_mask = mask;
	fake_verbs.abilities.hca_core_clock = 400000;
	fake_verbs.clock = (struct fake_clock){fake_spend(0), wrap_ns - 30 * NS_PER_S, 12e-6};
	cr_expect_eq(start(STAMP_NIC).paths, 1);

	/* Up to the brink, however long the start took. */
	fake_verbs.clock = (struct fake_clock){fake_spend(0), wrap_ns - 20 * NS_PER_MS, 12e-6};
	while (fake_truth(pair.serial)->nic_left_ns < wrap_ns + NS_PER_MS)
		true_trips(&pair, 1);
	cr_expect_gt(true_trips(&pair, 100), 95);
	cr_expect_gt(stamped_trip(&pair).rx.nic_ns, wrap_ns);
}

Test(verbs, connectx_is_read_by_its_low_word_across_wraps_and_stalls)
{
	const int64_t wrap_ns = (INT64_C(1) << 32) * 1000;
	struct verbs_device device;
	struct foreign_clock foreign;
	struct clock_bracket bracket;
	struct verbs_clock clock;
	struct error err;

	fake_verbs.is_mlx5 = true;
	fake_verbs.abilities.hca_core_clock = 1000000;
	fake_verbs.clock = (struct fake_clock){fake_spend(0), wrap_ns - 30 * NS_PER_MS};
	start(STAMP_NIC);
	while (fake_truth(pair.serial)->nic_left_ns < wrap_ns + NS_PER_MS)
		true_trips(&pair, 1);
	cr_expect_gt(true_trips(&pair, 100), 95);
	cr_expect_lt(fake_verbs.clock_queries, 100, "of some 5,000 reads");

	cr_assert_eq(verbs_device_open(&settings.spec, &device, &err), 0);
	cr_assert_eq(verbs_clock_open(&clock, &device, &foreign, &err), 0);
	for (int stall = 0; stall < 2; stall++) {
		cr_assert_eq(foreign.read(foreign.context, &bracket), 0);
		cr_expect_eq(bracket.ticks, fake_verbs_ticks_at(bracket.before_ns));
		/* As if nine seconds passed. */
		clock.last.before_ns -= 9 * NS_PER_S;
		fake_clock_steer(&fake_verbs.clock, 9 * NS_PER_S, 0);
	}
	verbs_clock_close(&clock);
	verbs_device_close(&device);
}

/* Gives the PHC a new scale, as the kernel does when ptp4l steps or slews it. */
static void
steer_phc(int64_t step_ns, double rate_error)
{
	const double ns_per_tick = 1e6 / (double)fake_verbs.abilities.hca_core_clock;
	struct mlx5dv_clock_info *scale = &fake_verbs.scale;

	fake_clock_steer(&fake_kernel.phc, step_ns, 0);
	*scale = (struct mlx5dv_clock_info){
		.nsec = fake_kernel.phc.ns, .shift = 23, .mask = (UINT64_C(1) << 41) - 1};
	scale->last_cycles = fake_verbs_ticks_at(fake_kernel.phc.raw_ns) & scale->mask;
	scale->mult = (uint32_t)(ns_per_tick * (1 + rate_error) * (1 << scale->shift));
	fake_kernel.phc.rate_error = (1 + fake_verbs.clock.rate_error) * scale->mult /
					     (1 << scale->shift) / ns_per_tick -
				     1;
}

static void
steer_phc_now_and_then(void)
{
	static unsigned int reads;

	if (++reads % 50 == 0)
		steer_phc(reads % 100 == 0 ? 20 * NS_PER_US : -NS_PER_S, reads % 150 * 1e-6);
}

Test(verbs, with_large_pages_the_counter_is_read_through_the_phc, .init = scratch_create,
     .fini = scratch_remove)
{
	struct path folder = scratch_path("fake0");

	scratch_write("fake0/device/ptp/ptp4000/dev", "");
	fake_verbs.sysfs_folder = folder.text;
	fake_verbs.is_mlx5 = fake_verbs.hides_clock = true;
	fake_verbs.abilities.hca_core_clock = 1000000;
	fake_verbs.clock = (struct fake_clock){fake_spend(0), 1000 * NS_PER_S, -31e-6};
	fake_kernel.driver = "mlx5_core";
	fake_kernel.best_ioctl = PHC_EXTENDED;
	steer_phc(1798000037 * NS_PER_S, 40e-6);
	fake_kernel.on_phc_read = steer_phc_now_and_then;
	start(STAMP_NIC);
	cr_expect_eq(fake_verbs.clock_queries, 0);

	/* The scale counts 41 bits and a stamp 63, which shifts only the NIC's own time. */
	fake_verbs.clock.ns += INT64_C(5) << 41;
	for (int i = 0; i < 100; i++) {
		struct trip trip = pair_trip(&pair, 0);

		trip.rx.nic_ns += INT64_C(5) << 41;
		expect_truth(&pair, &trip);
	}
	cr_expect_eq(port_count(pair.ports[1], PORT_RX_STAMP_MISSING), 0);
}

Test(verbs, probes_go_inline_where_they_fit)
{
	start(STAMP_NIC);
	cr_expect(fake_verbs.last_send_flags & IBV_SEND_INLINE);
	stop();
	fake_verbs.inline_bytes_max = PAIR_PAYLOAD_BYTES - 1;
	start(STAMP_NIC);
	cr_expect_not(fake_verbs.last_send_flags & IBV_SEND_INLINE);
}

Test(verbs, paths_take_turns_among_the_members_of_a_bond)
{
	struct trip trip;

	fake_verbs.is_mlx5 = true;
	fake_verbs.bond_members = 2;
	start(STAMP_NIC);
	for (uint16_t path = 0; path < 4; path++) {
		cr_assert(pair_send(&pair, 0, path, &trip));
		pair_finish(&pair, 0, &trip);
		cr_expect_eq(fake_verbs.last_member, path % 2U);
	}
}

Test(verbs, efa_has_one_gid_no_link_layer_and_perhaps_no_interrupts)
{
	struct port_status roce;
	struct route *route;
	struct error err;

	open_pair();
	cr_assert_eq(port_check(pair.ports[0], &roce, &err), 0);
	stop();
	fake_verbs.abilities = (struct ibv_device_attr_ex){
		.orig_attr = {.vendor_id = 0x1d0f, .vendor_part_id = 0xefa1, .phys_port_cnt = 1}};
	fake_verbs.link.link_layer = IBV_LINK_LAYER_UNSPECIFIED;
	fake_verbs.link.gid_tbl_len = 1;
	set_gid(0, IBV_GID_TYPE_IB, "fe80::4a5:28ff:fe3b:1c2d");
	fake_verbs.inline_bytes_max = 32;
	fake_verbs.no_interrupts = true;
	open_pair();
	cr_expect_eq(pair_settle(&pair, STAMP_USER, STAMP_USER).paths, 1);
	cr_expect_eq(true_trips(&pair, 20), 20);
	cr_expect_eq(fake_verbs.last_way.grh.dgid.raw[15], 0x2d);
	cr_expect_leq(port_prepare_wait(pair.ports[0]), NS_PER_MS);
	cr_expect_eq(port_route_open(pair.ports[0], &roce.address, &route, &err), -EPROTONOSUPPORT);
	expect_text(err.text, "on EFA");
}

Test(verbs, checks_of_a_quiet_device_ask_its_firmware_next_to_nothing)
{
	struct port_status status;
	struct error err;

	open_pair();
	fake_verbs.port_queries = 0;
	for (int i = 0; i < 100; i++)
		cr_assert(port_check(pair.ports[0], &status, &err) == 0 && status.link_up);
	cr_expect_lt(fake_verbs.port_queries, 10);
}

Test(verbs, a_queue_that_ran_full_counts_though_no_rate_is_known)
{
	struct packet_in packets[PACKET_BURST];
	struct packet_sent sent[PACKET_BURST];
	struct trip trip;

	open_pair();
	for (int i = 0; i < 1100; i++) {
		cr_assert(pair_send(&pair, 0, 0, &trip));
		port_collect_stamps(pair.ports[0], sent);
	}
	do
		port_receive(pair.ports[1], packets);
	while (port_has_backlog(pair.ports[1]));
	cr_expect_geq(port_count(pair.ports[1], PORT_RX_PACKETS), 1024);
	cr_expect_gt(port_count(pair.ports[1], PORT_RX_OVERFLOW), 0);
}

Test(verbs, infiniband_takes_a_pkey_follows_its_lid_and_claims_no_paths)
{
	struct error err;

	use_infiniband();
	settings.spec.pkey = 0x12;

	struct port_status before = start(STAMP_NIC), after;

	cr_expect(before.paths == 1 && fake_verbs.pkey_index == 2);
	cr_expect(fake_verbs.last_way.dlid == 0x123 && !fake_verbs.last_way.is_global);

	fake_verbs.link.state = IBV_PORT_INIT;
	fake_verbs_announce();
	cr_expect(port_check(pair.ports[1], &after, &err) == 0 && !after.link_up);
	fake_verbs.link.state = IBV_PORT_ACTIVE;
	fake_verbs.link.lid = 0x456;
	cr_assert(port_check(pair.ports[1], &after, &err) == 0 && after.link_up);
	port_route_close(pair.ports[0], pair.routes[0]);
	cr_assert_eq(port_route_open(pair.ports[0], &after.address, &pair.routes[0], &err), 0);
	await_route(0);
	cr_expect_eq(fake_verbs.last_way.dlid, 0x456);

	fake_verbs.pkeys[2] = 0x8099;
	fake_verbs_announce();
	cr_expect_eq(port_check(pair.ports[0], &after, &err), -EADDRNOTAVAIL);
}

static void
expect_fallback(const char *words)
{
	struct port_status status = start(STAMP_USER);

	expect_text(status.note, words);
	cr_expect_eq(status.nic_clock_uncertainty_ns, -1);
	stop();
	set_up();
}

Test(verbs, it_falls_back_and_says_why)
{
	fake_verbs.abilities.completion_timestamp_mask = 0;
	expect_fallback("no completion stamps");
	fake_verbs.abilities.orig_attr.vendor_id = 0x8086;
	expect_fallback("irdma");
	fake_verbs.no_clock_read = true;
	expect_fallback("cannot be read");
	fake_verbs.is_mlx5 = fake_verbs.hides_clock = true;
	expect_fallback("64 KiB pages, and it has no PHC");
	fake_verbs.is_mlx5 = fake_verbs.hides_clock = fake_verbs.real_time = true;
	expect_fallback("real-time mode");
	fake_verbs.no_extended_queues = true;
	expect_fallback("will not stamp");
	fake_verbs.garbled_stamps = true;
	expect_fallback("none that fit its clock");
}

Test(verbs, a_demand_for_nic_stamps_is_judged_on_real_packets)
{
	struct error err;

	fake_verbs.garbled_stamps = true;
	settings.spec.stamps = STAMP_NIC;
	open_pair();
	cr_expect_eq(pair_await_failure(&pair, &err), -ENOTSUP);
	expect_text(err.text, "only user stamps");
}

Test(verbs, a_dead_peer_holds_nobody_up)
{
	struct port_status status;
	struct error err;
	struct trip trip;

	fake_verbs.peer_dead = true;
	pair_open(&pair, &settings);
	cr_expect_not(pair_send(&pair, 0, 0, &trip));
	cr_expect_eq(port_count(pair.ports[0], PORT_TX_NO_NEIGHBOUR), 1);
	fake_verbs.peer_dead = false;
	for (int tries = 0; !pair_send(&pair, 0, 0, &trip); tries++) {
		cr_assert_lt(tries, 30000, "the route was never tried again");
		cr_assert_eq(port_check(pair.ports[0], &status, &err), 0);
		usleep(1000);
	}
	pair_finish(&pair, 0, &trip);
}

Test(verbs, no_route_waits_behind_a_dead_peers)
{
	struct port_status peer;
	struct route *dead;
	struct error err;

	open_pair();
	cr_assert_eq(port_check(pair.ports[1], &peer, &err), 0);
	fake_verbs.others_live = fake_verbs.peer_dead = true;
	cr_assert_eq(port_route_open(pair.ports[0], &peer.address, &dead, &err), 0);
	for (int tries = 0; fake_verbs.hung_count == 0; tries++) {
		cr_assert_lt(tries, 30000, "the route was never tried");
		usleep(1000);
	}
	port_route_close(pair.ports[0], dead);
	port_route_close(pair.ports[0], pair.routes[0]);
	cr_assert_eq(port_route_open(pair.ports[0], &peer.address, &pair.routes[0], &err), 0);
	await_route(0);
}

Test(verbs, roce_must_be_reopened_once_its_link_is_back)
{
	struct port_status status;
	struct error err;

	open_pair();
	fake_verbs.link.state = IBV_PORT_DOWN;
	fake_verbs_announce();
	cr_assert(port_check(pair.ports[0], &status, &err) == 0 && !status.link_up);
	fake_verbs.link.state = IBV_PORT_ACTIVE;
	cr_assert_eq(port_check(pair.ports[0], &status, &err), -ENETRESET);
	cr_assert_eq(port_check(pair.ports[1], &status, &err), 0);
}

Test(verbs, a_backlog_is_drained_before_sleeping)
{
	struct packet_in packets[PACKET_BURST];
	struct trip trip;
	unsigned int sent = 0, received = 0;

	open_pair();
	while (pair_send(&pair, 0, 0, &trip))
		sent++;
	cr_expect_eq(port_count(pair.ports[0], PORT_TX_REFUSED), 1);
	do
		received += port_receive(pair.ports[1], packets);
	while (port_prepare_wait(pair.ports[1]) == 0);
	cr_expect(received == sent && sent > PACKET_BURST);
}

Test(verbs, what_a_stalled_core_misses_is_not_blamed_on_the_network)
{
	struct packet_in packets[PACKET_BURST];
	struct packet_sent sent[PACKET_BURST];
	struct trip trip;

	start(STAMP_NIC);
	cr_expect_eq(port_count(pair.ports[1], PORT_RX_OVERFLOW), 0);

	int64_t start_ns = fake_spend(0);

	true_trips(&pair, 1200);

	int64_t until_ns = fake_spend(0) + 4 * (fake_spend(0) - start_ns);

	for (int i = 0; i < 2400 || fake_spend(0) < until_ns; i++) {
		cr_assert(pair_send(&pair, 0, 0, &trip));
		port_collect_stamps(pair.ports[0], sent);
	}
	while (port_receive(pair.ports[1], packets) > 0)
		continue;
	cr_expect_gt(port_count(pair.ports[1], PORT_RX_OVERFLOW), 0);
}

Test(verbs, a_longer_datagram_is_counted_and_stops_nothing)
{
	uint64_t payload[128] = {0};
	struct packet_in packets[PACKET_BURST];
	struct port_pair larger = {0};
	struct port_status status;
	struct error err;

	open_pair();
	settings.payload_bytes = sizeof(payload);
	cr_assert_eq(port_open(&settings, &larger.ports[0], &err), 0);
	cr_assert_eq(port_check(pair.ports[1], &status, &err), 0);
	cr_assert_eq(port_route_open(larger.ports[0], &status.address, &larger.routes[0], &err), 0);

	struct packet_out packet = {larger.routes[0], payload, .length = sizeof(payload)};

	for (int tries = 0; tries < 30000 && port_send(larger.ports[0], &packet, 1) != 0; tries++)
		usleep(1000);
	cr_expect_eq(port_receive(pair.ports[1], packets), 0);
	cr_expect_eq(port_count(pair.ports[1], PORT_RX_TRUNCATED), 1);
	cr_expect_gt(true_trips(&pair, 10), 0);
	pair_close(&larger);
}

static void
expect_check_to_fail(const char *words)
{
	struct port_status status;
	struct error err;

	fake_verbs_announce();
	cr_assert_lt(port_check(pair.ports[0], &status, &err), 0);
	expect_text(err.text, words);
}

Test(verbs, what_breaks_a_running_port_is_named)
{
	open_pair();
	fake_verbs.sends_fail = true;
	struct trip trip = pair_trip(&pair, 0);

	cr_expect_not(stamp_taken(&trip.tx));
	cr_expect_eq(port_count(pair.ports[0], PORT_TX_REFUSED), 1);
	expect_check_to_fail("queue pair on fake0 stopped");
	set_gid(6, IBV_GID_TYPE_ROCE_V2, "::ffff:192.0.2.2");
	expect_check_to_fail("GID 6 of fake0 has changed");
	fake_verbs.query_errno = EIO;
	expect_check_to_fail("fake0 has gone");
}

static void
expect_refusal(int code, const char *words)
{
	struct port *port;
	struct error err;

	cr_assert_eq(port_open(&settings, &port, &err), -code, "%s", words);
	expect_text(err.text, words);
	cr_expect_eq(fake_verbs.objects, 0);
	set_up();
}

Test(verbs, refusals_name_the_remedy)
{
	settings = pair_settings(TRANSPORT_VERBS, "mlx5_9");
	expect_refusal(ENODEV, "no RDMA device mlx5_9; `sonde doctor`");
	settings = pair_settings(TRANSPORT_VERBS, "fake0:2");
	expect_refusal(ENODEV, "has no port 2");
	settings = pair_settings(TRANSPORT_VERBS, "fake0:one");
	expect_refusal(EINVAL, "not like mlx5_0:1");
	fake_verbs.open_errno = EACCES;
	expect_refusal(EACCES, "/dev/infiniband/uverbs");
	fake_verbs.register_errno = ENOMEM;
	expect_refusal(ENOMEM, "ulimit -l");
	fake_verbs.link.state = IBV_PORT_DOWN;
	expect_refusal(ENETDOWN, "cable");
	use_infiniband();
	fake_verbs.link.state = IBV_PORT_INIT;
	expect_refusal(ENETDOWN, "subnet manager");
	settings.spec.pkey = 0x77;
	expect_refusal(EADDRNOTAVAIL, "partition 0x0077");
	fake_verbs.link.gid_tbl_len = 3;
	expect_refusal(EADDRNOTAVAIL, "no RoCEv2 GID");
	settings.spec.gid_index = 2;
	expect_refusal(EADDRNOTAVAIL, "no GID 2");
	settings.payload_bytes = 1025;
	expect_refusal(EMSGSIZE, "--probe-size");
	fake_verbs.abilities.completion_timestamp_mask = 0;
	settings.spec.stamps = STAMP_NIC;
	expect_refusal(ENOTSUP, "nic stamps are demanded, but fake0 has no completion stamps");
}

Test(verbs, a_large_datagram_goes_from_a_buffer_of_its_own_up_to_the_mtu)
{
	uint64_t payload[1024 / sizeof(uint64_t) + 1] = {0};
	struct packet_out packet = {.payload = payload, .length = 1024};
	struct packet_in packets[PACKET_BURST];
	struct packet_sent sent[PACKET_BURST];
	struct port_status status;
	struct error err;
	unsigned int taken = 0;

	settings.large_bytes = 9216;
	open_pair();
	cr_assert_eq(port_check(pair.ports[0], &status, &err), 0);
	cr_assert_eq(status.large_bytes, 1024);
	packet.route = pair.routes[0];
	for (; port_send(pair.ports[0], &packet, 1) == 0; payload[0] = ++taken)
		cr_assert_lt(taken, PACKET_BURST,
			     "a buffer was used again before its send completed");
	cr_assert_eq(port_receive(pair.ports[1], packets), taken);
	cr_assert(taken > 1 && packets[1].length >= PAIR_PAYLOAD_BYTES &&
		  *(const uint64_t *)packets[1].payload == 1);
	cr_assert_eq(port_collect_stamps(pair.ports[0], sent), 0);
	packet.length = 1025;
	cr_assert_eq(port_send(pair.ports[0], &packet, 1), 1);
	packet.length = 1024;
	cr_assert_eq(port_send(pair.ports[0], &packet, 1), 0);

	fake_verbs.link.active_mtu = IBV_MTU_512;
	expect_check_to_fail("MTU");
}

Test(verbs, roce_tells_its_flows_and_their_hop_limits)
{
	struct port_flows flows;

	fake_verbs.routers = 3;
	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		snprintf(settings.spec.address, sizeof(settings.spec.address), "%s",
			 ipv6 ? "fd00::1" : "");
		pair_open(&pair, &settings);
		await_route(0);
		cr_assert_eq(pair_trip(&pair, 0).hop_limit, PROBE_HOP_LIMIT - 3);
		port_describe_flows(pair.ports[0], &flows);
		cr_assert(flows.kind == FLOWS_ROCE && flows.udp_ports[1] == 0xc002);
		cr_assert_eq(flows.flow_labels[1], ipv6 ? 2 : 0);
		pair_close(&pair);
	}
}

Test(verbs, another_vendors_source_port_is_not_guessed)
{
	struct port_flows flows;

	fake_verbs.abilities.orig_attr.vendor_id = 0x14e4;
	pair_open(&pair, &settings);
	port_describe_flows(pair.ports[0], &flows);
	cr_assert(flows.kind == FLOWS_ROCE && flows.udp_ports[0] == 0);
}

Test(verbs, infiniband_has_a_guid_and_no_routes)
{
	struct port_flows flows;

	fake_verbs.link.link_layer = IBV_LINK_LAYER_INFINIBAND;
	set_gid(0, IBV_GID_TYPE_IB, "fe80::2:c903:1:2a");
	pair_open(&pair, &settings);
	port_describe_flows(pair.ports[0], &flows);
	cr_assert(flows.kind == FLOWS_NOT_ROUTED && flows.guid == 0x0002c9030001002a);
}
