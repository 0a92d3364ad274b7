/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/pack.h"
#include "channel/gate.h"
#include "channel/socket_set.h"
#include "fleet/members.h"
#include "probe/cluster_key.h"

/*
 * The control port. A CURVE server has one secret key, so there is a ROUTER for each key that is
 * held, behind one gate that tells from a caller's handshake which of them it wants.
 */
struct listener {
	void *context;
	struct socket_set *sockets;
	struct gate *gate;
	struct source gatekeeper;
	struct door {
		struct source router; /* its socket is NULL while the door is shut */
		struct cluster_key key;
	} doors[GATE_DOORS];
};

#define ROUTING_ID_BYTES_MAX 255

/* The way back to a caller, by the connection that it made. */
struct return_path {
	struct source *router; /* NULL if there is none */
	uint8_t id_bytes;
	uint8_t id[ROUTING_ID_BYTES_MAX];
};

/* Set `context` and `sockets` first. Close it also after a failure. `folder_fd` is for the gate. */
int listener_open(struct listener *listener, const struct endpoint *own, const struct keyring *keys,
		  int folder_fd, struct error *err);

/* Ends the connections of any other key, and leaves the rest alone. A failure changes nothing. */
int listener_set_keys(struct listener *listener, const struct keyring *keys, struct error *err);

/* Closes its sockets. Then end the context, which sends their last messages, and close the gate. */
void listener_close_sockets(struct listener *listener);

/* Reads the first part of a ROUTER's next message. False if it has none. */
bool return_path_read(struct source *router, struct return_path *path);

/* False if the frame cannot leave now. The path is cleared if its connection has ended. */
bool return_path_send(struct socket_set *sockets, struct return_path *path, struct blob frame);
