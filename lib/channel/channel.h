/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>

#include "channel/protocol.h"
#include "fleet/members.h"
#include "probe/cluster_key.h"

/*
 * Control messages between members: JSON objects over ZeroMQ with CURVE. Nothing here blocks, and
 * nothing is kept for a member that is not connected, so senders repeat what matters. Connections
 * open on first use and close when idle. Use a channel from one thread.
 */
struct channel;

extern const char *const channel_counter_names[CHANNEL_COUNTERS];

/*
 * Listens at the address of `self`. `members` must outlive the channel, and may change. A socket's
 * file stands in the folder for a moment, or in a temporary one if that is -1.
 */
int channel_open(const struct members *members, const char *self, const struct cluster_key *key,
		 int folder_fd, struct channel **opened, struct error *err);
void channel_close(struct channel *channel);

/* Turns readable when channel_receive() has work. */
int channel_fd(const struct channel *channel);

/*
 * Adds `from`, `to` and `protocol` to the message and takes over the reference to it. False if it
 * could not leave now. A member may send to itself.
 */
bool channel_send(struct channel *channel, const char *to, json_t *message);

/*
 * The next message, or NULL. It has a `type`, and its `from` names a member. A message with a
 * `serial` that the member would not take comes back as a "refusal" with that serial.
 */
json_t *channel_receive(struct channel *channel);

/* The member is about to write to us, so for a moment we make no connection of our own to it. */
void channel_expect_call(struct channel *channel, const char *from);

/* Call about once a second. */
void channel_tidy(struct channel *channel);

/* For a message that its reader could not use. */
void channel_count_malformed(struct channel *channel);

uint64_t channel_count(const struct channel *channel, enum channel_counter counter);

/*
 * What keeps nodes out now, with the remedy, in plain words by node name: another key, protocol,
 * name or member list, or a host name that does not resolve.
 */
const json_t *channel_complaints(const struct channel *channel);
