/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <sys/queue.h>
#include <sys/types.h>

#include "base/reply.h"
#include "sonded/control/setup.h"

/* Queries, whichever way they come: dispatch by `type`, `id`, `ignored_fields`, late replies. */

#define QUERY_BYTES_MAX 65536
#define QUERY_NO_UID ((uid_t)-1)
/* How long a service may keep the event loop, before it lets other work go first. */
#define QUERY_TURN_NS NS_PER_MS

/* Root and the daemon's own user could stop it anyway, so they are held to no share. */
bool query_trusts(uid_t uid);

/* Who asks. A server embeds one in each of its connections. */
struct query_client {
	/* Takes over the object. It must not close the client before it returns. */
	void (*send)(struct query_client *client, json_t *object);
	uid_t uid;    /* QUERY_NO_UID unless it came by the Unix socket */
	bool member;  /* it is another daemon, asking for one of its own clients */
	bool lasting; /* a connection, with which its tokens and its matrix end */
	bool can_stream;
	bool streams; /* a service sends to it unasked, so it stays after it has stopped writing */
	LIST_HEAD(, query) pending;
};

struct query {
	struct queries *queries;
	void *state; /* of the service that answers it */
	json_t *request;
	struct query_client *client; /* NULL once it has gone; the query must still be finished */
	const struct query_type *type;
	bool forwarded;
	uid_t uid;            /* its client's */
	size_t charged_bytes; /* what it takes of that user's share; 0: nothing */
	LIST_ENTRY(query) entry, charged_entry;
};

struct query_type {
	const char *name;
	const struct field *table; /* that reads the request; NULL if it has no fields */
	/*
	 * It changes nothing that lasts, so other members may ask it, and a client may add
	 * "node": NAME to have it answered there. Other queries refuse another node's name.
	 */
	bool fleet_wide;
	/* Returns the reply, or NULL and calls query_finish() later. */
	json_t *(*answer)(void *state, struct query *query);
	bool daemons_only; /* no client may ask it, here or through "node" */
};

struct queries {
	const struct setup *setup;
	struct query_table *tables; /* a vector */
	size_t table_count;
	LIST_HEAD(, query) charged; /* unanswered, and of users who are not trusted */
	size_t charged_bytes;
	/* Passes a query on to another member. It returns as `answer` does. */
	json_t *(*forward)(void *forwarder, struct query *query, const char *node);
	void *forwarder;
};

/* `types` ends with an entry without a name. on_close may be NULL. */
void query_register(struct queries *queries, const struct query_type *types, void *state,
		    void (*on_close)(void *state, struct query_client *client));
void queries_free(struct queries *queries);

/* Takes over the reply and frees the query. */
void query_finish(struct query *query, json_t *reply);

/* For servers. Each request gets exactly one reply through client->send, now or later. */
void query_submit_text(struct queries *queries, struct query_client *client, const char *text,
		       size_t bytes);
void query_submit(struct queries *queries, struct query_client *client, json_t *request);

/* Tells the services that it has gone. Its pending queries are still answered through it. */
void query_client_gone(struct queries *queries, struct query_client *client);

/* Tells the services, and disowns the pending queries. */
void query_client_close(struct queries *queries, struct query_client *client);
