/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/control/daemon.h"

/* Fleet-wide queries, put to other members over the control channel. */

/*
 * Takes over the reply. If the node does not answer in time, that is an error with the code
 * "unreachable"; where its text names the cause and the remedy, it also has "cause_known": true.
 * It is called once, never from within remote_ask(), and at the latest when the daemon stops:
 * before any feature's `stop`.
 */
typedef void remote_reply_sink(void *context, const char *node, json_t *reply);

/* The node may be this one. The request is copied. False if too many are under way. */
bool remote_ask(struct daemon *daemon, const char *node, const json_t *request, int64_t timeout_ns,
		remote_reply_sink *sink, void *context);

/* Whether clients must wait, to leave room for what the daemon asks on its own account. */
bool remote_is_crowded(const struct daemon *daemon);

/* Takes over `replies`, which has each node's reply under its name, in the order asked. */
typedef void remote_replies_sink(void *context, json_t *replies);

/*
 * Asks each node in the array of names, or every member if that is NULL, a few hundred at a time.
 * The timeout is for each. False if the array is empty or memory is short.
 */
bool remote_gather(struct daemon *daemon, const json_t *nodes, const json_t *request,
		   int64_t timeout_ns, remote_replies_sink *sink, void *context);

/* Ends all that is under way, and refuses more. */
void remote_abandon(struct daemon *daemon);
