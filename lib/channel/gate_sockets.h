/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdint.h>

/* The two listeners of a gate. Each returns a descriptor that never blocks, or a negative errno. */

/* A NULL address stands for all of the host's. */
int gate_listen_outside(const char *address, uint16_t port, unsigned int unacked_ms_max);

/* Binds the ZeroMQ socket where only the holder of the returned handle can reach it. */
int gate_listen_inside(void *socket, int folder_fd);
int gate_connect_inside(int handle);
