/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/alloc/allocator.h"

#include <string.h>

#include "base/phrase.h"
#include "base/request.h"
#include "sched/alloc/nic_fitness.h"

const struct field allocator_options[] = {
	{TABLE_OF(topology_options, struct allocator_settings, topology)},
	{FIELD_OF("max-per-nic", INTEGER, struct allocator_settings, max_per_nic), "N",
	 "the most channels that all leases together may put on one NIC; 0: any number", "0", 0,
	 CHANNELS_PER_NIC_MAX},
	{FIELD_OF("lease-ttl", DURATION, struct allocator_settings, lease_ttl_ns), "D",
	 "how long an allocation lasts if its request does not say", "1h", NS_PER_MS,
	 LEASE_TTL_MAX_NS},
	{0},
};

/* A lease may date from before a change of topology, or of the NIC's name. */
static struct nic_state *
state_of_entry(struct allocator *allocator, const json_t *entry)
{
	const struct topology *topology = allocator->topology;
	static const char *const keys[] = {"nic", "pci"};

	for (size_t k = 0; k < ARRAY_SIZE(keys); k++)
		for (size_t n = 0; n < topology->nic_count; n++)
			if (topology_device_is_called(topology->nics[n], text_of(entry, keys[k])))
				return &allocator->states[n];
	return NULL;
}

static void
count_channels(struct allocator *allocator, const json_t *summary, int sign)
{
	const json_t *entry;
	size_t i;

	json_array_foreach(json_object_get(summary, "nics"), i, entry) {
		struct nic_state *state = state_of_entry(allocator, entry);
		int64_t channels = json_integer_value(json_object_get(entry, "channels"));

		if (state != NULL)
			state->leased_channels +=
				sign * CLAMPED(channels, 0, CHANNELS_MAX * TOPOLOGY_GPUS_MAX);
	}
}

void
allocator_note_lease(struct allocator *allocator, const struct lease *lease, enum lease_event event)
{
	if (lease->kind == LEASE_ALLOCATION && event != LEASE_RENEWED)
		count_channels(allocator, lease->summary, event == LEASE_GRANTED ? 1 : -1);
}

static void
count_lease(void *allocator, const struct lease *lease, enum lease_event event)
{
	allocator_note_lease(allocator, lease, event);
}

void
allocator_note_topology(struct allocator *allocator)
{
	memset(allocator->states, 0, sizeof(allocator->states));
	leases_replay(allocator->leases, count_lease, allocator);
}

int64_t
allocator_free_channels(const struct allocator *allocator, size_t nic)
{
	const struct nic_state *state = &allocator->states[nic];
	int64_t cap = allocator->settings->max_per_nic;

	if (state->fitness == NIC_DOWN)
		return 0;
	return MAX((cap > 0 ? cap : CHANNELS_PER_NIC_ADVISED) - state->leased_channels, 0);
}

static json_t *
reply_with_lease(const struct lease *lease, int64_t now_ns)
{
	json_t *reply = json_copy(json_object_get(lease->terms, "grant"));

	json_object_update_new(reply,
			       json_pack("{ss sI}", "lease", lease->id, "expires_in_ms",
					 (json_int_t)((lease->expires_ns - now_ns) / NS_PER_MS)));
	return reply;
}

/* A job's own user sees the lease that root's prolog took for it, but cannot renew it. */
static const struct lease *
find_earlier(const struct allocator *allocator, const struct lease *wanted)
{
	const struct lease *own =
		leases_find(allocator->leases, LEASE_ALLOCATION, wanted->holder.uid, wanted->owner);

	return own != NULL ? own
			   : leases_find(allocator->leases, LEASE_ALLOCATION, 0, wanted->owner);
}

/* A retry may leave out what the first request settled, but not contradict it. */
static const char *
first_difference(const json_t *request, json_t *asked, const struct lease *earlier)
{
	const json_t *granted = json_object_get(earlier->terms, "request"), *value;
	const char *key;

	json_object_foreach(asked, key, value) {
		const json_t *given = json_object_get(request, key);

		if (given != NULL && !json_is_null(given) &&
		    !json_equal(value, json_object_get(granted, key)))
			return key;
	}
	return NULL;
}

static json_t *
answer_retry(struct allocator *allocator, const json_t *request, json_t *asked,
	     const struct lease *earlier, const struct lease *renewal, int64_t now_ns)
{
	const char *difference = first_difference(request, asked, earlier);
	bool gives_ttl = json_is_number(json_object_get(request, "ttl_ms"));

	if (difference != NULL)
		return reply_error(
			"owner_in_use",
			"this owner holds lease %s, which was asked for with other \"%s\"; "
			"release it, or use another owner",
			earlier->id, difference);
	if (renewal != NULL && renewal->holder.uid == earlier->holder.uid)
		leases_renew(allocator->leases, earlier, gives_ttl ? renewal->ttl_ns : 0, now_ns);
	return reply_with_lease(earlier, now_ns);
}

static int64_t
channels_left(const struct allocator *allocator, uid_t uid)
{
	int64_t left = LEASED_CHANNELS_MAX - (uid == 0 ? 0 : LEASED_CHANNELS_FOR_ROOT);

	for (size_t n = 0; n < allocator->topology->nic_count; n++)
		left -= allocator->states[n].leased_channels;
	return left;
}

static json_t *
lend(struct allocator *allocator, struct lease *lease, json_t *asked, json_t *grant, int64_t now_ns)
{
	const struct lease *kept;

	lease->expires_ns = now_ns + lease->ttl_ns;
	lease->summary = json_pack("{sO sO}", "gpus", json_object_get(asked, "gpus"), "nics",
				   json_object_get(grant, "nics"));
	lease->terms = json_pack("{sO so}", "request", asked, "grant", grant);
	kept = leases_add(allocator->leases, lease);
	if (kept == NULL)
		return reply_error("too_many_leases", "this host has %d leases; release some",
				   LEASES_MAX);
	return reply_with_lease(kept, now_ns);
}

static json_t *
allocate_under_host_cap(const struct allocator *allocator, struct demand *demand)
{
	int64_t cap = allocator->settings->max_per_nic;

	if (cap > 0 && (demand->max_per_nic == 0 || demand->max_per_nic > cap))
		demand->max_per_nic = cap;
	return allocate(allocator->topology, demand, allocator->states);
}

json_t *
allocator_answer(struct allocator *allocator, const json_t *request, uid_t uid, int64_t now_ns)
{
	struct lease lease = {.kind = LEASE_ALLOCATION,
			      .holder.uid = uid,
			      .ttl_ns = allocator->settings->lease_ttl_ns};
	struct demand demand;
	struct error err;
	bool dry_run = false;
	int rc = demand_read(request, allocator->topology, &demand, &err);

	if (rc == -ENODEV)
		return reply_error("no_devices", "%s", err.text);
	if (rc < 0 || lease_read_request(request, &lease, &err) < 0 ||
	    request_flag(request, "dry_run", &dry_run, &err) < 0)
		return reply_bad_request(&err);

	const struct lease *earlier = find_earlier(allocator, &lease);
	json_t *asked = demand_to_json(&demand, allocator->topology), *reply;

	if (earlier != NULL)
		reply = answer_retry(allocator, request, asked, earlier, dry_run ? NULL : &lease,
				     now_ns);
	else if (!dry_run && __builtin_popcountll(demand.gpus) * demand.channels >
				     channels_left(allocator, uid))
		reply = reply_error("too_many_leases",
				    "this host's leases may have %d channels in all; release some",
				    LEASED_CHANNELS_MAX);
	else
		reply = allocate_under_host_cap(allocator, &demand);
	if (earlier == NULL && !dry_run && !reply_is_error(reply))
		reply = lend(allocator, &lease, asked, reply, now_ns);
	if (!reply_is_error(reply))
		allocation_add_health(reply, allocator->topology, allocator->states);
	json_decref(asked);
	return reply;
}
