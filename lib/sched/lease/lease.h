/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/nanotime.h"

/*
 * What a daemon has lent to its clients, for a time: NIC channels and tokens. Times are on any one
 * clock that does not step, and are passed in.
 */
struct leases;

#define LEASES_MAX 4096     /* of each kind */
#define LEASES_FOR_ROOT 512 /* the last of those, so that no user can shut out a prolog */
#define LEASE_ID_SIZE 17
#define LEASE_OWNER_SIZE 256
#define LEASE_TTL_MAX_NS (NS_PER_S * 86400 * 365)
#define TOKEN_TTL_MAX_NS (NS_PER_S * 3600) /* a longer hold needs a live holder that renews */

/* All clients that come over the network have no uid, and so count as one user. */
#define UID_REMOTE ((uid_t)-1)

struct caller {
	uid_t uid;
	uint64_t connection; /* 0 if its end cannot be seen */
};

enum lease_kind {
	LEASE_ALLOCATION,
	LEASE_TOKEN,
};

extern const char *const lease_kind_names[];

struct lease {
	char id[LEASE_ID_SIZE];
	char owner[LEASE_OWNER_SIZE]; /* the client's own label; may be empty */
	enum lease_kind kind;
	struct caller holder; /* it ends with the holder's connection, unless that is 0 */
	int64_t ttl_ns, expires_ns;
	json_t *summary; /* fields for listings */
	json_t *terms;   /* whatever else the lender must remember; may be NULL */
};

enum lease_event {
	LEASE_GRANTED,
	LEASE_RENEWED,
	/* These three end it. */
	LEASE_RELEASED,
	LEASE_EXPIRED,
	LEASE_DISCONNECTED,
};

extern const char *const lease_event_names[];

/* Hears of each change once it is made. It must not change the leases. */
typedef void lease_listener(void *context, const struct lease *lease, enum lease_event event);

struct leases *leases_create(lease_listener *listener, void *context);
void leases_destroy(struct leases *leases);

/* Reads a request's "owner" and "ttl_ms" into a lease that holds the defaults. */
int lease_read_request(const json_t *request, struct lease *lease, struct error *err);

/*
 * Keeps a copy, which takes over the two JSON values and gets a new id unless it has one. NULL if
 * there are too many. The pointer holds until the next change.
 */
const struct lease *leases_add(struct leases *leases, const struct lease *lease);

/* The lease of that kind and owner which this very user holds, or NULL. */
const struct lease *leases_find(const struct leases *leases, enum lease_kind kind, uid_t uid,
				const char *owner);
void leases_renew(struct leases *leases, const struct lease *lease, int64_t ttl_ns, int64_t now_ns);
size_t leases_count(const struct leases *leases, enum lease_kind kind);

/* Tells a listener of each lease as if it had just been granted. */
void leases_replay(const struct leases *leases, lease_listener *listener, void *context);

/* Ends those that are due. Returns when the next one is, or TIME_NEVER. */
int64_t leases_expire(struct leases *leases, int64_t now_ns);
void leases_disconnect(struct leases *leases, uint64_t connection);

json_t *lease_describe(const struct lease *lease, int64_t now_ns);

/*
 * The queries `renew`, `release` and `leases`. Root may change anybody's leases, others their own.
 */
json_t *leases_answer_renew(struct leases *leases, const json_t *request, uid_t uid,
			    int64_t now_ns);
json_t *leases_answer_release(struct leases *leases, const json_t *request, uid_t uid);
json_t *leases_answer_list(const struct leases *leases, const json_t *request, int64_t now_ns);
