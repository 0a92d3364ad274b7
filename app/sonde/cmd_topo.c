/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/log.h"
#include "render/table.h"
#include "sched/alloc/grant_reply.h"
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

static const struct column management_columns[] = {
	{"NOT FOR JOBS", "nic", CELL_PLAIN},
	{"PCI", "pci", CELL_PLAIN},
	{"WHY", "reason", CELL_PLAIN},
	{0},
};

static void
print_tables(const struct topology *topology, const json_t *reply)
{
	struct column columns[FIXED_COLUMNS + TOPOLOGY_GPUS_MAX + 2] = {
		{"NIC", "nic", CELL_PLAIN},
		{"PCI", "pci", CELL_PLAIN},
		{"NETDEV", "netdev", CELL_PLAIN},
		{"Gb/s", "speed_gbps", CELL_PLAIN},
	};
	char titles[TOPOLOGY_GPUS_MAX][24];
	json_auto_t *fabric = json_array(), *management = json_array();
	json_t *nic;
	size_t i;

	json_array_foreach(json_object_get(reply, "nics"), i, nic)
		json_array_append(
			json_is_true(json_object_get(nic, "fabric")) ? fabric : management, nic);

	/* A row for each NIC and a column for each GPU, which fits a screen even with 32 NICs. */
	for (size_t g = 0; g < topology->gpu_count; g++) {
		snprintf(titles[g], sizeof(titles[g]), "GPU%zu", g);
		columns[FIXED_COLUMNS + g] = (struct column){titles[g], titles[g], CELL_PLAIN};
		for (size_t n = 0; n < topology->nic_count; n++) {
			enum distance distance =
				topology_distance(topology->gpus[g], topology->nics[n]);

			json_object_set_new(json_array_get(fabric, n), titles[g],
					    json_string(distance_names[distance]));
		}
	}

	table_print(stdout, gpu_columns, json_object_get(reply, "gpus"));
	if (topology->gpu_count > 0 && topology->nic_count > 0)
		putchar('\n');
	table_print(stdout, columns, fabric);
	if (json_array_size(management) > 0) {
		putchar('\n');
		table_print(stdout, management_columns, management);
	}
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

	json_auto_t *reply = describe_topology(topology);

	if (topology->note != NULL)
		log_info("%s", topology->note);
	if (values->json)
		reply_print_json(stdout, reply);
	else
		print_tables(topology, reply);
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
