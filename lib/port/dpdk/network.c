/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/network.h"

#include <arpa/inet.h>
#include <glib.h>
#include <unistd.h>

#define LINK_LOCAL_NET 0xa9fe0000 /* 169.254.0.0/16 */
#define DYNAMIC_PORTS_FIRST 49152
#define DYNAMIC_PORTS 16384
#define VLAN_PRIORITY_MAX 7
#define ARP_BACKLOG 1024
#define ASK_AGAIN_NS (200 * NS_PER_MS)
#define REFRESH_NS (2 * NS_PER_S)

struct ip_text {
	char text[INET_ADDRSTRLEN];
};

static struct ip_text
ip_text(in_addr_t ip)
{
	struct ip_text result;

	inet_ntop(AF_INET, &ip, result.text, sizeof(result.text));
	return result;
}

/* With no prefix length, every peer is taken to be on the link unless there is a gateway. */
static int
parse_address(const char *text, struct kernel_address *address, struct error *err)
{
	char ip[PORT_TEXT_SIZE], *end;
	const char *slash = strchrnul(text, '/');
	long prefix = 0;

	snprintf(ip, sizeof(ip), "%.*s", (int)(slash - text), text);
	if (*slash == '/') {
		prefix = strtol(slash + 1, &end, 10);
		if (end == slash + 1 || *end != '\0')
			prefix = -1;
	}
	if (inet_pton(AF_INET, ip, &address->ip) != 1 || prefix < 0 || prefix > 32)
		return error_set(
			err, EINVAL,
			"\"%s\" is not an IPv4 address like 10.0.0.1/24; for IPv6 use udp:", text);
	address->netmask = htonl((uint32_t)(UINT64_C(0xffffffff) << (32 - prefix)));
	return 0;
}

/* Chooses the port's address, and who will answer ARP for it. */
static int
find_address(struct dpdk_network *network, const struct dpdk_device *device, struct error *err)
{
	const struct port_spec *spec = &device->settings->spec;
	const char *name = device->link.name;
	const uint8_t *mac = device->mac.bytes;
	uint16_t vlan = network->self.vlan;

	if (spec->address[0] != '\0') {
		int rc = parse_address(spec->address, &network->address, err);

		if (rc < 0)
			return rc;
	} else if (device->kernel_role == KERNEL_SHARES) {
		/* The kernel's interface on the port's VLAN, by its customary name. */
		g_autofree char *vlan_name = g_strdup_printf("%s.%u", name, vlan);
		unsigned int vlan_index = vlan != 0 ? if_nametoindex(vlan_name) : 0;

		network->address.link_index = vlan_index ?: device->link.index;
		network->borrowed_address = true;
		if (!kernel_address_find(&network->address))
			return error_set(err, EADDRNOTAVAIL,
					 "%s has no IPv4 address: give it one with `ip address "
					 "add`, or give the port one with address=10.0.0.1/24",
					 name);
	} else if (device->physical || device->kernel_role == KERNEL_EXCLUDED ||
		   network->gateway != 0) {
		return error_set(
			err, EINVAL,
			"the kernel has no address for it: add address=10.0.0.1/24 to the port");
	} else {
		network->address.ip = htonl(LINK_LOCAL_NET | (1 + mac[4] % 254) << 8 | mac[5]);
		return 0;
	}

	/* The kernel answers ARP for its own addresses, but not in a VLAN that it is not on. */
	struct kernel_address held = {.ip = network->address.ip};

	network->resolution = RESOLVE_BY_ARP;
	if (device->kernel_role == KERNEL_SHARES && kernel_address_find(&held) &&
	    (vlan == 0 || held.link_index != device->link.index)) {
		network->resolution = RESOLVE_BY_KERNEL;
		network->address.link_index = held.link_index;
		network->address.netmask = network->address.netmask ?: held.netmask;
	}
	return 0;
}

static int
reserve_udp_port(struct dpdk_network *network, const struct dpdk_device *device, struct error *err)
{
	struct station *self = &network->self;
	struct kernel_address held = {.ip = self->ip};
	int fd;

	if (device->kernel_role != KERNEL_SHARES || !kernel_address_find(&held)) {
		if (self->udp_port == 0)
			self->udp_port = htons(DYNAMIC_PORTS_FIRST + rte_rand_max(DYNAMIC_PORTS));
		return 0;
	}
	fd = kernel_reserve_udp_port(self->ip, &self->udp_port);
	if (fd < 0)
		return error_errno(
			err, -fd,
			"UDP port %u of %s is not to be had: choose another with udp_port",
			ntohs(self->udp_port), ip_text(self->ip).text);
	network->reservation_fd = fd;
	return 0;
}

int
dpdk_network_open(struct dpdk_network *network, const struct dpdk_device *device, struct error *err)
{
	const struct port_spec *spec = &device->settings->spec;
	int rc;

	*network = (struct dpdk_network){
		.self.mac = device->mac,
		.self.udp_port = htons(spec->udp_port),
		.self.vlan = spec->vlan,
		.self.priority = spec->service_level,
		.self.traffic_class = spec->traffic_class,
		.self.unfinished_checksums = device->unfinished_checksums,
		.reservation_fd = -1,
	};
	if (spec->vlan != 0 && spec->service_level > VLAN_PRIORITY_MAX)
		return error_set(err, EINVAL, "a VLAN priority is at most %d: lower service_level",
				 VLAN_PRIORITY_MAX);
	if (spec->gateway[0] != '\0' && inet_pton(AF_INET, spec->gateway, &network->gateway) != 1)
		return error_set(err, EINVAL, "the gateway \"%s\" is not an IPv4 address",
				 spec->gateway);
	rc = find_address(network, device, err);
	if (rc < 0)
		return rc;
	network->self.ip = network->address.ip;
	if (network->resolution == RESOLVE_BY_ARP) {
		network->arp_questions = ring_create(ARP_BACKLOG, sizeof(in_addr_t));
		network->arp_answers = ring_create(ARP_BACKLOG, sizeof(struct frame_arp));
		if (network->arp_questions == NULL || network->arp_answers == NULL)
			return error_no_memory(err);
	}
	rc = reserve_udp_port(network, device, err);
	/* Switches hash on these. Answers go to the port's own number, so they need no socket. */
	network->source_ports[0] = network->self.udp_port;
	for (unsigned int path = 1; path < PATHS_MAX; path++)
		network->source_ports[path] =
			htons(DYNAMIC_PORTS_FIRST +
			      (ntohs(network->self.udp_port) + path) % DYNAMIC_PORTS);
	return rc;
}

void
dpdk_network_close(struct dpdk_network *network)
{
	if (network->reservation_fd >= 0)
		close(network->reservation_fd);
	ring_destroy(network->arp_questions);
	ring_destroy(network->arp_answers);
}

static void
set_next_hop_mac(struct dpdk_route *route, const struct mac *mac)
{
	uint64_t word = 0;

	memcpy(&word, mac, sizeof(*mac));
	/* A needless store would take the cache line from the poll core. */
	if (word != atomic_load_explicit(&route->next_hop_mac, memory_order_relaxed))
		atomic_store_explicit(&route->next_hop_mac, word, memory_order_relaxed);
}

static bool
is_resolved(const struct dpdk_route *route)
{
	return atomic_load_explicit(&route->next_hop_mac, memory_order_relaxed) != 0;
}

static int
find_next_hop(const struct dpdk_network *network, struct dpdk_route *route)
{
	in_addr_t netmask = network->address.netmask;
	bool on_link = netmask != 0 ? ((route->peer_ip ^ network->self.ip) & netmask) == 0
				    : network->gateway == 0;

	if (network->resolution == RESOLVE_BY_KERNEL && network->gateway == 0)
		return kernel_next_hop(&network->address, route->peer_ip, &route->next_hop_ip);
	route->next_hop_ip = on_link ? route->peer_ip : network->gateway;
	return route->next_hop_ip != 0 ? 0 : -ENETUNREACH;
}

static void
refresh(struct dpdk_network *network, struct dpdk_route *route, int64_t now_ns)
{
	struct mac mac;

	if (network->resolution == RESOLVE_BY_ARP)
		ring_push(network->arp_questions, &route->next_hop_ip);
	if (network->resolution == RESOLVE_BY_KERNEL && find_next_hop(network, route) == 0 &&
	    kernel_neighbour(network->address.link_index, route->next_hop_ip, &mac) == 0)
		set_next_hop_mac(route, &mac);
	route->refresh_ns = now_ns + (is_resolved(route) ? REFRESH_NS : ASK_AGAIN_NS);
}

int
dpdk_route_open(struct dpdk_network *network, const struct address *peer, struct route **opened,
		struct error *err)
{
	struct dpdk_route aimed = {0}, *route;
	struct mac peer_mac;

	if (peer->kind != ADDRESS_UDP4)
		return error_set(err, EAFNOSUPPORT,
				 "a dpdk port reaches only dpdk and udp ports with IPv4 addresses: "
				 "put the peer's port on another rail");
	memcpy(&aimed.peer_ip, peer->ip, sizeof(aimed.peer_ip));
	memcpy(&peer_mac, peer->mac, sizeof(peer_mac));
	frame_prepare(&aimed.template, &network->self, aimed.peer_ip, peer->udp_port);
	if (network->resolution == RESOLVE_BY_GREETING && !mac_is_set(&peer_mac))
		return error_set(err, EHOSTUNREACH,
				 "%s can be reached only from a port with an address: add address=",
				 ip_text(aimed.peer_ip).text);
	if (find_next_hop(network, &aimed) < 0)
		return error_set(err, ENETUNREACH,
				 "there is no route from %s to %s: give the port a gateway",
				 ip_text(network->self.ip).text, ip_text(aimed.peer_ip).text);
	/* The MAC address from a neighbour's greeting serves until ARP confirms or replaces it. */
	if (aimed.next_hop_ip == aimed.peer_ip)
		set_next_hop_mac(&aimed, &peer_mac);
	refresh(network, &aimed, clock_ns(CLOCK_MONOTONIC));
	aimed.refresh_ns = 0;
	route = g_memdup2(&aimed, sizeof(aimed));
	LIST_INSERT_HEAD(&network->routes, route, siblings);
	*opened = (struct route *)route;
	return 0;
}

void
dpdk_route_close(struct dpdk_route *route)
{
	LIST_REMOVE(route, siblings);
	g_free(route);
}

int
dpdk_network_check(struct dpdk_network *network, struct port_status *status, struct error *err)
{
	struct kernel_address held = network->address;
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct address own = {.kind = ADDRESS_UDP4, .udp_port = network->self.udp_port};
	struct dpdk_route *route;
	struct frame_arp heard;

	memcpy(own.mac, &network->self.mac, sizeof(own.mac));
	memcpy(own.ip, &network->self.ip, sizeof(network->self.ip));
	status->address = port_address_from(&own);
	status->kernel_has_address = network->resolution == RESOLVE_BY_KERNEL;
	if ((network->resolution == RESOLVE_BY_KERNEL || network->borrowed_address) &&
	    !kernel_address_find(&held))
		return error_set(err, EADDRNOTAVAIL, "the kernel no longer has the address %s",
				 ip_text(held.ip).text);
	for (int i = 0; network->resolution == RESOLVE_BY_ARP && i < ARP_BACKLOG; i++) {
		if (!ring_pop(network->arp_answers, &heard))
			break;
		LIST_FOREACH(route, &network->routes, siblings)
			if (route->next_hop_ip == heard.sender_ip && mac_is_set(&heard.sender_mac))
				set_next_hop_mac(route, &heard.sender_mac);
	}
	LIST_FOREACH(route, &network->routes, siblings) {
		if (now_ns >= route->refresh_ns)
			refresh(network, route, now_ns);
		if (!is_resolved(route) && status->note[0] == '\0')
			snprintf(status->note, sizeof(status->note), "no ARP answer from %s%s",
				 ip_text(route->next_hop_ip).text,
				 network->resolution == RESOLVE_BY_KERNEL
					 ? " (asking takes CAP_NET_ADMIN, or else a ping)"
					 : "");
	}
	return 0;
}
