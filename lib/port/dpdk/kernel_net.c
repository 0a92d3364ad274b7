/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/kernel_net.h"

#include <ifaddrs.h>
#include <libmnl/libmnl.h>
#include <linux/filter.h>
#include <linux/rtnetlink.h>
#include <net/if_arp.h>
#include <stdalign.h>
#include <string.h>
#include <unistd.h>

#include "host/ethtool_query.h"

#define REQUEST_BYTES 256
#define REPLY_BYTES 16384
#define NEIGHBOUR_CONFIRMED (NUD_PERMANENT | NUD_NOARP | NUD_REACHABLE | NUD_DELAY | NUD_PROBE)

/* One request to rtnetlink, and then its answer. */
struct inquiry {
	alignas(struct nlmsghdr) char request[REQUEST_BYTES];
	alignas(struct nlmsghdr) char reply[REPLY_BYTES];
	size_t header_bytes;
};

/* Returns the family's header, zeroed. */
static void *
inquiry_begin(struct inquiry *inquiry, uint16_t type, uint16_t flags, size_t header_bytes)
{
	struct nlmsghdr *message = mnl_nlmsg_put_header(inquiry->request);

	message->nlmsg_type = type;
	message->nlmsg_flags = NLM_F_REQUEST | flags;
	inquiry->header_bytes = header_bytes;
	return mnl_nlmsg_put_extra_header(message, header_bytes);
}

static void
inquiry_add(struct inquiry *inquiry, uint16_t type, uint32_t value)
{
	mnl_attr_put_u32((struct nlmsghdr *)inquiry->request, type, value);
}

static int
inquiry_run(struct inquiry *inquiry)
{
	const struct nlmsghdr *request = (const struct nlmsghdr *)inquiry->request;
	struct mnl_socket *netlink = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
	ssize_t length;
	int rc = 0;

	if (netlink == NULL)
		return error_code(errno);
	length = mnl_socket_sendto(netlink, request, request->nlmsg_len);
	if (length >= 0)
		length = mnl_socket_recvfrom(netlink, inquiry->reply, sizeof(inquiry->reply));
	if (length < 0 || mnl_cb_run(inquiry->reply, length, 0, 0, NULL, NULL) < 0)
		rc = error_code(errno);
	mnl_socket_close(netlink);
	return rc;
}

static const void *
reply_header(const struct inquiry *inquiry)
{
	return mnl_nlmsg_get_payload((const struct nlmsghdr *)inquiry->reply);
}

/* Copies an attribute that is there and has this size. */
static bool
reply_field(const struct inquiry *inquiry, uint16_t type, void *value, size_t bytes)
{
	const struct nlmsghdr *reply = (const struct nlmsghdr *)inquiry->reply;
	const struct nlattr *attribute;

	mnl_attr_for_each(attribute, reply, inquiry->header_bytes) {
		if (mnl_attr_get_type(attribute) == type &&
		    mnl_attr_get_payload_len(attribute) == bytes) {
			memcpy(value, mnl_attr_get_payload(attribute), bytes);
			return true;
		}
	}
	return false;
}

static int
ask_link(struct inquiry *inquiry, unsigned int index)
{
	struct ifinfomsg *header = inquiry_begin(inquiry, RTM_GETLINK, 0, sizeof(*header));

	header->ifi_index = index;
	inquiry_add(inquiry, IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
	return inquiry_run(inquiry);
}

int
kernel_link_read(unsigned int index, struct kernel_link *link)
{
	const struct ifinfomsg *header;
	struct inquiry inquiry;
	int rc;

	*link = (struct kernel_link){.index = index};
	if (if_indextoname(index, link->name) == NULL)
		return -ENODEV;
	rc = ask_link(&inquiry, index);
	if (rc < 0)
		return rc;
	header = reply_header(&inquiry);
	link->flags = header->ifi_flags;
	reply_field(&inquiry, IFLA_MTU, &link->mtu, sizeof(link->mtu));
	reply_field(&inquiry, IFLA_ADDRESS, &link->mac, sizeof(link->mac));
	return header->ifi_type == ARPHRD_ETHER ? 0 : -EPROTONOSUPPORT;
}

unsigned int
kernel_link_rx_queues(const struct kernel_link *link)
{
	struct ethtool_channels channels = {.cmd = ETHTOOL_GCHANNELS};

	ethtool_query_once(link->name, &channels);
	return MAX(channels.rx_count + channels.combined_count, 1);
}

int
kernel_link_phc_index(const struct kernel_link *link)
{
	struct ethtool_ts_info offer = {.cmd = ETHTOOL_GET_TS_INFO, .phc_index = -1};

	ethtool_query_once(link->name, &offer);
	return offer.phc_index;
}

/* An address's label is its interface's name, perhaps with ":alias", which the kernel skips. */
static bool
entry_is(const struct ifaddrs *entry, int family, unsigned int link_index)
{
	return entry->ifa_addr != NULL && entry->ifa_addr->sa_family == family &&
	       (link_index == 0 || if_nametoindex(entry->ifa_name) == link_index);
}

static in_addr_t
ip_of(const struct sockaddr *address)
{
	return ((const struct sockaddr_in *)address)->sin_addr.s_addr;
}

bool
kernel_address_find(struct kernel_address *address)
{
	struct ifaddrs *entries;
	bool found = false;

	if (getifaddrs(&entries) < 0)
		return false;
	for (struct ifaddrs *entry = entries; entry != NULL && !found; entry = entry->ifa_next) {
		found = entry_is(entry, AF_INET, address->link_index) &&
			(address->ip == 0 || address->ip == ip_of(entry->ifa_addr));
		if (found)
			*address = (struct kernel_address){
				.link_index = if_nametoindex(entry->ifa_name),
				.ip = ip_of(entry->ifa_addr),
				.netmask = ip_of(entry->ifa_netmask),
			};
	}
	freeifaddrs(entries);
	return found;
}

bool
kernel_link_in_use(const struct kernel_link *link)
{
	struct ifaddrs *entries;
	struct inquiry inquiry;
	uint32_t master;
	bool used;

	if (ask_link(&inquiry, link->index) < 0 || getifaddrs(&entries) < 0)
		return true;
	used = reply_field(&inquiry, IFLA_MASTER, &master, sizeof(master));
	for (struct ifaddrs *entry = entries; entry != NULL && !used; entry = entry->ifa_next) {
		const struct sockaddr_in6 *ipv6 = (const struct sockaddr_in6 *)entry->ifa_addr;

		used = entry_is(entry, AF_INET, link->index) ||
		       (entry_is(entry, AF_INET6, link->index) &&
			!IN6_IS_ADDR_LINKLOCAL(&ipv6->sin6_addr));
	}
	freeifaddrs(entries);
	return used;
}

int
kernel_next_hop(const struct kernel_address *from, in_addr_t peer, in_addr_t *next_hop)
{
	struct inquiry inquiry;
	struct rtmsg *header = inquiry_begin(&inquiry, RTM_GETROUTE, 0, sizeof(*header));
	int rc;

	*header = (struct rtmsg){.rtm_family = AF_INET, .rtm_dst_len = 32, .rtm_src_len = 32};
	inquiry_add(&inquiry, RTA_DST, peer);
	inquiry_add(&inquiry, RTA_SRC, from->ip);
	inquiry_add(&inquiry, RTA_OIF, from->link_index);
	rc = inquiry_run(&inquiry);
	if (rc == 0 && !reply_field(&inquiry, RTA_GATEWAY, next_hop, sizeof(*next_hop)))
		*next_hop = peer;
	return rc;
}

static int
ask_neighbour(struct inquiry *inquiry, uint16_t type, unsigned int link_index, in_addr_t ip)
{
	bool use = type == RTM_NEWNEIGH;
	struct ndmsg *header =
		inquiry_begin(inquiry, type, use ? NLM_F_CREATE | NLM_F_ACK : 0, sizeof(*header));

	header->ndm_family = AF_INET;
	header->ndm_ifindex = link_index;
	header->ndm_flags = use ? NTF_USE : 0;
	inquiry_add(inquiry, NDA_DST, ip);
	return inquiry_run(inquiry);
}

int
kernel_neighbour(unsigned int link_index, in_addr_t ip, struct mac *mac)
{
	struct inquiry inquiry;
	bool known = ask_neighbour(&inquiry, RTM_GETNEIGH, link_index, ip) == 0 &&
		     reply_field(&inquiry, NDA_LLADDR, mac, sizeof(*mac));
	int rc;

	/* NTF_USE would also make a permanent entry dynamic. */
	if (known &&
	    (((const struct ndmsg *)reply_header(&inquiry))->ndm_state & NEIGHBOUR_CONFIRMED) != 0)
		return 0;
	rc = ask_neighbour(&inquiry, RTM_NEWNEIGH, link_index, ip);
	if (known)
		return 0;
	return rc < 0 ? rc : -EAGAIN;
}

int
kernel_reserve_udp_port(in_addr_t ip, in_port_t *udp_port)
{
	struct sock_filter discard = BPF_STMT(BPF_RET | BPF_K, 0);
	const struct sock_fprog filter = {.len = 1, .filter = &discard};
	struct sockaddr_in name = {.sin_family = AF_INET, .sin_port = *udp_port, .sin_addr = {ip}};
	socklen_t name_bytes = sizeof(name);
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return error_code(errno);
	if (setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) < 0 ||
	    bind(fd, (struct sockaddr *)&name, sizeof(name)) < 0 ||
	    getsockname(fd, (struct sockaddr *)&name, &name_bytes) < 0) {
		int rc = error_code(errno);

		close(fd);
		return rc;
	}
	*udp_port = name.sin_port;
	return fd;
}
