/* SPDX-License-Identifier: BSD-3-Clause */
/* A port on each line, as a string or a JSON object, matched against a model host's NICs. */
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"
#include "host/port_choice.h"

static struct nic nics[] = {
	{.netdev = "eth0", .pci = "0000:01:00.0", .default_route = true},
	{.netdev = "eth1", .pci = "0000:02:00.0", .fabric = true},
	{.netdev = "eth3", .pci = "0000:04:00.0", .fabric = true},
	{.rdma = "mlx5_0", .rdma_port = 1},
	{.rdma = "mlx5_2", .rdma_port = 1, .netdev = "ib0", .driver = "mlx5_core"},
	{.rdma = "mlx5_2", .rdma_port = 2},
	{.rdma = "mlx5_10", .rdma_port = 1},
};
static const struct nic_list host = {nics, ARRAY_SIZE(nics)};

static void
check_spec(const struct port_spec *spec)
{
	require(spec->device[0] != '\0' && spec->name[0] != '\0');
	require(spec->udp_port >= 0 && spec->udp_port <= UINT16_MAX);
	require(spec->vlan >= 0 && spec->vlan < 4095);
	require(spec->traffic_class >= 0 && spec->traffic_class <= UINT8_MAX);
	require(spec->gid_index >= -1 && spec->tx_allowance_ns >= -1);
	require(spec->stamps >= STAMP_USER && spec->stamps <= STAMP_NIC);

	/* Both go into records and greetings. */
	json_t *names = json_pack("[ss]", spec->name, spec->rail);

	require(names != NULL);
	json_decref(names);
	port_spec_nic(&host, spec);
}

static void
add_port(struct port_list *ports, const char *line)
{
	json_t *written = json_loads(line, 0, NULL) ?: json_string(line);
	struct port_spec spec;
	struct error err = {0};
	int rc = written != NULL ? port_spec_parse(written, &PORT_OPTIONS_UNSET, &spec, &err) : 1;

	if (rc == 0 && strcmp(spec.name, "auto") != 0)
		rc = port_list_add(ports, &host, &spec, &err);
	require(rc >= 0 || ((rc == -EINVAL || rc == -ENODEV) && err.text[0] != '\0'));
	json_decref(written);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct port_list ports;
	char *text = fuzz_text(data, size);

	ports.count = 0;
	for (char *rest = text; rest != NULL;)
		add_port(&ports, strsep(&rest, "\n"));
	require(ports.count <= PORTS_MAX);
	for (size_t i = 0; i < ports.count; i++) {
		check_spec(&ports.specs[i]);
		for (size_t j = 0; j < i; j++)
			require(strcmp(ports.specs[i].name, ports.specs[j].name) != 0);
	}
	free(text);
	return 0;
}
