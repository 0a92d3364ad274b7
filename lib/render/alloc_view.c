/* SPDX-License-Identifier: BSD-3-Clause */
#include "render/alloc_view.h"

#include <glib.h>
#include <string.h>

#include "base/hostlist_fold.h"
#include "base/log.h"
#include "base/nanotime.h"
#include "render/table.h"

static void
print_text(const char *prefix, const char *text)
{
	char line[32768];

	snprintf(line, sizeof(line), "%s", text);
	log_defuse(line);
	printf("%s%s\n", prefix, line);
}

/* A row for each GPU and NIC, with the channels between them. */
static void
add_pairs(json_t *rows, const json_t *gpu)
{
	size_t first = json_array_size(rows), i;
	json_t *channel, *row;

	json_array_foreach(json_object_get(gpu, "channels"), i, channel) {
		size_t at = first;

		while ((row = json_array_get(rows, at)) != NULL &&
		       !json_equal(json_object_get(row, "channel"), channel))
			at++;
		if (row == NULL)
			json_array_append_new(rows, json_pack("{sO sO si}", "gpu", gpu, "channel",
							      channel, "count", 1));
		else
			json_object_set_new(row, "count",
					    json_integer(reply_integer(row, "count") + 1));
	}
}

void
allocation_print(const json_t *reply)
{
	static const struct column pair_columns[] = {
		{"GPU", "gpu.index", CELL_PLAIN},
		{"PCI", "gpu.pci", CELL_PLAIN},
		{"NIC", "channel.nic", CELL_PLAIN},
		{"DISTANCE", "channel.distance", CELL_PLAIN},
		{"CHANNELS", "count", CELL_PLAIN},
		{"CPUS", "gpu.cpus", CELL_PLAIN},
		{0},
	};
	static const struct column nic_columns[] = {
		{"NIC", "nic", CELL_PLAIN},
		{"PCI", "pci", CELL_PLAIN},
		{"CHANNELS", "channels", CELL_PLAIN},
		{0},
	};
	json_t *rows = json_array(), *item;
	const char *name;
	size_t i;

	json_array_foreach(json_object_get(reply, "gpus"), i, item)
		add_pairs(rows, item);
	table_print(stdout, pair_columns, rows);
	json_decref(rows);
	putchar('\n');
	table_print(stdout, nic_columns, json_object_get(reply, "nics"));
	putchar('\n');
	json_object_foreach(json_object_get(reply, "env"), name, item) {
		printf("%s", name);
		print_text("=", json_string_value(item));
	}
	if (reply_text(reply, "lease")[0] != '\0')
		printf("lease %s, for %s\n", reply_text(reply, "lease"),
		       duration_text(reply_integer(reply, "expires_in_ms") * NS_PER_MS).text);
	json_array_foreach(json_object_get(reply, "reasons"), i, item)
		print_text("- ", json_string_value(item));
}

void
placement_print(const json_t *reply)
{
	const json_t *nodes = json_object_get(reply, "nodes"), *item;
	g_autofree const char **names = g_new(const char *, json_array_size(nodes) + 1);
	g_autofree char *list = NULL;
	size_t i;

	json_array_foreach(nodes, i, item)
		names[i] = json_string_value(item) ?: "";
	list = hostlist_fold(names, i, SIZE_MAX);
	log_defuse(list);
	puts(list);
	fflush(stdout);
	json_array_foreach(json_object_get(reply, "reasons"), i, item)
		log_info("%s", json_string_value(item));
	json_array_foreach(json_object_get(reply, "warnings"), i, item)
		log_warning("%s", json_string_value(item));
}

void
leases_print(const json_t *reply)
{
	static const struct column columns[] = {
		{"LEASE", "lease", CELL_PLAIN}, {"OWNER", "owner", CELL_PLAIN},
		{"UID", "uid", CELL_PLAIN},     {"ENDS IN", "left_ns", CELL_DURATION},
		{"HOLDS", "holds", CELL_PLAIN}, {0},
	};
	json_t *rows = json_deep_copy(json_object_get(reply, "leases")), *row, *nic;
	size_t i, n;

	json_array_foreach(rows, i, row) {
		json_t *holds = json_array();

		json_array_foreach(json_object_get(row, "nics"), n, nic)
			json_array_append_new(holds,
					      json_sprintf("%s*%d", reply_text(nic, "nic"),
							   (int)reply_integer(nic, "channels")));
		if (json_object_get(row, "operation") != NULL)
			json_array_append_new(holds, json_sprintf("a token for %s",
								  reply_text(row, "operation")));
		json_object_set_new(row, "holds", holds);
		json_object_set_new(row, "left_ns",
				    json_integer(reply_integer(row, "expires_in_ms") * NS_PER_MS));
	}
	table_print(stdout, columns, rows);
	json_decref(rows);
}

void
lease_change_print(const json_t *reply)
{
	const json_t *id;
	size_t i;

	json_array_foreach(json_object_get(reply, "renewed"), i, id)
		print_text("renewed ", json_string_value(id));
	json_array_foreach(json_object_get(reply, "released"), i, id)
		print_text("released ", json_string_value(id));
	if (json_array_size(json_object_get(reply, "renewed")) == 0 && i == 0)
		log_info("that owner holds no lease");
}

void
traffic_print(const json_t *reply)
{
	static const struct column columns[] = {
		{"NIC", "nic", CELL_PLAIN},
		{"CHANNELS", "channels", CELL_PLAIN},
		{"RX Gb/s", "rx_gbps", CELL_PLAIN},
		{"TX Gb/s", "tx_gbps", CELL_PLAIN},
		{"PLANNED", "planned_share", CELL_PERCENT},
		{"CARRIED", "carried_share", CELL_PERCENT},
		{"VERDICT", "verdict", CELL_PLAIN},
		{0},
	};

	table_print(stdout, columns, json_object_get(reply, "nics"));
}
