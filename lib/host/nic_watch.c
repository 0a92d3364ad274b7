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

static bool
subscribe(const struct nic_watch *watch, int protocol, uint32_t groups, int *fd)
{
	struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = groups};

	*fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);
	return *fd >= 0 && bind(*fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
	       add_fd(watch, *fd);
}

int
nic_watch_open(struct nic_watch **opened, struct error *err)
{
	struct nic_watch *watch = g_new(struct nic_watch, 1);

	*watch = (struct nic_watch){epoll_create1(EPOLL_CLOEXEC), -1, -1};
	watch->reminder_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
	if (watch->epoll_fd < 0 || watch->reminder_fd < 0 || !add_fd(watch, watch->reminder_fd) ||
	    !subscribe(watch, NETLINK_ROUTE,
		       RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR | RTMGRP_IPV4_ROUTE,
		       &watch->route_fd)) {
		int rc = error_errno(err, errno, "cannot listen for changes of the NICs");

		nic_watch_close(watch);
		return rc;
	}
	/* Sandboxes may refuse this one. Their devices do not change. */
	subscribe(watch, NETLINK_KOBJECT_UEVENT, KERNEL_UEVENT_GROUP, &watch->uevent_fd);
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
nic_watch_take(struct nic_watch *watch)
{
	uint64_t expiries;
	bool changed = read(watch->reminder_fd, &expiries, sizeof(expiries)) > 0;

	changed |= drain(watch->uevent_fd, is_about_rdma);
	changed |= drain(watch->route_fd, is_about_nics);
	for (size_t i = watch->device_count; i-- > 0;) {
		struct ibv_async_event event;
		bool has_gone = false;

		while (ibv_get_async_event(watch->devices[i], &event) == 0) {
			has_gone |= event.event_type == IBV_EVENT_DEVICE_FATAL;
			ibv_ack_async_event(&event);
			changed = true;
		}
		/* Its file would stay readable, and older kernels go on answering EAGAIN. */
		if (has_gone || errno != EAGAIN) {
			drop_device(watch, i);
			changed = true;
		}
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
follow_device(struct nic_watch *watch, struct ibv_device *device)
{
	struct ibv_context *context =
		watch->device_count < DEVICES_MAX ? ibv_open_device(device) : NULL;

	if (context == NULL)
		return false;
	if (fcntl(context->async_fd, F_SETFL, O_NONBLOCK) < 0 ||
	    !add_fd(watch, context->async_fd)) {
		ibv_close_device(context);
		return false;
	}
	watch->devices[watch->device_count++] = context;
	return true;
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
	bool opened = false;

	if (devices == NULL)
		return false;
	for (size_t i = 0; devices[i] != NULL; i++) {
		const char *name = ibv_get_device_name(devices[i]);

		if (has_port_down(nics, name) && !is_followed(watch, name))
			opened |= follow_device(watch, devices[i]);
	}
	ibv_free_device_list(devices);
	return opened;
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
