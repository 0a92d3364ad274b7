/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <sys/types.h>

#include "base/nanotime.h"
#include "sched/alloc/allocate.h"
#include "sched/alloc/job_rails.h"

/*
 * What a daemon has lent to its clients, for a time: NIC channels and tokens. Times are on any one
 * clock that does not step, and are passed in.
 */
struct leases;

#define LEASES_MAX 4096     /* of each kind */
#define LEASES_FOR_ROOT 512 /* the last of those, so that no user can shut out a prolog */
#define LEASE_ID_SIZE 17
#define LEASE_OWNER_SIZE 256
#define OPERATION_SIZE 256
#define LEASE_TTL_MAX_NS (NS_PER_S * 86400 * 365)
#define TOKEN_TTL_MAX_NS (NS_PER_S * 3600) /* a longer hold needs a live holder that renews */

/* All clients that come over the network have no uid, and so count as one user. */
#define UID_REMOTE ((uid_t)-1)

struct caller {
	uid_t uid;
	uint64_t connection; /* 0 if its end cannot be seen */
	bool detached;       /* that end stops its waiting, but leaves it what it holds */
};

enum lease_kind {
	LEASE_ALLOCATION,
	LEASE_TOKEN,
	LEASE_KINDS,
};

extern const char *const lease_kind_names[];

struct lease {
	char id[LEASE_ID_SIZE];
	size_t number;                /* counts up from 1, in the order of granting */
	char owner[LEASE_OWNER_SIZE]; /* the client's own label; may be empty */
	enum lease_kind kind;
	struct caller holder; /* it ends with the holder's connection, unless that is 0 */
	int64_t ttl_ns, expires_ns;

	char operation[OPERATION_SIZE]; /* of a token. The rest is an allocation's. */
	struct demand demand;           /* only the members in demand_fields survive a restart */
	char gpus[TOPOLOGY_GPUS_MAX][TOPOLOGY_PCI_SIZE];
	struct granted_nic *nics; /* a vector */
	size_t gpu_count, nic_count;
	json_t *reply;     /* from grant_to_json(), which a retry gets again */
	uint64_t nodes_id; /* of a job of several hosts; else this and the pledge are zeroes */
	struct job_pledge pledge;
};

/* What a lease holds, for listings; and one element of its `gpus`. */
extern const struct field lease_summary_fields[], lease_gpu_fields[];

/* The entry for a request's "ttl_ms". */
#define TTL_FIELD(owner, most_ns)                                                                  \
	FIELD_OF("ttl_ms", INTEGER, owner, ttl_ms), .least = 1,                                    \
						    .most = (double)(most_ns) / NS_PER_MS

enum lease_event {
	LEASE_GRANTED,
	LEASE_RENEWED,
	/* These three end it. */
	LEASE_RELEASED,
	LEASE_EXPIRED,
	LEASE_DISCONNECTED,
};

extern const char *const lease_event_names[];

/* How far the changes have been stored, by their serial numbers. */
struct store_progress {
	uint64_t tried;   /* the last that the writer has dealt with */
	uint64_t written; /* all up to this one would survive the daemon's being killed */
};

/* Hears of each change once it is made. It must not change the leases. */
typedef void lease_listener(void *context, const struct lease *lease, enum lease_event event);

/* Ids follow from the seed. Take a random one, so that no id from before a restart recurs. */
struct leases *leases_create(uint64_t seed, lease_listener *listener, void *context);
void leases_destroy(struct leases *leases);

/* Frees a lease from g_new(), with its NICs and its reply. */
void lease_free(void *freed);

/*
 * Keeps a copy, which takes over the NICs and the reply, and gets a new id unless it has one. NULL
 * if there are too many. A pointer to a kept lease holds until that ends.
 */
const struct lease *leases_add(struct leases *leases, const struct lease *lease);

/* Oldest first, and NULL after the last. */
const struct lease *leases_at(const struct leases *leases, size_t index);
size_t leases_count(const struct leases *leases, enum lease_kind kind);

/* The lease of that kind and owner which this very user holds, or NULL. */
const struct lease *leases_find(const struct leases *leases, enum lease_kind kind, uid_t uid,
				const char *owner);
const struct lease *leases_find_number(const struct leases *leases, size_t number);

/* A `ttl_ns` of 0 keeps the lease's own. */
void leases_renew(struct leases *leases, const struct lease *lease, int64_t ttl_ns, int64_t now_ns);

/* Releases the lease with this number, if it still stands. */
void leases_withdraw(struct leases *leases, size_t number);

/* Ends those that are due. Returns when the next one is, or TIME_NEVER. */
int64_t leases_expire(struct leases *leases, int64_t now_ns);
void leases_disconnect(struct leases *leases, uint64_t connection);

json_t *lease_describe(const struct lease *lease, int64_t now_ns);

/*
 * The queries `renew`, `release` and `leases`. The first table reads `renew`, and the second the
 * other two. Root may change anybody's leases, others their own.
 */
extern const struct field lease_renewal_fields[], lease_selection_fields[];
json_t *leases_answer_renew(struct leases *leases, const json_t *request, uid_t uid,
			    int64_t now_ns);
json_t *leases_answer_release(struct leases *leases, const json_t *request, uid_t uid);
json_t *leases_answer_list(const struct leases *leases, const json_t *request, int64_t now_ns);
