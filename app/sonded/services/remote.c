/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/remote.h"

#include <glib.h>

#include "base/pack.h"
#include "base/phrase.h"
#include "fleet/random_id.h"

#define FORWARD_TIMEOUT_NS (3 * NS_PER_S)
#define ENVELOPE_BYTES 1024
#define TIMER_ACCURACY_US 2500

struct remote {
	const struct setup *setup;
	struct queries *queries;
	struct channel *channel;
	struct questions *questions;
	sd_event_source *timer;
	int64_t wake_ns; /* of the timer, or TIME_NEVER */
};

/* The client of a member's query, for as long as it takes to answer. */
struct visitor {
	struct query_client client;
	struct remote *remote;
	struct visit *visit;
};

static void
set_timer(struct remote *remote)
{
	int64_t wake_ns = questions_wake_ns(remote->questions), wait_ns;

	if (wake_ns >= remote->wake_ns)
		return;
	remote->wake_ns = wake_ns;
	wait_ns = MAX(wake_ns - local_now(remote->setup), 0);
	sd_event_source_set_time(remote->timer,
				 (clock_ns(CLOCK_MONOTONIC) + wait_ns) / NS_PER_US + 1);
	sd_event_source_set_enabled(remote->timer, SD_EVENT_ONESHOT);
}

static void
tick(void *state, int64_t now_ns)
{
	struct remote *remote = state;

	questions_tick(remote->questions, now_ns);
	set_timer(remote);
}

static int
on_timer(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *context)
{
	struct remote *remote = context;

	remote->wake_ns = TIME_NEVER;
	tick(remote, local_now(remote->setup));
	return 0;
}

bool
remote_ask(struct remote *remote, const char *node, const json_t *request, int64_t timeout_ns,
	   reply_sink *sink, void *context)
{
	bool asked = questions_ask(remote->questions, node, request, timeout_ns, sink, context,
				   local_now(remote->setup));

	set_timer(remote);
	return asked;
}

json_t *
remote_ask_for_client(struct remote *remote, const char *node, const json_t *request,
		      int64_t timeout_ns, reply_sink *sink, void *context)
{
	if (questions_are_crowded(remote->questions) ||
	    !remote_ask(remote, node, request, timeout_ns, sink, context))
		return reply_error("busy", "too many queries to other nodes are under way");
	return NULL;
}

json_t *
remote_refusal(int rc, const struct error *err)
{
	if (rc == -ENOENT || rc == -EBUSY)
		return reply_error(rc == -EBUSY ? "busy" : "unknown_node", "%s", err->text);
	return reply_bad_request(err);
}

json_t *
remote_gather(struct remote *remote, const json_t *nodes, json_t *request,
	      struct gathering_times times, replies_sink *sink, void *context)
{
	struct error err;
	int rc = questions_gather(remote->questions, &remote->setup->plan.members, nodes, request,
				  times, sink, context, local_now(remote->setup), &err);

	json_decref(request);
	set_timer(remote);
	return rc < 0 ? remote_refusal(rc, &err) : NULL;
}

void
remote_abandon(struct remote *remote)
{
	if (remote != NULL)
		questions_abandon(remote->questions);
}

json_t *
remote_refuse_if(json_t *replies, const char *code)
{
	const char *node;
	json_t *reply;

	json_object_foreach(replies, node, reply)
		if (text_is(reply, "code", code))
			return reply_error(code, "node %s: %s; try again", node,
					   text_of(reply, "error"));
	return NULL;
}

static void
relay(void *query, UNUSED const char *node, json_t *reply)
{
	query_finish(query, reply);
}

json_t *
remote_pass_on(struct remote *remote, struct query *query, const char *node, const json_t *request)
{
	return remote_ask_for_client(remote, node, request, FORWARD_TIMEOUT_NS, relay, query);
}

static json_t *
forward(void *remote, struct query *query, const char *node)
{
	return remote_pass_on(remote, query, node, query->request);
}

/* Only a message's own payload travels outside the JSON, so the reply's moves up. */
static bool
send_message(void *context, const char *to, const struct question_message *message)
{
	struct remote *remote = context;
	json_t *json = fields_to_json(question_message_fields, message);
	json_t *payload = json_object_get(message->reply, "payload");
	json_auto_t *rest =
		payload != NULL ? json_copy(message->reply) : json_incref(message->reply);
	struct question_message excuse = *message;
	bool sent;

	if (payload != NULL) {
		json_object_del(rest, "payload");
		json_object_set(json, "reply", rest);
		json_object_set(json, "payload", payload);
	}
	sent = channel_send(remote->channel, to, json);
	if (sent || message->type != QUESTION_ANSWER ||
	    json_dumpb(rest, NULL, 0, JSON_COMPACT) + json_string_length(payload) <=
		    CONTROL_MESSAGE_BYTES_MAX - ENVELOPE_BYTES)
		return sent;

	/* This answer can never be sent, so tell the asker why. */
	excuse.reply = reply_error(
		"failed", "the reply is over %d MiB, too long to pass on: ask on node %s itself",
		CONTROL_MESSAGE_BYTES_MAX >> 20, remote->setup->config.name);
	sent = channel_send(remote->channel, to, fields_to_json(question_message_fields, &excuse));
	json_decref(excuse.reply);
	return sent;
}

static void
answer_visitor(struct query_client *client, json_t *reply)
{
	struct visitor *visitor = CONTAINER_OF(client, struct visitor, client);

	questions_answer(visitor->remote->questions, visitor->visit, reply,
			 local_now(visitor->remote->setup));
	g_free(visitor);
}

static void
serve(void *context, struct visit *visit, json_t *request)
{
	struct visitor *visitor = g_new(struct visitor, 1);

	*visitor = (struct visitor){
		{.send = answer_visitor, .uid = QUERY_NO_UID, .member = true}, context, visit};
	query_submit(visitor->remote->queries, &visitor->client, request);
}

static const char *
explain_silence(void *context, const char *node)
{
	const struct remote *remote = context;

	/* A complaint under our own name is of another node that uses it. */
	if (strcmp(node, remote->setup->config.name) == 0)
		return NULL;
	return json_string_value(json_object_get(channel_complaints(remote->channel), node));
}

static bool
is_heard(void *context, const char *node)
{
	const struct remote *remote = context;

	return strcmp(node, remote->setup->config.name) == 0 ||
	       channel_has_heard(remote->channel, node);
}

static enum message_outcome
on_message(void *state, const json_t *json)
{
	struct question_message message = {0};
	struct remote *remote = state;
	struct error err;

	if (!g_strv_contains(question_message_types, text_of(json, "type")))
		return MESSAGE_UNKNOWN_TYPE;
	if (fields_read(json, question_message_fields, &message, &err) < 0)
		return MESSAGE_MALFORMED;
	if (json_object_get(json, "payload") != NULL)
		json_object_set(message.reply, "payload", json_object_get(json, "payload"));
	if (!questions_receive(remote->questions, text_of(json, "from"), &message,
			       local_now(remote->setup)))
		return MESSAGE_MALFORMED;
	set_timer(remote);
	return MESSAGE_TAKEN;
}

static void
stop(void *state)
{
	struct remote *remote = state;

	sd_event_source_disable_unref(remote->timer);
	questions_destroy(remote->questions);
	g_free(remote);
}

int
remote_start(struct services *services, struct channel *channel, struct remote **started,
	     struct error *err)
{
	static const struct question_actions actions = {send_message, serve, explain_silence,
							is_heard};
	struct remote *remote = *started = g_new(struct remote, 1);
	int rc;

	/* Not setup's boot_id, which stays the same when only the daemon restarts. */
	*remote = (struct remote){services->setup, &services->queries, channel,
				  questions_create(random_id(), &actions, remote),
				  .wake_ns = TIME_NEVER};
	services_add(services, &(struct service){remote, stop, tick, .on_message = on_message});
	services->queries.forward = forward;
	services->queries.forwarder = remote;
	rc = sd_event_add_time(remote->setup->loop, &remote->timer, CLOCK_MONOTONIC, UINT64_MAX,
			       TIMER_ACCURACY_US, on_timer, remote);
	return rc < 0 ? error_errno(err, -rc, "cannot set up the event loop") : 0;
}
