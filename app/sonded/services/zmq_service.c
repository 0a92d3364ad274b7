/* SPDX-License-Identifier: BSD-3-Clause */
/* Queries over ZeroMQ. A ROUTER answers in any order, so a client that waits holds up no other. */
#include "sonded/services/zmq_service.h"

#include <glib.h>
#include <stdatomic.h>
#include <string.h>
#include <zmq.h>

#include "base/json_writer.h"
#include "base/phrase.h"
#include "channel/curve_socket.h"
#include "channel/gate.h"

/* The client's identity, those that proxies add, a request id and the empty delimiter. */
#define ENVELOPE_FRAMES_MAX 8
#define ENVELOPE_FRAME_BYTES_MAX 255
/* ZeroMQ hangs up on a longer message in silence, so leave room to refuse lesser ones in words. */
#define MESSAGE_BYTES_MAX (4 * (int64_t)QUERY_BYTES_MAX)
#define ALL_PARTS_BYTES_MAX (2 * MESSAGE_BYTES_MAX)
#define CLIENTS_MAX 4096
#define KEYLESS_CLIENTS_MAX 1024
#define REQUESTS_QUEUED_PER_CLIENT 32
#define REPLIES_QUEUED_PER_CLIENT 1000
/* While clients leave this much unread, they get only short replies. */
#define UNREAD_BYTES_MAX (16 << 20)
#define SHORT_REPLY_BYTES 1024
#define HEARTBEAT_NS (2 * NS_PER_S)
#define SUBSCRIBER_STUCK_NS (60 * NS_PER_S)

struct zmq_service {
	const struct setup *setup;
	struct queries *queries;
	atomic_size_t unread_bytes; /* ZeroMQ's own thread subtracts */
	void *context, *router, *gatekeeper, *watcher;
	struct gate *gate;
	sd_event_source *router_source, *gatekeeper_source, *watcher_source, *second_look;
	GHashTable *connected; /* the set of ZeroMQ's descriptors for its clients */
	LIST_HEAD(, requester) requesters, unreached; /* the latter's replies could not be sent */
};

/* A client, for as long as one request takes, or its subscription lasts. */
struct requester {
	struct query_client client;
	struct zmq_service *service;
	LIST_ENTRY(requester) link;
	size_t frame_count;
	zmq_msg_t envelope[ENVELOPE_FRAMES_MAX];
	int fd; /* of its connection */
	bool gone;
	json_t *token; /* the lease that a reply would have granted, had it reached the client */
	/* Of a subscriber: */
	int64_t sent_ns;  /* 0 until its subscription has been answered */
	uint64_t dropped; /* since it was last told of that */
};

static void
dismiss(struct requester *requester)
{
	for (size_t i = 0; i < requester->frame_count; i++)
		zmq_msg_close(&requester->envelope[i]);
	LIST_REMOVE(requester, link);
	json_decref(requester->token);
	g_free(requester);
}

static void
free_text(void *text, void *service)
{
	((struct zmq_service *)service)->unread_bytes -= strlen(text);
	g_free(text);
}

/* NULL if it cannot be written. */
static char *
text_of_json(const json_t *json)
{
	GString *text = g_string_new(NULL);
	bool written = reply_append(text, json, RECORD_DUMP_FLAGS);

	return g_string_free(text, !written);
}

static char *
reply_to_text(const struct zmq_service *service, const json_t *reply)
{
	json_auto_t *refusal = NULL;
	json_t *id = json_object_get(reply, "id");
	char *text = text_of_json(reply);

	if (text != NULL &&
	    (service->unread_bytes < UNREAD_BYTES_MAX || strlen(text) <= SHORT_REPLY_BYTES))
		return text;
	refusal =
		text == NULL
			? reply_error("failed", "the reply cannot be written as JSON")
			: reply_error("busy",
				      "the reply was dropped, for clients have left %d MiB unread",
				      UNREAD_BYTES_MAX >> 20);
	g_free(text);
	if (json_dumpb(id, NULL, 0, JSON_ENCODE_ANY) <= SHORT_REPLY_BYTES)
		json_object_set(refusal, "id", id);
	return text_of_json(refusal);
}

/* Takes over the text, which may be NULL. False if the client has gone or does not read. */
static bool
send_text(struct requester *requester, char *text)
{
	struct zmq_service *service = requester->service;
	bool sent = true;
	zmq_msg_t frame;

	if (text == NULL)
		return false;
	/* If the first frame goes, all do. */
	for (size_t i = 0; sent && i < requester->frame_count; i++) {
		zmq_msg_t *part = &requester->envelope[i];

		sent = zmq_send(service->router, zmq_msg_data(part), zmq_msg_size(part),
				ZMQ_SNDMORE | ZMQ_DONTWAIT) >= 0;
	}
	requester->gone |= !sent && errno == EHOSTUNREACH;
	zmq_msg_init_data(&frame, text, strlen(text), free_text, service);
	service->unread_bytes += zmq_msg_size(&frame);
	if (sent) {
		zmq_msg_send(&frame, service->router, ZMQ_DONTWAIT);
		requester->sent_ns = clock_ns(CLOCK_MONOTONIC);
	}
	zmq_msg_close(&frame);
	/* ZeroMQ's descriptor signals only an edge, and any call on the socket may swallow it. */
	sd_event_source_set_enabled(service->second_look, SD_EVENT_ONESHOT);
	return sent;
}

/* A ROUTER cannot hang up on a subscriber that lags, so that is told how much it has missed. */
static bool
tell_of_drops(struct requester *subscriber)
{
	json_auto_t *notice = NULL;

	if (subscriber->dropped == 0)
		return true;
	notice = OBJECT({"type", json_string("dropped")},
			{"count", json_integer(subscriber->dropped)});
	if (send_text(subscriber, text_of_json(notice)))
		subscriber->dropped = 0;
	return subscriber->dropped == 0;
}

/* As on the Unix socket, a client's new subscription replaces its last. */
static void
replace_subscription(const struct requester *fresh)
{
	zmq_msg_t *identity = (zmq_msg_t *)&fresh->envelope[0];
	struct requester *other;

	LIST_FOREACH(other, &fresh->service->requesters, link)
		other->gone |= other != fresh && other->client.streams &&
			       zmq_msg_size(&other->envelope[0]) == zmq_msg_size(identity) &&
			       memcmp(zmq_msg_data(&other->envelope[0]), zmq_msg_data(identity),
				      zmq_msg_size(identity)) == 0;
}

static void
answer(struct requester *requester, const json_t *reply)
{
	struct zmq_service *service = requester->service;

	if (!requester->gone && send_text(requester, reply_to_text(service, reply))) {
		dismiss(requester);
		return;
	}
	/* The service that is replying must not be called back, so the rest is done later. */
	requester->gone = true;
	if (json_is_true(json_object_get(reply, "granted")))
		requester->token = json_incref(json_object_get(reply, "lease"));
	LIST_REMOVE(requester, link);
	LIST_INSERT_HEAD(&service->unreached, requester, link);
	sd_event_source_set_enabled(service->second_look, SD_EVENT_ONESHOT);
}

/* A client may go just as it is granted a token, which nobody would then release. */
static void
settle_unreached(struct zmq_service *service)
{
	for (struct requester *next, *requester = LIST_FIRST(&service->unreached);
	     requester != NULL; requester = next) {
		json_auto_t *release = NULL;

		next = LIST_NEXT(requester, link);
		if (requester->token == NULL) {
			dismiss(requester);
			continue;
		}
		release = OBJECT({"type", json_string("release")},
				 {"lease", g_steal_pointer(&requester->token)});
		LIST_REMOVE(requester, link);
		LIST_INSERT_HEAD(&service->requesters, requester, link);
		query_submit(service->queries, &requester->client, release);
	}
}

static void
follow_connections(struct zmq_service *service)
{
	struct socket_event news;

	while (socket_next_event(service->watcher, &news)) {
		if (news.event == ZMQ_EVENT_ACCEPTED) {
			g_hash_table_add(service->connected, GINT_TO_POINTER(news.value));
			continue;
		}
		g_hash_table_remove(service->connected, GINT_TO_POINTER(news.value));
		for (struct requester *next, *each = LIST_FIRST(&service->requesters); each != NULL;
		     each = next) {
			next = LIST_NEXT(each, link);
			if (each->fd == (int)news.value && !each->gone) {
				each->gone = true;
				query_client_gone(service->queries, &each->client);
			}
		}
	}
}

static void
send_object(struct query_client *client, json_t *object)
{
	struct requester *requester = CONTAINER_OF(client, struct requester, client);
	const struct zmq_service *service = requester->service;

	if (!client->streams) {
		answer(requester, object);
	} else if (requester->sent_ns == 0 && !requester->gone) {
		replace_subscription(requester);
		requester->gone = !send_text(requester, reply_to_text(service, object));
	} else if (!requester->gone) {
		requester->dropped += service->unread_bytes >= UNREAD_BYTES_MAX ||
				      !tell_of_drops(requester) ||
				      !send_text(requester, text_of_json(object));
	}
	json_decref(object);
}

static void
tend_subscribers(void *state, UNUSED int64_t now_ns)
{
	struct zmq_service *service = state;

	for (struct requester *next, *each = LIST_FIRST(&service->requesters); each != NULL;
	     each = next) {
		next = LIST_NEXT(each, link);
		if (!each->client.streams)
			continue;
		if (!each->gone && tell_of_drops(each) &&
		    clock_ns(CLOCK_MONOTONIC) - each->sent_ns >= HEARTBEAT_NS)
			send_text(each, g_strdup("{\"type\":\"heartbeat\"}"));
		if (each->gone ||
		    clock_ns(CLOCK_MONOTONIC) - each->sent_ns >= SUBSCRIBER_STUCK_NS) {
			query_client_close(service->queries, &each->client);
			dismiss(each);
		}
	}
}

/* A REQ socket takes one reply only, and a client behind a proxy would never be seen to go. */
static bool
can_stream(struct requester *requester, const zmq_msg_t *query)
{
	return g_strcmp0(zmq_msg_gets(query, "Socket-Type"), "DEALER") == 0 &&
	       (requester->frame_count == 1 ||
		(requester->frame_count == 2 && zmq_msg_size(&requester->envelope[1]) == 0));
}

static void
submit(struct requester *requester, zmq_msg_t *query)
{
	struct zmq_service *service = requester->service;
	bool gone;

	/* First, or the end of the descriptor's last connection would be taken for this one's. */
	follow_connections(service);
	requester->fd = zmq_msg_get(query, ZMQ_SRCFD);
	requester->gone = gone =
		requester->fd >= 0 &&
		!g_hash_table_contains(service->connected, GINT_TO_POINTER(requester->fd));
	requester->client.can_stream = can_stream(requester, query);
	query_submit_text(service->queries, &requester->client, zmq_msg_data(query),
			  zmq_msg_size(query));
	if (gone)
		query_client_gone(service->queries, &requester->client);
}

/* False if no request was waiting. The last frame is the query, and the rest its envelope. */
static bool
serve_request(struct zmq_service *service)
{
	struct requester *requester = g_new0(struct requester, 1);
	bool answerable = true;
	zmq_msg_t frame;
	int length;

	requester->client = (struct query_client){.send = send_object, .uid = QUERY_NO_UID};
	requester->service = service;
	requester->fd = -1;
	LIST_INSERT_HEAD(&service->requesters, requester, link);
	zmq_msg_init(&frame);
	while ((length = zmq_msg_recv(&frame, service->router, ZMQ_DONTWAIT)) >= 0 &&
	       zmq_msg_more(&frame)) {
		answerable &= requester->frame_count < ENVELOPE_FRAMES_MAX &&
			      length <= ENVELOPE_FRAME_BYTES_MAX;
		if (answerable) {
			zmq_msg_init(&requester->envelope[requester->frame_count]);
			zmq_msg_move(&requester->envelope[requester->frame_count++], &frame);
		}
	}
	if (length >= 0 && answerable)
		submit(requester, &frame);
	else
		dismiss(requester);
	zmq_msg_close(&frame);
	return length >= 0;
}

static int
serve(UNUSED sd_event_source *source, void *context)
{
	struct zmq_service *service = context;
	int64_t end_ns = clock_ns(CLOCK_MONOTONIC) + QUERY_TURN_NS;
	bool more;

	while (service->gatekeeper != NULL && curve_admit(service->gatekeeper))
		;
	/* These may send, which can swallow the signal of a request, so requests come last. */
	follow_connections(service);
	settle_unreached(service);
	while ((more = serve_request(service)) && clock_ns(CLOCK_MONOTONIC) < end_ns)
		;
	more |= !LIST_EMPTY(&service->unreached);
	return sd_event_source_set_enabled(service->second_look,
					   more ? SD_EVENT_ONESHOT : SD_EVENT_OFF);
}

static int
on_readable(sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *service)
{
	return serve(source, service);
}

static int
watch(struct zmq_service *service, void *socket, sd_event_source **source)
{
	size_t size = sizeof(int);
	int fd;

	if (zmq_getsockopt(socket, ZMQ_FD, &fd, &size) < 0)
		return -errno;
	return sd_event_add_io(service->setup->loop, source, fd, EPOLLIN, on_readable, service);
}

static int
bind_router(struct zmq_service *service, const struct endpoint *place, bool has_key,
	    struct error *err)
{
	const char *host = strcmp(place->host, "localhost") == 0 ? "127.0.0.1" : place->host;
	const struct gate_settings settings = {
		.name = "ZeroMQ",
		.address = host,
		.port = place->port,
		.folder_fd = service->setup->run_dir_fd,
		.claim = CLAIM_CLIENT,
		.callers_max =
			MIN(has_key ? CLIENTS_MAX : KEYLESS_CLIENTS_MAX, descriptors_limit() / 16),
		.message_bytes_max = ALL_PARTS_BYTES_MAX,
	};
	int rc = gate_open(service->router, &settings, &service->gate);

	if (rc < 0)
		return error_set(
			err, -rc,
			"--zmq: cannot listen at %s port %u: %s; give a free port at one of this "
			"host's addresses",
			host, place->port, strerror(-rc));
	return 0;
}

static void
dismiss_from(struct requester *first)
{
	for (struct requester *next, *each = first; each != NULL; each = next) {
		next = LIST_NEXT(each, link);
		/* Closing a waiter answers it, which must not free it. */
		each->gone = true;
		query_client_close(each->service->queries, &each->client);
		dismiss(each);
	}
}

static void
stop(void *state)
{
	struct zmq_service *service = state;

	dismiss_from(LIST_FIRST(&service->requesters));
	dismiss_from(LIST_FIRST(&service->unreached));
	g_hash_table_unref(service->connected);
	sd_event_source_disable_unref(service->watcher_source);
	sd_event_source_disable_unref(service->second_look);
	sd_event_source_disable_unref(service->router_source);
	sd_event_source_disable_unref(service->gatekeeper_source);
	zmq_socket_monitor(service->router, NULL, 0);
	zmq_close(service->watcher);
	zmq_close(service->router);
	zmq_close(service->gatekeeper);
	zmq_ctx_term(service->context);
	gate_close(service->gate);
	g_free(service);
}

int
zmq_service_start(struct services *services, struct error *err)
{
	const struct scheduler_settings *settings = &services->setup->config.scheduler;
	const int requests = REQUESTS_QUEUED_PER_CLIENT, replies = REPLIES_QUEUED_PER_CLIENT;
	const int64_t most_bytes = MESSAGE_BYTES_MAX;
	const int none = 0, yes = 1;
	struct zmq_service *service;

	if (settings->zmq_address == NULL)
		return 0;
	service = g_new(struct zmq_service, 1);
	*service =
		(struct zmq_service){services->setup, &services->queries, .context = zmq_ctx_new(),
				     .connected = g_hash_table_new(NULL, NULL)};
	services_add(services, &(struct service){service, stop, tend_subscribers});

	if (service->context != NULL)
		service->router = zmq_socket(service->context, ZMQ_ROUTER);
	if (service->router == NULL ||
	    zmq_setsockopt(service->router, ZMQ_LINGER, &none, sizeof(none)) < 0 ||
	    zmq_setsockopt(service->router, ZMQ_ROUTER_MANDATORY, &yes, sizeof(yes)) < 0 ||
	    zmq_setsockopt(service->router, ZMQ_RCVHWM, &requests, sizeof(requests)) < 0 ||
	    zmq_setsockopt(service->router, ZMQ_SNDHWM, &replies, sizeof(replies)) < 0 ||
	    zmq_setsockopt(service->router, ZMQ_MAXMSGSIZE, &most_bytes, sizeof(most_bytes)) < 0 ||
	    watch(service, service->router, &service->router_source) < 0 ||
	    (service->watcher = socket_watch(service->context, service->router,
					     ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED)) ==
		    NULL ||
	    watch(service, service->watcher, &service->watcher_source) < 0 ||
	    sd_event_add_defer(service->setup->loop, &service->second_look, serve, service) < 0)
		return error_errno(err, errno, "--zmq: cannot open a socket");
	if (settings->zmq_key_file != NULL &&
	    ((service->gatekeeper = curve_gatekeeper(service->context)) == NULL ||
	     !curve_serve(service->router, &service->setup->client_key) ||
	     watch(service, service->gatekeeper, &service->gatekeeper_source) < 0))
		return error_errno(err, errno, "--zmq-key-file: cannot set up CURVE");
	return bind_router(service, &services->setup->config.zmq, service->gatekeeper != NULL, err);
}
