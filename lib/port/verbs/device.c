/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/verbs/device.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <infiniband/mlx5dv.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define VENDOR_AMAZON 0x1d0f
#define VENDOR_MELLANOX 0x02c9 /* its OUI; firmware may give its PCI id instead */
#define VENDOR_MELLANOX_PCI 0x15b3
#define PKEY_FULL_MEMBER 0x8000

static int
open_context(struct verbs_device *device, struct error *err)
{
	struct ibv_device **list = ibv_get_device_list(NULL), **found = list;
	int code = ENODEV;

	if (list == NULL)
		return error_set(err, ENODEV,
				 "there is no RDMA device %s, nor any other; load the NIC's RDMA "
				 "driver and run `modprobe ib_uverbs`",
				 device->name);
	while (*found != NULL && strcmp(ibv_get_device_name(*found), device->name) != 0)
		found++;

	bool listed = *found != NULL;

	if (listed && (device->context = ibv_open_device(*found)) == NULL)
		code = errno;
	ibv_free_device_list(list);
	if (device->context != NULL)
		return 0;
	if (!listed)
		return error_set(err, ENODEV,
				 "there is no RDMA device %s; `sonde doctor` lists those there are "
				 "(each needs ibverbs-providers and its file in /dev/infiniband)",
				 device->name);
	if (code == EACCES || code == EPERM)
		return error_set(
			err, EACCES,
			"may not open %s; allow it with `chmod a+rw /dev/infiniband/uverbs*`",
			device->name);
	return error_errno(err, code, "cannot open %s (`dmesg` may say why)", device->name);
}

static bool
is_in_sysfs(const struct verbs_device *device)
{
	return access(device->context->device->dev_path, F_OK) == 0;
}

static int
query_link(struct verbs_device *device, struct error *err)
{
	int code = ibv_query_device_ex(device->context, NULL, &device->abilities);

	device->in_sysfs = is_in_sysfs(device);
	if (code == 0 && device->number > device->abilities.orig_attr.phys_port_cnt)
		return error_set(err, ENODEV, "%s has no port %u; its last is %u", device->name,
				 device->number, device->abilities.orig_attr.phys_port_cnt);
	if (code == 0)
		code = ibv_query_port(device->context, device->number, &device->link);
	if (code != 0)
		return error_errno(err, code, "cannot query %s", device->name);
	/* EFA names no link layer, which otherwise stands for InfiniBand. */
	if (device->abilities.orig_attr.vendor_id == VENDOR_AMAZON)
		device->kind = ADDRESS_EFA;
	else if (device->link.link_layer == IBV_LINK_LAYER_ETHERNET)
		device->kind = ADDRESS_ROCE;
	else
		device->kind = ADDRESS_INFINIBAND;
	if (device->link.state == IBV_PORT_ACTIVE)
		return 0;

	const char *remedy = "check its cable, and that `rdma link` names an interface that is up";

	if (device->kind == ADDRESS_INFINIBAND)
		remedy = device->link.state == IBV_PORT_DOWN
				 ? "check its cable and the switch's port"
				 : "it waits for a subnet manager, so start one, such as opensm";
	return error_set(err, ENETDOWN, "port %u of %s is down; %s", device->number, device->name,
			 remedy);
}

/* How much a RoCE GID is to be preferred; 0 if it will not do. */
static int
rank_gid(const struct ibv_gid_entry *entry, const char *wanted)
{
	struct in6_addr ip, wanted_ip;
	char text[PORT_TEXT_SIZE + sizeof("::ffff:")];

	memcpy(&ip, entry->gid.raw, sizeof(ip));
	snprintf(text, sizeof(text), "%s%.*s",
		 strchr(wanted, ':') ? "" : "::ffff:", (int)strcspn(wanted, "/"), wanted);
	if (entry->gid_type != IBV_GID_TYPE_ROCE_V2)
		return 0;
	if (wanted[0] != '\0')
		return inet_pton(AF_INET6, text, &wanted_ip) == 1 &&
		       IN6_ARE_ADDR_EQUAL(&ip, &wanted_ip);
	return IN6_IS_ADDR_V4MAPPED(&ip) ? 2 : !IN6_IS_ADDR_LINKLOCAL(&ip);
}

static int
choose_gid(struct verbs_device *device, const struct port_spec *spec, struct error *err)
{
	struct ibv_gid_entry entry;
	int best = 0;

	if (spec->gid_index >= 0 || device->kind != ADDRESS_ROCE) {
		int index = (int)MAX(spec->gid_index, 0);

		if (ibv_query_gid_ex(device->context, device->number, index, &device->gid, 0) == 0)
			return 0;
		return error_set(err, EADDRNOTAVAIL,
				 "%s has no GID %d; leave out gid_index, and Sonde finds one",
				 device->name, index);
	}
	for (int i = 0; i < device->link.gid_tbl_len; i++) {
		if (ibv_query_gid_ex(device->context, device->number, i, &entry, 0) != 0 ||
		    rank_gid(&entry, spec->address) <= best)
			continue;
		best = rank_gid(&entry, spec->address);
		device->gid = entry;
	}
	if (best > 0)
		return 0;
	return error_set(err, EADDRNOTAVAIL,
			 "%s has no RoCEv2 GID for %s; add one with `ip address add` on the "
			 "interface that `rdma link` names",
			 device->name, spec->address[0] ? spec->address : "a routable address");
}

int
verbs_device_open(const struct port_spec *spec, struct verbs_device *device, struct error *err)
{
	const char *text = spec->device;
	size_t length = strcspn(text, ":");
	char *end = "";
	unsigned long number = text[length] == ':' ? strtoul(text + length + 1, &end, 10) : 1;

	*device = (struct verbs_device){.number = number};
	if (*end != '\0' || number < 1 || number > UINT8_MAX || length >= sizeof(device->name))
		return error_set(err, EINVAL, "\"%s\" is not like mlx5_0:1, a device and its port",
				 text);
	memcpy(device->name, text, length);

	int rc = open_context(device, err);

	if (rc == 0 && fcntl(device->context->async_fd, F_SETFL, O_NONBLOCK) != 0)
		rc = error_errno(err, errno, "cannot follow the events of %s", device->name);
	if (rc == 0)
		rc = query_link(device, err);
	if (rc == 0)
		rc = choose_gid(device, spec, err);
	if (rc != 0)
		return rc;

	/* Two limited members cannot talk, so full membership is taken if the table has both. */
	uint16_t pkey = spec->pkey;
	const uint16_t forms[] = {pkey | PKEY_FULL_MEMBER, pkey & ~PKEY_FULL_MEMBER};
	int index = pkey == 0 ? 0 : -1;

	for (size_t i = 0; i < ARRAY_SIZE(forms) && index < 0; i++)
		index = ibv_get_pkey_index(device->context, device->number, htons(forms[i]));
	if (index < 0)
		return error_set(err, EADDRNOTAVAIL,
				 "port %u of %s is not in partition 0x%04x; add it in the subnet "
				 "manager's configuration",
				 device->number, device->name, pkey);
	device->pkey_index = index;
	ibv_query_pkey(device->context, device->number, index, &device->pkey);
	return 0;
}

void
verbs_device_close(struct verbs_device *device)
{
	if (device->context != NULL)
		ibv_close_device(device->context);
}

int
verbs_device_check(const struct verbs_device *device, struct address *address, bool *link_up,
		   struct error *err)
{
	struct ibv_port_attr link;
	struct ibv_gid_entry gid;
	__be16 pkey = 0;
	int code = ibv_query_port(device->context, device->number, &link);

	/* Some drivers go on answering, and their removal hangs until every user has let go. */
	if (code == 0 && device->in_sysfs && !is_in_sysfs(device))
		code = ENODEV;
	if (code != 0)
		return error_errno(err, code, "%s has gone (`dmesg` may say why)", device->name);
	address->kind = device->kind;
	memcpy(address->ip, device->gid.gid.raw, sizeof(address->ip));
	*link_up = link.state == IBV_PORT_ACTIVE;
	if (!*link_up)
		return 0;
	address->lid = htons(link.lid);
	if (ibv_query_gid_ex(device->context, device->number, device->gid.gid_index, &gid, 0) !=
		    0 ||
	    gid.gid_type != device->gid.gid_type ||
	    memcmp(gid.gid.raw, device->gid.gid.raw, sizeof(gid.gid.raw)) != 0)
		return error_set(err, EADDRNOTAVAIL, "GID %u of %s has changed",
				 device->gid.gid_index, device->name);
	if (link.active_mtu != device->link.active_mtu)
		return error_set(err, ENETRESET, "the MTU of %s has changed", device->name);
	ibv_query_pkey(device->context, device->number, device->pkey_index, &pkey);
	if (pkey != device->pkey)
		return error_set(err, EADDRNOTAVAIL, "the partitions of %s have changed",
				 device->name);
	return 0;
}

struct ibv_ah_attr
verbs_device_way_to(const struct verbs_device *device, const struct port_spec *spec,
		    const struct address *peer)
{
	struct ibv_ah_attr way = {
		.grh.sgid_index = device->gid.gid_index,
		.grh.hop_limit = PROBE_HOP_LIMIT,
		.grh.traffic_class = spec->traffic_class,
		.dlid = ntohs(peer->lid),
		.sl = spec->service_level,
		.is_global = device->kind != ADDRESS_INFINIBAND ||
			     (device->link.flags & IBV_QPF_GRH_REQUIRED),
		.port_num = device->number,
	};

	memcpy(way.grh.dgid.raw, peer->ip, sizeof(peer->ip));
	return way;
}

unsigned int
verbs_device_bond_members(const struct verbs_device *device)
{
	struct mlx5dv_context mlx5 = {.comp_mask = MLX5DV_CONTEXT_MASK_NUM_LAG_PORTS};

	if (device->kind != ADDRESS_ROCE || mlx5dv_query_device(device->context, &mlx5) != 0)
		return 1;
	return MAX(mlx5.num_lag_ports, 1);
}

bool
verbs_device_has_paths(const struct verbs_device *device)
{
	uint32_t vendor = device->abilities.orig_attr.vendor_id;
	uint32_t part = device->abilities.orig_attr.vendor_part_id;
	bool mlx4 = part <= 0x1010 || (part >= 0x6000 && part <= 0x6fff);

	return device->gid.gid_type == IBV_GID_TYPE_ROCE_V2 && !mlx4 &&
	       (vendor == VENDOR_MELLANOX || vendor == VENDOR_MELLANOX_PCI);
}
