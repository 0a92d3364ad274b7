/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/lease/lease.h"

#include <glib.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/reply.h"
#include "sched/alloc/grant_reply.h"

/* The step between ids: odd, so that none recurs, and large, so that no two look alike. */
#define ID_STEP UINT64_C(0x9e3779b97f4a7c15)

const char *const lease_event_names[] = {"granted", "renewed", "released", "expired",
					 "disconnected"};

const char *const lease_kind_names[] = {"allocation", "token", NULL};

const struct field lease_gpu_fields[] = {{ELEMENT_OF(TEXT, char[TOPOLOGY_PCI_SIZE]), .least = 1},
					 {0}};

const struct field lease_summary_fields[] = {
	{ARRAY_OF("gpus", lease_gpu_fields, struct lease, gpus, gpu_count), .unset = UNSET_OMITTED},
	{ARRAY_OF("nics", granted_nic_fields, struct lease, nics, nic_count),
	 .most = TOPOLOGY_NICS_MAX, .unset = UNSET_OMITTED},
	{FIELD_OF("operation", TEXT, struct lease, operation), .unset = UNSET_OMITTED},
	{0},
};

struct leases {
	lease_listener *listener;
	void *context;
	uint64_t seed;
	size_t ever_added, count, of_kind[LEASE_KINDS];
	struct lease *held[LEASE_KINDS * LEASES_MAX]; /* oldest first */
};

struct leases *
leases_create(uint64_t seed, lease_listener *listener, void *context)
{
	struct leases *leases = g_new0(struct leases, 1);

	leases->seed = seed;
	leases->listener = listener;
	leases->context = context;
	return leases;
}

void
lease_free(void *freed)
{
	struct lease *lease = freed;

	g_free(lease->nics);
	json_decref(lease->reply);
	g_free(lease);
}

void
leases_destroy(struct leases *leases)
{
	for (size_t i = 0; i < leases->count; i++)
		lease_free(leases->held[i]);
	g_free(leases);
}

const struct lease *
leases_add(struct leases *leases, const struct lease *lease)
{
	bool is_restored = lease->id[0] != '\0';
	size_t most =
		lease->holder.uid == 0 || is_restored ? LEASES_MAX : LEASES_MAX - LEASES_FOR_ROOT;
	struct lease *kept = g_memdup2(lease, sizeof(*lease));

	if (leases->of_kind[lease->kind] >= most) {
		lease_free(kept);
		return NULL;
	}
	kept->number = ++leases->ever_added;
	if (!is_restored)
		snprintf(kept->id, sizeof(kept->id), "%016" PRIx64,
			 leases->seed + kept->number * ID_STEP);
	leases->held[leases->count++] = kept;
	leases->of_kind[kept->kind]++;
	leases->listener(leases->context, kept, LEASE_GRANTED);
	return kept;
}

const struct lease *
leases_at(const struct leases *leases, size_t index)
{
	return index < leases->count ? leases->held[index] : NULL;
}

size_t
leases_count(const struct leases *leases, enum lease_kind kind)
{
	return leases->of_kind[kind];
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

const struct lease *
leases_find_number(const struct leases *leases, size_t number)
{
	for (size_t i = 0; i < leases->count; i++)
		if (leases->held[i]->number == number)
			return leases->held[i];
	return NULL;
}

void
leases_renew(struct leases *leases, const struct lease *lease, int64_t ttl_ns, int64_t now_ns)
{
	struct lease *own = (struct lease *)lease; /* it is const only to our callers */

	if (ttl_ns > 0)
		own->ttl_ns =
			MIN(ttl_ns, own->kind == LEASE_TOKEN ? TOKEN_TTL_MAX_NS : LEASE_TTL_MAX_NS);
	own->expires_ns = now_ns + own->ttl_ns;
	leases->listener(leases->context, own, LEASE_RENEWED);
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

void
leases_withdraw(struct leases *leases, size_t number)
{
	for (size_t i = leases->count; i-- > 0;)
		if (leases->held[i]->number == number)
			end_lease(leases, i, LEASE_RELEASED);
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

	return fields_write(entry, lease_summary_fields, lease);
}

/* The leases that a request means: those that match all that it gives. */
struct selection {
	const char *id, *owner;
	int64_t ttl_ms; /* for a renewal */
};

const struct field lease_selection_fields[] = {
	{FIELD_OF("lease", TEXT, struct selection, id), .least = 1, .most = LEASE_OWNER_SIZE - 1},
	{FIELD_OF("owner", TEXT, struct selection, owner), .least = 1,
	 .most = LEASE_OWNER_SIZE - 1},
	{0},
};

const struct field lease_renewal_fields[] = {
	{.type = FIELD_TABLE, .table = lease_selection_fields},
	{TTL_FIELD(struct selection, LEASE_TTL_MAX_NS)},
	{0},
};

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

	if (fields_read(request, lease_selection_fields, selection, &err) < 0)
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
	struct selection selection = {0};
	json_t *refusal = refuse_change(leases, request, uid, true, &selection), *renewed, *reply;
	struct error err;

	if (refusal != NULL)
		return refusal;
	if (fields_read(request, lease_renewal_fields, &selection, &err) < 0)
		return reply_bad_request(&err);
	reply = reply_success();
	renewed = json_array();
	for (size_t i = 0; i < leases->count; i++) {
		struct lease *lease = leases->held[i];

		if (!may_change(lease, &selection, uid))
			continue;
		leases_renew(leases, lease, selection.ttl_ms * NS_PER_MS, now_ns);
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
	struct selection selection = {0};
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
	struct selection selection = {0};
	struct error err;
	json_t *list;

	if (fields_read(request, lease_selection_fields, &selection, &err) < 0)
		return reply_bad_request(&err);
	list = json_array();
	for (size_t i = 0; i < leases->count; i++)
		if (is_selected(leases->held[i], &selection))
			json_array_append_new(list, lease_describe(leases->held[i], now_ns));
	return json_pack("{ss so}", "status", "success", "leases", list);
}
