/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/lease/lease.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "base/request.h"

const char *const lease_event_names[] = {"granted", "renewed", "released", "expired",
					 "disconnected"};

const char *const lease_kind_names[] = {"allocation", "token"};

struct leases {
	lease_listener *listener;
	void *context;
	size_t count, of_kind[ARRAY_SIZE(lease_kind_names)];
	struct lease *held[ARRAY_SIZE(lease_kind_names) * LEASES_MAX]; /* oldest first */
};

struct leases *
leases_create(lease_listener *listener, void *context)
{
	struct leases *leases = calloc(1, sizeof(*leases));

	if (leases != NULL) {
		leases->listener = listener;
		leases->context = context;
	}
	return leases;
}

static void
lease_free(struct lease *lease)
{
	json_decref(lease->summary);
	json_decref(lease->terms);
	free(lease);
}

void
leases_destroy(struct leases *leases)
{
	for (size_t i = 0; leases != NULL && i < leases->count; i++)
		lease_free(leases->held[i]);
	free(leases);
}

static int64_t
longest_ttl_ns(const struct lease *lease)
{
	return lease->kind == LEASE_TOKEN ? TOKEN_TTL_MAX_NS : LEASE_TTL_MAX_NS;
}

static int
read_ttl(const json_t *request, int64_t most_ns, int64_t *ttl_ns, struct error *err)
{
	int64_t ttl_ms = 0;
	int rc = request_integer(request, "ttl_ms", 1, most_ns / NS_PER_MS, &ttl_ms, err);

	if (ttl_ms > 0)
		*ttl_ns = ttl_ms * NS_PER_MS;
	return rc;
}

int
lease_read_request(const json_t *request, struct lease *lease, struct error *err)
{
	const char *owner = "";

	if (request_text(request, "owner", LEASE_OWNER_SIZE, &owner, err) < 0)
		return -EINVAL;
	snprintf(lease->owner, sizeof(lease->owner), "%s", owner);
	return read_ttl(request, longest_ttl_ns(lease), &lease->ttl_ns, err);
}

const struct lease *
leases_add(struct leases *leases, const struct lease *lease)
{
	bool is_restored = lease->id[0] != '\0';
	size_t most =
		lease->holder.uid == 0 || is_restored ? LEASES_MAX : LEASES_MAX - LEASES_FOR_ROOT;
	struct lease *kept = NULL;
	uint64_t random = 0;

	/* Random, so that an id from before a restart never names somebody else's lease. */
	if (leases->of_kind[lease->kind] < most &&
	    getrandom(&random, sizeof(random), 0) == sizeof(random))
		kept = malloc(sizeof(*kept));
	if (kept == NULL) {
		json_decref(lease->summary);
		json_decref(lease->terms);
		return NULL;
	}
	*kept = *lease;
	if (!is_restored)
		snprintf(kept->id, sizeof(kept->id), "%016" PRIx64, random);
	leases->held[leases->count++] = kept;
	leases->of_kind[kept->kind]++;
	leases->listener(leases->context, kept, LEASE_GRANTED);
	return kept;
}

const struct lease *
leases_find(const struct leases *leases, enum lease_kind kind, uid_t uid, const char *owner)
{
	for (size_t i = 0; i < leases->count && owner[0] != '\0'; i++) {
		const struct lease *lease = leases->held[i];

		if (lease->kind == kind && lease->holder.uid == uid &&
		    strcmp(lease->owner, owner) == 0)
			return lease;
	}
	return NULL;
}

static void
renew(struct leases *leases, struct lease *lease, int64_t ttl_ns, int64_t now_ns)
{
	lease->ttl_ns = ttl_ns > 0 ? MIN(ttl_ns, longest_ttl_ns(lease)) : lease->ttl_ns;
	lease->expires_ns = now_ns + lease->ttl_ns;
	leases->listener(leases->context, lease, LEASE_RENEWED);
}

void
leases_renew(struct leases *leases, const struct lease *lease, int64_t ttl_ns, int64_t now_ns)
{
	for (size_t i = 0; i < leases->count; i++)
		if (leases->held[i] == lease)
			renew(leases, leases->held[i], ttl_ns, now_ns);
}

size_t
leases_count(const struct leases *leases, enum lease_kind kind)
{
	return leases->of_kind[kind];
}

void
leases_replay(const struct leases *leases, lease_listener *listener, void *context)
{
	for (size_t i = 0; i < leases->count; i++)
		listener(context, leases->held[i], LEASE_GRANTED);
}

/* The leases after it move up by one. */
static void
end_lease(struct leases *leases, size_t index, enum lease_event why)
{
	struct lease *lease = leases->held[index];

	leases->count--;
	leases->of_kind[lease->kind]--;
	memmove(&leases->held[index], &leases->held[index + 1],
		(leases->count - index) * sizeof(leases->held[0]));
	leases->listener(leases->context, lease, why);
	lease_free(lease);
}

int64_t
leases_expire(struct leases *leases, int64_t now_ns)
{
	int64_t next_ns = TIME_NEVER;

	for (size_t i = leases->count; i-- > 0;) {
		if (leases->held[i]->expires_ns <= now_ns)
			end_lease(leases, i, LEASE_EXPIRED);
		else
			next_ns = MIN(next_ns, leases->held[i]->expires_ns);
	}
	return next_ns;
}

void
leases_disconnect(struct leases *leases, uint64_t connection)
{
	for (size_t i = leases->count; connection != 0 && i-- > 0;)
		if (leases->held[i]->holder.connection == connection)
			end_lease(leases, i, LEASE_DISCONNECTED);
}

static json_int_t
remaining_ms(const struct lease *lease, int64_t now_ns)
{
	return MAX(lease->expires_ns - now_ns, 0) / NS_PER_MS;
}

json_t *
lease_describe(const struct lease *lease, int64_t now_ns)
{
	json_t *entry = json_pack(
		"{ss ss ss? so? sI sI}", "lease", lease->id, "kind", lease_kind_names[lease->kind],
		"owner", lease->owner[0] != '\0' ? lease->owner : NULL, "uid",
		lease->holder.uid != UID_REMOTE ? json_integer(lease->holder.uid) : NULL, "ttl_ms",
		(json_int_t)(lease->ttl_ns / NS_PER_MS), "expires_in_ms",
		remaining_ms(lease, now_ns));

	json_object_update(entry, lease->summary);
	return entry;
}

/* The leases that a request means: those that match all that it gives. */
struct selection {
	const char *id, *owner;
};

static int
read_selection(const json_t *request, struct selection *selection, struct error *err)
{
	*selection = (struct selection){0};
	if (request_text(request, "lease", LEASE_OWNER_SIZE, &selection->id, err) < 0)
		return -EINVAL;
	return request_text(request, "owner", LEASE_OWNER_SIZE, &selection->owner, err);
}

static bool
is_selected(const struct lease *lease, const struct selection *selection)
{
	return (selection->id == NULL || strcmp(lease->id, selection->id) == 0) &&
	       (selection->owner == NULL || strcmp(lease->owner, selection->owner) == 0);
}

static bool
may_change(const struct lease *lease, const struct selection *selection, uid_t uid)
{
	return is_selected(lease, selection) && (uid == 0 || uid == lease->holder.uid);
}

/* The error for a request that would change nothing, or NULL. */
static json_t *
refuse_change(const struct leases *leases, const json_t *request, uid_t uid, bool owner_must_hold,
	      struct selection *selection)
{
	const struct lease *foreign = NULL;
	struct error err;

	if (read_selection(request, selection, &err) < 0)
		return reply_bad_request(&err);
	if (selection->id == NULL && selection->owner == NULL)
		return reply_error("bad_request", "give \"lease\" or \"owner\"");
	for (size_t i = 0; i < leases->count; i++) {
		if (may_change(leases->held[i], selection, uid))
			return NULL;
		if (is_selected(leases->held[i], selection))
			foreign = leases->held[i];
	}
	if (foreign != NULL)
		return reply_error(
			"forbidden",
			"lease %s is another user's; only that user or root can change it",
			foreign->id);
	if (selection->id == NULL && !owner_must_hold)
		return NULL;
	return reply_error("unknown_lease",
			   "no lease has that %s: it has expired or been released, or never was",
			   selection->id != NULL ? "id" : "owner");
}

json_t *
leases_answer_renew(struct leases *leases, const json_t *request, uid_t uid, int64_t now_ns)
{
	struct selection selection;
	json_t *refusal = refuse_change(leases, request, uid, true, &selection), *renewed, *reply;
	struct error err;
	int64_t ttl_ns = 0;

	if (refusal != NULL)
		return refusal;
	if (read_ttl(request, LEASE_TTL_MAX_NS, &ttl_ns, &err) < 0)
		return reply_bad_request(&err);
	reply = reply_success();
	renewed = json_array();
	for (size_t i = 0; i < leases->count; i++) {
		struct lease *lease = leases->held[i];

		if (!may_change(lease, &selection, uid))
			continue;
		renew(leases, lease, ttl_ns, now_ns);
		json_array_append_new(renewed, json_string(lease->id));
		json_object_update_missing_new(reply, json_pack("{ss sI}", "lease", lease->id,
								"expires_in_ms",
								remaining_ms(lease, now_ns)));
	}
	json_object_set_new(reply, "renewed", renewed);
	return reply;
}

json_t *
leases_answer_release(struct leases *leases, const json_t *request, uid_t uid)
{
	struct selection selection;
	/* An epilog must not fail because its job's lease has expired. */
	json_t *refusal = refuse_change(leases, request, uid, false, &selection), *released;

	if (refusal != NULL)
		return refusal;
	released = json_array();
	for (size_t i = leases->count; i-- > 0;) {
		if (may_change(leases->held[i], &selection, uid)) {
			json_array_insert_new(released, 0, json_string(leases->held[i]->id));
			end_lease(leases, i, LEASE_RELEASED);
		}
	}
	return json_pack("{ss so}", "status", "success", "released", released);
}

json_t *
leases_answer_list(const struct leases *leases, const json_t *request, int64_t now_ns)
{
	struct selection selection;
	struct error err;
	json_t *list;

	if (read_selection(request, &selection, &err) < 0)
		return reply_bad_request(&err);
	list = json_array();
	for (size_t i = 0; i < leases->count; i++)
		if (is_selected(leases->held[i], &selection))
			json_array_append_new(list, lease_describe(leases->held[i], now_ns));
	return json_pack("{ss so}", "status", "success", "leases", list);
}
