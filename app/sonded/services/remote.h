/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "channel/channel.h"
#include "sonded/services/service.h"

/* Fleet-wide queries, put to other members over the control channel. */
struct remote;

int remote_start(struct services *services, struct channel *channel, struct remote **started,
		 struct error *err);

/*
 * Takes over the reply. If the node does not answer in time, that is an error with the code
 * "unreachable"; where its text names the cause and the remedy, it also has "cause_known": true.
 * It is called once, never from within remote_ask(), and at the latest when the daemon stops:
 * before any service's `stop`.
 */
typedef void remote_reply_sink(void *context, const char *node, json_t *reply);

/* The node may be this one. The request is copied. False if too many are under way. */
bool remote_ask(struct remote *remote, const char *node, const json_t *request, int64_t timeout_ns,
		remote_reply_sink *sink, void *context);

/* Takes over `replies`, which has each node's reply under its name, in the order asked. */
typedef void remote_replies_sink(void *context, json_t *replies);

/*
 * Asks the members in `nodes`, a few hundred at a time. That is a hostlist, an array of names, or
 * NULL or null for all. It takes over the request. The timeout is for each. Returns NULL, or else
 * an error reply, and then `sink` is not called.
 */
json_t *remote_gather(struct remote *remote, const json_t *nodes, json_t *request,
		      int64_t timeout_ns, remote_replies_sink *sink, void *context);

/* An error reply if a node was too busy to answer, which must not pass for death; or NULL. */
json_t *remote_refuse_if_busy(json_t *replies);

/* Ends all that is under way, and refuses more. NULL is allowed. */
void remote_abandon(struct remote *remote);
