/* SPDX-License-Identifier: BSD-3-Clause */
#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <unistd.h>

#include "port/port_address.h"
#include "port_pair.h"
#include "rig.h"

static struct port_pair pair;

static void
tear_down(void)
{
	pair_close(&pair);
}

TestSuite(udp_loopback, .fini = tear_down);

static void
expect_stamps_in_order(const char *address)
{
	struct port_settings settings = pair_settings(TRANSPORT_UDP, "lo");
	struct error err;
	struct port *trial;
	int stamped = 0;

	snprintf(settings.spec.address, sizeof(settings.spec.address), "%s", address);
	if (port_open(&settings, &trial, &err) == -EADDRNOTAVAIL)
		cr_skip_test("%s", err.text);
	port_close(trial);
	pair_open(&pair, &settings);
	cr_expect_eq(pair_settle(&pair, STAMP_KERNEL, STAMP_KERNEL).paths, 4);
	for (int i = 0; i < 1000; i++) {
		struct trip trip = pair_trip(&pair, i % 2);

		if (!stamp_taken(&trip.tx) || !stamp_taken(&trip.rx))
			continue;
		stamped++;
		cr_assert(trip.before_ns < trip.tx.ns + trip.tx.slack_ns &&
			  trip.tx.ns - trip.tx.slack_ns < trip.rx.ns + trip.rx.slack_ns &&
			  trip.rx.ns - trip.rx.slack_ns < trip.after_ns);
	}
	cr_expect_gt(stamped, 950);
}

Test(udp_loopback, kernel_stamps_over_ipv4)
{
	expect_stamps_in_order("");
}

Test(udp_loopback, kernel_stamps_over_ipv6)
{
	expect_stamps_in_order("::1/128");
}

/* A plain socket on loopback, and its address as a peer would tell it. */
static int
open_witness(struct port_address *peer)
{
	struct sockaddr_in bound = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	socklen_t length = sizeof(bound);
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	cr_assert_eq(bind(fd, (struct sockaddr *)&bound, length), 0);
	getsockname(fd, (struct sockaddr *)&bound, &length);
	setsockopt(fd, IPPROTO_IP, IP_RECVTOS, &(int){1}, sizeof(int));

	struct address address = {ADDRESS_UDP4, .ip = {127, 0, 0, 1}, .udp_port = bound.sin_port};

	*peer = port_address_from(&address);
	return fd;
}

Test(udp_loopback, each_path_has_its_source_port_and_the_traffic_class)
{
	struct port_settings settings = pair_settings(TRANSPORT_UDP, "lo");
	struct port_address peer;
	struct error err;
	struct trip trip;
	uint16_t source_ports[8];
	int witness = open_witness(&peer);

	settings.spec.traffic_class = 106;
	cr_assert_eq(port_open(&settings, &pair.ports[0], &err), 0);
	cr_assert_eq(port_route_open(pair.ports[0], &peer, &pair.routes[0], &err), 0);
	for (int i = 0; i < 8; i++) {
		struct sockaddr_in from;
		_Alignas(struct cmsghdr) char control[64];
		struct msghdr message = {&from, sizeof(from), .msg_control = control,
					 .msg_controllen = sizeof(control)};

		cr_assert(pair_send(&pair, 0, i % 4, &trip));
		cr_assert_geq(recvmsg(witness, &message, 0), 0);
		cr_expect_eq(*CMSG_DATA((struct cmsghdr *)control), 106);
		source_ports[i] = from.sin_port;
		for (int earlier = 0; earlier < i; earlier++)
			cr_expect_eq(source_ports[earlier] == source_ports[i], earlier == i - 4);
	}
	close(witness);
}

Test(udp_loopback, a_refusal_within_a_burst_costs_no_other_packet_and_shifts_no_stamp)
{
	enum {
		COUNT = 12,
		TOO_LONG = 5
	};
	static uint8_t payloads[UINT16_MAX + COUNT];
	struct port_settings settings = pair_settings(TRANSPORT_UDP, "lo");
	int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + 30 * NS_PER_S;
	struct packet_out burst[COUNT];
	struct packet_in received[PACKET_BURST];
	struct packet_sent sent[PACKET_BURST];
	struct stamp arrivals[COUNT] = {0};
	unsigned int count;

	pair_open(&pair, &settings);
	pair_settle(&pair, STAMP_KERNEL, STAMP_KERNEL);
	for (int i = 0; i < COUNT; i++) {
		payloads[i] = i;
		burst[i] = (struct packet_out){
			.route = pair.routes[0],
			.payload = &payloads[i],
			.cookie = 1 + i,
			.length = i == TOO_LONG ? UINT16_MAX : PAIR_PAYLOAD_BYTES,
			.path = i % 2,
		};
	}
	cr_assert_eq(port_send(pair.ports[0], burst, COUNT), 1U << TOO_LONG);
	for (unsigned int heard = 0; heard < COUNT - 1; heard += count) {
		cr_assert_lt(clock_ns(CLOCK_MONOTONIC), deadline_ns);
		count = port_receive(pair.ports[1], received);
		for (unsigned int i = 0; i < count; i++)
			arrivals[*(const uint8_t *)received[i].payload] = received[i].stamp;
	}

	/* Its own path may lose stamps. On loopback, a packet arrives before the next one leaves.
	 */
	count = port_collect_stamps(pair.ports[0], sent);
	cr_expect_geq(count, COUNT / 2);
	for (unsigned int i = 0; i < count; i++) {
		const struct stamp *own = &arrivals[sent[i].cookie - 1], *left = &sent[i].stamp;

		cr_expect_lt(left->ns - left->slack_ns, own->ns + own->slack_ns);
		if (sent[i].cookie > 2)
			cr_expect_gt(left->ns + left->slack_ns, own[-2].ns - own[-2].slack_ns);
	}
}

Test(udp_loopback, what_a_full_socket_drops_is_counted)
{
	struct port_settings settings = pair_settings(TRANSPORT_UDP, "lo");
	struct packet_in packets[PACKET_BURST];
	int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + 30 * NS_PER_S;
	uint64_t sent = 0;

	pair_open(&pair, &settings);
	struct packet_out packet = {pair.routes[0], &settings, .length = sizeof(settings)};

	while (sent < 10000)
		sent += port_send(pair.ports[0], &packet, 1) == 0;
	/* No later packet brings the count. */
	while (port_count(pair.ports[1], PORT_RX_PACKETS) +
		       port_count(pair.ports[1], PORT_RX_OVERFLOW) !=
	       sent) {
		cr_assert_lt(clock_ns(CLOCK_MONOTONIC), deadline_ns);
		port_receive(pair.ports[1], packets);
	}
	cr_expect_gt(port_count(pair.ports[1], PORT_RX_OVERFLOW), 0);
}

Test(udp_loopback, a_burst_of_strays_is_told_from_an_empty_socket)
{
	struct port_settings settings = pair_settings(TRANSPORT_UDP, "lo");
	static const char too_long[10000];
	struct packet_in packets[PACKET_BURST];
	struct trip trip;

	pair_open(&pair, &settings);
	struct packet_out stray = {pair.routes[0], too_long, .length = sizeof(too_long)};

	for (int i = 0; i < PACKET_BURST; i++)
		cr_assert_eq(port_send(pair.ports[0], &stray, 1), 0);
	cr_assert(pair_send(&pair, 0, 0, &trip));
	cr_assert_eq(port_receive(pair.ports[1], packets), 0);
	if (port_count(pair.ports[1], PORT_RX_OVERFLOW) > 0)
		cr_skip_test("a larger socket buffer needs root");
	cr_assert(port_has_backlog(pair.ports[1]));
	cr_assert_eq(port_receive(pair.ports[1], packets), 1);
	cr_assert_not(port_has_backlog(pair.ports[1]));
}

Test(udp_loopback, refusals_name_the_remedy)
{
	struct port_settings good = pair_settings(TRANSPORT_UDP, "lo"), bad;
	struct port_address peer;
	struct address taken;
	int witness = open_witness(&peer);

	bad = pair_settings(TRANSPORT_UDP, "nonesuch0");
	rig_expect_refusal(bad, ENODEV, "no interface nonesuch0; `sonde doctor`");

	bad = good;
	snprintf(bad.spec.address, sizeof(bad.spec.address), "192.0.2.9/24");
	rig_expect_refusal(bad, EADDRNOTAVAIL, "ip address add 192.0.2.9/24 dev lo");

	bad = good;
	memcpy(&taken, &peer, sizeof(taken));
	bad.spec.udp_port = ntohs(taken.udp_port);
	rig_expect_refusal(bad, EADDRINUSE, "--udp-port");

	bad = good;
	bad.spec.stamps = STAMP_NIC;
	rig_expect_refusal(bad, ENOTSUP, "lo has no hardware stamps");

	bad = good;
	bad.spec.vlan = 7;
	rig_expect_refusal(bad, EINVAL, "VLAN's interface");
	close(witness);
}
