/* SPDX-License-Identifier: BSD-3-Clause */
/* A `udp` port on an interface that the test can change under it. */

#include <arpa/inet.h>
#include <criterion/criterion.h>

#include "emulator.h"
#include "port/port_address.h"
#include "rig.h"

static struct port *port;

static void
finish(void)
{
	port_close(port);
}

TestSuite(udp_veth, .fini = finish, .timeout = 120);

/* The port is 10.9.0.1. Its neighbour 10.9.0.2 has a MAC address, and answers nothing. */
static void
open_on_veth(void)
{
	skip_if_sockets_are_emulated();
	rig_enter_namespace();
	cr_assert(rig_shell("ip link add near type veth peer name far && ip link set far up && "
			    "ip link set lo up && ip link set near up && "
			    "ip address add 10.9.0.1/24 dev near && "
			    "ip neigh add 10.9.0.2 lladdr 02:00:00:00:00:02 dev near"));
	port = rig_open(rig_settings("udp:near"));
	rig_await_link(port, true);
}

static struct route *
route_to(const char *ip)
{
	struct address address = {ADDRESS_UDP4, .udp_port = htons(9)};
	struct port_address peer;
	struct route *route;
	struct error err;

	inet_pton(AF_INET, ip, address.ip);
	peer = port_address_from(&address);
	cr_assert_eq(port_route_open(port, &peer, &route, &err), 0, "%s", err.text);
	return route;
}

Test(udp_veth, what_a_full_queue_drops_is_refused)
{
	open_on_veth();
	if (!rig_shell("tc qdisc add dev near root tbf rate 8bit burst 1600 limit 1600"))
		cr_skip_test("the kernel has no tbf");

	struct route *route = route_to("10.9.0.2");
	unsigned int refused = 0;

	for (int i = 0; i < 50; i++)
		refused += !rig_send(port, route, COOKIE_NONE);
	cr_expect_geq(refused, 30, "1,600 bytes pass and 1,600 wait");
	cr_expect_eq(port_count(port, PORT_TX_REFUSED), refused);
}

Test(udp_veth, an_icmp_error_about_one_peer_fails_no_send)
{
	open_on_veth();

	struct route *closed = route_to("10.9.0.1"), *other = route_to("10.9.0.2");

	for (int i = 0; i < 20; i++) {
		cr_assert(rig_send(port, closed, COOKIE_NONE));
		cr_assert(rig_send(port, other, COOKIE_NONE));
	}
	cr_assert(rig_shell("nstat -asz IcmpInDestUnreachs | grep -q 'Unreachs *[1-9]'"));
}

Test(udp_veth, the_next_check_sees_what_the_kernel_announces)
{
	struct port_status status;
	struct error err;

	open_on_veth();
	cr_assert(rig_shell("ip address del 10.9.0.1/24 dev near"));
	cr_expect_eq(port_check(port, &status, &err), -EADDRNOTAVAIL);
	cr_assert(rig_shell("ip address add 10.9.0.1/24 dev near"));
	cr_expect_eq(port_check(port, &status, &err), 0);
	cr_assert(rig_shell("ip link set near down"));
	cr_expect_eq(port_check(port, &status, &err), -ENETDOWN);
	cr_expect_eq(port_check(port, &status, &err), -ENETDOWN, "and it does not forget");
}

Test(udp_veth, a_setting_that_nothing_announces_is_seen_too)
{
	open_on_veth();
	cr_assert(
		rig_shell("cd /proc/sys/net/ipv4/conf && echo 0 | tee all/rp_filter near/rp_filter "
			  "all/accept_local near/accept_local >/dev/null"));
	RIG_AWAIT(rig_status(port).drops_own_packets);
	cr_assert(rig_shell("echo 1 >/proc/sys/net/ipv4/conf/near/accept_local"));
	RIG_AWAIT(!rig_status(port).drops_own_packets);
}
