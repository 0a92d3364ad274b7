/* SPDX-License-Identifier: BSD-3-Clause */
#include "channel/socket_set.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <zmq.h>

#include "base/util.h"

/* While sources are known to have more, asking the kernel for others can wait this long. */
#define ROUNDS_PER_COLLECTION 16

bool
socket_set_open(struct socket_set *set)
{
	*set = (struct socket_set){.fd = epoll_create1(EPOLL_CLOEXEC),
				   .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
	TAILQ_INIT(&set->unread);
	return socket_set_include(set, NULL, set->wake_fd);
}

bool
socket_set_include(struct socket_set *set, struct source *source, int fd)
{
	struct epoll_event event = {.events = EPOLLIN, .data.ptr = source};

	return epoll_ctl(set->fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

void
socket_set_close(struct socket_set *set)
{
	close(set->fd);
	close(set->wake_fd);
}

void
socket_set_wake(struct socket_set *set)
{
	if (!set->awake)
		set->awake = eventfd_write(set->wake_fd, 1) == 0;
}

void
socket_set_put_back(struct socket_set *set, struct source *source)
{
	if (!source->listed)
		TAILQ_INSERT_TAIL(&set->unread, source, entry);
	source->listed = true;
}

static void
unlist(struct socket_set *set, struct source *source)
{
	if (source->listed)
		TAILQ_REMOVE(&set->unread, source, entry);
	source->listed = false;
}

void
socket_set_recheck(struct socket_set *set, struct source *source)
{
	size_t size = sizeof(int);
	int events = 0;

	zmq_getsockopt(source->socket, ZMQ_EVENTS, &events, &size);
	if (events & ZMQ_POLLIN) {
		socket_set_put_back(set, source);
		socket_set_wake(set);
	}
}

static int
control_epoll(struct socket_set *set, int operation, struct source *source)
{
	struct epoll_event event = {.events = EPOLLIN, .data.ptr = source};
	size_t size = sizeof(int);
	int fd = -1;

	zmq_getsockopt(source->socket, ZMQ_FD, &fd, &size);
	return epoll_ctl(set->fd, operation, fd, &event);
}

bool
socket_set_add(struct socket_set *set, struct source *source, void *socket)
{
	source->socket = socket;
	if (socket == NULL || control_epoll(set, EPOLL_CTL_ADD, source) < 0)
		return false;
	socket_set_recheck(set, source);
	return true;
}

void
socket_set_remove(struct socket_set *set, struct source *source)
{
	if (source->socket == NULL)
		return;
	unlist(set, source);
	control_epoll(set, EPOLL_CTL_DEL, source);
	zmq_socket_monitor(source->socket, NULL, 0);
	zmq_close(source->socket);
	source->socket = NULL;
}

void
socket_set_collect(struct socket_set *set)
{
	struct epoll_event events[64];
	int count;

	if (!TAILQ_EMPTY(&set->unread) && ++set->rounds % ROUNDS_PER_COLLECTION != 0)
		return;
	count = epoll_wait(set->fd, events, ARRAY_SIZE(events), 0);
	for (int i = 0; i < count; i++)
		if (events[i].data.ptr != NULL)
			socket_set_put_back(set, events[i].data.ptr);
}

struct source *
socket_set_next(struct socket_set *set)
{
	struct source *source = TAILQ_FIRST(&set->unread);

	if (source != NULL)
		unlist(set, source);
	return source;
}

void
socket_set_settle(struct socket_set *set, bool more)
{
	eventfd_t ignored;

	if (more || !TAILQ_EMPTY(&set->unread))
		socket_set_wake(set);
	else if (set->awake)
		set->awake = eventfd_read(set->wake_fd, &ignored) < 0;
}
