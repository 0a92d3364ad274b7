/* SPDX-License-Identifier: BSD-3-Clause */
#include "check/surveyor.h"

#include <arpa/inet.h>

#include "base/nanotime.h"
#include "base/vector.h"
#include "host/ethtool_query.h"
#include "host/nic_verbs.h"
#include "host/port_choice.h"
#include "host/rails.h"

#define GIDS_LISTED_MAX 16
#define PCIE_WIDTH_MAX 32 /* an unknown width reads 255 */

struct subject {
	const struct port_spec *port;
	struct nic_counters *counters; /* NULL if the NIC is left out */
	struct nic_sample before;
};

struct surveyor {
	const char *root;
	const struct port_spec *ports;
	size_t port_count;
	struct nic_list nics;
	struct subject *subjects; /* one for each NIC */
	int64_t begun_ns;
};

static void
list_gids(struct nic_facts *facts, const char *port_folder)
{
	struct sysfs_path folder = sysfs_path(port_folder, "/gids");
	struct sysfs_path types = sysfs_path(port_folder, "/gid_attrs/types");
	struct sysfs_names slots = sysfs_names_read(folder.text);
	/*
	 * The kernel fills the lowest free slot, so a long run of empty ones ends the search. That
	 * holds only after the first hit, since a pod sees the host's slots as empty.
	 */
	size_t end = slots.count;

	for (size_t i = 0; i < MIN(end, slots.count) && facts->gid_count < GIDS_LISTED_MAX; i++) {
		const char *slot = slots.entries[i]->d_name;
		struct in6_addr address;
		struct gid *gid;

		/* An empty slot is all zeroes but, on InfiniBand, for the subnet's prefix. */
		if (inet_pton(AF_INET6, sysfs_line(folder.text, slot).text, &address) != 1 ||
		    (address.s6_addr32[2] | address.s6_addr32[3]) == 0)
			continue;
		end = i + 1 + GIDS_LISTED_MAX;
		gid = APPEND(facts->gids, facts->gid_count);
		gid->index = strtol(slot, NULL, 10);
		inet_ntop(AF_INET6, &address, gid->address, sizeof(gid->address));
		TEXT_COPY(gid->type, sysfs_line(types.text, slot).text);
	}
	sysfs_names_free(&slots);
}

static void
list_saturated(struct nic_facts *facts, const char *port_folder)
{
	static const struct {
		const char *name;
		int bits;
	} counters[] = {
		{"symbol_error", 16},
		{"link_error_recovery", 8},
		{"link_downed", 8},
		{"port_rcv_errors", 16},
		{"port_rcv_remote_physical_errors", 16},
		{"port_rcv_switch_relay_errors", 16},
		{"port_xmit_discards", 16},
		{"port_xmit_constraint_errors", 8},
		{"port_rcv_constraint_errors", 8},
		{"local_link_integrity_errors", 4},
		{"excessive_buffer_overrun_errors", 4},
		{"port_xmit_wait", 32},
	};
	struct sysfs_path folder = sysfs_path(port_folder, "/counters");

	facts->has_narrow_counters = true;
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
		if (sysfs_integer(folder.text, counters[i].name, 0) ==
		    (INT64_C(1) << counters[i].bits) - 1)
			*APPEND(facts->saturated, facts->saturated_count) = counters[i].name;
}

/* From "4: ACTIVE". */
static void
read_state(const char *folder, const char *name, char state[NIC_TEXT_SIZE])
{
	struct sysfs_text line = sysfs_line(folder, name);

	g_strlcpy(state, line.text + strspn(line.text, "0123456789: "), NIC_TEXT_SIZE);
}

static void
read_rdma(struct nic_facts *facts, const char *root, const struct nic *nic)
{
	struct sysfs_path device = sysfs_path(root, "/sys/class/infiniband/%s", nic->rdma);
	struct sysfs_path port = sysfs_path(device.text, "/ports/%u", nic->rdma_port);
	struct nic_verbs verbs;
	int rc = nic_verbs_query(nic, &verbs);

	facts->has_device = facts->has_rdma = true;
	read_state(port.text, "state", facts->state);
	read_state(port.text, "phys_state", facts->physical_state);
	TEXT_COPY(facts->firmware, sysfs_line(device.text, "fw_ver").text);
	list_gids(facts, port.text);
	if (nic->link_layer == LINK_INFINIBAND && !nic->subnet_management_only)
		list_saturated(facts, port.text);
	if (rc == 0)
		facts->rdma_mtu_bytes = verbs.active_mtu_bytes;
	else
		TEXT_COPY(facts->verbs_error, strerror(-rc));
}

static int
pcie_width(const char *folder, const char *name)
{
	int64_t lanes = sysfs_integer(folder, name, 0);

	return lanes > 0 && lanes <= PCIE_WIDTH_MAX ? lanes : 0;
}

/* From "16.0 GT/s PCIe" or "Unknown". */
static double
pcie_speed(const char *folder, const char *name)
{
	double speed_gts = strtod(sysfs_line(folder, name).text, NULL);

	return speed_gts > 0 ? speed_gts : 0;
}

static void
read_nic(struct nic_facts *facts, const struct surveyor *surveyor, size_t number)
{
	const struct subject *subject = &surveyor->subjects[number];
	const struct nic *nic = &surveyor->nics.nics[number];
	struct nic_sample after;

	facts->nic = *nic;
	snprintf(facts->name, sizeof(facts->name), nic->rdma_port > 1 ? "%s:%u" : "%s", nic->name,
		 nic->rdma_port);
	TEXT_COPY(facts->port, subject->port != NULL ? subject->port->name : "");
	TEXT_COPY(facts->link_layer, link_layer_names[nic->link_layer]);
	if (nic->vendor_id != 0)
		snprintf(facts->model, sizeof(facts->model), "%04x:%04x", nic->vendor_id,
			 nic->device_id);
	facts->left_out = rail_verdict_reason(nic->verdict);
	if (surveyor->port_count > 0)
		facts->nic.expected = subject->port != NULL;
	else
		facts->awaits_driver = nic->verdict == RAIL_AWAITS_DRIVER;

	nic_counters_read(subject->counters, &after);
	for (enum nic_counter i = 0; i < NIC_COUNTERS; i++)
		if (nic_sample_has(&subject->before, i) && nic_sample_has(&after, i) &&
		    after.values[i] > subject->before.values[i])
			facts->rises[i] = after.values[i] - subject->before.values[i];

	/* The slot is the bridge above the card. A virtual function has its physical one's link. */
	if (nic->pci[0] != '\0') {
		struct sysfs_path card =
			sysfs_path(surveyor->root, "/sys/bus/pci/devices/%s%s", nic->pci,
				   nic->virtual_function ? "/physfn" : "");

		facts->has_pcie = true;
		facts->pcie = (struct pcie_link){
			.width = pcie_width(card.text, "current_link_width"),
			.card_width = pcie_width(card.text, "max_link_width"),
			.slot_width = pcie_width(card.text, "../max_link_width"),
			.speed_gts = pcie_speed(card.text, "current_link_speed"),
			.card_speed_gts = pcie_speed(card.text, "max_link_speed"),
			.slot_speed_gts = pcie_speed(card.text, "../max_link_speed"),
		};
	}
	if (nic->netdev[0] != '\0') {
		struct sysfs_path folder =
			sysfs_path(surveyor->root, "/sys/class/net/%s", nic->netdev);
		struct ethtool_drvinfo driver = {.cmd = ETHTOOL_GDRVINFO};

		facts->has_device = true;
		TEXT_COPY(facts->state, sysfs_line(folder.text, "operstate").text);
		facts->mtu_bytes = sysfs_integer(folder.text, "mtu", 0);
		ethtool_query_once(nic->netdev, &driver);
		memcpy(facts->firmware, driver.fw_version, ETHTOOL_FWVERS_LEN);
	}
	if (nic->rdma_port > 0)
		read_rdma(facts, surveyor->root, nic);
	facts->nic.link_up &= facts->has_device;
}

int
surveyor_start(const char *root, const struct port_spec *ports, size_t port_count,
	       struct surveyor **started, struct error *err)
{
	struct surveyor *surveyor;
	struct nic_list nics;
	int rc = nic_list_read(root, &nics, err);

	if (rc < 0)
		return rc;
	surveyor = *started = g_new(struct surveyor, 1);
	*surveyor = (struct surveyor){root, ports, port_count, nics,
				      g_new0(struct subject, nics.count)};
	for (size_t i = 0; i < port_count; i++) {
		const struct nic *nic = port_spec_nic(&nics, &ports[i]);

		if (nic != NULL)
			surveyor->subjects[nic - nics.nics].port = &ports[i];
	}
	for (size_t i = 0; i < nics.count; i++) {
		struct subject *subject = &surveyor->subjects[i];
		const struct nic *nic = &nics.nics[i];

		if (subject->port != NULL || nic->pci[0] != '\0' || nic->rdma_port > 0)
			subject->counters = nic_counters_open(
				root, nic, NIC_LOSS_COUNTERS | NIC_FAULT_COUNTERS);
		if (subject->counters != NULL)
			nic_counters_read(subject->counters, &subject->before);
	}
	surveyor->begun_ns = clock_ns(CLOCK_MONOTONIC);
	return 0;
}

struct survey
surveyor_report(struct surveyor *surveyor)
{
	struct survey survey = {
		.watched_ns = clock_ns(CLOCK_MONOTONIC) - surveyor->begun_ns,
		.serial = sysfs_line(sysfs_path(surveyor->root, "/sys/class/dmi/id").text,
				     "product_serial"),
	};

	for (size_t i = 0; i < surveyor->nics.count; i++)
		if (surveyor->subjects[i].counters != NULL)
			read_nic(APPEND(survey.nics, survey.nic_count), surveyor, i);
	for (size_t i = 0; i < surveyor->port_count; i++) {
		const struct port_spec *port = &surveyor->ports[i];

		if (port->transport != TRANSPORT_DPDK &&
		    port_spec_nic(&surveyor->nics, port) == NULL)
			*APPEND(survey.missing_ports, survey.missing_port_count) = port->name;
	}
	return survey;
}

void
surveyor_destroy(struct surveyor *surveyor)
{
	if (surveyor == NULL)
		return;
	for (size_t i = 0; i < surveyor->nics.count; i++)
		nic_counters_close(surveyor->subjects[i].counters);
	nic_list_free(&surveyor->nics);
	g_free(surveyor->subjects);
	g_free(surveyor);
}
