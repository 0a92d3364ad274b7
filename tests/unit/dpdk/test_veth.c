/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <poll.h>

#include "emulator.h"
#include "rig.h"

#define RING_FRAMES 512

TestSuite(veth, .fini = port_library_close, .timeout = 120);

/* The kernel is 10.9.0.1 on `near`, and has no address on `far`. */
static void
lay_cable(void)
{
	skip_if_sockets_are_emulated();
	rig_enter_namespace();
	cr_assert(rig_shell("ip link add near type veth peer name far && ip link set far up && "
			    "ip address add 10.9.0.1/24 dev near && ip link set near up"));
}

static struct port *
open_up(struct port_settings settings)
{
	struct port *port = rig_open(settings);

	rig_await_link(port, true);
	return port;
}

#define NEAR rig_settings("dpdk:net_af_packet0,iface=near")
#define FAR rig_settings("dpdk:net_af_packet1,iface=far,address=10.9.0.2/24")

/* Keeps sending, since ARP may have to come first. */
static bool
gets_through(struct port *from, struct route *route, struct port *to)
{
	struct packet_in packets[PACKET_BURST];

	rig_status(from);
	port_receive(from, packets);
	rig_send(from, route, COOKIE_NONE);
	return port_receive(to, packets) > 0 && packets[0].length == RIG_PAYLOAD_BYTES;
}

static void
expect_both_ways_and_close(struct port *a, struct port *b)
{
	struct route *there = rig_route(a, b), *back = rig_route(b, a);

	RIG_AWAIT(gets_through(a, there, b));
	RIG_AWAIT(gets_through(b, back, a));
	cr_assert_eq(port_count(a, PORT_RX_BAD_CHECKSUM) + port_count(b, PORT_RX_BAD_CHECKSUM), 0);
	port_route_close(a, there);
	port_route_close(b, back);
	port_close(a);
	port_close(b);
}

Test(veth, af_packet_and_udp_reach_each_other)
{
	lay_cable();
	expect_both_ways_and_close(open_up(rig_settings("udp:near")), open_up(FAR));
}

Test(veth, the_host_keeps_its_flags_and_neighbours)
{
	lay_cable();
	cr_assert(rig_shell("ip link set near promisc on && "
			    "ip neigh add 10.9.0.7 lladdr 02:00:00:00:00:07 dev near"));
	expect_both_ways_and_close(open_up(NEAR), open_up(FAR));
	cr_assert(rig_shell("ip link show near | grep -q PROMISC"));
	cr_assert(rig_shell("ip neigh show 10.9.0.7 | grep -q PERMANENT"));
	cr_assert(rig_shell("nstat -asz UdpNoPorts | grep -q 'UdpNoPorts *0 '"));
}

Test(veth, jumbo_probes_fit_if_the_link_allows)
{
	struct port_settings near = NEAR, far = FAR;
	static uint8_t payload[8000] = {[7999] = 42};
	struct packet_out packet = {.payload = payload, .length = sizeof(payload)};
	struct packet_in packets[PACKET_BURST];
	struct port *a, *b;

	lay_cable();
	near.payload_bytes = far.payload_bytes = sizeof(payload);
	rig_expect_refusal(near, EMSGSIZE, "--probe-size");
	cr_assert(rig_shell("ip link set near mtu 9000 && ip link set far mtu 9000"));
	a = open_up(near);
	b = open_up(far);
	packet.route = rig_route(a, b);
	cr_assert_eq(port_send(a, &packet, 1), 0);
	RIG_AWAIT(port_receive(b, packets) > 0);
	cr_assert_eq(packets[0].length, sizeof(payload));
	cr_assert_arr_eq(packets[0].payload, payload, sizeof(payload));
	port_route_close(a, packet.route);
	port_close(a);
	port_close(b);
}

/* With no port_check(). The frames have been sent, but the kernel may still be delivering them. */
static void
expect_all_accounted_for(struct port *port, uint64_t sent)
{
	struct packet_in packets[PACKET_BURST];

	RIG_AWAIT((port_receive(port, packets), !port_has_backlog(port)) &&
		  port_count(port, PORT_RX_PACKETS) + port_count(port, PORT_RX_OVERFLOW) >= sent);
	cr_assert_gt(port_count(port, PORT_RX_OVERFLOW), 0);
}

Test(veth, a_sleeper_is_woken_and_its_overflow_counted)
{
	struct packet_in packets[PACKET_BURST];
	struct port *near, *far;
	struct route *route;

	lay_cable();
	near = open_up(NEAR);
	far = open_up(FAR);
	route = rig_route(far, near);
	cr_assert_geq(port_wait_fd(near), 0);
	cr_assert_geq(port_prepare_wait(near), NS_PER_MS);
	cr_assert(rig_send(far, route, COOKIE_NONE));
	cr_assert_eq(poll(&(struct pollfd){port_wait_fd(near), POLLIN, 0}, 1, 30000), 1);
	rig_receive(near, COOKIE_NONE);
	while (port_receive(near, packets) > 0)
		continue;
	cr_assert_eq(poll(&(struct pollfd){port_wait_fd(near), POLLIN, 0}, 1, 0), 0);
	for (int i = 0; i < RING_FRAMES + 100; i++)
		cr_assert(rig_send(far, route, COOKIE_NONE));
	expect_all_accounted_for(near, 1 + RING_FRAMES + 100);
	cr_assert_eq(port_count(near, PORT_RX_OVERFLOW), 100);
	port_route_close(far, route);
	port_close(near);
	port_close(far);
}

Test(veth, faults_are_named_and_pass)
{
	struct port_status status;
	struct port *port, *udp;
	struct error err;

	lay_cable();
	rig_expect_refusal(rig_settings("dpdk:net_af_packet0,iface=far"), EADDRNOTAVAIL,
			   "address=");
	udp = rig_open(rig_settings("udp:near,udp_port=7000"));
	rig_expect_refusal(rig_settings("dpdk:net_af_packet0,iface=near,udp_port=7000"), EADDRINUSE,
			   "udp_port");
	port_close(udp);
	port = open_up(NEAR);
	rig_expect_refusal(rig_settings("dpdk:net_af_packet1,iface=near"), EBUSY, "another");
	rig_expect_refusal(rig_settings("dpdk:net_af_packet0,iface=far"), EBUSY, "its own");
	cr_assert(rig_shell("ip link set near down"));
	cr_assert_not(rig_status(port).link_up);
	cr_assert_not_null(strstr(rig_status(port).note, "ip link set near up"));
	port_close(port);
	rig_expect_refusal(NEAR, ENETDOWN, "ip link set near up");
	cr_assert(rig_shell("ip link set near up"));
	port = open_up(NEAR);
	cr_assert(rig_shell("ip link del near"));
	cr_assert_eq(port_check(port, &status, &err), -ENODEV);
	port_close(port);
}

static void
need_xdp(void)
{
	if (BUILT_WITH_XDP)
		return;
	rig_expect_refusal(rig_settings("dpdk:net_af_xdp0,iface=far"), EINVAL, "without libxdp");
	cr_skip_test("built without libxdp");
}

Test(veth, af_xdp_takes_only_an_interface_of_its_own)
{
	struct port *port;

	need_xdp();
	lay_cable();
	rig_expect_refusal(rig_settings("dpdk:net_af_xdp0,iface=near"), EBUSY, "a whole queue");
	port = open_up(rig_settings("dpdk:net_af_xdp0,iface=far,address=10.9.0.2/24"));
	cr_assert(rig_shell("ip link show far | grep -q xdp"));
	expect_both_ways_and_close(port, open_up(rig_settings("udp:near")));
	cr_assert_not(rig_shell("ip link show far | grep -q xdp"));
}

Test(veth, af_xdp_counts_what_finds_its_ring_full)
{
	struct port *near, *far;
	struct route *route;
	uint64_t sent = 0;

	need_xdp();
	lay_cable();
	far = open_up(rig_settings("dpdk:net_af_xdp0,iface=far,address=10.9.0.2/24"));
	near = open_up(NEAR);
	route = rig_route(near, far);
	RIG_AWAIT(gets_through(near, route, far));
	for (int i = 0; i < 5000; i++)
		sent += rig_send(near, route, COOKIE_NONE);
	expect_all_accounted_for(far, sent);
	port_route_close(near, route);
	port_close(near);
	port_close(far);
}

/* More often than EAL has memory for, if each left its buffers behind. */
Test(veth, af_xdp_can_be_opened_again_and_again)
{
	struct port_settings far = rig_settings("dpdk:net_af_xdp0,iface=far,address=10.9.0.2/24");
	struct port *port;
	struct error err;

	need_xdp();
	lay_cable();
	port_library_plan(&far.spec);
	for (int life = 0; life < 8; life++) {
		RIG_AWAIT(port_open(&far, &port, &err) == 0);
		rig_await_link(port, true);
		expect_both_ways_and_close(port, open_up(rig_settings("udp:near")));
	}
}

/* False if the stamp was lost, as one may be on a busy machine. */
static bool
stamp_one(struct port *from, struct route *route, struct port *to)
{
	int64_t before_ns = clock_ns(CLOCK_MONOTONIC_RAW), polled_ns;
	struct packet_in packets[PACKET_BURST];
	struct stamp stamp;

	cr_assert(rig_send(from, route, COOKIE_NONE));
	polled_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	if (port_receive(to, packets) == 0) {
		rig_receive(to, COOKIE_NONE);
		return false;
	}
	stamp = packets[0].stamp;
	if (!stamp_taken(&stamp))
		return false;
	cr_assert_eq(stamp.source, STAMP_KERNEL);
	cr_assert_geq(stamp.ns + stamp.slack_ns, before_ns);
	return stamp.ns + stamp.slack_ns < polled_ns;
}

Test(veth, af_packet_stamps_frames_before_they_are_polled)
{
	int stamped = 0;
	struct port *near, *far;
	struct route *route;

	lay_cable();
	rig_expect_refusal(rig_settings("dpdk:net_af_packet0,iface=near,framesz=1536"), EINVAL,
			   "fill blocks");
	near = open_up(rig_settings("dpdk:net_af_packet0,iface=near,framecnt=6"));
	far = open_up(FAR);
	route = rig_route(far, near);
	RIG_AWAIT((stamped += stamp_one(far, route, near)) == 20);
	port_route_close(far, route);
	port_close(near);
	port_close(far);
}

static bool
stamps_a_send(struct port *port, struct route *route)
{
	struct packet_sent sent[PACKET_BURST];

	cr_assert(rig_send(port, route, 1));
	if (port_collect_stamps(port, sent) == 0)
		return false;
	cr_assert_eq(sent[0].stamp.source, STAMP_KERNEL);
	return true;
}

Test(veth, af_packet_meets_a_demand_for_kernel_stamps)
{
	struct port *near, *far;
	struct route *route;

	lay_cable();
	rig_expect_refusal(rig_settings("dpdk:net_af_packet0,iface=near,stamps=nic"), ENOTSUP,
			   "offers kernel stamps on transmit");
	near = open_up(rig_settings("dpdk:net_af_packet0,iface=near,stamps=kernel"));
	far = open_up(FAR);
	route = rig_route(near, far);
	RIG_AWAIT((rig_status(near), stamps_a_send(near, route)));
	cr_assert_eq(rig_status(near).tx_stamps, STAMP_KERNEL);
	port_route_close(near, route);
	port_close(near);
	port_close(far);
}

/* DPDK 22.11's af_xdp never frees its UMEM. */
const char *__lsan_default_suppressions(void);

const char *
__lsan_default_suppressions(void)
{
	return "leak:xsk_umem__create";
}
