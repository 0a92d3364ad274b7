/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "channel/channel.h"
#include "fleet/questions.h"
#include "sonded/services/service.h"

/*
 * Fleet-wide queries: fleet/questions.h, joined to the control channel and the event loop.
 * A reply may have a payload (base/pack.h).
 * Every sink is called at the latest when the daemon stops, before any service's `stop`.
 */
struct remote;

int remote_start(struct services *services, struct channel *channel, struct remote **started,
		 struct error *err);

/* The node may be this one. The request is copied. False if too many are under way. */
bool remote_ask(struct remote *remote, const char *node, const json_t *request, int64_t timeout_ns,
		reply_sink *sink, void *context);

/* The same, but it leaves room for the daemon's own questions. Returns NULL or an error reply. */
json_t *remote_ask_for_client(struct remote *remote, const char *node, const json_t *request,
			      int64_t timeout_ns, reply_sink *sink, void *context);

/* Finishes the query with the node's reply to the request. Returns as a query's `answer` does. */
json_t *remote_pass_on(struct remote *remote, struct query *query, const char *node,
		       const json_t *request);

/* As questions_gather(), but it takes over the request, and returns NULL or an error reply. */
json_t *remote_gather(struct remote *remote, const json_t *nodes, json_t *request,
		      struct gathering_times times, replies_sink *sink, void *context);

/* The reply for an error of members_choose() or questions_gather(). */
json_t *remote_refusal(int rc, const struct error *err);

/* An error reply if any of the replies has this code, or else NULL. */
json_t *remote_refuse_if(json_t *replies, const char *code);

/* A node that was too busy to answer, or that we stopped waiting for, must not pass for dead. */
static inline json_t *
remote_refuse_if_partial(json_t *replies)
{
	return remote_refuse_if(replies, "stopping") ?: remote_refuse_if(replies, "busy");
}

/* Ends all that is under way, and refuses more. NULL is allowed. */
void remote_abandon(struct remote *remote);
