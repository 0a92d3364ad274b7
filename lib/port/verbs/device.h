/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <infiniband/verbs.h>

#include "port/port_address.h"

/* One port of an RDMA device, and the identity that Sonde has on it. */
struct verbs_device {
	char name[PORT_TEXT_SIZE]; /* "mlx5_0" */
	uint8_t number;            /* of the port, from 1 */
	struct ibv_context *context;
	enum address_kind kind;
	bool in_sysfs; /* when it was opened */
	struct ibv_device_attr_ex abilities;
	struct ibv_port_attr link; /* as it was when opened */
	struct ibv_gid_entry gid;
	uint16_t pkey_index;
	__be16 pkey;
};

/* Close it even after a failure. */
int verbs_device_open(const struct port_spec *spec, struct verbs_device *device, struct error *err);
void verbs_device_close(struct verbs_device *device);

/*
 * Brings the kind, GID and LID of `address` up to date. Fails if the device has gone, or if the GID
 * or P_Key is no longer where it was found.
 */
int verbs_device_check(const struct verbs_device *device, struct address *address, bool *link_up,
		       struct error *err);

/* The address vector that leads to a peer, with no flow label. */
struct ibv_ah_attr verbs_device_way_to(const struct verbs_device *device,
				       const struct port_spec *spec, const struct address *peer);

/*
 * How many ports the card can join in a bond. The kernel assigns them to queue pairs in turn, so
 * this many pairs cover them all. Without a bond the extra pairs do no harm.
 */
unsigned int verbs_device_bond_members(const struct verbs_device *device);

/* Whether an address handle's flow label is known to choose the packet's ECMP path. */
bool verbs_device_has_paths(const struct verbs_device *device);

static inline unsigned int
verbs_device_mtu_bytes(const struct verbs_device *device)
{
	return 128U << device->link.active_mtu;
}
