/* SPDX-License-Identifier: BSD-3-Clause */
#include "check/survey.h"

static int
read_rises(UNUSED const struct field *field, const json_t *json, void *member,
	   UNUSED struct error *err)
{
	int64_t *rises = member;

	for (int i = 0; i < NIC_COUNTERS && json_object_size(json) > 0; i++)
		rises[i] = json_integer_value(json_object_get(json, nic_counter_names[i]));
	return 0;
}

static json_t *
write_rises(const void *member)
{
	const int64_t *rises = member;
	json_t *json = json_object();

	for (int i = 0; i < NIC_COUNTERS; i++)
		if (rises[i] > 0)
			json_object_set_new(json, nic_counter_names[i], json_integer(rises[i]));
	return json;
}

#define PCIE(member, kind) FIELD_OF(#member, kind, struct pcie_link, member), .unset = UNSET_NULL

static const struct field pcie_fields[] = {
	{PCIE(width, INTEGER)},
	{PCIE(card_width, INTEGER)},
	{PCIE(slot_width, INTEGER)},
	{PCIE(speed_gts, REAL)},
	{PCIE(card_speed_gts, REAL)},
	{PCIE(slot_speed_gts, REAL)},
	{0},
};

static const struct field gid_fields[] = {
	{FIELD_OF("index", INTEGER, struct gid, index)},
	{FIELD_OF("gid", TEXT, struct gid, address)},
	{FIELD_OF("type", TEXT, struct gid, type)},
	{0},
};

static const struct field name_fields[] = {{ELEMENT_OF(TEXT, const char *)}, {0}};

#define NIC(key, kind, member) FIELD_OF(key, kind, struct nic_facts, member)
#define ONLY_IF(flag) KNOWN_IF(struct nic_facts, flag), .unset = UNSET_OMITTED

static const struct field nic_fields[] = {
	{NIC("nic", TEXT, name)},
	{NIC("port", TEXT, port)},
	{NIC("pci", TEXT, nic.pci)},
	{NIC("netdev", TEXT, nic.netdev)},
	{NIC("rdma", TEXT, nic.rdma)},
	{NIC("driver", TEXT, nic.driver)},
	{NIC("model", TEXT, model)},
	{NIC("board", TEXT, nic.board)},
	{NIC("address", TEXT, nic.address)},
	{NIC("link_layer", TEXT, link_layer)},
	{NIC("expected", FLAG, nic.expected)},
	{NIC("fabric", FLAG, nic.fabric)},
	{NIC("left_out", TEXT, left_out)},
	{NIC("link_up", FLAG, nic.link_up), KNOWN_IF(struct nic_facts, has_device)},
	{NIC("rate_gbps", REAL, nic.rate_gbps), .unset = UNSET_NULL},
	{NIC("numa_node", INTEGER, nic.numa_node), .unset = UNSET_NEGATIVE},
	{NIC("pcie", OBJECT, pcie), .table = pcie_fields, KNOWN_IF(struct nic_facts, has_pcie)},
	{NIC("rising", CUSTOM, rises),
	 .codec = &(const struct field_codec){read_rises, write_rises}},
	{NIC("state", TEXT, state), ONLY_IF(has_device)},
	{NIC("mtu_bytes", INTEGER, mtu_bytes), .unset = UNSET_OMITTED},
	{NIC("firmware", TEXT, firmware), ONLY_IF(has_device)},
	{NIC("rdma_port", INTEGER, nic.rdma_port), ONLY_IF(has_rdma)},
	{NIC("physical_state", TEXT, physical_state), ONLY_IF(has_rdma)},
	{ARRAY_OF("gids", gid_fields, struct nic_facts, gids, gid_count), ONLY_IF(has_rdma)},
	{ARRAY_OF("saturated", name_fields, struct nic_facts, saturated, saturated_count),
	 ONLY_IF(has_narrow_counters)},
	{NIC("rdma_mtu_bytes", INTEGER, rdma_mtu_bytes), .unset = UNSET_OMITTED},
	{NIC("verbs_error", TEXT, verbs_error), .unset = UNSET_OMITTED},
	{NIC("awaits_driver", FLAG, awaits_driver), .unset = UNSET_OMITTED},
	{0},
};

const struct field survey_fields[] = {
	{FIELD_OF("serial", TEXT, struct survey, serial.text)},
	{FIELD_OF("watched_ns", INTEGER, struct survey, watched_ns)},
	{ARRAY_OF("missing_ports", name_fields, struct survey, missing_ports, missing_port_count)},
	{ARRAY_OF("nics", nic_fields, struct survey, nics, nic_count)},
	{ARRAY_OF("ports", port_facts_fields, struct survey, ports, port_count),
	 KNOWN_IF(struct survey, from_daemon), .unset = UNSET_OMITTED},
	{0},
};
