/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "channel/gate.h"

/* The two listeners of a gate. Each returns a descriptor that never blocks, or a negative errno. */

int gate_listen_outside(const struct gate_settings *settings);

/* Binds the ZeroMQ socket where only the holder of the returned handle can reach it. */
int gate_listen_inside(void *socket, int folder_fd);
int gate_connect_inside(int handle);
