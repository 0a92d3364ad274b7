/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/pmd/unix_link.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define BACKLOG 4

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

static int
open_socket(const struct unix_name *name, int type, bool listens)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	size_t length = strlen(name->text);
	socklen_t bytes = offsetof(struct sockaddr_un, sun_path) + length + 1;
	int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), rc;

	if (fd < 0)
		return error_code(errno);
	memcpy(address.sun_path + name->abstract, name->text, length);
	if (listens)
		rc = bind(fd, (struct sockaddr *)&address, bytes) < 0 ? -1 : listen(fd, BACKLOG);
	else
		rc = connect(fd, (struct sockaddr *)&address, bytes);
	if (rc == 0)
		return fd;
	rc = error_code(errno);
	close(fd);
	return rc;
}

int
unix_listen(const struct unix_name *name)
{
	return open_socket(name, SOCK_SEQPACKET, true);
}

int
unix_connect(const struct unix_name *name)
{
	return open_socket(name, SOCK_SEQPACKET, false);
}

void
unix_remove_stale(const struct unix_name *name)
{
	struct stat file;
	int rc;

	if (name->abstract || lstat(name->text, &file) < 0 || !S_ISSOCK(file.st_mode))
		return;
	/* A live listener turns down the wrong type with EPROTOTYPE, and never hears of it. */
	rc = open_socket(name, SOCK_DGRAM, false);
	if (rc >= 0)
		close(rc);
	if (rc == -ECONNREFUSED)
		unlink(name->text);
}

int
unix_receive(int socket_fd, struct unix_message *message)
{
	union control control;
	struct msghdr header = {
		.msg_iov = &(struct iovec){message->bytes, sizeof(message->bytes)},
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = CMSG_LEN(sizeof(int)),
	};
	ssize_t length = recvmsg(socket_fd, &header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);

	message->fd = -1;
	if (length <= 0)
		return length == 0 ? -EPIPE : error_code(errno);
	message->length = length;
	if (CMSG_FIRSTHDR(&header) != NULL && control.header.cmsg_type == SCM_RIGHTS)
		memcpy(&message->fd, CMSG_DATA(&control.header), sizeof(int));
	return 0;
}

int
unix_send(int socket_fd, const struct unix_message *message)
{
	union control control = {.bytes = {0}};
	struct msghdr header = {
		.msg_iov = &(struct iovec){(void *)message->bytes, message->length},
		.msg_iovlen = 1,
	};

	if (message->fd >= 0) {
		control.header.cmsg_len = CMSG_LEN(sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), &message->fd, sizeof(int));
		header.msg_control = &control;
		header.msg_controllen = sizeof(control);
	}
	return sendmsg(socket_fd, &header, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? error_code(errno) : 0;
}
