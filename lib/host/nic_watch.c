/* SPDX-License-Identifier: BSD-3-Clause */
#include "host/nic_watch.h"

#include <fcntl.h>
#include <glib.h>
#include <infiniband/verbs.h>
#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/nanotime.h"
#include "base/util.h"

#define DEVICES_MAX 64
#define KERNEL_UEVENT_GROUP 1
#define MESSAGES_PER_TAKE 4096
#define REMINDER_MIN_NS NS_PER_S
#define REMINDER_MAX_NS (64 * NS_PER_S)

struct nic_watch {
	int epoll_fd, route_fd, uevent_fd;
	int reminder_fd; /* a timer, for ports that are down on a device that cannot be opened */
	int64_t reminder_ns;
	struct ibv_context *devices[DEVICES_MAX];
	size_t device_count;
};

static bool
add_fd(const struct nic_watch *watch, int fd)
{
	return epoll_ctl(watch->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN}) == 0;
}

static int
subscribe(int protocol, uint32_t groups)
{
	struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = groups};
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);

	if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof(address)) != 0) {
		close(fd);
		return -1;
	}
	return fd;
}

int
link_events_open(bool with_routes)
{
	return subscribe(NETLINK_ROUTE, RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR |
						(with_routes ? RTMGRP_IPV4_ROUTE : 0));
}

int
nic_watch_open(struct nic_watch **opened, struct error *err)
{
	struct nic_watch *watch = g_new(struct nic_watch, 1);

	*watch = (struct nic_watch){epoll_create1(EPOLL_CLOEXEC), -1, -1};
	watch->reminder_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
	if (watch->epoll_fd < 0 || watch->reminder_fd < 0 || !add_fd(watch, watch->reminder_fd) ||
	    (watch->route_fd = link_events_open(true)) < 0 || !add_fd(watch, watch->route_fd)) {
		int rc = error_errno(err, errno, "cannot listen for changes of the NICs");

		nic_watch_close(watch);
		return rc;
	}
	/* Sandboxes may refuse this one. Their devices do not change. */
	watch->uevent_fd = subscribe(NETLINK_KOBJECT_UEVENT, KERNEL_UEVENT_GROUP);
	add_fd(watch, watch->uevent_fd);
	*opened = watch;
	return 0;
}

static void
drop_device(struct nic_watch *watch, size_t index)
{
	ibv_close_device(watch->devices[index]);
	watch->devices[index] = watch->devices[--watch->device_count];
}

void
nic_watch_close(struct nic_watch *watch)
{
	if (watch == NULL)
		return;
	while (watch->device_count > 0)
		drop_device(watch, 0);
	close(watch->reminder_fd);
	close(watch->uevent_fd);
	close(watch->route_fd);
	close(watch->epoll_fd);
	g_free(watch);
}

int
nic_watch_fd(const struct nic_watch *watch)
{
	return watch->epoll_fd;
}

/* This also matches infiniband_verbs, which makes the device files. */
static bool
is_about_rdma(const char *uevent, size_t length)
{
	static const char mark[] = "SUBSYSTEM=infiniband";

	return memmem(uevent, length, mark, strlen(mark)) != NULL;
}

/* Of routes only the default one matters: it marks the management port. */
static bool
is_about_nics(const char *message, size_t length)
{
	struct {
		struct nlmsghdr header;
		struct rtmsg route;
	} start = {0};

	memcpy(&start, message, MIN(length, sizeof(start)));
	if (start.header.nlmsg_type != RTM_NEWROUTE && start.header.nlmsg_type != RTM_DELROUTE)
		return true;
	return start.route.rtm_dst_len == 0 && start.route.rtm_table == RT_TABLE_MAIN;
}

/* Whether a message matters, or some were lost. */
static bool
drain(int fd, bool (*matters)(const char *message, size_t length))
{
	bool found = false;
	char message[4096];

	for (int i = 0; i < MESSAGES_PER_TAKE; i++) {
		ssize_t length = recv(fd, message, sizeof(message), 0);

		if (length < 0 && errno != ENOBUFS)
			break;
		found |= length < 0 || matters(message, length);
	}
	return found;
}

bool
link_events_take(int fd)
{
	return drain(fd, is_about_nics);
}

enum rdma_events
rdma_events_take(struct ibv_context *device)
{
	enum rdma_events found = RDMA_UNCHANGED;
	struct ibv_async_event event;

	while (ibv_get_async_event(device, &event) == 0) {
		/* Older kernels go on answering EAGAIN after this event. */
		if (event.event_type == IBV_EVENT_DEVICE_FATAL)
			found = RDMA_GONE;
		else if (found == RDMA_UNCHANGED)
			found = RDMA_CHANGED;
		ibv_ack_async_event(&event);
	}
	return errno == EAGAIN ? found : RDMA_GONE;
}

bool
nic_watch_take(struct nic_watch *watch)
{
	uint64_t expiries;
	bool changed = read(watch->reminder_fd, &expiries, sizeof(expiries)) > 0;

	changed |= drain(watch->uevent_fd, is_about_rdma);
	changed |= link_events_take(watch->route_fd);
	for (size_t i = watch->device_count; i-- > 0;) {
		enum rdma_events events = rdma_events_take(watch->devices[i]);

		changed |= events != RDMA_UNCHANGED;
		if (events == RDMA_GONE) /* its file would stay readable */
			drop_device(watch, i);
	}
	return changed;
}

static bool
has_port_down(const struct nic_list *nics, const char *device)
{
	for (size_t i = 0; i < nics->count; i++) {
		const struct nic *nic = &nics->nics[i];

		if (nic->rdma_port > 0 && strcmp(nic->rdma, device) == 0 &&
		    nic->link_layer == LINK_INFINIBAND && !nic->link_up && !nic->manages_nvswitch &&
		    !nic->subnet_management_only && nic->verdict != RAIL_SPARE_FUNCTION)
			return true;
	}
	return false;
}

static bool
is_followed(const struct nic_watch *watch, const char *device)
{
	for (size_t i = 0; i < watch->device_count; i++)
		if (strcmp(ibv_get_device_name(watch->devices[i]->device), device) == 0)
			return true;
	return false;
}

static bool
lacks_a_device(const struct nic_watch *watch, const struct nic_list *nics)
{
	for (size_t i = 0; i < nics->count; i++)
		if (has_port_down(nics, nics->nics[i].rdma) &&
		    !is_followed(watch, nics->nics[i].rdma))
			return true;
	return false;
}

static bool
follow_devices(struct nic_watch *watch, const struct nic_list *nics)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	size_t count_before = watch->device_count;

	if (devices == NULL)
		return false;
	for (size_t i = 0; devices[i] != NULL && watch->device_count < DEVICES_MAX; i++) {
		const char *name = ibv_get_device_name(devices[i]);
		struct ibv_context *context;

		if (!has_port_down(nics, name) || is_followed(watch, name))
			continue;
		context = ibv_open_device(devices[i]);
		if (context == NULL)
			continue;
		if (fcntl(context->async_fd, F_SETFL, O_NONBLOCK) == 0 &&
		    add_fd(watch, context->async_fd))
			watch->devices[watch->device_count++] = context;
		else
			ibv_close_device(context);
	}
	ibv_free_device_list(devices);
	return watch->device_count > count_before;
}

bool
nic_watch_follow(struct nic_watch *watch, const struct nic_list *nics)
{
	for (size_t i = watch->device_count; i-- > 0;)
		if (!has_port_down(nics, ibv_get_device_name(watch->devices[i]->device)))
			drop_device(watch, i);

	bool opened = lacks_a_device(watch, nics) && follow_devices(watch, nics);

	if (lacks_a_device(watch, nics))
		watch->reminder_ns =
			CLAMPED(2 * watch->reminder_ns, REMINDER_MIN_NS, REMINDER_MAX_NS);
	else
		watch->reminder_ns = 0;
	timerfd_settime(watch->reminder_fd, 0,
			&(struct itimerspec){.it_value = ns_timespec(watch->reminder_ns)}, NULL);
	return opened;
}
