/* SPDX-License-Identifier: BSD-3-Clause */
#include <string.h>

#include "base/log.h"
#include "base/reply.h"
#include "base/vector.h"
#include "render/alloc_view.h"
#include "render/table.h"
#include "sched/alloc/grant_reply.h"
#include "sched/alloc/traffic_check.h"
#include "sched/lease/lease.h"
#include "sonde/ask.h"
#include "sonde/command.h"
#include "sonde/job_exports.h"

struct alloc_values {
	struct ask_settings ask;
	struct topology_settings topology;
	bool local;
	/* What is unset stays out of the request. */
	int64_t channels, max_per_nic, ttl_ns, timeout_ns;
	const char *policy, *reach, *gpus, *owner, *lease, *nodes, *job;
	bool keep_degraded, dry_run, env, list, renew, release, verify;
	const char *for_gpu;
	struct traffic_settings traffic;
};

#define VALUE(flag, kind, field) FIELD_OF(flag, kind, struct alloc_values, field)

static const struct field options[] = {
	{VALUE("channels", INTEGER, channels), "N", "for each GPU [4]", NULL, 1, CHANNELS_MAX},
	{VALUE("policy", TEXT, policy), "nearest|round-robin",
	 "the nearest and fastest NICs, or evenly over all in reach [nearest]"},
	{VALUE("reach", TEXT, reach), "nearest|numa|any", "how far a channel may go [any]"},
	{VALUE("max-per-nic", INTEGER, max_per_nic), "N",
	 "the most channels on one NIC, counting other leases'", NULL, 1, CHANNELS_PER_NIC_MAX},
	{VALUE("keep-degraded", FLAG, keep_degraded), NULL, "avoid only NICs that are down"},
	{VALUE("nodes", NAMES, nodes), "LIST", "the job's hosts, which all get the same rails"},
	{VALUE("job", TEXT, job), "TEXT", "the name under which they do [--owner]"},
	{VALUE("timeout", DURATION, timeout_ns), "D", "how long they wait for the reference [8s]",
	 NULL, NS_PER_MS, 60 * NS_PER_S},
	{VALUE("gpus", NAMES, gpus), "LIST",
	 "indexes in PCI order, as 0,2-3, or PCI addresses [all]"},
	{VALUE("owner", TEXT, owner), "TEXT", "names the lease; asking again gives the same one"},
	{VALUE("ttl", DURATION, ttl_ns), "D", "how long the lease lasts [the daemon's --lease-ttl]",
	 NULL, NS_PER_MS, LEASE_TTL_MAX_NS},
	{VALUE("dry-run", FLAG, dry_run), NULL, "take no lease"},
	{VALUE("env", FLAG, env), NULL, "print the job's settings for a shell's eval"},
	{VALUE("for-gpu", TEXT, for_gpu), "GPU", "as --env, but this GPU's settings"},
	{VALUE("list", FLAG, list), NULL, "list the leases"},
	{VALUE("renew", FLAG, renew), NULL, "renew the lease of --owner or --lease"},
	{VALUE("release", FLAG, release), NULL, "release the lease of --owner or --lease"},
	{VALUE("lease", TEXT, lease), "ID", "the lease to list, renew, release or verify"},
	{VALUE("verify", FLAG, verify), NULL, "hold the allocation against the NICs' counters"},
	{TABLE_OF(traffic_options, struct alloc_values, traffic)},
	{VALUE("local", FLAG, local), NULL, "use this host's own topology, and no daemon"},
	{TABLE_OF(topology_options, struct alloc_values, topology)},
	{TABLE_OF(ask_options, struct alloc_values, ask)},
	{0},
};

static bool
is_offline(const struct alloc_values *values)
{
	return values->local || values->topology.files != NULL;
}

static bool
wants_env(const struct alloc_values *values)
{
	return values->env || values->for_gpu != NULL;
}

static const char *
find_conflict(const struct alloc_values *values)
{
	const struct topology_settings *roles = &values->topology;
	int lease_modes = values->list + values->renew + values->release;

	if (lease_modes + values->verify + wants_env(values) > 1)
		return "give only one of --env, --list, --renew, --release and --verify";
	if (wants_env(values) && values->ask.json)
		return "give --env or --json, not both";
	if (values->dry_run && (values->renew || values->release))
		return "--dry-run is for new allocations; --list shows what a lease holds";
	if (is_offline(values) && (lease_modes > 0 || values->lease != NULL))
		return "leases are the daemon's: leave out --topology and --local";
	if (is_offline(values) && values->nodes != NULL)
		return "--nodes needs the daemon: leave out --topology and --local";
	if (values->nodes == NULL && values->job != NULL)
		return "--job goes with --nodes";
	if (!is_offline(values) &&
	    (roles->gpu_devices || roles->fabric_nics || roles->management_nics))
		return "the daemon judges its own devices: give that option to sonded, or add "
		       "--local";
	if (values->lease != NULL && lease_modes == 0 && !values->verify)
		return "--lease goes with --list, --renew, --release or --verify";
	if ((values->renew || values->release) && values->owner == NULL && values->lease == NULL)
		return "name the lease with --owner or --lease";
	return NULL;
}

static json_t *
number_if_set(int64_t value)
{
	return value > 0 ? json_integer(value) : NULL;
}

/* Text that is not UTF-8 must fail, and not be left out. */
static json_t *
with_texts(json_t *request, const char *const (*texts)[2], size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (texts[i][1] != NULL &&
		    json_object_set_new(request, texts[i][0], json_string(texts[i][1])) < 0) {
			json_decref(request);
			return reply_error("bad_request", "--%s is not UTF-8", texts[i][0]);
		}
	}
	return request;
}

/* Takes over the request, and passes on an error that stands in its place. */
static json_t *
ask_daemon(const struct alloc_values *values, json_t *request)
{
	struct error err;
	json_t *reply;

	if (json_object_get(request, "error") != NULL)
		return request;
	reply = ask_once(values->ask.dir, request,
			 ASK_TIMEOUT_NS +
				 (values->nodes != NULL ? values->timeout_ns ?: ASK_TIMEOUT_NS : 0),
			 &err);
	if (reply == NULL)
		return reply_error("no_daemon", "%s (--topology and --local need no daemon)",
				   err.text);
	if (json_is_false(json_object_get(reply, "stored")))
		log_warning("the daemon has not stored this yet, so a restart could undo it; see "
			    "its log");
	return reply;
}

static json_t *
ask_about_leases(const struct alloc_values *values, const char *type)
{
	const char *const texts[][2] = {{"owner", values->owner}, {"lease", values->lease}};
	json_t *request = json_pack("{ss so*}", "type", type, "ttl_ms",
				    number_if_set(values->renew ? values->ttl_ns / NS_PER_MS : 0));

	return ask_daemon(values, with_texts(request, texts, ARRAY_SIZE(texts)));
}

static json_t *
allocate_offline(const struct alloc_values *values, const json_t *request)
{
	struct nic_state states[TOPOLOGY_NICS_MAX] = {0};
	struct nic_list host = {0};
	struct topology *topology;
	struct demand demand;
	struct error err;
	json_t *reply;
	int rc = topology_load(&values->topology, &topology, &err);

	if (rc < 0)
		return reply_error(rc == -EINVAL ? "bad_request" : "failed", "%s", err.text);
	if (topology->is_this_host)
		rc = nic_list_read(NULL, &host, &err);
	if (rc == 0) {
		nic_states_assess(topology, &host, NULL, 0, states);
		rc = demand_read(request, topology, &demand, &err);
	}
	if (rc < 0)
		reply = reply_error(rc == -ENODEV ? "no_devices" : "bad_request", "%s", err.text);
	else
		reply = allocate_dry_run(topology, &demand, states);
	nic_list_free(&host);
	topology_destroy(topology);
	return reply;
}

static json_t *
get_allocation(const struct alloc_values *values)
{
	const char *const texts[][2] = {{"policy", values->policy}, {"reach", values->reach},
					{"gpus", values->gpus},     {"nodes", values->nodes},
					{"job", values->job},       {"owner", values->owner}};
	json_auto_t *request =
		with_texts(json_pack("{ss so* so* so* so* so* sb}", "type", "allocate",
				     "timeout_ms", number_if_set(values->timeout_ns / NS_PER_MS),
				     "channels", number_if_set(values->channels), "max_per_nic",
				     number_if_set(values->max_per_nic), "ttl_ms",
				     number_if_set(values->ttl_ns / NS_PER_MS), "keep_degraded",
				     values->keep_degraded ? json_true() : NULL, "dry_run",
				     values->dry_run || values->verify),
			   texts, ARRAY_SIZE(texts));

	if (!is_offline(values) || json_object_get(request, "error") != NULL)
		return ask_daemon(values, json_incref(request));
	return allocate_offline(values, request);
}

struct plan {
	struct granted_nic *nics; /* a vector */
	size_t count;
};

/* From a lease in a listing, or from an allocation. */
static void
add_to_plan(struct plan *plan, const json_t *holder)
{
	static const struct field fields[] = {
		{ARRAY_OF("nics", granted_nic_fields, struct plan, nics, count)}, {0}};
	struct plan more = {0};
	struct error err;

	fields_read(holder, fields, &more, &err);
	for (size_t i = 0; i < more.count; i++)
		if (more.nics[i].channels > 0)
			*APPEND(plan->nics, plan->count) = more.nics[i];
	g_free(more.nics);
}

/* The leases that were named, or else all; if there is none, what an allocation would give. */
static json_t *
verify(const struct alloc_values *values)
{
	json_auto_t *source =
		is_offline(values) ? get_allocation(values) : ask_about_leases(values, "leases");
	struct plan plan = {0};
	json_t *lease, *reply;
	size_t i;

	json_array_foreach(json_object_get(source, "leases"), i, lease)
		add_to_plan(&plan, lease);
	if (!is_offline(values) && !reply_is_error(source) && plan.count == 0) {
		json_decref(source);
		source = values->owner == NULL && values->lease == NULL
				 ? get_allocation(values)
				 : reply_error("unknown_lease",
					       "there is no such allocation; see --list");
	}
	add_to_plan(&plan, source);
	reply = reply_is_error(source)
			? json_incref(source)
			: traffic_check(NULL, plan.nics, plan.count, &values->traffic);
	g_free(plan.nics);
	return reply;
}

/* What --env and --for-gpu read of an allocation. */
struct settings {
	const char *lease, *not_steered;
	json_t *env, *left_out;
	struct gpu_settings {
		int index;
		char pci[TOPOLOGY_PCI_SIZE];
		json_t *env;
	} gpus[TOPOLOGY_GPUS_MAX];
	size_t gpu_count;
};

static const struct field gpu_fields[] = {
	{FIELD_OF("index", INTEGER, struct gpu_settings, index)},
	{FIELD_OF("pci", TEXT, struct gpu_settings, pci)},
	{FIELD_OF("env", JSON, struct gpu_settings, env), .required = true},
	{0},
};

static const struct field settings_fields[] = {
	{FIELD_OF("lease", TEXT, struct settings, lease)},
	{FIELD_OF("not_steered", TEXT, struct settings, not_steered)},
	{FIELD_OF("env", JSON, struct settings, env), .required = true},
	{FIELD_OF("left_out", JSON, struct settings, left_out)},
	{ARRAY_OF("gpus", gpu_fields, struct settings, gpus, gpu_count)},
	{0},
};

static enum exit_status
print_env(const char *for_gpu, const json_t *reply)
{
	struct settings job = {0};
	struct error err;
	json_t *env;

	if (fields_read(reply, settings_fields, &job, &err) < 0) {
		log_error("the allocation cannot be read: %s", err.text);
		return EXIT_FAILED;
	}
	env = for_gpu == NULL ? job.env : NULL;
	for (size_t i = 0; for_gpu != NULL && i < job.gpu_count; i++) {
		g_autofree char *index = g_strdup_printf("%d", job.gpus[i].index);

		if (strcmp(for_gpu, index) == 0 || strcasecmp(for_gpu, job.gpus[i].pci) == 0)
			env = job.gpus[i].env;
	}
	if (env == NULL) {
		log_error("--for-gpu: the allocation has no GPU \"%s\"; give its index or full PCI "
			  "address",
			  for_gpu);
		if (job.lease != NULL)
			log_info("the lease stands; end it with sonde alloc --release --lease %s",
				 job.lease);
		return EXIT_BAD_INPUT;
	}
	/* For a job without rails it is among the warnings. */
	if (job.not_steered != NULL && !json_is_null(json_object_get(reply, "rails")))
		log_warning("%s", job.not_steered);
	job_exports_print(env, job.lease, job.left_out);
	return EXIT_FINE;
}

static enum exit_status
show(const struct alloc_values *values, json_t *reply, void (*print)(const json_t *reply))
{
	enum exit_status status = reply_exit_status(reply);
	const json_t *warning;
	size_t i;

	json_array_foreach(json_object_get(reply, "warnings"), i, warning)
		log_warning("%s", json_string_value(warning));
	if (values->ask.json)
		reply_print_json(stdout, reply);
	if (reply_is_error(reply))
		log_error("%s", reply_text(reply, "error"));
	else if (wants_env(values))
		status = print_env(values->for_gpu, reply);
	else if (!values->ask.json)
		print(reply);
	if (json_is_false(json_object_get(reply, "as_planned")))
		status = EXIT_FAILED;
	json_decref(reply);
	return status;
}

static enum exit_status
run(void *context, UNUSED char **operands)
{
	const struct alloc_values *values = context;
	const char *conflict = find_conflict(values);

	if (conflict != NULL) {
		log_error("%s", conflict);
		return EXIT_BAD_INPUT;
	}
	if (values->list)
		return show(values, ask_about_leases(values, "leases"), leases_print);
	if (values->renew || values->release)
		return show(values, ask_about_leases(values, values->renew ? "renew" : "release"),
			    lease_change_print);
	if (values->verify)
		return show(values, verify(values), traffic_print);
	return show(values, get_allocation(values), allocation_print);
}

const struct command cmd_alloc = {
	.name = "alloc",
	.summary = "Choose the NICs for a job's GPUs",
	.options = options,
	.values_bytes = sizeof(struct alloc_values),
	.run = run,
};
