/* SPDX-License-Identifier: BSD-3-Clause */
#include "nic_watch.h"

#include <fcntl.h>
#include <infiniband/verbs.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util.h"

#define DEVICES_MAX 64
#define KERNEL_UEVENT_GROUP 1
#define MESSAGES_PER_TAKE 4096

struct nic_watch {
	int epoll_fd, route_fd, uevent_fd;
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
	struct nic_watch *watch = malloc(sizeof(*watch));

	if (watch == NULL)
		return error_no_memory(err);
	*watch = (struct nic_watch){epoll_create1(EPOLL_CLOEXEC), -1, -1};
	if (watch->epoll_fd < 0 ||
	    !subscribe(watch, NETLINK_ROUTE, RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR,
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
	close(watch->uevent_fd);
	close(watch->route_fd);
	close(watch->epoll_fd);
	free(watch);
}

int
nic_watch_fd(const struct nic_watch *watch)
{
	return watch->epoll_fd;
}

/* Whether a message held `mark`, or some were lost. Any message holds an empty mark. */
static bool
drain(int fd, const char *mark)
{
	bool found = false;
	char message[4096];

	for (int i = 0; i < MESSAGES_PER_TAKE; i++) {
		ssize_t length = recv(fd, message, sizeof(message), 0);

		if (length < 0 && errno != ENOBUFS)
			break;
		found |= length < 0 || memmem(message, length, mark, strlen(mark)) != NULL;
	}
	return found;
}

bool
nic_watch_take(struct nic_watch *watch)
{
	/* The mark also matches infiniband_verbs, which makes the device files. */
	bool changed = drain(watch->uevent_fd, "SUBSYSTEM=infiniband");

	changed |= drain(watch->route_fd, "");
	for (size_t i = watch->device_count; i-- > 0;) {
		struct ibv_async_event event;

		while (ibv_get_async_event(watch->devices[i], &event) == 0) {
			ibv_ack_async_event(&event);
			changed = true;
		}
		/* The file of a device that has gone would stay readable. */
		if (errno != EAGAIN) {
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

		if (strcmp(nic->rdma, device) == 0 && nic->link_layer == LINK_INFINIBAND &&
		    !nic->link_up && !nic->manages_nvswitch && !nic->lacks_verbs_file &&
		    nic->verdict != RAIL_SPARE_FUNCTION)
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

bool
nic_watch_follow(struct nic_watch *watch, const struct nic_list *nics)
{
	struct ibv_device **devices;
	bool lacks_one = false, opened = false;

	for (size_t i = watch->device_count; i-- > 0;)
		if (!has_port_down(nics, ibv_get_device_name(watch->devices[i]->device)))
			drop_device(watch, i);
	for (size_t i = 0; i < nics->count; i++)
		lacks_one |= has_port_down(nics, nics->nics[i].rdma) &&
			     !is_followed(watch, nics->nics[i].rdma);
	devices = lacks_one ? ibv_get_device_list(NULL) : NULL;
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
