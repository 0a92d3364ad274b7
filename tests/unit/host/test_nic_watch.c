/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <infiniband/verbs.h>
#include <linux/netlink.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/util.h"
#include "host/nic_watch.h"

#define DEADLINE_MS 20000

/* libibverbs with one device, whose events come through a pipe. */
static struct ibv_device card = {.name = "mlx5_0"};
static struct ibv_context opened = {.device = &card};
static int events_fd, open_count;
static bool refuses;

struct ibv_device **(ibv_get_device_list)(UNUSED int *num_devices)
{
	static struct ibv_device *list[] = {&card, NULL};

	return list;
}

void
ibv_free_device_list(UNUSED struct ibv_device **list)
{
}

struct ibv_context *
ibv_open_device(UNUSED struct ibv_device *device)
{
	int fds[2];

	if (refuses || pipe(fds) != 0)
		return NULL;
	opened.async_fd = fds[0];
	events_fd = fds[1];
	open_count++;
	return &opened;
}

int
ibv_close_device(struct ibv_context *context)
{
	open_count--;
	close(events_fd);
	return close(context->async_fd);
}

int
ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	return read(context->async_fd, &event->event_type, sizeof(event->event_type)) > 0 ? 0 : -1;
}

void
ibv_ack_async_event(UNUSED struct ibv_async_event *event)
{
}

static struct nic port = {.rdma = "mlx5_0", .rdma_port = 1, .link_layer = LINK_INFINIBAND};
static const struct nic_list nics = {&port, 1};
static struct nic_watch *watch;

/* In a network namespace of its own, where nothing else happens. */
static void
start_watching(void)
{
	struct error err;

	if (unshare(CLONE_NEWNET) != 0)
		cr_skip_test("needs root");
	cr_assert_eq(nic_watch_open(&watch, &err), 0, "%s", err.text);
}

static void
tear_down(void)
{
	nic_watch_close(watch);
}

TestSuite(nic_watch, .fini = tear_down);

static bool
wakes_within(int ms)
{
	return poll(&(struct pollfd){nic_watch_fd(watch), POLLIN}, 1, ms) == 1;
}

static void
announce(enum ibv_event_type type)
{
	cr_assert_eq(write(events_fd, &type, sizeof(type)), sizeof(type));
}

Test(nic_watch, a_port_that_is_down_is_followed_until_it_is_up)
{
	start_watching();
	cr_assert(nic_watch_follow(watch, &nics));
	cr_assert_not(nic_watch_follow(watch, &nics) || nic_watch_take(watch));
	announce(IBV_EVENT_PORT_ACTIVE);
	cr_assert(wakes_within(0) && nic_watch_take(watch));
	cr_assert(open_count == 1 && !wakes_within(0));
	port.link_up = true;
	cr_assert_not(nic_watch_follow(watch, &nics));
	cr_assert_eq(open_count, 0);
}

Test(nic_watch, a_device_that_is_back_under_its_old_name_is_opened_again)
{
	start_watching();
	cr_assert(nic_watch_follow(watch, &nics));
	announce(IBV_EVENT_DEVICE_FATAL);
	cr_assert(nic_watch_take(watch));
	cr_assert(nic_watch_follow(watch, &nics));
	cr_assert_eq(open_count, 1);
}

Test(nic_watch, a_device_that_cannot_be_opened_is_not_forgotten)
{
	start_watching();
	refuses = true;
	cr_assert_not(nic_watch_follow(watch, &nics));
	cr_assert(wakes_within(DEADLINE_MS) && nic_watch_take(watch));
	refuses = false;
	cr_assert(nic_watch_follow(watch, &nics));
}

static bool
is_change(const char *command)
{
	cr_assert_eq(system(command), 0, "%s", command); /* NOLINT(cert-env33-c) */
	return nic_watch_take(watch);
}

Test(nic_watch, of_routes_only_the_default_one_is_a_change)
{
	start_watching();
	cr_assert(is_change("ip link set lo up"));
	cr_assert_not(is_change("ip route add 10.78.0.0/16 dev lo"));
	cr_assert_not(is_change("ip route add default dev lo table 7"));
	cr_assert(is_change("ip route add default dev lo"));
	cr_assert(is_change("ip route del default"));
}

static bool
is_news(const char *uevent)
{
	const struct sockaddr_nl listeners = {.nl_family = AF_NETLINK, .nl_groups = 1};
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_KOBJECT_UEVENT);

	sendto(fd, uevent, strlen(uevent), 0, (const struct sockaddr *)&listeners,
	       sizeof(listeners));
	close(fd);
	cr_assert(wakes_within(DEADLINE_MS));
	return nic_watch_take(watch);
}

Test(nic_watch, of_devices_only_those_of_rdma_are_news)
{
	start_watching();
	cr_assert_not(is_news("SUBSYSTEM=block"));
	cr_assert(is_news("SUBSYSTEM=infiniband"));
	cr_assert(is_news("SUBSYSTEM=infiniband_verbs"));
}
