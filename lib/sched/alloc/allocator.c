/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/alloc/allocator.h"

#include <string.h>

#include "base/log.h"
#include "base/reply.h"
#include "base/vector.h"
#include "sched/alloc/grant_reply.h"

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

struct allocate_request {
	struct demand_request job;
	struct lease lease;
	int64_t ttl_ms;
	bool dry_run;
};

const struct field allocate_fields[] = {
	{TABLE_OF(demand_request_fields, struct allocate_request, job)},
	{FIELD_OF("owner", TEXT, struct allocate_request, lease.owner), .least = 1},
	{TTL_FIELD(struct allocate_request, LEASE_TTL_MAX_NS)},
	{FIELD_OF("dry_run", FLAG, struct allocate_request, dry_run)},
	{0},
};

/* A lease may date from before a change of topology, or of the NIC's name. */
static struct nic_state *
state_of(struct allocator *allocator, const struct granted_nic *nic)
{
	const struct topology *topology = allocator->topology;
	const char *const names[] = {nic->name, nic->pci};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		for (size_t n = 0; n < topology->nic_count; n++)
			if (topology_device_is_called(topology->nics[n], names[i]))
				return &allocator->states[n];
	return NULL;
}

void
allocator_note_lease(struct allocator *allocator, const struct lease *lease, enum lease_event event)
{
	for (size_t i = 0; event != LEASE_RENEWED && i < lease->nic_count; i++) {
		struct nic_state *state = state_of(allocator, &lease->nics[i]);

		if (state != NULL)
			state->leased_channels +=
				(event == LEASE_GRANTED ? 1 : -1) * lease->nics[i].channels;
	}
}

/* After the topology's fabric NICs have changed. It forgets their health. */
static void
recount(struct allocator *allocator)
{
	const struct lease *lease;

	memset(allocator->states, 0, sizeof(allocator->states));
	for (size_t i = 0; (lease = leases_at(allocator->leases, i)) != NULL; i++)
		allocator_note_lease(allocator, lease, LEASE_GRANTED);
}

void
allocator_set_topology(struct allocator *allocator, struct topology *topology)
{
	topology_destroy(allocator->topology);
	nic_list_free(&allocator->followed);
	allocator->topology = topology;
	if (topology != NULL)
		recount(allocator);
}

void
allocator_assess(struct allocator *allocator, const struct nic_list *host,
		 struct probed_port *ports, size_t port_count)
{
	struct nic_list *followed = &allocator->followed;
	size_t bytes = host->count * sizeof(*host->nics);
	bool is_this_host = allocator->topology->is_this_host;
	struct error err;

	nic_states_assess(allocator->topology, host, ports, port_count, allocator->states);
	for (size_t i = 0; i < port_count; i++)
		is_this_host |= ports[i].fabric_nic != NO_NIC;
	if (!is_this_host || bytes == 0 ||
	    (followed->count == host->count && memcmp(followed->nics, host->nics, bytes) == 0))
		return;
	nic_list_free(followed);
	*followed = (struct nic_list){g_memdup2(host->nics, bytes), host->count};
	if (topology_follow_host(allocator->topology, host, &err) < 0)
		log_warning("jobs may not get every rail: %s", err.text);
	recount(allocator);
	nic_states_assess(allocator->topology, host, ports, port_count, allocator->states);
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
reply_with_lease(const struct allocator *allocator, const struct lease *lease, int64_t now_ns)
{
	json_t *reply = json_copy(lease->reply);

	json_object_update_new(reply,
			       json_pack("{ss sI}", "lease", lease->id, "expires_in_ms",
					 (json_int_t)((lease->expires_ns - now_ns) / NS_PER_MS)));
	return grant_add_health(reply, lease->nics, lease->nic_count, allocator->topology,
				allocator->states);
}

/* A retry may leave out what the first request settled, but not contradict it. */
static const char *
first_difference(const json_t *request, bool names_gpus, const struct lease *wanted,
		 const struct lease *earlier)
{
	const struct demand *first = &earlier->demand;
	struct demand again = *first;
	struct error err;

	for (size_t i = 0; names_gpus && i < wanted->gpu_count; i++)
		if (wanted->gpu_count != earlier->gpu_count ||
		    strcmp(wanted->gpus[i], earlier->gpus[i]) != 0)
			return "gpus";
	fields_read(request, demand_fields, &again, &err);
	if (again.channels != first->channels)
		return "channels";
	if (again.policy != first->policy)
		return "policy";
	if (again.reach != first->reach)
		return "reach";
	return again.max_per_nic != first->max_per_nic ? "max_per_nic" : NULL;
}

static json_t *
answer_afresh(struct allocator *allocator, struct lease *lease, bool dry_run, int64_t now_ns)
{
	const struct topology *topology = allocator->topology;
	int64_t cap = allocator->settings->max_per_nic;
	int64_t channels_left =
		LEASED_CHANNELS_MAX - (lease->holder.uid == 0 ? 0 : LEASED_CHANNELS_FOR_ROOT);
	struct demand demand = lease->demand;
	const struct lease *kept;
	struct grant grant;
	struct error err;

	if (cap > 0 && (demand.max_per_nic == 0 || demand.max_per_nic > cap))
		demand.max_per_nic = cap;
	if (dry_run)
		return allocate_dry_run(topology, &demand, allocator->states);

	for (size_t n = 0; n < topology->nic_count; n++)
		channels_left -= allocator->states[n].leased_channels;
	if ((int64_t)lease->gpu_count * demand.channels > channels_left)
		return reply_error("too_many_leases",
				   "this host's leases may have %d channels in all; release some",
				   LEASED_CHANNELS_MAX);
	if (allocate(topology, &demand, allocator->states, &grant, &err) < 0)
		return reply_error("no_capacity", "%s", err.text);

	for (size_t n = 0; n < topology->nic_count; n++)
		if (grant.nics[n].channels > 0)
			*APPEND(lease->nics, lease->nic_count) = grant.nics[n];
	lease->reply = grant_to_json(&grant);
	lease->expires_ns = now_ns + lease->ttl_ns;
	kept = leases_add(allocator->leases, lease);
	if (kept == NULL)
		return reply_error("too_many_leases", "this host has %d leases; release some",
				   LEASES_MAX);
	return reply_with_lease(allocator, kept, now_ns);
}

json_t *
allocator_answer(struct allocator *allocator, const json_t *request, uid_t uid, int64_t now_ns)
{
	struct allocate_request asked = {.lease = {.kind = LEASE_ALLOCATION, .holder.uid = uid}};
	const struct topology *topology = allocator->topology;
	struct lease *wanted = &asked.lease;
	const struct lease *earlier;
	const char *difference;
	struct error err;
	int rc = demand_read(request, topology, &wanted->demand, &err);

	if (rc == -ENODEV)
		return reply_error("no_devices", "%s", err.text);
	if (rc < 0 || fields_read(request, allocate_fields, &asked, &err) < 0)
		return reply_bad_request(&err);
	wanted->ttl_ns = asked.ttl_ms * NS_PER_MS ?: allocator->settings->lease_ttl_ns;
	for (size_t gpu = 0; gpu < topology->gpu_count; gpu++)
		if (demand_has_gpu(&wanted->demand, gpu))
			memcpy(wanted->gpus[wanted->gpu_count++], topology->gpus[gpu]->pci,
			       TOPOLOGY_PCI_SIZE);

	/* A job's own user sees the lease that root's prolog took for it, but cannot renew it. */
	earlier = leases_find(allocator->leases, LEASE_ALLOCATION, uid, wanted->owner)
			  ?: leases_find(allocator->leases, LEASE_ALLOCATION, 0, wanted->owner);
	if (earlier == NULL)
		return answer_afresh(allocator, wanted, asked.dry_run, now_ns);
	difference = first_difference(request, asked.job.gpus != NULL, wanted, earlier);
	if (difference != NULL)
		return reply_error(
			"owner_in_use",
			"this owner holds lease %s, which was asked for with other \"%s\"; "
			"release it, or use another owner",
			earlier->id, difference);
	if (!asked.dry_run && earlier->holder.uid == uid)
		leases_renew(allocator->leases, earlier, asked.ttl_ms * NS_PER_MS, now_ns);
	return reply_with_lease(allocator, earlier, now_ns);
}
