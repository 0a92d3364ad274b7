/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/udp/interface.h"

#include <arpa/inet.h>
#include <glib.h>
#include <ifaddrs.h>
#include <linux/in6.h>
#include <netpacket/packet.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "host/sysfs.h"

/* glibc lacks these, and Linux 5.14's header hides them from programs that use glibc's. */
#ifndef IPV6_FLOWLABEL_MGR
#define IPV6_FLOWLABEL_MGR 32
#define IPV6_FLOWINFO_SEND 33
#endif

#define UDP4_HEADER_BYTES 28
#define UDP6_HEADER_BYTES 48
#define RP_FILTER_STRICT 1

union socket_address
udp_interface_reach(const struct udp_interface *interface, const struct address *address)
{
	union socket_address out = {
		.v6 = {.sin6_family = AF_INET6, .sin6_port = address->udp_port}};

	if (address->kind == ADDRESS_UDP4) {
		out.v4.sin_family = AF_INET;
		memcpy(&out.v4.sin_addr, address->ip, sizeof(out.v4.sin_addr));
	} else {
		memcpy(&out.v6.sin6_addr, address->ip, sizeof(out.v6.sin6_addr));
		out.v6.sin6_scope_id = interface->index;
	}
	return out;
}

/* How much an address is to be preferred; 0 if it is no IP address. */
static int
read_address(const struct sockaddr *from, struct address *to)
{
	const union socket_address *socket_address = (const union socket_address *)from;

	if (from->sa_family == AF_INET) {
		to->kind = ADDRESS_UDP4;
		memcpy(to->ip, &socket_address->v4.sin_addr, sizeof(struct in_addr));
		return to->ip[0] == 169 && to->ip[1] == 254 ? 2 : 4;
	}
	if (from->sa_family == AF_INET6) {
		to->kind = ADDRESS_UDP6;
		memcpy(to->ip, &socket_address->v6.sin6_addr, sizeof(struct in6_addr));
		return IN6_IS_ADDR_LINKLOCAL(&socket_address->v6.sin6_addr) ? 1 : 3;
	}
	return 0;
}

static int
choose_address(struct udp_interface *interface, const char *wanted, struct error *err)
{
	g_autofree char *wanted_text = g_strndup(wanted, strcspn(wanted, "/"));
	struct address exact = {.kind = strchr(wanted_text, ':') ? ADDRESS_UDP6 : ADDRESS_UDP4};
	bool parsed = inet_pton(exact.kind == ADDRESS_UDP4 ? AF_INET : AF_INET6, wanted_text,
				exact.ip) == 1;
	uint8_t mac[sizeof(interface->address.mac)] = {0};
	struct ifaddrs *list;
	int best = 0;

	if (getifaddrs(&list) != 0)
		return error_errno(err, errno, "cannot list this host's addresses");
	for (const struct ifaddrs *entry = list; entry != NULL; entry = entry->ifa_next) {
		/* An IPv4 address may be listed under a label such as "eth0:1". */
		g_autofree char *name = g_strndup(entry->ifa_name, strcspn(entry->ifa_name, ":"));

		if (entry->ifa_addr == NULL || strcmp(name, interface->name) != 0)
			continue;

		const struct sockaddr_ll *link = (const struct sockaddr_ll *)entry->ifa_addr;
		struct address address = {0};
		int rank = read_address(entry->ifa_addr, &address);
		bool is_exact = parsed && address.kind == exact.kind &&
				memcmp(address.ip, exact.ip, sizeof(exact.ip)) == 0;

		if (link->sll_family == AF_PACKET && link->sll_halen == sizeof(mac))
			memcpy(mac, link->sll_addr, sizeof(mac));
		if (rank > best && (wanted[0] == '\0' || is_exact)) {
			best = rank;
			interface->loopback = entry->ifa_flags & IFF_LOOPBACK;
			interface->address = address;
		}
	}
	freeifaddrs(list);
	memcpy(interface->address.mac, mac, sizeof(mac));
	if (best > 0)
		return 0;
	return error_set(err, EADDRNOTAVAIL,
			 "%s has no address%s%s; add it with `ip address add %s dev %s`",
			 interface->name, wanted[0] ? " " : "", wanted,
			 wanted[0] ? wanted : "ADDRESS/PREFIX", interface->name);
}

int
udp_interface_ioctl(const struct udp_interface *interface, int fd, unsigned long call,
		    struct ifreq *request)
{
	memcpy(request->ifr_name, interface->name, sizeof(request->ifr_name));
	return ioctl(fd, call, request) == 0 ? 0 : -errno;
}

static int
check_state(const struct udp_interface *interface, int fd, bool *link_up, struct error *err)
{
	struct ifreq index = {0}, flags = {0};

	if (udp_interface_ioctl(interface, fd, SIOCGIFINDEX, &index) != 0 ||
	    (unsigned int)index.ifr_ifindex != interface->index ||
	    udp_interface_ioctl(interface, fd, SIOCGIFFLAGS, &flags) != 0)
		return error_set(err, ENODEV, "the interface %s has gone; `dmesg` may say why",
				 interface->name);
	if (!(flags.ifr_flags & IFF_UP))
		return error_set(err, ENETDOWN, "%s is down; bring it up with `ip link set %s up`",
				 interface->name, interface->name);
	*link_up = flags.ifr_flags & IFF_RUNNING;
	return 0;
}

static unsigned int
header_bytes(const struct udp_interface *interface)
{
	return interface->address.kind == ADDRESS_UDP4 ? UDP4_HEADER_BYTES : UDP6_HEADER_BYTES;
}

unsigned int
udp_interface_payload_bytes(const struct udp_interface *interface, int fd)
{
	struct ifreq request = {0};

	if (udp_interface_ioctl(interface, fd, SIOCGIFMTU, &request) != 0)
		return 0;
	return MAX((unsigned int)request.ifr_mtu, header_bytes(interface)) -
	       header_bytes(interface);
}

int
udp_interface_find(const struct port_settings *settings, struct udp_interface *interface,
		   struct error *err)
{
	const char *name = settings->spec.device;
	bool link_up;

	*interface = (struct udp_interface){.index = if_nametoindex(name)};
	if (interface->index == 0 || if_indextoname(interface->index, interface->name) == NULL)
		return error_set(err, ENODEV,
				 "there is no interface %s; `sonde doctor` lists those there are",
				 name);

	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return error_errno(err, errno, "cannot open a socket");

	int rc = check_state(interface, fd, &link_up, err);

	if (rc == 0)
		rc = choose_address(interface, settings->spec.address, err);

	unsigned int most_bytes = udp_interface_payload_bytes(interface, fd);

	if (rc == 0 && most_bytes != 0 && settings->payload_bytes > most_bytes)
		rc = error_set(err, EMSGSIZE,
			       "the MTU of %s is %u, so --probe-size can be at most %u",
			       interface->name, most_bytes + header_bytes(interface), most_bytes);
	close(fd);
	return rc;
}

/* An address that has moved to another interface can still be bound to, but no longer works. */
int
udp_interface_check_address(const struct udp_interface *interface, struct error *err)
{
	struct udp_interface trial = *interface;
	char text[INET6_ADDRSTRLEN];

	inet_ntop(interface->address.kind == ADDRESS_UDP4 ? AF_INET : AF_INET6,
		  interface->address.ip, text, sizeof(text));
	if (choose_address(&trial, text, err) != -EADDRNOTAVAIL)
		return 0;
	return error_set(err, EADDRNOTAVAIL,
			 "the address %s has moved from %s to another interface", text,
			 interface->name);
}

int
udp_interface_check(const struct udp_interface *interface, int fd, bool *link_up, struct error *err)
{
	int rc = check_state(interface, fd, link_up, err);

	if (rc != 0)
		return rc;

	/* Binding shows that the address is still there, for far less than listing them all. */
	int trial = udp_interface_socket(interface, 0, err);

	if (trial >= 0)
		close(trial);
	return trial == -EADDRNOTAVAIL ? trial : 0;
}

/* For the settings read here, the larger of the interface's value and that of "all" holds. */
static int64_t
ipv4_setting(const struct udp_interface *interface, const char *name)
{
	struct sysfs_path folder = sysfs_path(NULL, "/proc/sys/net/ipv4/conf/%s", interface->name);
	int64_t own = sysfs_integer(folder.text, name, 0);
	int64_t all = sysfs_integer("/proc/sys/net/ipv4/conf/all", name, 0);

	return MAX(own, all);
}

bool
udp_interface_drops_own_packets(const struct udp_interface *interface)
{
	return interface->address.kind == ADDRESS_UDP4 && !interface->loopback &&
	       (ipv4_setting(interface, "accept_local") == 0 ||
		ipv4_setting(interface, "rp_filter") == RP_FILTER_STRICT);
}

static int
open_socket(const struct udp_interface *interface, uint16_t udp_port, bool shares,
	    struct error *err)
{
	struct address own = interface->address;

	own.udp_port = htons(udp_port);
	union socket_address address = udp_interface_reach(interface, &own);
	int fd = socket(address.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return error_errno(err, errno, "cannot open a socket");
	if (shares)
		set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);

	/*
	 * Rails often share a subnet, and routing alone would send them all through one NIC. Before
	 * Linux 5.7 this needs privilege; without that, the address has to do.
	 */
	if ((setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, interface->name, IF_NAMESIZE) == 0 ||
	     errno == EPERM) &&
	    bind(fd, &address.any, sizeof(address)) == 0)
		return fd;

	int code = errno;
	char text[INET6_ADDRSTRLEN];

	close(fd);
	inet_ntop(address.any.sa_family, own.ip, text, sizeof(text));
	if (code == EADDRINUSE)
		return error_set(err, code,
				 "UDP port %u of %s is in use; `ss -ulpn` shows by what, and "
				 "--udp-port chooses another",
				 udp_port, text);
	if (code == EACCES)
		return error_set(err, code,
				 "UDP port %u needs privilege; choose a higher one with --udp-port",
				 udp_port);
	if (code == EADDRNOTAVAIL)
		return error_set(err, code,
				 "the address %s has gone from %s or is not ready; see `ip address "
				 "show %s`",
				 text, interface->name, interface->name);
	return error_errno(err, code, "cannot bind to %s on %s", text, interface->name);
}

int
udp_interface_socket(const struct udp_interface *interface, uint16_t udp_port, struct error *err)
{
	return open_socket(interface, udp_port, false, err);
}

int
udp_interface_twin(const struct udp_interface *interface, int holder_fd, uint16_t udp_port)
{
	struct error ignored;

	if (holder_fd < 0)
		return open_socket(interface, udp_port, false, &ignored);

	/* The kernel looks at this option only while a socket binds. */
	set_option(holder_fd, SOL_SOCKET, SO_REUSEADDR, 1);

	int fd = open_socket(interface, udp_port, true, &ignored);

	set_option(holder_fd, SOL_SOCKET, SO_REUSEADDR, 0);
	if (fd >= 0)
		set_option(fd, SOL_SOCKET, SO_REUSEADDR, 0);
	return fd;
}

int
udp_socket_set_hop_limit(const struct udp_interface *interface, int fd, int hop_limit)
{
	return interface->address.kind == ADDRESS_UDP4
		       ? set_option(fd, IPPROTO_IP, IP_TTL, hop_limit)
		       : set_option(fd, IPPROTO_IPV6, IPV6_UNICAST_HOPS, hop_limit);
}

bool
udp_socket_take_label(const struct udp_interface *interface, int fd, uint32_t flow_label)
{
	/* A lease that anyone may share. It must name a destination, but is not held to it. */
	struct in6_flowlabel_req lease = {
		.flr_label = htonl(flow_label),
		.flr_action = IPV6_FL_A_GET,
		.flr_share = IPV6_FL_S_ANY,
		.flr_flags = IPV6_FL_F_CREATE,
	};

	memcpy(&lease.flr_dst, interface->address.ip, sizeof(lease.flr_dst));
	set_option(fd, IPPROTO_IPV6, IPV6_AUTOFLOWLABEL, 0);
	return flow_label == 0 ||
	       (setsockopt(fd, IPPROTO_IPV6, IPV6_FLOWLABEL_MGR, &lease, sizeof(lease)) == 0 &&
		set_option(fd, IPPROTO_IPV6, IPV6_FLOWINFO_SEND, 1) == 0);
}
