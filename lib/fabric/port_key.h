/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/map.h"
#include "base/util.h"

#define PORT_KEY_SIZE (NODE_NAME_SIZE + PORT_NAME_SIZE)

/* A node's name and a port's, joined in `room`. */
static inline struct map_key
port_key(char room[PORT_KEY_SIZE], const char *node, const char *port)
{
	size_t node_bytes = strnlen(node, NODE_NAME_SIZE - 1);
	size_t port_bytes = strnlen(port, PORT_NAME_SIZE - 1);

	memcpy(room, node, node_bytes);
	room[node_bytes] = '\0';
	memcpy(room + node_bytes + 1, port, port_bytes);
	return (struct map_key){room, node_bytes + 1 + port_bytes};
}
