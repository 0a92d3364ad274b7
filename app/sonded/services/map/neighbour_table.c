/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/map/neighbour_table.h"

#include <libmnl/libmnl.h>
#include <limits.h>
#include <linux/rtnetlink.h>

#include "base/vector.h"

#define DUMP_BYTES 32768
#define V4_MAPPED_BYTES 12
#define ANSWERING (NUD_REACHABLE | NUD_STALE | NUD_DELAY | NUD_PROBE)
#define UNANSWERED (NUD_INCOMPLETE | NUD_FAILED)

struct subnet {
	unsigned int port, bits;
	struct ip_address address;
};

struct tables {
	const unsigned int *interfaces;
	unsigned int port_count;
	struct subnet *subnets;
	struct neighbour *neighbours;
	size_t subnet_count, neighbour_count;
};

static void
exchange(const struct nlmsghdr *request, mnl_cb_t take, void *context)
{
	struct mnl_socket *kernel = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
	g_autofree char *reply = g_malloc(DUMP_BYTES);
	ssize_t bytes;

	if (kernel == NULL)
		return;
	if (mnl_socket_sendto(kernel, request, request->nlmsg_len) > 0)
		while ((bytes = mnl_socket_recvfrom(kernel, reply, DUMP_BYTES)) > 0 &&
		       mnl_cb_run(reply, bytes, 0, 0, take, context) > MNL_CB_STOP)
			continue;
	mnl_socket_close(kernel);
}

static void
dump(uint16_t type, size_t header_bytes, mnl_cb_t take, struct tables *tables)
{
	uint32_t room[16] = {0};
	struct nlmsghdr *request = mnl_nlmsg_put_header(room);

	request->nlmsg_type = type;
	request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
	mnl_nlmsg_put_extra_header(request, header_bytes);
	exchange(request, take, tables);
}

static struct ip_address
address_in(const struct nlmsghdr *message, size_t header_bytes, uint16_t type)
{
	struct ip_address address = {0};
	const struct nlattr *attribute;

	mnl_attr_for_each(attribute, message, header_bytes) {
		if (mnl_attr_get_type(attribute) != type)
			continue;
		if (mnl_attr_get_payload_len(attribute) == sizeof(address))
			memcpy(&address, mnl_attr_get_payload(attribute), sizeof(address));
		else if (mnl_attr_get_payload_len(attribute) == sizeof(struct in_addr))
			address = ip_from_v4(mnl_attr_get_payload(attribute));
	}
	return address;
}

static unsigned int
port_of(const struct tables *tables, unsigned int interface)
{
	for (unsigned int i = 0; i < tables->port_count; i++)
		if (tables->interfaces[i] == interface)
			return i;
	return UINT_MAX;
}

static int
take_subnet(const struct nlmsghdr *message, void *context)
{
	const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
	struct tables *tables = context;
	struct subnet subnet = {port_of(tables, header->ifa_index), header->ifa_prefixlen,
				address_in(message, sizeof(*header), IFA_ADDRESS)};

	subnet.bits += ip_is_v4(&subnet.address) ? 8 * V4_MAPPED_BYTES : 0;
	if (subnet.port != UINT_MAX && header->ifa_scope == RT_SCOPE_UNIVERSE &&
	    subnet.bits <= 8 * sizeof(subnet.address))
		*APPEND(tables->subnets, tables->subnet_count) = subnet;
	return MNL_CB_OK;
}

static bool
holds(const struct subnet *subnet, const struct ip_address *address)
{
	unsigned int whole = subnet->bits / 8, rest = subnet->bits % 8;

	return memcmp(&subnet->address, address, whole) == 0 &&
	       (rest == 0 ||
		(subnet->address.bytes[whole] ^ address->bytes[whole]) >> (8 - rest) == 0);
}

static unsigned int
home_of(const struct tables *tables, const struct ip_address *address)
{
	unsigned int home = UINT_MAX;

	for (size_t i = 0; i < tables->subnet_count; i++) {
		if (!holds(&tables->subnets[i], address))
			continue;
		if (home != UINT_MAX && home != tables->subnets[i].port)
			return UINT_MAX;
		home = tables->subnets[i].port;
	}
	return home;
}

static int
take_neighbour(const struct nlmsghdr *message, void *context)
{
	const struct ndmsg *header = mnl_nlmsg_get_payload(message);
	struct tables *tables = context;
	struct neighbour found = {.port = port_of(tables, header->ndm_ifindex),
				  .address = address_in(message, sizeof(*header), NDA_DST),
				  .answers = (header->ndm_state & ANSWERING) != 0};

	if (found.port == UINT_MAX || (header->ndm_state & (ANSWERING | UNANSWERED)) == 0)
		return MNL_CB_OK;
	found.home = home_of(tables, &found.address);
	*APPEND(tables->neighbours, tables->neighbour_count) = found;
	return MNL_CB_OK;
}

struct neighbour *
neighbours_read(const unsigned int *interfaces, unsigned int port_count, size_t *count)
{
	struct tables tables = {interfaces, port_count};

	dump(RTM_GETADDR, sizeof(struct ifaddrmsg), take_subnet, &tables);
	dump(RTM_GETNEIGH, sizeof(struct ndmsg), take_neighbour, &tables);
	g_free(tables.subnets);
	*count = tables.neighbour_count;
	return tables.neighbours;
}

/* As `ip neigh replace ADDRESS dev INTERFACE use`. */
void
neighbour_ask(unsigned int interface, const struct ip_address *address)
{
	size_t skipped = ip_is_v4(address) ? V4_MAPPED_BYTES : 0;
	uint32_t room[32] = {0};
	struct nlmsghdr *request = mnl_nlmsg_put_header(room);
	struct ndmsg *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));

	request->nlmsg_type = RTM_NEWNEIGH;
	request->nlmsg_flags = NLM_F_REQUEST | NLM_F_CREATE | NLM_F_ACK;
	*header = (struct ndmsg){.ndm_family = skipped > 0 ? AF_INET : AF_INET6,
				 .ndm_ifindex = (int)interface,
				 .ndm_flags = NTF_USE};
	mnl_attr_put(request, NDA_DST, sizeof(*address) - skipped, address->bytes + skipped);
	exchange(request, NULL, NULL);
}
