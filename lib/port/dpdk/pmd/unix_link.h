/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <sys/un.h>

#include "base/errors.h"

/* Unix sequenced-packet sockets, as memif uses. Each call returns a negative errno on failure. */

struct unix_name {
	char text[sizeof(((struct sockaddr_un *)0)->sun_path) - 1];
	bool abstract;
};

/* Both return a socket that does not block. */
int unix_listen(const struct unix_name *name);
int unix_connect(const struct unix_name *name);

/* Removes a socket's file if nobody listens there any more. Other kinds of file stay. */
void unix_remove_stale(const struct unix_name *name);

/* A message, with at most one descriptor, which the receiver must close. */
struct unix_message {
	unsigned char bytes[256];
	size_t length;
	int fd; /* -1 if none came with it */
};

/* -EPIPE once the other end has closed. */
int unix_receive(int socket_fd, struct unix_message *message);
int unix_send(int socket_fd, const struct unix_message *message);
