/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "channel/listener.h"
#include "channel/resolver.h"
#include "channel/validator.h"

/* What all contacts of a channel call with. */
struct dialer {
	void *context;
	struct keyring keys;
	struct resolver *resolver;
	struct socket_set sockets;
	struct validator validator;
	unsigned int watched_calls; /* those that have yet to get through */
	/* Whether a call could not be made since the last tidy, and why. */
	bool short_of_descriptors, crowded;
};

/*
 * The ways to one node: a connection that it made, a call of ours, or both. A call that does not
 * get through tries the node's other address, and one that is refused tries our other key.
 *
 * `member` is the node's entry in the table. It is NULL if there is none, and then no call is made.
 */
struct contact {
	char *name;
	int64_t heard_ns;       /* 0 if it never was */
	bool heard_on_listener; /* most recently */
	struct return_path return_path;

	struct source caller, watcher;
	struct endpoint table_address; /* the member's `address`, when we last looked */
	bool at_listed;                /* it is the turn of the member's `listed` address */
	unsigned int key;              /* whose turn it is, in the keyring */
	struct {
		char address[ADDRESS_TEXT_SIZE];
		uint16_t port;
		unsigned int key;
	} called;
	bool got_through;  /* the last message or handshake of our call */
	bool awaits_means; /* to call it: an address, or descriptors */
	bool refuses_us;
	int64_t call_after_ns;
	int64_t next_turn_ns; /* 0 unless the call is in vain */
	unsigned int turns, failed_handshakes, idle_tidies, fruitless_tidies;
	LIST_ENTRY(contact) entry;
};

struct contact *contact_create(const char *name);
void contact_destroy(struct dialer *dialer, struct contact *contact);

/* Tries first the connection on which the node was last heard. False if none takes the frame. */
bool contact_send(struct dialer *dialer, struct contact *contact, const struct member *member,
		  struct blob frame);

/* A message of the node's came through this source, and by this path if that is a ROUTER. */
void contact_heard(struct dialer *dialer, struct contact *contact, const struct source *source,
		   const struct return_path *path);

/* The daemon that we reach for it has refused a message. */
void contact_refused(struct dialer *dialer, struct contact *contact);

/* Reads from its watcher. False if that has no more news. */
bool contact_read_handshake(struct dialer *dialer, struct contact *contact,
			    const struct member *member);

/* Ends our call. The next message makes another. */
void contact_hang_up(struct dialer *dialer, struct contact *contact);

bool contact_is_connected(const struct contact *contact);

/* After a host name has got a new address, and after the dialer has got new keys. */
void contact_follow_resolver(struct dialer *dialer, struct contact *contact,
			     const struct member *member);
void contact_follow_keys(struct dialer *dialer, struct contact *contact,
			 const struct member *member, const struct keyring *before);

/* Call about once a second, with the number of all contacts. False once it is of no more use. */
bool contact_tidy(struct dialer *dialer, struct contact *contact, const struct member *member,
		  unsigned int contact_count);
