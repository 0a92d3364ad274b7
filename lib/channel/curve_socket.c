/* SPDX-License-Identifier: BSD-3-Clause */
#include "channel/curve_socket.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdatomic.h>
#include <string.h>
#include <zmq.h>

#include "base/hostlist.h"
#include "base/util.h"
#include "channel/protocol.h"

#define ENDPOINT_SIZE (HOSTLIST_NAME_SIZE + 32)
/* For each connection. The second bounds what hundreds of senders can heap on a stalled reader. */
#define UNSENT_MESSAGES_MAX 256
#define UNREAD_MESSAGES_MAX 64
#define LINGER_MS 200
#define KEY_TEXT_BYTES (CLUSTER_KEY_BYTES / 4 * 5) /* in Z85 */
#define ZAP_FRAMES 7
#define ZAP_FRAME_REQUEST_ID 1
#define ZAP_FRAME_DOMAIN 2
#define ZAP_FRAME_PUBLIC_KEY 6

static void
set_number(void *socket, int option, int value)
{
	zmq_setsockopt(socket, option, &value, sizeof(value));
}

static void *
open_socket(void *context, int type)
{
	void *socket = zmq_socket(context, type);

	if (socket != NULL)
		set_number(socket, ZMQ_LINGER, 0);
	return socket;
}

static void *
open_network_socket(void *context, int type)
{
	/* ZeroMQ hangs up on a longer message in silence, so leave room to count lesser ones. */
	const int64_t most_bytes = 2 * (int64_t)CONTROL_MESSAGE_BYTES_MAX;
	void *socket = open_socket(context, type);

	if (socket == NULL)
		return NULL;
	zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &most_bytes, sizeof(most_bytes));
	set_number(socket, ZMQ_SNDHWM, UNSENT_MESSAGES_MAX);
	set_number(socket, ZMQ_RCVHWM, UNREAD_MESSAGES_MAX);
	return socket;
}

/* ZeroMQ repeats a server's domain in each question, so that names the one caller to admit. */
bool
curve_serve(void *socket, const struct cluster_key *key)
{
	char caller[KEY_TEXT_BYTES + 1];

	zmq_z85_encode(caller, key->caller.public_key, CLUSTER_KEY_BYTES);
	return zmq_setsockopt(socket, ZMQ_CURVE_SERVER, &(int){1}, sizeof(int)) == 0 &&
	       zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, key->listener.secret_key,
			      CLUSTER_KEY_BYTES) == 0 &&
	       zmq_setsockopt(socket, ZMQ_ZAP_DOMAIN, caller, KEY_TEXT_BYTES) == 0;
}

void *
curve_router(void *context, const struct cluster_key *key)
{
	void *socket = open_network_socket(context, ZMQ_ROUTER);

	if (socket == NULL)
		return NULL;
	set_number(socket, ZMQ_ROUTER_MANDATORY, 1);
	if (curve_serve(socket, key))
		return socket;
	zmq_close(socket);
	return NULL;
}

void
curve_linger(void *socket)
{
	if (socket != NULL)
		set_number(socket, ZMQ_LINGER, LINGER_MS);
}

void *
curve_caller(void *context, const struct cluster_key *key)
{
	void *socket = open_network_socket(context, ZMQ_DEALER);

	if (socket == NULL)
		return NULL;
	zmq_setsockopt(socket, ZMQ_CURVE_SERVERKEY, key->listener.public_key, CLUSTER_KEY_BYTES);
	zmq_setsockopt(socket, ZMQ_CURVE_PUBLICKEY, key->caller.public_key, CLUSTER_KEY_BYTES);
	zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, key->caller.secret_key, CLUSTER_KEY_BYTES);
	set_number(socket, ZMQ_IMMEDIATE, 1);
	set_number(socket, ZMQ_TCP_MAXRT, CURVE_UNACKED_MS_MAX);
	set_number(socket, ZMQ_TCP_KEEPALIVE, 1);
	set_number(socket, ZMQ_TCP_KEEPALIVE_IDLE, 30);
	set_number(socket, ZMQ_CONNECT_TIMEOUT, 1500);
	set_number(socket, ZMQ_RECONNECT_IVL, 50);
	set_number(socket, ZMQ_RECONNECT_IVL_MAX, 500);
	return socket;
}

int
curve_connect(void *caller, const char *address, uint16_t port)
{
	bool ipv6 = strchr(address, ':') != NULL;
	char endpoint[ENDPOINT_SIZE];

	set_number(caller, ZMQ_IPV6, ipv6);
	snprintf(endpoint, sizeof(endpoint), ipv6 ? "tcp://[%s]:%u" : "tcp://%s:%u", address, port);
	return zmq_connect(caller, endpoint) < 0 ? -errno : 0;
}

void *
curve_gatekeeper(void *context)
{
	void *socket = open_socket(context, ZMQ_REP);

	if (socket != NULL && zmq_bind(socket, "inproc://zeromq.zap.01") < 0) {
		zmq_close(socket);
		return NULL;
	}
	return socket;
}

bool
curve_admit(void *gatekeeper)
{
	uint8_t frames[ZAP_FRAMES][KEY_TEXT_BYTES] = {0};
	char caller[KEY_TEXT_BYTES + 1];
	int lengths[ZAP_FRAMES];

	/* The listener speaks CURVE alone, whose requests always have these frames. */
	for (int i = 0; i < ZAP_FRAMES; i++)
		if ((lengths[i] =
			     zmq_recv(gatekeeper, frames[i], sizeof(frames[i]), ZMQ_DONTWAIT)) < 0)
			return false;

	zmq_z85_encode(caller, frames[ZAP_FRAME_PUBLIC_KEY], CLUSTER_KEY_BYTES);

	bool known = sodium_memcmp(caller, frames[ZAP_FRAME_DOMAIN], KEY_TEXT_BYTES) == 0;

	zmq_send(gatekeeper, "1.0", 3, ZMQ_SNDMORE);
	zmq_send(gatekeeper, frames[ZAP_FRAME_REQUEST_ID],
		 MIN(lengths[ZAP_FRAME_REQUEST_ID], KEY_TEXT_BYTES), ZMQ_SNDMORE);
	zmq_send(gatekeeper, known ? "200" : "400", 3, ZMQ_SNDMORE);
	zmq_send(gatekeeper, "", 0, ZMQ_SNDMORE); /* status text */
	zmq_send(gatekeeper, "", 0, ZMQ_SNDMORE); /* user id */
	zmq_send(gatekeeper, "", 0, 0);           /* metadata */
	return true;
}

void *
socket_watch(void *context, void *socket, int events)
{
	static atomic_uint_fast64_t serial;
	void *watcher = open_socket(context, ZMQ_PAIR);
	char endpoint[ENDPOINT_SIZE];

	if (watcher == NULL)
		return NULL;
	/* ZeroMQ's I/O thread would block on a full queue of events. */
	set_number(watcher, ZMQ_RCVHWM, 0);
	snprintf(endpoint, sizeof(endpoint), "inproc://events-%" PRIuFAST64, serial++);
	if (zmq_socket_monitor(socket, endpoint, events) == 0 &&
	    zmq_connect(watcher, endpoint) == 0)
		return watcher;
	zmq_socket_monitor(socket, NULL, 0);
	zmq_close(watcher);
	return NULL;
}

bool
socket_next_event(void *watcher, struct socket_event *news)
{
	if (zmq_recv(watcher, news, sizeof(*news), ZMQ_DONTWAIT) < 0)
		return false;
	zmq_recv(watcher, NULL, 0, ZMQ_DONTWAIT); /* the endpoint */
	return true;
}

void *
curve_watch(void *context, void *socket)
{
	return socket_watch(context, socket,
			    ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL |
				    ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL |
				    ZMQ_EVENT_HANDSHAKE_FAILED_AUTH | ZMQ_EVENT_CLOSED);
}

enum handshake
curve_next_handshake(void *watcher)
{
	struct socket_event news;

	if (!socket_next_event(watcher, &news))
		return HANDSHAKE_NONE;
	switch (news.event) {
	case ZMQ_EVENT_HANDSHAKE_SUCCEEDED:
		return HANDSHAKE_PASSED;
	case ZMQ_EVENT_CLOSED:
		return HANDSHAKE_UNREACHED;
	case ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL:
		/* The value is an errno, and ZeroMQ gives the end of a stream this one. */
		return news.value == EPIPE ? HANDSHAKE_REFUSED : HANDSHAKE_UNREACHED;
	default:
		return HANDSHAKE_GARBLED;
	}
}
