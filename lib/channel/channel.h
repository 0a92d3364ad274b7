/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>

#include "channel/protocol.h"
#include "fleet/members.h"
#include "probe/cluster_key.h"

/*
 * Control messages between nodes: JSON objects, each with an optional payload (base/pack.h), over
 * ZeroMQ with CURVE. Nothing is kept for a node that is not connected, so senders repeat what
 * matters. Connections open on first use and close when idle. Use a channel from one thread.
 */
struct channel;

extern const char *const channel_counter_names[CHANNEL_COUNTERS];

/*
 * Listens at the address of `self`, or at all if that has no host. Without a key it keeps to
 * loopback. `members` must outlive the channel, and may change at any time. A socket's file stands
 * in the folder for a moment, or in a temporary one if that is -1.
 */
int channel_open(const struct members *members, const char *self, const struct keyring *keys,
		 int folder_fd, struct channel **opened, struct error *err);

/* Waits up to 0.4 s for the messages that were sent to arrive. Nothing else here blocks. */
void channel_close(struct channel *channel);

/* Connections under a key that is no longer held end. A failure changes nothing. */
int channel_set_keys(struct channel *channel, const struct keyring *keys, struct error *err);

/* Turns readable when channel_receive() has work. */
int channel_fd(const struct channel *channel);

/*
 * Adds `from`, `protocol` and, unless the member is unnamed, `to`, and takes over the reference to
 * the message. False if it could not leave now. A node may send to itself, and to one outside the
 * table that has written to it.
 *
 * A member is called at its `address` and, if that fails, at `listed` and `address` in turn. While
 * hundreds of calls fail, members that are not ACTIVE and were never heard wait their turn.
 */
bool channel_send(struct channel *channel, const char *to, json_t *message);

/*
 * The next message, or NULL. It has a `type`, and its `from` is a valid name, which need not be in
 * the table. If it came by our call to an unnamed member, `called_as` is that member's name. A
 * message with a `serial` that the member would not take comes back as a "refusal" with that
 * serial.
 */
json_t *channel_receive(struct channel *channel);

/* The member is about to write to us, so for a moment we make no connection of our own to it. */
void channel_expect_call(struct channel *channel, const char *from);

/* Whether a message came from the node in the last 30 s. It opens no connection. */
bool channel_has_heard(const struct channel *channel, const char *name);

/* Call about once a second. */
void channel_tidy(struct channel *channel);

/* For a message that its reader could not use. */
void channel_count_malformed(struct channel *channel);

uint64_t channel_count(const struct channel *channel, enum channel_counter counter);

/*
 * What keeps nodes out now, with the remedy, in plain words by node name: another key, protocol
 * or name, or a host name that does not resolve.
 */
const json_t *channel_complaints(const struct channel *channel);
