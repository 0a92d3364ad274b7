/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>

/*
 * Many ZeroMQ sockets behind one descriptor, which is readable while any of them is. ZeroMQ's own
 * descriptors signal only a change, so a socket stays on a list until it reads empty.
 */
struct socket_set {
	int fd;
	int wake_fd;
	bool awake;
	unsigned int rounds;
	TAILQ_HEAD(, source) unread;
};

/* What a source is to the channel. The set does not look at it. */
enum source_kind {
	SOURCE_ROUTER,
	SOURCE_CALLER,
	SOURCE_WATCHER,
	SOURCE_GATEKEEPER,
	SOURCE_RESOLVER,
};

struct source {
	enum source_kind kind;
	void *owner;  /* for the user */
	void *socket; /* NULL while it is in no set */
	bool listed;
	TAILQ_ENTRY(source) entry;
};

/* Close it also after a failure, and remove its sources first. */
bool socket_set_open(struct socket_set *set);
void socket_set_close(struct socket_set *set);

/* Takes over the socket, also on failure. One that is NULL is a failure. */
bool socket_set_add(struct socket_set *set, struct source *source, void *socket);

/* A source that is a plain descriptor. It stays until the set is closed. */
bool socket_set_include(struct socket_set *set, struct source *source, int fd);

/* Closes the source's socket, if it has one. */
void socket_set_remove(struct socket_set *set, struct source *source);

/* Call after any use of a socket but a read, since that may swallow its signal. */
void socket_set_recheck(struct socket_set *set, struct source *source);

/* Keeps the descriptor readable until socket_set_settle(). */
void socket_set_wake(struct socket_set *set);

/*
 * A round of reading: collect, take sources with socket_set_next() and put back each that had
 * something, and settle. `more` is whether the user has work of its own left.
 */
void socket_set_collect(struct socket_set *set);
struct source *socket_set_next(struct socket_set *set);
void socket_set_put_back(struct socket_set *set, struct source *source);
void socket_set_settle(struct socket_set *set, bool more);
