/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/alloc/allocator.h"

#include <glib.h>
#include <string.h>

#include "base/log.h"
#include "base/phrase.h"
#include "base/reply.h"
#include "sched/alloc/grant_reply.h"

#define JOB_TIMEOUT_PRESET_MS 8000
#define JOB_TIMEOUT_MAX_MS 60000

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

static const struct field job_fields[] = {
	{FIELD_OF("nodes", JSON, struct job_request, nodes)},
	{FIELD_OF("job", TEXT, struct job_request, name), .least = 1, .most = LEASE_OWNER_SIZE - 1},
	{FIELD_OF("timeout_ms", INTEGER, struct job_request, timeout_ms), .least = 1,
	 .most = JOB_TIMEOUT_MAX_MS},
	{0},
};

struct allocate_request {
	struct demand_request demand;
	struct job_request job;
	struct lease lease;
	int64_t ttl_ms;
	bool dry_run;
};

const struct field allocate_fields[] = {
	{TABLE_OF(demand_request_fields, struct allocate_request, demand)},
	{TABLE_OF(job_fields, struct allocate_request, job)},
	{FIELD_OF("owner", TEXT, struct allocate_request, lease.owner), .least = 1},
	{TTL_FIELD(struct allocate_request, LEASE_TTL_MAX_NS)},
	{FIELD_OF("dry_run", FLAG, struct allocate_request, dry_run)},
	{0},
};

int
job_request_read(const json_t *request, struct job_request *job, struct error *err)
{
	*job = (struct job_request){.name = json_string_value(json_object_get(request, "owner")),
				    JOB_TIMEOUT_PRESET_MS,
				    flag_of(request, "keep_degraded"),
				    flag_of(request, "dry_run")};
	return fields_read(request, job_fields, job, err);
}

/* -1 if the topology has changed, and lacks it. */
static int
find_gpu(const struct topology *topology, const char *pci)
{
	for (size_t gpu = 0; gpu < topology->gpu_count; gpu++)
		if (strcmp(topology->gpus[gpu]->pci, pci) == 0)
			return (int)gpu;
	return -1;
}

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
	for (size_t i = 0; event != LEASE_RENEWED && i < lease->gpu_count; i++) {
		int gpu = find_gpu(allocator->topology, lease->gpus[i]);

		if (gpu >= 0)
			allocator->gpu_leases[gpu] += event == LEASE_GRANTED ? 1 : -1;
	}
}

/* After the topology's fabric NICs have changed. It forgets their health. */
static void
recount(struct allocator *allocator)
{
	const struct lease *lease;

	memset(allocator->states, 0, sizeof(allocator->states));
	memset(allocator->gpu_leases, 0, sizeof(allocator->gpu_leases));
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

static uint64_t
gpus_of(const struct topology *topology, const struct lease *lease)
{
	uint64_t gpus = 0;

	for (size_t i = 0; i < lease->gpu_count; i++) {
		int gpu = find_gpu(topology, lease->gpus[i]);

		gpus |= gpu >= 0 ? UINT64_C(1) << gpu : 0;
	}
	return gpus;
}

/* Two jobs may mean to share a GPU, so this is no refusal. */
static void
warn_of_shared_gpus(const struct allocator *allocator, const struct lease *lease, json_t *warnings)
{
	uint64_t untold = gpus_of(allocator->topology, lease);
	const struct lease *other;

	for (size_t gpu = 0; gpu < allocator->topology->gpu_count; gpu++)
		if (allocator->gpu_leases[gpu] <= (lease->id[0] != '\0'))
			untold &= ~(UINT64_C(1) << gpu);
	for (size_t i = 0; untold != 0 && (other = leases_at(allocator->leases, i)) != NULL; i++) {
		uint64_t shared = other != lease ? untold & gpus_of(allocator->topology, other) : 0;
		bool is_one = (shared & (shared - 1)) == 0, has_owner = other->owner[0] != '\0';

		if (shared == 0)
			continue;

		g_autoptr(GString) list = g_string_new(NULL);

		for (untold &= ~shared; shared != 0; shared &= shared - 1)
			g_string_append_printf(list, ",%d", __builtin_ctzll(shared));
		json_array_append_new(warnings, phrase("GPU%s %s %s also in lease %s%s%s%s",
						       is_one ? "" : "s", list->str + 1,
						       is_one ? "is" : "are", other->id,
						       has_owner ? ", of \"" : "", other->owner,
						       has_owner ? "\"" : ""));
	}
}

/* A dry run's lease has no id. */
static json_t *
reply_with_lease(const struct allocator *allocator, const struct lease *lease, int64_t now_ns)
{
	json_t *reply = json_copy(lease->reply), *warnings;

	if (lease->id[0] != '\0')
		json_object_update_new(
			reply, json_pack("{ss sI}", "lease", lease->id, "expires_in_ms",
					 (json_int_t)((lease->expires_ns - now_ns) / NS_PER_MS)));
	grant_add_health(reply, lease->nics, lease->nic_count, allocator->topology,
			 allocator->states);
	warnings = json_object_get(reply, "warnings");
	if (json_is_null(json_object_get(reply, "rails")))
		json_array_append(warnings, json_object_get(reply, "not_steered"));
	warn_of_shared_gpus(allocator, lease, warnings);
	return reply;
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
	if (wanted->nodes_id != 0 && wanted->nodes_id != earlier->nodes_id)
		return "nodes";
	fields_read(request, demand_fields, &again, &err);
	if (again.channels != first->channels)
		return "channels";
	if (again.policy != first->policy)
		return "policy";
	if (again.reach != first->reach)
		return "reach";
	return again.max_per_nic != first->max_per_nic ? "max_per_nic" : NULL;
}

/* Gives the lease its NICs and its reply. Returns NULL, or the error. */
static json_t *
grant_lease(const struct allocator *allocator, struct lease *lease, const struct job_share *job)
{
	const struct topology *topology = allocator->topology;
	int64_t cap = allocator->settings->max_per_nic;
	struct nic_state states[TOPOLOGY_NICS_MAX];
	struct demand demand = lease->demand;
	struct grant grant;
	struct error err;

	if (cap > 0 && (demand.max_per_nic == 0 || demand.max_per_nic > cap))
		demand.max_per_nic = cap;
	memcpy(states, allocator->states, topology->nic_count * sizeof(*states));
	if (job != NULL && !job_share_mark(job, topology, states))
		return reply_error("no_common_rail",
				   "this host has no NIC on any of the job's rails; "
				   "compare sonde topo with its other hosts'");
	if (allocate(topology, &demand, states, &grant, &err) < 0)
		return reply_error("no_capacity", "%s", err.text);
	lease->nic_count = grant_list_nics(&grant, &lease->nics);
	lease->reply = grant_to_json(&grant);
	if (job != NULL) {
		job_share_describe(job, topology, lease->reply);
		lease->pledge = job_pledge_of(job->id, &job->rails);
	}
	return NULL;
}

static json_t *
answer_afresh(struct allocator *allocator, struct lease *lease, const struct job_share *job,
	      bool dry_run, int64_t now_ns)
{
	int64_t channels_left =
		LEASED_CHANNELS_MAX - (lease->holder.uid == 0 ? 0 : LEASED_CHANNELS_FOR_ROOT);
	const struct lease *kept;
	json_t *reply;

	for (size_t n = 0; n < allocator->topology->nic_count; n++)
		channels_left -= allocator->states[n].leased_channels;
	if (!dry_run && (int64_t)lease->gpu_count * lease->demand.channels > channels_left)
		return reply_error("too_many_leases",
				   "this host's leases may have %d channels in all; release some",
				   LEASED_CHANNELS_MAX);
	if ((reply = grant_lease(allocator, lease, job)) != NULL)
		return reply;
	if (dry_run) {
		reply = reply_with_lease(allocator, lease, now_ns);
		g_free(lease->nics);
		json_decref(lease->reply);
		return reply;
	}
	lease->expires_ns = now_ns + lease->ttl_ns;
	kept = leases_add(allocator->leases, lease);
	if (kept == NULL)
		return reply_error("too_many_leases", "this host has %d leases; release some",
				   LEASES_MAX);
	return reply_with_lease(allocator, kept, now_ns);
}

/* A job's own user sees the lease that root's prolog took for it, but cannot renew it. */
static const struct lease *
find_earlier(const struct allocator *allocator, uid_t uid, const char *owner)
{
	return leases_find(allocator->leases, LEASE_ALLOCATION, uid, owner)
		       ?: leases_find(allocator->leases, LEASE_ALLOCATION, 0, owner);
}

bool
allocator_needs_rails(const struct allocator *allocator, const json_t *request, uid_t uid)
{
	struct allocate_request asked = {0};
	struct error err;

	return json_object_get(request, "nodes") != NULL &&
	       fields_read(request, allocate_fields, &asked, &err) == 0 &&
	       demand_read(request, allocator->topology, &asked.lease.demand, &err) == 0 &&
	       find_earlier(allocator, uid, asked.lease.owner) == NULL;
}

json_t *
allocator_answer(struct allocator *allocator, const json_t *request, const struct job_share *job,
		 uid_t uid, int64_t now_ns)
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

	wanted->nodes_id = job != NULL ? job->nodes_id : 0;
	earlier = find_earlier(allocator, uid, wanted->owner);
	if (earlier == NULL)
		return answer_afresh(allocator, wanted, job, asked.dry_run, now_ns);
	difference = first_difference(request, asked.demand.gpus != NULL, wanted, earlier);
	/* The other hosts may have been given other rails under the new name. */
	if (job != NULL && asked.job.name != NULL && earlier->holder.uid == uid &&
	    job->id != earlier->pledge.job)
		difference = difference ?: "job";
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
