/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/log.h"
#include "render/table.h"
#include "sched/alloc/allocate.h"
#include "sonde/command.h"

#define FIXED_COLUMNS 4

struct topo_values {
	struct topology_settings topology;
	bool json;
};

static const struct field options[] = {
	{TABLE_OF(topology_options, struct topo_values, topology)},
	{FIELD_OF("json", FLAG, struct topo_values, json), .help = "print JSON"},
	{0},
};

static const struct column gpu_columns[] = {
	{"GPU", "index", CELL_PLAIN},
	{"PCI", "pci", CELL_PLAIN},
	{"NUMA", "numa", CELL_PLAIN},
	{"CPUS", "cpus", CELL_PLAIN},
	{0},
};

/* A row for each NIC and a column for each GPU, which fits a screen even with 32 NICs. */
static void
print_distances(const json_t *reply)
{
	struct column columns[FIXED_COLUMNS + TOPOLOGY_GPUS_MAX + 2] = {
		{"NIC", "nic", CELL_PLAIN},
		{"PCI", "pci", CELL_PLAIN},
		{"NETDEV", "netdev", CELL_PLAIN},
		{"Gb/s", "speed_gbps", CELL_PLAIN},
	};
	char titles[TOPOLOGY_GPUS_MAX][24];
	json_t *gpus = json_object_get(reply, "gpus"), *rows = json_array(), *entry, *pair;
	size_t g, n;

	json_array_foreach(json_object_get(reply, "nics"), n, entry)
		if (json_is_true(json_object_get(entry, "fabric")))
			json_array_append_new(rows, json_copy(entry));
	json_array_foreach(gpus, g, entry) {
		snprintf(titles[g], sizeof(titles[g]), "GPU%zu", g);
		columns[FIXED_COLUMNS + g] = (struct column){titles[g], titles[g], CELL_PLAIN};
		json_array_foreach(json_object_get(entry, "nics"), n, pair)
			json_object_set(json_array_get(rows, n), titles[g],
					json_object_get(pair, "distance"));
	}
	table_print(stdout, columns, rows);
	json_decref(rows);
}

static void
print_management_nics(const json_t *reply)
{
	static const struct column columns[] = {
		{"NOT FOR JOBS", "nic", CELL_PLAIN},
		{"PCI", "pci", CELL_PLAIN},
		{"WHY", "reason", CELL_PLAIN},
		{0},
	};
	json_t *rows = json_array(), *entry;
	size_t n;

	json_array_foreach(json_object_get(reply, "nics"), n, entry)
		if (json_is_false(json_object_get(entry, "fabric")))
			json_array_append(rows, entry);
	if (json_array_size(rows) > 0) {
		putchar('\n');
		table_print(stdout, columns, rows);
	}
	json_decref(rows);
}

static enum exit_status
run(void *context, UNUSED char **operands)
{
	const struct topo_values *values = context;
	struct topology *topology;
	struct error err;
	int rc = topology_load(&values->topology, &topology, &err);

	if (rc < 0)
		return log_failure(rc, &err);

	json_t *reply = describe_topology(topology);

	if (topology->note != NULL)
		log_info("%s", topology->note);
	if (values->json) {
		reply_print_json(stdout, reply);
	} else {
		table_print(stdout, gpu_columns, json_object_get(reply, "gpus"));
		if (topology->gpu_count > 0 && topology->nic_count > 0)
			putchar('\n');
		print_distances(reply);
		print_management_nics(reply);
	}
	json_decref(reply);
	fflush(stdout);
	rc = topology_require_pairs(topology, &err);
	topology_destroy(topology);
	return rc < 0 ? log_failure(rc, &err) : EXIT_FINE;
}

const struct command cmd_topo = {
	.name = "topo",
	.summary = "Show how far each GPU is from each NIC",
	.options = options,
	.values_bytes = sizeof(struct topo_values),
	.run = run,
};
