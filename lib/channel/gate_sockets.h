/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdint.h>

/* The sockets of a gate. Descriptors never block, and a failure is a negative errno. */

/* A NULL address stands for all of the host's. */
int gate_listen_outside(const char *address, uint16_t port, unsigned int unacked_ms_max);

/* A listener that only the holder of its handle can reach. Both are -1 until it is open. */
struct inside {
	int listener, handle;
};

/* Close it also after a failure. */
int inside_open(struct inside *inside, int folder_fd);
void inside_close(struct inside *inside);

/* Has the ZeroMQ socket accept from it until that socket is closed. It touches no file. */
int inside_bind(const struct inside *inside, void *zmq_socket);
int inside_connect(const struct inside *inside);
