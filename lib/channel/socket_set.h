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
	TAILQ_HEAD(, source) unread;
};

struct source {
	void *socket; /* NULL while it is in no set */
	void *owner;  /* for the user */
	bool listed;
	TAILQ_ENTRY(source) entry;
};

/* Close it also after a failure, and remove its sources first. */
bool socket_set_open(struct socket_set *set);
void socket_set_close(struct socket_set *set);

/* Takes over the socket, also on failure. One that is NULL is a failure. */
bool socket_set_add(struct socket_set *set, struct source *source, void *socket);

/* Has the set's descriptor readable also while this one is. */
bool socket_set_include(struct socket_set *set, int fd);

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
