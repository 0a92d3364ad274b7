/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/remote.h"

#include <glib.h>
#include <string.h>

#include "base/hostlist.h"
#include "base/phrase.h"

#define ASKS_MAX 16384
/* Clients get no more, so that they cannot crowd out the daemon's own. */
#define CLIENT_ASKS_MAX 4096
#define GATHER_WIDTH 256
#define FORWARD_TIMEOUT_NS (3 * NS_PER_S)
#define ENVELOPE_BYTES 256
/* A connection takes a moment to open. */
#define RESEND_NS (5 * NS_PER_MS)
#define TIMER_ACCURACY_US 2500

struct ask {
	json_int_t serial;
	char node[NODE_NAME_SIZE];
	json_t *unsent; /* the request, until it has left */
	int64_t deadline_ns;
	remote_reply_sink *sink;
	void *context;
	TAILQ_ENTRY(ask) entry;
};

struct remote {
	const struct setup *setup;
	struct queries *queries;
	struct channel *channel;
	sd_event_source *timer;
	int64_t wake_ns; /* of the timer, or TIME_NEVER */
	bool abandoned;
	json_int_t serial;
	unsigned int ask_count;
	TAILQ_HEAD(, ask) asks;
};

/* A member's query, for as long as it takes to answer. */
struct visit {
	struct query_client client;
	struct remote *remote;
	char node[NODE_NAME_SIZE];
	json_int_t serial;
};

struct gathering {
	struct remote *remote;
	json_t *request, *replies;
	void *next; /* iterates over `replies` */
	unsigned int awaited;
	int64_t timeout_ns;
	remote_replies_sink *sink;
	void *context;
};

/* Sends it if it has yet to leave, and sets the timer for the next try or the deadline. */
static void
pursue(struct remote *remote, struct ask *ask, int64_t now_ns)
{
	int64_t wake_ns;

	if (ask->unsent != NULL && channel_send(remote->channel, ask->node,
						json_pack("{ss sI sO}", "type", "ask", "serial",
							  ask->serial, "request", ask->unsent))) {
		json_decref(ask->unsent);
		ask->unsent = NULL;
	}
	wake_ns = ask->unsent != NULL ? now_ns + RESEND_NS : ask->deadline_ns;
	if (wake_ns >= remote->wake_ns)
		return;
	remote->wake_ns = wake_ns;
	sd_event_source_set_time(remote->timer,
				 (clock_ns(CLOCK_MONOTONIC) + wake_ns - now_ns) / NS_PER_US + 1);
	sd_event_source_set_enabled(remote->timer, SD_EVENT_ONESHOT);
}

static json_t *
explain_silence(const struct remote *remote, const char *node)
{
	const char *cause =
		json_string_value(json_object_get(channel_complaints(remote->channel), node));
	json_t *reply;

	/* A complaint under our own name is of another node that uses it. */
	if (cause == NULL || strcmp(node, remote->setup->config.name) == 0)
		return reply_error("unreachable", "node %s does not answer", node);
	reply = reply_error("unreachable", "%s", cause);
	json_object_set_new(reply, "cause_known", json_true());
	return reply;
}

static void
conclude(struct remote *remote, struct ask *ask, json_t *reply)
{
	TAILQ_REMOVE(&remote->asks, ask, entry);
	remote->ask_count--;
	ask->sink(ask->context, ask->node, reply ?: explain_silence(remote, ask->node));
	json_decref(ask->unsent);
	g_free(ask);
}

static int
on_timer(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *context)
{
	struct remote *remote = context;
	int64_t now_ns = local_now(remote->setup);

	remote->wake_ns = TIME_NEVER;
	for (struct ask *next, *ask = TAILQ_FIRST(&remote->asks); ask != NULL; ask = next) {
		next = TAILQ_NEXT(ask, entry);
		if (now_ns >= ask->deadline_ns)
			conclude(remote, ask, NULL);
		else
			pursue(remote, ask, now_ns);
	}
	return 0;
}

/* Clients must then wait, to leave room for what the daemon asks on its own account. */
static bool
is_crowded(const struct remote *remote)
{
	return remote->ask_count >= CLIENT_ASKS_MAX;
}

bool
remote_ask(struct remote *remote, const char *node, const json_t *request, int64_t timeout_ns,
	   remote_reply_sink *sink, void *context)
{
	struct ask *ask;

	if (remote->abandoned || remote->ask_count == ASKS_MAX)
		return false;
	ask = g_new(struct ask, 1);
	*ask = (struct ask){.serial = ++remote->serial,
			    .unsent = json_deep_copy(request),
			    .deadline_ns = local_now(remote->setup) + timeout_ns,
			    .sink = sink,
			    .context = context};
	snprintf(ask->node, sizeof(ask->node), "%s", node);
	TAILQ_INSERT_TAIL(&remote->asks, ask, entry);
	remote->ask_count++;
	pursue(remote, ask, local_now(remote->setup));
	return true;
}

void
remote_abandon(struct remote *remote)
{
	if (remote == NULL)
		return;
	remote->abandoned = true;
	for (struct ask *next, *ask = TAILQ_FIRST(&remote->asks); ask != NULL; ask = next) {
		next = TAILQ_NEXT(ask, entry);
		conclude(remote, ask, NULL);
	}
}

static void gather_reply(void *context, const char *node, json_t *reply);

static void
gather_more(struct gathering *gathering)
{
	for (; gathering->next != NULL && gathering->awaited < GATHER_WIDTH;
	     gathering->next = json_object_iter_next(gathering->replies, gathering->next)) {
		if (!is_crowded(gathering->remote) &&
		    remote_ask(gathering->remote, json_object_iter_key(gathering->next),
			       gathering->request, gathering->timeout_ns, gather_reply, gathering))
			gathering->awaited++;
		else
			json_object_iter_set_new(
				gathering->replies, gathering->next,
				reply_error("busy", "too many queries are under way"));
	}
}

static void
gather_reply(void *context, const char *node, json_t *reply)
{
	struct gathering *gathering = context;

	json_object_set_new(gathering->replies, node, reply);
	gathering->awaited--;
	gather_more(gathering);
	if (gathering->awaited > 0)
		return;
	gathering->sink(gathering->context, gathering->replies);
	json_decref(gathering->request);
	g_free(gathering);
}

static int
choose_member(const char *name, void *context, struct error *err)
{
	struct gathering *gathering = context;

	if (members_find(&gathering->remote->setup->plan.members, name) == MEMBER_NONE)
		return error_set(err, ENOENT, "%.80s is not in the member list", name);
	return json_object_set_new(gathering->replies, name, json_null());
}

static int
choose_members(struct gathering *gathering, const json_t *nodes, struct error *err)
{
	const struct members *members = &gathering->remote->setup->plan.members;
	int rc = 0;

	if (nodes == NULL || json_is_null(nodes)) {
		for (size_t i = 0; i < members->count; i++)
			json_object_set_new(gathering->replies, members->list[i].name, json_null());
		return 0;
	}
	if (json_string_length(nodes) > 0)
		return hostlist_expand(json_string_value(nodes), choose_member, gathering, err);
	for (size_t i = 0; i < json_array_size(nodes) && rc == 0; i++) {
		const char *name = json_string_value(json_array_get(nodes, i));

		rc = name != NULL ? choose_member(name, gathering, err) : 1;
	}
	if (rc > 0 || json_array_size(nodes) == 0)
		return error_set(err, EINVAL, "\"nodes\" must be a hostlist or an array of names");
	return rc;
}

static json_t *
refuse_crowded(void)
{
	return reply_error("busy", "too many queries to other nodes are under way");
}

json_t *
remote_gather(struct remote *remote, const json_t *nodes, json_t *request, int64_t timeout_ns,
	      remote_replies_sink *sink, void *context)
{
	struct gathering *gathering = g_new(struct gathering, 1);
	struct error err;
	int rc;

	*gathering = (struct gathering){remote,        request,
					json_object(), .timeout_ns = timeout_ns,
					.sink = sink,  .context = context};
	rc = choose_members(gathering, nodes, &err);
	if (rc == 0) {
		gathering->next = json_object_iter(gathering->replies);
		gather_more(gathering);
	}
	if (gathering->awaited > 0)
		return NULL;
	json_decref(gathering->request);
	json_decref(gathering->replies);
	g_free(gathering);
	if (rc == 0)
		return refuse_crowded();
	return reply_error(rc == -ENOENT ? "unknown_node" : "bad_request", "%s", err.text);
}

json_t *
remote_refuse_if_busy(json_t *replies)
{
	const char *node;
	json_t *reply;

	json_object_foreach(replies, node, reply)
		if (text_is(reply, "code", "busy"))
			return reply_error("busy", "node %s: %s; try again", node,
					   text_of(reply, "error"));
	return NULL;
}

static void
relay(void *query, UNUSED const char *node, json_t *reply)
{
	query_finish(query, reply);
}

static json_t *
forward(void *remote, struct query *query, const char *node)
{
	if (is_crowded(remote) ||
	    !remote_ask(remote, node, query->request, FORWARD_TIMEOUT_NS, relay, query))
		return refuse_crowded();
	return NULL;
}

static bool
send_answer(const struct visit *visit, json_t *reply)
{
	return channel_send(
		visit->remote->channel, visit->node,
		json_pack("{ss sI so}", "type", "answer", "serial", visit->serial, "reply", reply));
}

static void
answer_visit(struct query_client *client, json_t *reply)
{
	struct visit *visit = CONTAINER_OF(client, struct visit, client);

	if (!send_answer(visit, json_incref(reply)) &&
	    json_dumpb(reply, NULL, 0, JSON_COMPACT) > CONTROL_MESSAGE_BYTES_MAX - ENVELOPE_BYTES)
		send_answer(visit, reply_error("failed",
					       "the reply is over %d MiB, too long to pass on: ask "
					       "on node %s itself",
					       CONTROL_MESSAGE_BYTES_MAX >> 20,
					       visit->remote->setup->config.name));
	json_decref(reply);
	g_free(visit);
}

static void
take_ask(struct remote *remote, const char *from, json_int_t serial, json_t *request)
{
	struct visit *visit = g_new(struct visit, 1);

	*visit = (struct visit){
		.client = {.send = answer_visit, .uid = QUERY_NO_UID, .member = true},
		.remote = remote,
		.serial = serial};
	snprintf(visit->node, sizeof(visit->node), "%s", from);
	query_submit(remote->queries, &visit->client, request);
}

static enum message_outcome
on_message(void *state, const json_t *message)
{
	const char *type = json_string_value(json_object_get(message, "type"));
	const char *from = json_string_value(json_object_get(message, "from"));
	json_int_t serial = json_integer_value(json_object_get(message, "serial"));
	bool asks = strcmp(type, "ask") == 0, refused = strcmp(type, "refusal") == 0;
	json_t *body = json_object_get(message, asks ? "request" : "reply");
	struct remote *remote = state;
	struct ask *ask;

	if (!asks && !refused && strcmp(type, "answer") != 0)
		return MESSAGE_UNKNOWN_TYPE;
	if (!refused && !json_is_object(body))
		return MESSAGE_MALFORMED;
	if (asks) {
		take_ask(remote, from, serial, body);
		return MESSAGE_TAKEN;
	}
	TAILQ_FOREACH(ask, &remote->asks, entry)
		if (ask->serial == serial && strcmp(ask->node, from) == 0)
			break;
	if (ask != NULL)
		conclude(remote, ask, refused ? NULL : json_incref(body));
	return MESSAGE_TAKEN;
}

static void
stop(void *state)
{
	struct remote *remote = state;

	sd_event_source_disable_unref(remote->timer);
	g_free(remote);
}

int
remote_start(struct services *services, struct channel *channel, struct remote **started,
	     struct error *err)
{
	struct remote *remote = *started = g_new(struct remote, 1);
	int rc;

	/* The serial starts from the clock, so that no answer to an earlier run matches. */
	*remote = (struct remote){services->setup, &services->queries, channel,
				  .wake_ns = TIME_NEVER, .serial = clock_ns(CLOCK_REALTIME)};
	TAILQ_INIT(&remote->asks);
	services_add(services, &(struct service){remote, stop, .on_message = on_message});
	services->queries.forward = forward;
	services->queries.forwarder = remote;
	rc = sd_event_add_time(remote->setup->loop, &remote->timer, CLOCK_MONOTONIC, UINT64_MAX,
			       TIMER_ACCURACY_US, on_timer, remote);
	return rc < 0 ? error_errno(err, -rc, "cannot set up the event loop") : 0;
}
