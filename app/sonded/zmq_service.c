/* SPDX-License-Identifier: BSD-3-Clause */
/* Queries over ZeroMQ. A ROUTER answers in any order, so a client that waits holds up no other. */
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <zmq.h>

#include "curve_socket.h"
#include "feature.h"
#include "query.h"

/* The client's identity, those that proxies add, a request id and the empty delimiter. */
#define ENVELOPE_FRAMES_MAX 8
/* ZeroMQ hangs up on a longer message in silence, so leave room to refuse lesser ones in words. */
#define MESSAGE_BYTES_MAX (64 * (int64_t)QUERY_BYTES_MAX)
#define QUEUED_PER_CLIENT 1000
#define REQUESTS_PER_TURN 32

struct service {
	struct daemon *daemon;
	struct cluster_key key;
	void *context, *router, *gatekeeper;
	sd_event_source *router_source, *gatekeeper_source, *second_look;
	LIST_HEAD(, visitor) visitors;
};

/* A client, for as long as one request takes. */
struct visitor {
	struct query_client client;
	struct service *service;
	LIST_ENTRY(visitor) link;
	size_t frame_count;
	zmq_msg_t envelope[ENVELOPE_FRAMES_MAX];
};

static void
dismiss(struct visitor *visitor)
{
	for (size_t i = 0; i < visitor->frame_count; i++)
		zmq_msg_close(&visitor->envelope[i]);
	LIST_REMOVE(visitor, link);
	free(visitor);
}

/* ZeroMQ's descriptor signals only an edge, and any call on the socket may swallow it. */
static void
look_again(struct service *service)
{
	sd_event_source_set_enabled(service->second_look, SD_EVENT_ONESHOT);
}

/* A ROUTER drops the reply to a client that has gone or does not read. */
static void
send_reply(struct query_client *client, json_t *reply)
{
	struct visitor *visitor = CONTAINER_OF(client, struct visitor, client);
	struct service *service = visitor->service;
	char *text = json_dumps(reply, RECORD_DUMP_FLAGS);

	for (size_t i = 0; text != NULL && i < visitor->frame_count; i++)
		zmq_msg_send(&visitor->envelope[i], service->router, ZMQ_SNDMORE | ZMQ_DONTWAIT);
	if (text != NULL)
		zmq_send(service->router, text, strlen(text), ZMQ_DONTWAIT);
	free(text);
	json_decref(reply);
	dismiss(visitor);
	look_again(service);
}

/* False if no request was waiting. The last frame is the query, and the rest its envelope. */
static bool
serve_request(struct service *service)
{
	struct visitor *visitor = calloc(1, sizeof(*visitor));
	zmq_msg_t frame;
	int length;

	if (visitor == NULL)
		return false;
	visitor->client = (struct query_client){.send = send_reply, .uid = QUERY_NO_UID};
	visitor->service = service;
	LIST_INSERT_HEAD(&service->visitors, visitor, link);
	zmq_msg_init(&frame);
	while ((length = zmq_msg_recv(&frame, service->router, ZMQ_DONTWAIT)) >= 0 &&
	       zmq_msg_more(&frame)) {
		if (visitor->frame_count < ENVELOPE_FRAMES_MAX) {
			zmq_msg_init(&visitor->envelope[visitor->frame_count]);
			zmq_msg_move(&visitor->envelope[visitor->frame_count++], &frame);
		}
	}
	if (length >= 0)
		query_submit_text(service->daemon, &visitor->client, zmq_msg_data(&frame), length);
	else
		dismiss(visitor);
	zmq_msg_close(&frame);
	return length >= 0;
}

static int
serve(UNUSED sd_event_source *source, void *context)
{
	struct service *service = context;
	int served = 0;

	while (service->gatekeeper != NULL && curve_admit(service->gatekeeper, &service->key))
		;
	while (served < REQUESTS_PER_TURN && serve_request(service))
		served++;
	return sd_event_source_set_enabled(service->second_look, served == REQUESTS_PER_TURN
									 ? SD_EVENT_ONESHOT
									 : SD_EVENT_OFF);
}

static int
on_readable(sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *service)
{
	return serve(source, service);
}

static int
watch(struct service *service, void *socket, sd_event_source **source)
{
	size_t size = sizeof(int);
	int fd;

	if (zmq_getsockopt(socket, ZMQ_FD, &fd, &size) < 0)
		return -errno;
	return sd_event_add_io(service->daemon->loop, source, fd, EPOLLIN, on_readable, service);
}

static int
demand_client_key(struct service *service, const char *path, struct error *err)
{
	const int yes = 1;
	int rc = cluster_key_load(path, &service->key, err);

	if (rc < 0)
		return rc;
	if (sodium_memcmp(&service->key, &service->daemon->key, sizeof(service->key)) == 0)
		return error_set(
			err, EINVAL,
			"--zmq-key-file: %s holds the cluster's secret, with which a client could "
			"pose as a node; make another with sonde keygen",
			path);
	service->gatekeeper = curve_gatekeeper(service->context);
	if (service->gatekeeper == NULL ||
	    zmq_setsockopt(service->router, ZMQ_CURVE_SERVER, &yes, sizeof(yes)) < 0 ||
	    zmq_setsockopt(service->router, ZMQ_CURVE_SECRETKEY, service->key.listener.secret_key,
			   CLUSTER_KEY_BYTES) < 0 ||
	    watch(service, service->gatekeeper, &service->gatekeeper_source) < 0)
		return error_errno(err, errno, "--zmq-key-file: cannot set up CURVE");
	return 0;
}

static int
bind_router(struct service *service, const struct member *place, bool has_key, struct error *err)
{
	const char *host = strcmp(place->host, "localhost") == 0 ? "127.0.0.1" : place->host;
	const int is_ipv6 = strchr(host, ':') != NULL;
	char endpoint[320];

	if (!has_key && !member_on_loopback(place))
		return error_set(
			err, EINVAL,
			"--zmq: %s is beyond loopback, so clients must have a key: make one with "
			"sonde keygen and give it as --zmq-key-file",
			host);
	snprintf(endpoint, sizeof(endpoint), is_ipv6 ? "tcp://[%s]:%u" : "tcp://%s:%u", host,
		 place->port);
	if (zmq_setsockopt(service->router, ZMQ_IPV6, &is_ipv6, sizeof(is_ipv6)) < 0 ||
	    zmq_bind(service->router, endpoint) < 0)
		return error_set(err, errno,
				 "--zmq: cannot listen at %s: %s; give a free port at one of this "
				 "host's addresses",
				 endpoint, zmq_strerror(errno));
	return 0;
}

static int
listen_at(struct service *service, const char *address, bool has_key, struct error *err)
{
	const char *rest = strncmp(address, "tcp://", 6) == 0 ? address + 6 : address;
	bool is_anywhere = rest[0] == '*';
	struct members parsed = {0};
	char text[320];
	int rc;

	/* An address here is written as a node's is. */
	snprintf(text, sizeof(text), "zmq=%s%s", is_anywhere ? "0.0.0.0" : "", rest + is_anywhere);
	if (members_parse(text, 0, &parsed, err) < 0 || parsed.count != 1 ||
	    parsed.list[0].port == 0)
		rc = error_set(err, EINVAL,
			       "--zmq \"%.80s\": write ADDRESS:PORT, as in 127.0.0.1:5555",
			       address);
	else
		rc = bind_router(service, &parsed.list[0], has_key, err);
	members_free(&parsed);
	return rc;
}

static int
open_service(struct service *service, const struct scheduler_settings *settings, struct error *err)
{
	const int64_t most_bytes = MESSAGE_BYTES_MAX;
	const int none = 0, backlog = 4096, queued = QUEUED_PER_CLIENT;
	int rc = 0;

	service->context = zmq_ctx_new();
	service->router =
		service->context != NULL ? zmq_socket(service->context, ZMQ_ROUTER) : NULL;
	if (service->router == NULL ||
	    zmq_setsockopt(service->router, ZMQ_LINGER, &none, sizeof(none)) < 0 ||
	    zmq_setsockopt(service->router, ZMQ_BACKLOG, &backlog, sizeof(backlog)) < 0 ||
	    zmq_setsockopt(service->router, ZMQ_SNDHWM, &queued, sizeof(queued)) < 0 ||
	    zmq_setsockopt(service->router, ZMQ_MAXMSGSIZE, &most_bytes, sizeof(most_bytes)) < 0 ||
	    watch(service, service->router, &service->router_source) < 0 ||
	    sd_event_add_defer(service->daemon->loop, &service->second_look, serve, service) < 0)
		return error_errno(err, errno, "--zmq: cannot open a socket");
	if (settings->zmq_key_file != NULL)
		rc = demand_client_key(service, settings->zmq_key_file, err);
	return rc < 0 ? rc
		      : listen_at(service, settings->zmq_address, service->gatekeeper != NULL, err);
}

static void
stop(void *state)
{
	struct service *service = state;

	if (service == NULL)
		return;
	for (struct visitor *visitor = LIST_FIRST(&service->visitors), *next; visitor;
	     visitor = next) {
		next = LIST_NEXT(visitor, link);
		query_client_close(service->daemon, &visitor->client);
		dismiss(visitor);
	}
	sd_event_source_disable_unref(service->second_look);
	sd_event_source_disable_unref(service->router_source);
	sd_event_source_disable_unref(service->gatekeeper_source);
	zmq_close(service->router);
	zmq_close(service->gatekeeper);
	zmq_ctx_term(service->context);
	sodium_memzero(&service->key, sizeof(service->key));
	free(service);
}

static int
start(struct daemon *daemon, void **state, struct error *err)
{
	const struct scheduler_settings *settings = &daemon->config.scheduler;
	struct service *service;
	int rc;

	if (settings->zmq_address == NULL)
		return 0;
	service = calloc(1, sizeof(*service));
	if (service == NULL)
		return error_no_memory(err);
	service->daemon = daemon;
	rc = open_service(service, settings, err);
	if (rc < 0)
		stop(service);
	else
		*state = service;
	return rc;
}

const struct feature zmq_service_feature = {.start = start, .stop = stop};
