/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A host's life: its topology is read, its lease file restored, and it allocates. Form feeds part
 * the input into two XML files, the lease file, an `allocate` query on each line, and
 * --fabric-nics.
 */
#include <hwloc.h>
#include <sanitizer/lsan_interface.h>
#include <stdlib.h>
#include <string.h>

#include "base/phrase.h"
#include "base/reply.h"
#include "fuzz.h"
#include "sched/alloc/allocator.h"
#include "sched/alloc/grant_reply.h"
#include "sched/lease/lease_file.h"

#define QUERIES_MAX 4
#define CAP_PER_NIC 24

static const struct store_time now = {.now_ns = NS_PER_S};

static struct host {
	struct allocator allocator;
	struct lease_changes changes; /* for the lease file, once it is open */
} host;

static void
on_lease(void *context UNUSED, const struct lease *lease, enum lease_event event)
{
	allocator_note_lease(&host.allocator, lease, event);
	if (host.changes.grants != NULL)
		lease_changes_add(&host.changes, lease, event, now.boot_id);
}

static json_t *
list_leases(void)
{
	return leases_answer_list(host.allocator.leases, NULL, now.now_ns);
}

static void
check_grant(const json_t *reply)
{
	const json_t *gpus = json_object_get(reply, "gpus"), *entry;
	int64_t channels = 0;
	size_t i;

	require(json_array_size(gpus) > 0);
	json_array_foreach(gpus, i, entry)
		channels += (int64_t)json_array_size(json_object_get(entry, "channels"));
	require(channels > 0);
	json_array_foreach(json_object_get(reply, "nics"), i, entry) {
		require(number_of(entry, "channels") <= CAP_PER_NIC);
		channels -= json_integer_value(json_object_get(entry, "channels"));
	}
	require(channels == 0);
}

static void
ask(const char *line)
{
	json_t *request = json_loads(line, 0, NULL) ?: json_object();
	json_t *reply = allocator_answer(&host.allocator, request, NULL, 0, now.now_ns);

	require(json_is_string(json_object_get(reply, "status")));
	/* A retry repeats what the lease file holds, which may be anything. */
	if (!reply_is_error(reply) && json_object_get(request, "owner") == NULL)
		check_grant(reply);
	json_decref(reply);
	json_decref(request);
}

/* Returns the leases that stood at the end, or NULL if the file was refused. */
static json_t *
run_daemon(struct topology *topology, char *queries)
{
	static const struct allocator_settings settings = {.max_per_nic = CAP_PER_NIC,
							   .lease_ttl_ns = NS_PER_S};
	struct leases *leases = leases_create(g_random_int(), on_lease, NULL);
	json_t *standing = NULL;
	struct lease_file file;
	struct error err;

	host = (struct host){.allocator = {&settings, topology, leases}};
	if (lease_file_open(&file, fuzz_folder(), leases, now, &err) == 0) {
		host.changes = lease_changes_create();
		for (int i = 0; i < QUERIES_MAX && queries != NULL; i++)
			ask(strsep(&queries, "\n"));
		require(lease_file_write(&file, &host.changes, &err) == 0);
		standing = list_leases();
		leases_expire(leases, TIME_NEVER);
		for (size_t n = 0; n < topology->nic_count; n++)
			require(host.allocator.states[n].leased_channels == 0);
	}
	lease_changes_free(&host.changes);
	lease_file_close(&file);
	leases_destroy(leases);
	return standing;
}

static void
use_topology(struct topology *topology, const char *stored, char *queries)
{
	json_t *description = describe_topology(topology), *before, *after;

	require(json_array_size(json_object_get(description, "gpus")) == topology->gpu_count);
	json_decref(description);
	fuzz_file(LEASE_STORE_NAME, stored, strlen(stored));
	before = run_daemon(topology, queries);
	after = run_daemon(topology, NULL);
	require(before == NULL ? after == NULL : json_equal(before, after));
	json_decref(before);
	json_decref(after);
	fuzz_empty_folder();
}

/* hwloc 2.9 leaks an object that it rejects. A process reads its topology only once. */
const char *
__lsan_default_suppressions(void)
{
	return "leak:hwloc_alloc_setup_object";
}

static void
prepare_hwloc(void)
{
	static hwloc_topology_t keeps_plugins_loaded;

	/* An NCCL file is held against the live host, which must be quick and always the same. */
	setenv("HWLOC_SYNTHETIC", "pu:1", 0);
	if (keeps_plugins_loaded == NULL)
		hwloc_topology_init(&keeps_plugins_loaded);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = fuzz_text(data, size), *rest = text, *stored, *queries;
	struct topology_settings settings = {.files = json_array()};
	struct topology *topology;
	struct error err = {0};

	prepare_hwloc();
	for (int i = 0; i < 2 && rest != NULL; i++) {
		const char *xml = strsep(&rest, "\f");

		if (i == 0 || xml[0] != '\0')
			json_array_append_new(settings.files,
					      json_string(fuzz_file(i == 0 ? "a.xml" : "b.xml", xml,
								    strlen(xml))));
	}
	stored = strsep(&rest, "\f") ?: "";
	queries = strsep(&rest, "\f");
	settings.fabric_nics = rest;
	if (topology_load(&settings, &topology, &err) == 0) {
		use_topology(topology, stored, queries ?: (char[]){""});
		topology_destroy(topology);
	} else {
		require(err.text[0] != '\0');
	}
	json_decref(settings.files);
	free(text);
	return 0;
}
