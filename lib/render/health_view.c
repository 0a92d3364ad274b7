/* SPDX-License-Identifier: BSD-3-Clause */
#include "render/health_view.h"

#include "base/phrase.h"
#include "render/table.h"

static void
print_remedies(FILE *out, const json_t *checks)
{
	const char *heading = "\nTo mend what you need of these, as root:\n";
	const json_t *check;
	size_t i;

	json_array_foreach(checks, i, check) {
		if (flag_of(check, "ok"))
			continue;
		fputs(heading, out);
		heading = "";
		line_print(out, "  # %s%s%s", text_of(check, "nic"),
			   text_of(check, "nic")[0] != '\0' ? " " : "", text_of(check, "check"));
		line_print(out, "  %s", text_of(check, "remedy"));
	}
}

/* A host may have hundreds of virtual interfaces, and nobody takes those for rails. */
static void
print_left_out(FILE *out, const json_t *nics)
{
	static const struct column columns[] = {
		{"LEFT OUT", "nic", CELL_PLAIN},
		{"PORT", "rdma_port", CELL_PLAIN},
		{"WHY", "left_out", CELL_PLAIN},
		{0},
	};
	json_auto_t *rows = json_array();
	json_t *nic;
	size_t i;

	json_array_foreach(nics, i, nic)
		if (!flag_of(nic, "fabric") && text_of(nic, "pci")[0] != '\0')
			json_array_append(rows, nic);
	if (json_array_size(rows) > 0) {
		table_print(out, columns, rows);
		fputc('\n', out);
	}
}

void
doctor_print(FILE *out, const json_t *reply)
{
	static const struct column nics[] = {
		{"NIC", "nic", CELL_PLAIN},
		{"NETDEV", "netdev", CELL_PLAIN},
		{"PCI", "pci", CELL_PLAIN},
		{"DRIVER", "driver", CELL_PLAIN},
		{"UP", "link_up", CELL_PLAIN},
		{"Gb/s", "rate_gbps", CELL_PLAIN},
		{"VERBS TX,RX", "transports.verbs.stamps", CELL_PLAIN},
		{"UDP TX,RX", "transports.udp.stamps", CELL_PLAIN},
		{"DPDK TX,RX", "transports.dpdk.stamps", CELL_PLAIN},
		{"--PORT", "port", CELL_PLAIN},
		{0},
	};
	static const struct column checks[] = {
		{"CHECK", "check", CELL_PLAIN},
		{"NIC", "nic", CELL_PLAIN},
		{"OK", "ok", CELL_PLAIN},
		{"FOUND", "found", CELL_PLAIN},
		{"NEEDED FOR", "needed_for", CELL_PLAIN},
		{0},
	};
	static const struct column automatic[] = {{"--PORT AUTO", "auto_ports", CELL_PLAIN}, {0}};
	json_auto_t *whole = json_pack("[O]", reply);

	table_print(out, nics, json_object_get(reply, "nics"));
	fputc('\n', out);
	table_print(out, automatic, whole);
	fputc('\n', out);
	print_left_out(out, json_object_get(reply, "nics"));
	table_print(out, checks, json_object_get(reply, "checks"));
	print_remedies(out, json_object_get(reply, "checks"));
}

void
findings_print(FILE *out, const json_t *findings)
{
	const json_t *finding;
	size_t i;

	json_array_foreach(findings, i, finding)
		line_print(out, "%s: %s%s%s%s%s", text_of(finding, "severity"),
			   text_of(finding, "node"), text_of(finding, "nic")[0] != '\0' ? " " : "",
			   text_of(finding, "nic"), text_of(finding, "node")[0] != '\0' ? ": " : "",
			   text_of(finding, "text"));
}

void
check_print(FILE *out, const json_t *reply)
{
	static const struct column columns[] = {
		{"NODE", "node", CELL_PLAIN},
		{"SERIAL", "serial", CELL_PLAIN},
		{"NIC", "nic", CELL_PLAIN},
		{"EXPECTED", "expected", CELL_PLAIN},
		{"STATE", "state", CELL_PLAIN},
		{"PHYSICAL", "physical_state", CELL_PLAIN},
		{"Gb/s", "rate_gbps", CELL_PLAIN},
		{"MTU", "mtu_bytes", CELL_PLAIN},
		{"RDMA MTU", "rdma_mtu_bytes", CELL_PLAIN},
		{"FIRMWARE", "firmware", CELL_PLAIN},
		{"BOARD", "board", CELL_PLAIN},
		{"PCIE", "pcie", CELL_PLAIN},
		{"NUMA", "numa_node", CELL_PLAIN},
		{0},
	};
	const json_t *hosts = json_object_get(reply, "hosts"), *host;
	json_t *rows = json_array(), *nic;
	size_t i, j, healthy = 0;

	json_array_foreach(hosts, i, host) {
		healthy += text_is(host, "state", "healthy");
		json_array_foreach(json_object_get(host, "nics"), j, nic) {
			const json_t *pcie = json_object_get(nic, "pcie");
			json_t *row = json_copy(nic);

			json_object_set(row, "node", json_object_get(host, "node"));
			json_object_set(row, "serial", json_object_get(host, "serial"));
			if (number_of(pcie, "width") > 0)
				json_object_set_new(row, "pcie",
						    phrase("x%g %g GT/s", number_of(pcie, "width"),
							   number_of(pcie, "speed_gts")));
			json_array_append_new(rows, row);
		}
	}
	table_print(out, columns, rows);
	fputc('\n', out);
	findings_print(out, json_object_get(reply, "findings"));
	if (healthy > 0 && json_array_size(rows) == 0)
		fputs("note: no physical or RDMA port was found; name others with --port\n", out);
	fprintf(out, "Healthy hosts: %zu of %zu. NICs: %zu.\n", healthy, json_array_size(hosts),
		json_array_size(rows));
	json_decref(rows);
}
