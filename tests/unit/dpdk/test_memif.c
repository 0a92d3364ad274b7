/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

#include "port/dpdk/pmd/unix_link.h"
#include "rig.h"
#include "scratch.h"

static void
finish(void)
{
	port_library_close();
	scratch_remove();
}

TestSuite(memif, .init = scratch_create, .fini = finish, .timeout = 120);

static struct port_settings
end(const char *role, const char *more)
{
	return rig_settings("dpdk:net_memif_%s,role=%s,socket=%s,socket-abstract=no%s", role, role,
			    scratch_path("link").text, more);
}

static void
expect_passage(struct port *from, struct port *to, uint64_t cookie)
{
	struct packet_sent sent[PACKET_BURST];
	struct route *route;
	struct stamp arrival;

	rig_await_link(from, true);
	rig_await_link(to, true);
	route = rig_route(from, to);
	/* A zero-copy client offers its buffers when it first polls. */
	port_receive(to, (struct packet_in[PACKET_BURST]){0});

	int64_t before_ns = clock_ns(CLOCK_MONOTONIC_RAW);

	cr_assert(rig_send(from, route, cookie));
	arrival = rig_receive(to, cookie);
	cr_assert_eq(port_collect_stamps(from, sent), 1);
	cr_assert_eq(sent[0].cookie, cookie);
	cr_assert(sent[0].stamp.source == STAMP_USER && arrival.source == STAMP_USER);
	cr_assert_leq(before_ns, sent[0].stamp.ns - sent[0].stamp.slack_ns);
	cr_assert_lt(sent[0].stamp.ns - sent[0].stamp.slack_ns, arrival.ns + arrival.slack_ns);
	cr_assert_leq(arrival.ns + arrival.slack_ns, clock_ns(CLOCK_MONOTONIC_RAW));
	port_route_close(from, route);
}

Test(memif, a_client_opens_before_its_server)
{
	struct port *client = rig_open(end("client", "")), *server;

	cr_assert_not(rig_status(client).link_up);
	cr_assert_not_null(strstr(rig_status(client).note, "waiting for a memif server"));
	server = rig_open(end("server", ""));
	expect_passage(client, server, 1);
	expect_passage(server, client, 2);
	cr_assert_eq(rig_status(client).tx_stamps, STAMP_USER);
	cr_assert_eq(rig_status(client).rx_stamps, STAMP_USER);
	port_close(client);
	port_close(server);
	cr_assert_neq(access(scratch_path("link").text, F_OK), 0);
	cr_assert_neq(access(scratch_path("link.pmd").text, F_OK), 0);
}

Test(memif, a_frame_that_joins_others_in_the_ring_does_not_get_their_stamp)
{
	struct port *server = rig_open(end("server", "")), *client = rig_open(end("client", ""));
	struct route *route = rig_route(client, server);
	int64_t before_ns;

	expect_passage(client, server, 1);
	for (int i = 0; i <= PACKET_BURST; i++)
		cr_assert(rig_send(client, route, COOKIE_NONE));
	cr_assert_eq(port_receive(server, (struct packet_in[PACKET_BURST]){0}), PACKET_BURST);
	before_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	cr_assert(rig_send(client, route, 2));
	cr_assert_geq(rig_receive(server, 2).ns, before_ns);
	port_route_close(client, route);
	port_close(client);
	port_close(server);
}

Test(memif, a_frame_longer_than_the_servers_buffers_is_dropped)
{
	static const uint8_t payload[8000];
	struct port_settings jumbo = end("client", "");
	struct port *server = rig_open(end("server", "")), *client;
	struct packet_out packet = {.payload = payload, .length = sizeof(payload)};
	struct packet_in packets[PACKET_BURST];

	jumbo.payload_bytes = sizeof(payload);
	client = rig_open(jumbo);
	expect_passage(client, server, 1);
	packet.route = rig_route(client, server);
	cr_assert_eq(port_send(client, &packet, 1), 0);
	cr_assert_eq(port_receive(server, packets), 0, "it ran over the end of its buffer");
	cr_assert_eq(port_count(server, PORT_RX_TRUNCATED), 1);
	expect_passage(server, client, 2);
	port_route_close(client, packet.route);
	port_close(client);
	port_close(server);
}

struct poller {
	struct port *port;
	struct route *route;
	atomic_bool stop;
};

static void *
poll_flat_out(void *argument)
{
	struct poller *poller = argument;
	struct packet_in packets[PACKET_BURST];

	while (!poller->stop) {
		rig_send(poller->port, poller->route, COOKIE_NONE);
		port_receive(poller->port, packets);
	}
	return NULL;
}

static void
outlive(const char *role, const char *peer_role)
{
	struct port *peer = rig_open(end(peer_role, ""));
	struct poller poller = {.port = rig_open(end(role, ""))};
	pthread_t thread;

	poller.route = rig_route(poller.port, peer);
	cr_assert_eq(pthread_create(&thread, NULL, poll_flat_out, &poller), 0);
	for (int life = 0; life < 10; life++) {
		rig_await_link(poller.port, true);
		port_close(peer);
		rig_await_link(poller.port, false);
		peer = rig_open(end(peer_role, ""));
	}
	poller.stop = true;
	pthread_join(thread, NULL);
	expect_passage(peer, poller.port, 7);
	port_route_close(poller.port, poller.route);
	port_close(poller.port);
	port_close(peer);
}

Test(memif, a_busy_server_outlives_its_clients)
{
	outlive("server", "client");
}

Test(memif, a_busy_client_outlives_its_servers)
{
	outlive("client", "server");
}

static void
leave_stale_socket(const char *file)
{
	struct unix_name name = {0};

	cr_assert_lt(snprintf(name.text, sizeof(name.text), "%s", scratch_path(file).text),
		     (int)sizeof(name.text));
	cr_assert_eq(close(unix_listen(&name)), 0);
}

Test(memif, only_a_dead_socket_is_replaced)
{
	struct port *server;

	scratch_write("link", "not a socket");
	rig_expect_refusal(end("server", ""), EADDRINUSE, "is taken");
	cr_assert_eq(unlink(scratch_path("link").text), 0);
	leave_stale_socket("link");
	leave_stale_socket("link.pmd");
	server = rig_open(end("server", ""));
	rig_expect_refusal(end("server", ""), EADDRINUSE, "is taken");
	cr_assert_eq(access(scratch_path("link").text, F_OK), 0);
	port_close(server);
}

Test(memif, a_refused_client_is_told_why)
{
	struct port *server = rig_open(end("server", ",secret=one"));
	struct port *client = rig_open(end("client", ",secret=two"));

	RIG_AWAIT(strstr(rig_status(client).note, "Incorrect secret") != NULL);
	cr_assert_not(rig_status(client).link_up);
	port_close(client);
	port_close(server);
}

static bool
exchanges_arp(struct port *from, struct port *to, struct route *route)
{
	struct packet_in packets[PACKET_BURST];

	rig_status(from);
	port_receive(from, packets);
	port_receive(to, packets);
	return rig_send(from, route, 5);
}

Test(memif, a_gateway_is_found_by_arp)
{
	struct port *router = rig_open(end("server", ",address=10.1.0.254/24,vlan=7"));
	struct port *host =
		rig_open(end("client", ",address=10.1.0.1/24,gateway=10.1.0.254,vlan=7"));
	struct port *far = rig_open(rig_settings("dpdk:net_null0,address=10.2.0.1/24"));
	struct port_status far_status = rig_status(far);
	struct route *route = rig_route(host, far), *none;
	struct error err;

	rig_await_link(host, true);
	cr_assert_not(rig_send(host, route, 5));
	cr_assert_eq(port_count(host, PORT_TX_NO_NEIGHBOUR), 1);
	cr_assert_str_eq(rig_status(host).note, "no ARP answer from 10.1.0.254");
	RIG_AWAIT(exchanges_arp(host, router, route));
	cr_assert_eq(port_route_open(router, &far_status.address, &none, &err), -ENETUNREACH);
	cr_assert_not_null(strstr(err.text, "give the port a gateway"));
	port_route_close(host, route);
	port_close(far);
	port_close(host);
	port_close(router);
}

Test(memif, a_bad_device_is_named_and_spoils_nothing)
{
	rig_expect_refusal(end("boss", ""), EINVAL, "server or client");
	rig_expect_refusal(end("server", ",sokcet=x"), EINVAL, "spelling");
	rig_expect_refusal(end("server", ",rsize=99"), EIO, "Invalid ring size");
	rig_expect_refusal(end("server", ",stamps=nic"), ENOTSUP, "--stamps user");
	rig_expect_refusal(end("server", ",address=fd00::1"), EINVAL, "IPv4");
	rig_expect_refusal(rig_settings("dpdk:net_nonesuch0"), EINVAL, "no bus or driver");
	rig_expect_refusal(rig_settings("dpdk:net_af_packet0"), EINVAL, "iface=");
	rig_expect_refusal(rig_settings("dpdk:net_af_packet0,iface=nonesuch"), ENODEV, "ip link");
	rig_expect_refusal(rig_settings("dpdk:net_af_packet0,iface=lo"), EPROTONOSUPPORT, "udp:lo");
	port_close(rig_open(end("server", "")));
}

Test(memif, bad_eal_arguments_are_named)
{
	struct port_settings settings = end("server", "");

	settings.eal_arguments = "stray";
	rig_expect_refusal(settings, EINVAL, "\"stray\"");
}

Test(memif, every_thread_keeps_the_callers_affinity)
{
	cpu_set_t wanted, found;
	struct dirent *task;
	struct port *port;
	int threads = 0;
	DIR *tasks;

	sched_getaffinity(0, sizeof(wanted), &wanted);
	port = rig_open(end("server", ""));
	tasks = opendir("/proc/self/task");
	while ((task = readdir(tasks)) != NULL) {
		if (task->d_name[0] == '.')
			continue;
		cr_assert_eq(
			sched_getaffinity(strtol(task->d_name, NULL, 10), sizeof(found), &found),
			0);
		cr_assert(CPU_EQUAL(&wanted, &found));
		threads++;
	}
	closedir(tasks);
	cr_assert_geq(threads, 3);
	port_close(port);
}
