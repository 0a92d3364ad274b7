/* SPDX-License-Identifier: BSD-3-Clause */
#include "channel/gate_sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>
#include <zmq.h>

#define BACKLOG 4096
#define KEEPALIVE_IDLE_S 30
#define INSIDE_NAME ".gate.sock"
#define STREAM (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)

static int
give_up(int fd)
{
	int code = errno;

	if (fd >= 0)
		close(fd);
	return -code;
}

static void
set_number(int fd, int level, int option, int value)
{
	setsockopt(fd, level, option, &value, sizeof(value));
}

static int
listen_at(const char *address, uint16_t port, unsigned int unacked_ms_max)
{
	struct addrinfo *place, hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
	char service[sizeof("65535")];
	int fd;

	snprintf(service, sizeof(service), "%u", port);
	if (getaddrinfo(address, service, &hints, &place) != 0)
		return -EADDRNOTAVAIL;
	fd = socket(place->ai_family, STREAM, 0);
	if (fd >= 0) {
		set_number(fd, SOL_SOCKET, SO_REUSEADDR, 1);
		set_number(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
		/* Connections inherit these. */
		set_number(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
		set_number(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
		set_number(fd, IPPROTO_TCP, TCP_NODELAY, 1);
		set_number(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, (int)unacked_ms_max);
	}
	if (fd < 0 || bind(fd, place->ai_addr, place->ai_addrlen) < 0 || listen(fd, BACKLOG) < 0)
		fd = give_up(fd);
	freeaddrinfo(place);
	return fd;
}

int
gate_listen_outside(const char *address, uint16_t port, unsigned int unacked_ms_max)
{
	int fd = listen_at(address ?: "::", port, unacked_ms_max);

	if (fd == -EAFNOSUPPORT && address == NULL)
		return listen_at("0.0.0.0", port, unacked_ms_max);
	return fd;
}

/*
 * Any user could connect to an abstract socket. A file has a mode, which it takes from its socket,
 * and can still be reached through a handle once it is removed.
 */
static int
listen_in_folder(struct inside *inside, int folder_fd)
{
	struct sockaddr_un place = {.sun_family = AF_UNIX};
	int rc = 0, fd = inside->listener = socket(AF_UNIX, STREAM, 0);

	snprintf(place.sun_path, sizeof(place.sun_path), "/proc/self/fd/%d/" INSIDE_NAME,
		 folder_fd);
	unlinkat(folder_fd, INSIDE_NAME, 0);
	if (fd < 0 || fchmod(fd, 0600) < 0 ||
	    bind(fd, (struct sockaddr *)&place, sizeof(place)) < 0 || listen(fd, BACKLOG) < 0 ||
	    (inside->handle = openat(folder_fd, INSIDE_NAME, O_PATH | O_NOFOLLOW | O_CLOEXEC)) < 0)
		rc = -errno;
	unlinkat(folder_fd, INSIDE_NAME, 0);
	return rc;
}

int
inside_open(struct inside *inside, int folder_fd)
{
	char folder[] = P_tmpdir "/sonde-XXXXXX";
	int rc;

	if (folder_fd >= 0)
		return listen_in_folder(inside, folder_fd);
	if (mkdtemp(folder) == NULL)
		return -errno;
	folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	rc = folder_fd >= 0 ? listen_in_folder(inside, folder_fd) : -errno;
	give_up(folder_fd);
	rmdir(folder);
	return rc;
}

void
inside_close(struct inside *inside)
{
	give_up(inside->listener);
	give_up(inside->handle);
}

int
inside_bind(const struct inside *inside, void *zmq_socket)
{
	int fd = fcntl(inside->listener, F_DUPFD_CLOEXEC, 0);

	if (fd < 0 || zmq_setsockopt(zmq_socket, ZMQ_USE_FD, &fd, sizeof(fd)) < 0 ||
	    zmq_bind(zmq_socket, "ipc://gate") < 0)
		return give_up(fd);
	return 0;
}

int
inside_connect(const struct inside *inside)
{
	struct sockaddr_un place = {.sun_family = AF_UNIX};
	int fd = socket(AF_UNIX, STREAM, 0);

	snprintf(place.sun_path, sizeof(place.sun_path), "/proc/self/fd/%d", inside->handle);
	if (fd < 0 || connect(fd, (struct sockaddr *)&place, sizeof(place)) < 0)
		return give_up(fd);
	return fd;
}
