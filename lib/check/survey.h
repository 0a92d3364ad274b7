/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <netinet/in.h>

#include "base/field.h"
#include "diagnose/health/port_facts.h"
#include "host/nic_counters.h"
#include "host/sysfs.h"

/* The facts about one host that a check weighs. A number or text that is unknown is 0 or empty. */

#define SURVEY_WATCH_MS 1000
#define SURVEY_WATCH_MAX_MS 60000

/* What the link has trained to, and the most that the card and its slot can do. */
struct pcie_link {
	int width, card_width, slot_width;
	double speed_gts, card_speed_gts, slot_speed_gts;
};

struct gid {
	int index;
	char address[INET6_ADDRSTRLEN], type[NIC_TEXT_SIZE];
};

struct nic_facts {
	char name[NIC_NAME_SIZE + 12]; /* with the RDMA port, if that is not the first */
	char port[PORT_NAME_SIZE];     /* Sonde's port on it */
	char model[sizeof("15b3:1021")], link_layer[NIC_TEXT_SIZE];
	struct nic nic;       /* if ports are given, only the NICs under them are `expected` */
	const char *left_out; /* why it is no rail, or NULL */
	bool awaits_driver;
	bool has_pcie;
	struct pcie_link pcie;
	int64_t rises[NIC_COUNTERS]; /* while it was watched */

	bool has_device; /* a netdev or an RDMA device; without one, only DPDK can tell the rest */
	char state[NIC_TEXT_SIZE], firmware[NIC_NAME_SIZE];
	int64_t mtu_bytes;

	bool has_rdma;
	char physical_state[NIC_TEXT_SIZE], verbs_error[NIC_NAME_SIZE];
	int64_t rdma_mtu_bytes;
	struct gid *gids;
	size_t gid_count;

	bool has_narrow_counters; /* as InfiniBand's are, which stop at their largest value */
	const char **saturated;   /* the names of those that have */
	size_t saturated_count;
};

/* Free it with fields_free(). */
struct survey {
	struct sysfs_text serial;
	int64_t watched_ns;
	struct nic_facts *nics; /* every physical or RDMA port, and any other interface in use */
	const char **missing_ports; /* they name a kernel device that is not there */
	bool from_daemon;
	struct port_facts *ports; /* what only a daemon knows: a closed port, a link under DPDK */
	size_t nic_count, missing_port_count, port_count;
};

extern const struct field survey_fields[];
