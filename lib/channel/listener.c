/* SPDX-License-Identifier: BSD-3-Clause */
#include "channel/listener.h"

#include <arpa/inet.h>
#include <string.h>
#include <zmq.h>

#include "channel/curve_socket.h"

#define BATCH_US 4000

_Static_assert(GATE_DOORS >= 2 * KEYRING_KEYS_MAX, "new keys get doors before the old lose theirs");

static bool
is_address(const char *host)
{
	struct in6_addr binary;

	return inet_pton(AF_INET, host, &binary) == 1 || inet_pton(AF_INET6, host, &binary) == 1;
}

/* NULL for all. A host's own name often resolves to loopback, so only an address narrows it. */
static const char *
address_to_bind(const struct endpoint *own, bool keyless)
{
	if (own->host == NULL)
		return keyless ? "127.0.0.1" : NULL;
	if (strcmp(own->host, "localhost") == 0)
		return "127.0.0.1";
	return is_address(own->host) ? own->host : NULL;
}

int
listener_open(struct listener *listener, const struct endpoint *own, const struct keyring *keys,
	      int folder_fd, struct error *err)
{
	const struct gate_settings settings = {
		.name = "control",
		.address = address_to_bind(own, keys->keyless),
		.port = own->port,
		.folder_fd = folder_fd,
		.claim = CLAIM_MEMBER,
		.callers_max = UINT_MAX,
		.message_bytes_max = UINT64_MAX,
		.unacked_ms_max = CURVE_UNACKED_MS_MAX,
		.batch_us = BATCH_US,
	};
	int rc;

	if (keys->keyless && own->host != NULL && !endpoint_on_loopback(own))
		return error_set(err, EINVAL,
				 "%s is not on loopback, so a key is needed: make one with `sonde "
				 "keygen FILE`, and give each node a copy with --key-file",
				 own->host);
	listener->gatekeeper.kind = SOURCE_GATEKEEPER;
	if (!socket_set_add(listener->sockets, &listener->gatekeeper,
			    curve_gatekeeper(listener->context)))
		return error_set(err, EMFILE,
				 "cannot open the control sockets: raise the limit on open files");
	rc = gate_open(NULL, &settings, &listener->gate);
	if (rc < 0)
		return error_set(
			err, EADDRNOTAVAIL,
			"cannot listen for control traffic at %s port %u: %s; %s",
			own->host ?: "this host's", own->port, strerror(-rc),
			rc == -EADDRINUSE
				? "stop the program that is there, or change the port in --nodes"
				: "give this node one of the host's own addresses in --nodes");
	rc = listener_set_keys(listener, keys, err);
	/* Only now, or an early caller would be refused as if its key were wrong. */
	if (rc == 0 && (rc = gate_start(listener->gate)) < 0)
		return error_errno(err, -rc, "cannot start the thread sonde-gate");
	return rc;
}

static void
shut_door(struct listener *listener, struct door *door)
{
	gate_shut_door(listener->gate, door - listener->doors);
	socket_set_remove(listener->sockets, &door->router);
	explicit_bzero(&door->key, sizeof(door->key));
}

static bool
open_door(struct listener *listener, const struct cluster_key *key)
{
	struct door *shut = NULL;

	for (struct door *door = listener->doors; door < listener->doors + GATE_DOORS; door++) {
		if (door->router.socket == NULL)
			shut = shut ?: door;
		else if (cluster_keys_equal(&door->key, key))
			return true;
	}
	shut->key = *key;
	shut->router.kind = SOURCE_ROUTER;
	if (!socket_set_add(listener->sockets, &shut->router,
			    curve_router(listener->context, key)) ||
	    gate_open_door(listener->gate, shut - listener->doors, shut->router.socket,
			   key->listener.secret_key) < 0)
		return false;
	socket_set_recheck(listener->sockets, &shut->router);
	return true;
}

int
listener_set_keys(struct listener *listener, const struct keyring *keys, struct error *err)
{
	bool was_open[GATE_DOORS], opened = true;

	for (int i = 0; i < GATE_DOORS; i++)
		was_open[i] = listener->doors[i].router.socket != NULL;
	for (unsigned int i = 0; opened && i < keys->count; i++)
		opened = open_door(listener, &keys->list[i]);
	for (int i = 0; i < GATE_DOORS; i++)
		if (opened ? keyring_find(keys, &listener->doors[i].key) < 0 : !was_open[i])
			shut_door(listener, &listener->doors[i]);
	if (!opened)
		return error_set(err, EMFILE,
				 "cannot open a control socket: raise the limit on open files");
	return 0;
}

void
listener_close_sockets(struct listener *listener)
{
	for (struct door *door = listener->doors; door < listener->doors + GATE_DOORS; door++) {
		curve_linger(door->router.socket);
		socket_set_remove(listener->sockets, &door->router);
		explicit_bzero(&door->key, sizeof(door->key));
	}
	socket_set_remove(listener->sockets, &listener->gatekeeper);
}

bool
return_path_read(struct source *router, struct return_path *path)
{
	int bytes = zmq_recv(router->socket, path->id, sizeof(path->id), ZMQ_DONTWAIT);

	path->router = router;
	path->id_bytes = MIN(bytes, ROUTING_ID_BYTES_MAX);
	return bytes >= 0;
}

bool
return_path_send(struct socket_set *sockets, struct return_path *path, struct blob frame)
{
	struct source *router = path->router;
	bool sent;

	if (router == NULL || router->socket == NULL) {
		path->router = NULL;
		return false;
	}
	sent = zmq_send(router->socket, path->id, path->id_bytes, ZMQ_SNDMORE | ZMQ_DONTWAIT) >=
		       0 &&
	       zmq_send(router->socket, frame.start, frame.bytes, ZMQ_DONTWAIT) >= 0;
	if (!sent && errno == EHOSTUNREACH)
		path->router = NULL;
	socket_set_recheck(sockets, router);
	return sent;
}
