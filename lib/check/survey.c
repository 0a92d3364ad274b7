/* SPDX-License-Identifier: BSD-3-Clause */
#include "check/survey.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "base/nanotime.h"
#include "base/phrase.h"
#include "host/ethtool_query.h"
#include "host/nic_counters.h"
#include "host/nic_verbs.h"
#include "host/port_choice.h"
#include "host/rails.h"
#include "host/sysfs.h"

#define GIDS_LISTED_MAX 16
#define PCIE_WIDTH_MAX 32 /* an unknown width reads 255 */

struct subject {
	const struct nic *nic;
	const struct port_spec *port;
	struct nic_counters *counters; /* NULL if the NIC is left out */
	struct nic_sample before;
};

struct survey {
	const char *root;
	struct nic_list nics;
	bool has_ports;
	json_t *missing_ports;
	int64_t begun_ns;
	struct subject subjects[];
};

/* "4: ACTIVE" */
static json_t *
state_name(const char *folder, const char *name)
{
	struct sysfs_text line = sysfs_line(folder, name);

	return text_or_null(line.text + strspn(line.text, "0123456789: "));
}

static json_t *
list_gids(const char *port_folder)
{
	struct sysfs_path folder = sysfs_path(port_folder, "/gids");
	struct sysfs_path types = sysfs_path(port_folder, "/gid_attrs/types");
	struct sysfs_names slots = sysfs_names_read(folder.text);
	json_t *gids = json_array();
	/* The kernel fills the lowest free slot, but a pod sees the host's slots as empty. */
	size_t end = slots.count;

	for (size_t i = 0; i < MIN(end, slots.count) && json_array_size(gids) < GIDS_LISTED_MAX;
	     i++) {
		const char *slot = slots.entries[i]->d_name;
		char text[INET6_ADDRSTRLEN];
		struct in6_addr gid;

		/* An empty slot is all zeroes but, on InfiniBand, for the subnet's prefix. */
		if (inet_pton(AF_INET6, sysfs_line(folder.text, slot).text, &gid) != 1 ||
		    (gid.s6_addr32[2] | gid.s6_addr32[3]) == 0)
			continue;
		end = i + 1 + GIDS_LISTED_MAX;
		json_array_append_new(
			gids, json_pack("{si ss so}", "index", (int)strtol(slot, NULL, 10), "gid",
					inet_ntop(AF_INET6, &gid, text, sizeof(text)), "type",
					text_or_null(sysfs_line(types.text, slot).text)));
	}
	sysfs_names_free(&slots);
	return gids;
}

/* InfiniBand's error counters are narrow, and stop at their largest value. */
static json_t *
list_saturated(const char *port_folder)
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
	json_t *names = json_array();

	for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
		if (sysfs_integer(folder.text, counters[i].name, 0) ==
		    (INT64_C(1) << counters[i].bits) - 1)
			json_array_append_new(names, json_string(counters[i].name));
	return names;
}

static void
describe_rdma(json_t *facts, const char *root, const struct nic *nic)
{
	struct sysfs_path device = sysfs_path(root, "/sys/class/infiniband/%s", nic->rdma);
	struct sysfs_path port = sysfs_path(device.text, "/ports/%u", nic->rdma_port);
	struct nic_verbs verbs;
	int rc = nic_verbs_query(nic, &verbs);

	json_object_set_new(facts, "rdma_port", json_integer(nic->rdma_port));
	json_object_set_new(facts, "state", state_name(port.text, "state"));
	json_object_set_new(facts, "physical_state", state_name(port.text, "phys_state"));
	json_object_set_new(facts, "firmware",
			    text_or_null(sysfs_line(device.text, "fw_ver").text));
	json_object_set_new(facts, "gids", list_gids(port.text));
	if (nic->link_layer == LINK_INFINIBAND && !nic->subnet_management_only)
		json_object_set_new(facts, "saturated", list_saturated(port.text));
	if (rc == 0)
		json_object_set_new(facts, "rdma_mtu_bytes", json_integer(verbs.active_mtu_bytes));
	else
		json_object_set_new(facts, "verbs_error", json_string(strerror(-rc)));
}

static void
describe_netdev(json_t *facts, const char *root, const struct nic *nic)
{
	struct sysfs_path folder = sysfs_path(root, "/sys/class/net/%s", nic->netdev);
	int64_t mtu_bytes = sysfs_integer(folder.text, "mtu", 0);
	struct ethtool_drvinfo driver = {.cmd = ETHTOOL_GDRVINFO};

	ethtool_query_once(nic->netdev, &driver);
	json_object_set_new(facts, "state",
			    text_or_null(sysfs_line(folder.text, "operstate").text));
	json_object_set_new(facts, "mtu_bytes", integer_if(mtu_bytes > 0, mtu_bytes));
	json_object_set_new(facts, "firmware",
			    phrase("%.*s", ETHTOOL_FWVERS_LEN, driver.fw_version));
}

static json_t *
pcie_width(const char *folder, const char *name)
{
	int64_t lanes = sysfs_integer(folder, name, 0);

	return integer_if(lanes > 0 && lanes <= PCIE_WIDTH_MAX, lanes);
}

/* "16.0 GT/s PCIe" or "Unknown" */
static json_t *
pcie_speed(const char *folder, const char *name)
{
	double speed_gts = strtod(sysfs_line(folder, name).text, NULL);

	return real_if(speed_gts > 0, speed_gts);
}

/* The slot is the bridge above the card. A virtual function's link is its physical one's. */
static json_t *
describe_pcie(const char *root, const struct nic *nic)
{
	struct sysfs_path card = sysfs_path(root, "/sys/bus/pci/devices/%s%s", nic->pci,
					    nic->virtual_function ? "/physfn" : "");

	if (nic->pci[0] == '\0')
		return json_null();
	return OBJECT({"width", pcie_width(card.text, "current_link_width")},
		      {"card_width", pcie_width(card.text, "max_link_width")},
		      {"slot_width", pcie_width(card.text, "../max_link_width")},
		      {"speed_gts", pcie_speed(card.text, "current_link_speed")},
		      {"card_speed_gts", pcie_speed(card.text, "max_link_speed")},
		      {"slot_speed_gts", pcie_speed(card.text, "../max_link_speed")});
}

static json_t *
list_rising(const struct subject *subject)
{
	json_t *rising = json_object();
	struct nic_sample after;

	nic_counters_read(subject->counters, &after);
	for (enum nic_counter i = 0; i < NIC_COUNTERS; i++)
		if (nic_sample_has(&subject->before, i) && nic_sample_has(&after, i) &&
		    after.values[i] > subject->before.values[i])
			json_object_set_new(
				rising, nic_counter_names[i],
				json_integer(after.values[i] - subject->before.values[i]));
	return rising;
}

static json_t *
describe(const char *root, const struct subject *subject, bool has_ports)
{
	const struct nic *nic = subject->nic;
	json_t *facts = OBJECT(
		{"nic", nic->rdma_port > 1 ? phrase("%s:%u", nic->name, nic->rdma_port)
					   : text_or_null(nic->name)},
		{"port", text_or_null(subject->port != NULL ? subject->port->name : NULL)},
		{"pci", text_or_null(nic->pci)}, {"netdev", text_or_null(nic->netdev)},
		{"rdma", text_or_null(nic->rdma)}, {"driver", text_or_null(nic->driver)},
		{"model", nic->vendor_id != 0 ? phrase("%04x:%04x", nic->vendor_id, nic->device_id)
					      : json_null()},
		{"board", text_or_null(nic->board)}, {"address", text_or_null(nic->address)},
		{"link_layer", json_string(link_layer_names[nic->link_layer])},
		{"expected", json_boolean(has_ports ? subject->port != NULL : nic->expected)},
		{"fabric", json_boolean(nic->fabric)},
		{"left_out", text_or_null(rail_verdict_reason(nic->verdict))},
		{"link_up", json_boolean(nic->link_up)},
		{"rate_gbps", real_if(nic->rate_gbps > 0, nic->rate_gbps)},
		{"numa_node", integer_if(nic->numa_node >= 0, nic->numa_node)},
		{"pcie", describe_pcie(root, nic)}, {"rising", list_rising(subject)});

	if (nic->netdev[0] != '\0')
		describe_netdev(facts, root, nic);
	if (nic->rdma_port > 0)
		describe_rdma(facts, root, nic);
	if (nic->verdict == RAIL_AWAITS_DRIVER && !has_ports)
		json_object_set_new(facts, "awaits_driver", json_true());
	if (nic->netdev[0] == '\0' && nic->rdma_port == 0)
		json_object_set_new(facts, "link_up", json_null()); /* only DPDK can tell */
	return facts;
}

/* Returns the ports that name a kernel device which is not there. */
static json_t *
assign_ports(struct subject *subjects, const struct nic_list *nics, const struct port_spec *ports,
	     size_t port_count)
{
	json_t *missing = json_array();

	for (size_t i = 0; i < port_count; i++) {
		const struct nic *nic = port_spec_nic(nics, &ports[i]);

		if (nic != NULL)
			subjects[nic - nics->nics].port = &ports[i];
		else if (ports[i].transport != TRANSPORT_DPDK)
			json_array_append_new(missing, text_or_null(ports[i].name));
	}
	return missing;
}

static void
take_first_reading(struct survey *survey)
{
	for (size_t i = 0; i < survey->nics.count; i++) {
		struct subject *subject = &survey->subjects[i];
		const struct nic *nic = subject->nic = &survey->nics.nics[i];

		if (subject->port != NULL || nic->pci[0] != '\0' || nic->rdma_port > 0)
			subject->counters = nic_counters_open(
				survey->root, nic, NIC_LOSS_COUNTERS | NIC_FAULT_COUNTERS);
		if (subject->counters != NULL)
			nic_counters_read(subject->counters, &subject->before);
	}
	survey->begun_ns = clock_ns(CLOCK_MONOTONIC);
}

int
survey_begin(const char *root, const struct port_spec *ports, size_t port_count,
	     struct survey **begun, struct error *err)
{
	struct nic_list nics;
	struct survey *survey;
	int rc = nic_list_read(root, &nics, err);

	if (rc < 0)
		return rc;
	survey = calloc(1, sizeof(*survey) + nics.count * sizeof(survey->subjects[0]));
	if (survey == NULL) {
		nic_list_free(&nics);
		return error_no_memory(err);
	}
	survey->root = root;
	survey->nics = nics;
	survey->has_ports = port_count > 0;
	survey->missing_ports = assign_ports(survey->subjects, &nics, ports, port_count);
	take_first_reading(survey);
	*begun = survey;
	return 0;
}

json_t *
survey_report(struct survey *survey)
{
	struct sysfs_path dmi = sysfs_path(survey->root, "/sys/class/dmi/id");
	int64_t watched_ns = clock_ns(CLOCK_MONOTONIC) - survey->begun_ns;
	json_t *nics = json_array();

	for (size_t i = 0; i < survey->nics.count; i++)
		if (survey->subjects[i].counters != NULL)
			json_array_append_new(nics, describe(survey->root, &survey->subjects[i],
							     survey->has_ports));
	return OBJECT({"status", json_string("success")},
		      {"serial", text_or_null(sysfs_line(dmi.text, "product_serial").text)},
		      {"watched_ns", json_integer(watched_ns)},
		      {"missing_ports", json_incref(survey->missing_ports)}, {"nics", nics});
}

void
survey_destroy(struct survey *survey)
{
	if (survey == NULL)
		return;
	for (size_t i = 0; i < survey->nics.count; i++)
		nic_counters_close(survey->subjects[i].counters);
	json_decref(survey->missing_ports);
	nic_list_free(&survey->nics);
	free(survey);
}
