/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A queue pair cannot trace: the kernel sets the hop limit of most devices' address handles, and
 * ICMP goes to the host's IP stack in any case. So a plain socket sends in the probes' stead.
 */

#include "port/verbs/port.h"

#define VENDOR_SOFT_ROCE 0xffffff
#define SOURCE_PORT_BITS 14
#define OPCODE_UD_SEND_ONLY 0x64

/* Switches may hash the queue pair's number too. Without an ICRC, no NIC takes the packet. */
struct datagram_headers {
	uint8_t opcode, flags;
	__be16 pkey;
	__be32 to_queue_pair, sequence;
	__be32 queue_key, from_queue_pair;
};

/* 0 if it is not known. */
static uint16_t
source_port(const struct verbs_port *verbs, unsigned int path)
{
	if (verbs_device_has_paths(&verbs->device))
		return ibv_flow_label_to_udp_sport(verbs_flow_label(path));
	/* hash_32() of the queue pair's number (rxe_qp.c in Linux). */
	if (verbs->device.abilities.orig_attr.vendor_id == VENDOR_SOFT_ROCE)
		return IB_ROCE_UDP_ENCAP_VALID_PORT_MIN +
		       (verbs->pairs[0]->qp_num * UINT32_C(0x61c88647) >> (32 - SOURCE_PORT_BITS));
	return 0;
}

/* Soft-RoCE leaves it at 0, and IPv4 has none. */
static uint32_t
flow_label(const struct verbs_port *verbs, unsigned int path)
{
	return verbs_device_has_paths(&verbs->device) &&
			       verbs->interface.address.kind == ADDRESS_UDP6
		       ? verbs_flow_label(path)
		       : 0;
}

static struct address
udp_address(const union ibv_gid *gid)
{
	struct address address = {.kind = ADDRESS_UDP6, .udp_port = htons(ROCE_UDP_PORT)};
	struct in6_addr ip;

	memcpy(&ip, gid->raw, sizeof(ip));
	if (IN6_IS_ADDR_V4MAPPED(&ip)) {
		address.kind = ADDRESS_UDP4;
		memcpy(address.ip, &ip.s6_addr[12], sizeof(in_addr_t));
	} else {
		memcpy(address.ip, &ip, sizeof(ip));
	}
	return address;
}

void
verbs_trace_prepare(struct verbs_port *verbs)
{
	const struct ibv_gid_entry *gid = &verbs->device.gid;

	verbs->interface = (struct udp_interface){.index = gid->ndev_ifindex,
						  .address = udp_address(&gid->gid)};
	if (gid->ndev_ifindex != 0)
		if_indextoname(gid->ndev_ifindex, verbs->interface.name);
	verbs->traces = (struct trace_sockets){&verbs->interface, &verbs->port.settings.spec,
					       sizeof(struct datagram_headers)};
}

void
verbs_describe_flows(const struct port *port, struct port_flows *flows)
{
	const struct verbs_port *verbs = verbs_port_of(port);
	const struct ibv_gid_entry *gid = &verbs->device.gid;

	if (verbs->device.kind == ADDRESS_INFINIBAND)
		flows->guid = be64toh(gid->gid.global.interface_id);
	if (verbs->device.kind != ADDRESS_ROCE || gid->gid_type != IBV_GID_TYPE_ROCE_V2)
		return;
	flows->kind = FLOWS_ROCE;
	memcpy(&flows->address, gid->gid.raw, sizeof(flows->address));
	for (unsigned int path = 0; path < verbs->paths; path++) {
		flows->udp_ports[path] = source_port(verbs, path);
		flows->flow_labels[path] = flow_label(verbs, path);
	}
}

bool
verbs_trace_send(struct port *port, const struct trace_packet *packet)
{
	struct verbs_port *verbs = verbs_port_of(port);
	const struct verbs_route *route = (const struct verbs_route *)packet->route;
	const struct address peer = udp_address(&route->way.grh.dgid);
	const struct datagram_headers headers = {
		.opcode = OPCODE_UD_SEND_ONLY,
		.pkey = verbs->device.pkey,
		.to_queue_pair = htonl(route->queue_pair),
		.from_queue_pair = htonl(verbs->pairs[packet->path % verbs->pair_count]->qp_num),
	};
	const struct trace_flow flow = {-1, source_port(verbs, packet->path),
					flow_label(verbs, packet->path),
					udp_interface_reach(&verbs->interface, &peer), &headers};

	return trace_sockets_send(&verbs->traces, &flow, packet);
}

unsigned int
verbs_trace_collect(struct port *port, struct trace_answer *answers, unsigned int room)
{
	return trace_sockets_collect(&verbs_port_of(port)->traces, answers, room);
}
