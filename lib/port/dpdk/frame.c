/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/frame.h"

#include <net/ethernet.h>
#include <netinet/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/udp.h>
#include <string.h>

#define VLAN_ID_MASK 0x0fff
#define VLAN_PRIORITY_SHIFT 13

#define IP_FIELD(name) offsetof(struct iphdr, name)
#define UDP_FIELD(name) offsetof(struct udphdr, name)

static const struct mac broadcast = {{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};

static uint16_t
load16(const uint8_t *at)
{
	uint16_t value;

	memcpy(&value, at, sizeof(value));
	return value;
}

static uint32_t
load32(const uint8_t *at)
{
	uint32_t value;

	memcpy(&value, at, sizeof(value));
	return value;
}

static void
store16(uint8_t *at, uint16_t value)
{
	memcpy(at, &value, sizeof(value));
}

static uint64_t
sum_bytes(const uint8_t *at, size_t length)
{
	size_t done = length - length % sizeof(frame_half);
	uint64_t sum = frame_sum_vectors(at, done);

	for (; done + 2 <= length; done += 2)
		sum += load16(at + done);
	return done < length ? sum + htons(at[done] << 8) : sum;
}

/* `length` is the datagram's, in network byte order. */
static uint64_t
sum_pseudo_header(const uint8_t *ip, uint16_t length)
{
	return (uint64_t)load32(ip + IP_FIELD(saddr)) + load32(ip + IP_FIELD(daddr)) +
	       htons(IPPROTO_UDP) + length;
}

static void
seal_ip_header(uint8_t *ip)
{
	store16(ip + IP_FIELD(check), 0);
	store16(ip + IP_FIELD(check), frame_checksum(ip, FRAME_IP_BYTES));
}

/* Leaves the pseudo-header's sum in the UDP checksum. */
static void
set_payload_length(uint8_t *ip, uint16_t payload_bytes)
{
	uint8_t *udp = ip + FRAME_IP_BYTES;
	uint16_t udp_length = htons(FRAME_UDP_BYTES + payload_bytes);

	store16(ip + IP_FIELD(tot_len), htons(FRAME_IP_BYTES + FRAME_UDP_BYTES + payload_bytes));
	seal_ip_header(ip);
	store16(udp + UDP_FIELD(len), udp_length);
	store16(udp + UDP_FIELD(check), frame_fold(sum_pseudo_header(ip, udp_length)));
}

uint16_t
frame_checksum(const void *bytes, unsigned int length)
{
	return ~frame_fold(sum_bytes(bytes, length));
}

static uint16_t
write_ethernet(uint8_t *frame, const struct station *self, const struct mac *to, uint16_t type)
{
	uint8_t *at = mempcpy(mempcpy(frame, to, ETH_ALEN), &self->mac, ETH_ALEN);

	if (self->vlan != 0) {
		store16(at, htons(ETHERTYPE_VLAN));
		store16(at + 2, htons(self->priority << VLAN_PRIORITY_SHIFT | self->vlan));
		at += FRAME_TAG_BYTES;
	}
	store16(at, htons(type));
	return at + 2 - frame;
}

static uint16_t
pad(uint8_t *frame, uint16_t length)
{
	if (length >= FRAME_BYTES_MIN)
		return length;
	memset(frame + length, 0, FRAME_BYTES_MIN - length);
	return FRAME_BYTES_MIN;
}

void
frame_prepare(struct frame_template *template, const struct station *self, in_addr_t peer_ip,
	      in_port_t peer_port)
{
	/* A datagram that cannot be fragmented needs no identification (RFC 6864, 4.1). */
	const struct iphdr ip = {
		.version = IPVERSION,
		.ihl = FRAME_IP_BYTES / 4,
		.tos = self->traffic_class,
		.frag_off = htons(IP_DF),
		.ttl = PROBE_HOP_LIMIT,
		.protocol = IPPROTO_UDP,
		.saddr = self->ip,
		.daddr = peer_ip,
	};
	const struct udphdr udp = {.dest = peer_port};
	uint8_t *at;

	*template = (struct frame_template){0};
	template->ip_offset = write_ethernet(template->headers, self, &broadcast, ETHERTYPE_IP);
	at = template->headers + template->ip_offset;
	memcpy(mempcpy(at, &ip, sizeof(ip)), &udp, sizeof(udp));
	set_payload_length(at, FRAME_USUAL_PAYLOAD_BYTES);
	template->udp_sum = frame_fold(sum_bytes(at + sizeof(ip), sizeof(udp)));
}

void
frame_prepare_filter(struct frame_filter *filter, const struct station *self)
{
	const struct iphdr ip = {.version = 0xf,
				 .ihl = 0xf,
				 .tot_len = UINT16_MAX,
				 .frag_off = htons(IP_MF | IP_OFFMASK),
				 .protocol = UINT8_MAX,
				 .daddr = UINT32_MAX};
	const struct udphdr udp = {.dest = UINT16_MAX, .len = UINT16_MAX};
	const size_t starts[] = {0, frame_second_vector_at(frame_header_bytes(self))};
	uint8_t mask[FRAME_HEADERS_MAX] = {0};
	struct frame_template own;

	frame_prepare(&own, self, self->ip, self->udp_port);
	memcpy(own.headers, &self->mac, ETH_ALEN);
	/* All before the IP header counts, but for the sender's address and a tag's priority. */
	memset(mask, 0xff, own.ip_offset);
	memset(mask + ETH_ALEN, 0, ETH_ALEN);
	if (self->vlan != 0)
		store16(mask + FRAME_ETHERNET_BYTES, htons(VLAN_ID_MASK));
	memcpy(mempcpy(mask + own.ip_offset, &ip, sizeof(ip)), &udp, sizeof(udp));
	for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
		memcpy(filter->wanted[i], own.headers + starts[i], FRAME_VECTOR_BYTES);
		memcpy(filter->mask[i], mask + starts[i], FRAME_VECTOR_BYTES);
	}
}

uint16_t
frame_write(uint8_t *frame, const struct frame_template *template, const struct mac *next_hop,
	    const struct frame_datagram *datagram)
{
	uint8_t *ip = frame + template->ip_offset, *udp = ip + FRAME_IP_BYTES;
	uint8_t *payload = udp + FRAME_UDP_BYTES;

	memcpy(frame, template->headers, payload - frame);
	memcpy(frame, next_hop, sizeof(*next_hop));
	memmove(payload, datagram->payload, datagram->length);
	set_payload_length(ip, datagram->length);
	store16(udp + UDP_FIELD(source), datagram->source_port);
	store16(udp + UDP_FIELD(check),
		frame_checksum(udp, FRAME_UDP_BYTES + datagram->length) ?: UINT16_MAX);
	return pad(frame, payload + datagram->length - frame);
}

void
frame_set_hop_limit(uint8_t *frame, const struct frame_template *template, uint8_t hop_limit)
{
	frame[template->ip_offset + IP_FIELD(ttl)] = hop_limit;
	seal_ip_header(frame + template->ip_offset);
}

static struct ether_arp
arp_from(const struct station *self, uint16_t operation, in_addr_t target_ip)
{
	struct ether_arp arp = {
		.arp_hrd = htons(ARPHRD_ETHER),
		.arp_pro = htons(ETHERTYPE_IP),
		.arp_hln = ETH_ALEN,
		.arp_pln = sizeof(in_addr_t),
		.arp_op = htons(operation),
	};

	memcpy(arp.arp_sha, &self->mac, sizeof(arp.arp_sha));
	memcpy(arp.arp_spa, &self->ip, sizeof(arp.arp_spa));
	memcpy(arp.arp_tpa, &target_ip, sizeof(arp.arp_tpa));
	return arp;
}

static uint16_t
write_arp(uint8_t *frame, const struct station *self, const struct mac *to,
	  const struct ether_arp *arp)
{
	uint16_t offset = write_ethernet(frame, self, to, ETHERTYPE_ARP);

	memcpy(frame + offset, arp, sizeof(*arp));
	return pad(frame, offset + sizeof(*arp));
}

uint16_t
frame_write_arp_request(uint8_t *frame, const struct station *self, in_addr_t wanted_ip)
{
	struct ether_arp arp = arp_from(self, ARPOP_REQUEST, wanted_ip);

	return write_arp(frame, self, &broadcast, &arp);
}

uint16_t
frame_write_arp_reply(uint8_t *frame, const struct station *self, const struct frame_arp *request)
{
	struct ether_arp arp = arp_from(self, ARPOP_REPLY, request->sender_ip);

	memcpy(arp.arp_tha, &request->sender_mac, sizeof(arp.arp_tha));
	return write_arp(frame, self, &request->sender_mac, &arp);
}

static enum frame_kind
drop(union frame_content *content, enum port_counter reason)
{
	content->drop = reason;
	return FRAME_DROPPED;
}

static enum frame_kind
read_arp(const uint8_t *at, unsigned int length, const struct station *self,
	 union frame_content *content)
{
	struct ether_arp arp;

	if (length < sizeof(arp))
		return drop(content, PORT_RX_TRUNCATED);
	memcpy(&arp, at, sizeof(arp));
	if (arp.arp_hrd != htons(ARPHRD_ETHER) || arp.arp_pro != htons(ETHERTYPE_IP))
		return drop(content, PORT_RX_NOT_OURS);
	if (arp.arp_hln != ETH_ALEN || arp.arp_pln != sizeof(in_addr_t) ||
	    (arp.arp_sha[0] & 1) != 0) /* a group address */
		return drop(content, PORT_RX_BAD_HEADER);
	memcpy(&content->arp.sender_mac, arp.arp_sha, sizeof(arp.arp_sha));
	content->arp.sender_ip = load32(arp.arp_spa);
	content->arp.asks_for_us =
		arp.arp_op == htons(ARPOP_REQUEST) && load32(arp.arp_tpa) == self->ip;
	return FRAME_ARP;
}

static bool
udp_checksum_holds(const uint8_t *ip, const uint8_t *udp, const struct station *self)
{
	uint16_t length = load16(udp + UDP_FIELD(len));
	uint16_t checksum = load16(udp + UDP_FIELD(check));
	uint64_t pseudo_header = sum_pseudo_header(ip, length);

	if (checksum == 0) /* the sender made none */
		return true;
	if (frame_fold(pseudo_header + sum_bytes(udp, ntohs(length))) == UINT16_MAX)
		return true;
	return self->unfinished_checksums && checksum == frame_fold(pseudo_header);
}

static enum frame_kind
read_udp(const uint8_t *ip, const uint8_t *udp, unsigned int room, const struct station *self,
	 union frame_content *content)
{
	unsigned int length;

	if (room < FRAME_UDP_BYTES)
		return drop(content, PORT_RX_TRUNCATED);
	if (load16(udp + UDP_FIELD(dest)) != self->udp_port)
		return drop(content, PORT_RX_NOT_OURS);
	length = ntohs(load16(udp + UDP_FIELD(len)));
	if (length < FRAME_UDP_BYTES)
		return drop(content, PORT_RX_BAD_HEADER);
	if (length > room)
		return drop(content, PORT_RX_TRUNCATED);
	if (!udp_checksum_holds(ip, udp, self))
		return drop(content, PORT_RX_BAD_CHECKSUM);
	content->datagram = (struct frame_datagram){
		.payload = udp + FRAME_UDP_BYTES,
		.length = length - FRAME_UDP_BYTES,
		.source_port = load16(udp + UDP_FIELD(source)),
		.hop_limit = ip[IP_FIELD(ttl)],
	};
	return FRAME_DATAGRAM;
}

/* Returns the header's length, or 0 unless it begins an unfragmented datagram of this protocol. */
static size_t
read_ip_header(const uint8_t *at, size_t bytes, uint8_t protocol, struct iphdr *ip)
{
	if (bytes < sizeof(*ip))
		return 0;
	memcpy(ip, at, sizeof(*ip));

	size_t header_bytes = (size_t)ip->ihl * 4;

	if (ip->version != IPVERSION || header_bytes < sizeof(*ip) || header_bytes > bytes ||
	    ip->protocol != protocol || (ip->frag_off & htons(IP_MF | IP_OFFMASK)) != 0)
		return 0;
	return header_bytes;
}

bool
time_exceeded_read(const uint8_t *packet, size_t bytes, in_addr_t own, struct time_exceeded *read)
{
	struct iphdr outer, inner;
	struct udphdr udp;
	size_t at = read_ip_header(packet, bytes, IPPROTO_ICMP, &outer);

	if (at == 0 || outer.daddr != own || frame_checksum(packet, at) != 0 ||
	    ntohs(outer.tot_len) > bytes || ntohs(outer.tot_len) < at + ICMP_MINLEN)
		return false;
	bytes = ntohs(outer.tot_len);
	if (packet[at] != ICMP_TIME_EXCEEDED || packet[at + 1] != ICMP_EXC_TTL ||
	    frame_checksum(packet + at, bytes - at) != 0)
		return false;
	at += ICMP_MINLEN;

	size_t inner_bytes = read_ip_header(packet + at, bytes - at, IPPROTO_UDP, &inner);

	at += inner_bytes + sizeof(udp);
	if (inner_bytes == 0 || inner.saddr != own || at > bytes)
		return false;
	memcpy(&udp, packet + at - sizeof(udp), sizeof(udp));
	*read = (struct time_exceeded){
		{mapped_ipv4(&outer.saddr), {mapped_ipv4(&inner.daddr), ntohs(udp.dest)}},
		ntohs(udp.source),
	};
	return trace_payload_read(packet + at, bytes - at, &read->answer.token);
}

static enum frame_kind
read_other(const uint8_t *ip, unsigned int room, const struct station *self,
	   union frame_content *content)
{
	return time_exceeded_read(ip, room, self->ip, &content->time_exceeded)
		       ? FRAME_TIME_EXCEEDED
		       : drop(content, PORT_RX_NOT_OURS);
}

static enum frame_kind
read_ip(const uint8_t *ip, unsigned int room, const struct station *self,
	union frame_content *content)
{
	unsigned int header_bytes, length;

	if (room < FRAME_IP_BYTES)
		return drop(content, PORT_RX_TRUNCATED);
	if (load32(ip + IP_FIELD(daddr)) != self->ip || ip[IP_FIELD(protocol)] != IPPROTO_UDP)
		return read_other(ip, room, self, content);
	header_bytes = (ip[0] & 0x0f) * 4;
	length = ntohs(load16(ip + IP_FIELD(tot_len)));
	if (ip[0] >> 4 != IPVERSION || header_bytes < FRAME_IP_BYTES || length < header_bytes)
		return drop(content, PORT_RX_BAD_HEADER);
	if (length > room)
		return drop(content, PORT_RX_TRUNCATED);
	if (frame_checksum(ip, header_bytes) != 0)
		return drop(content, PORT_RX_BAD_CHECKSUM);
	if ((load16(ip + IP_FIELD(frag_off)) & htons(IP_MF | IP_OFFMASK)) != 0)
		return drop(content, PORT_RX_FRAGMENT);
	return read_udp(ip, ip + header_bytes, length - header_bytes, self, content);
}

enum frame_kind
frame_read(const uint8_t *frame, unsigned int length, const struct station *self,
	   union frame_content *content)
{
	unsigned int offset = FRAME_ETHERNET_BYTES;
	uint16_t vlan = 0, type;

	if (length < FRAME_ETHERNET_BYTES + FRAME_TAG_BYTES)
		return drop(content, PORT_RX_TRUNCATED);
	type = load16(frame + offset - 2);
	if (type == htons(ETHERTYPE_VLAN)) {
		vlan = ntohs(load16(frame + offset)) & VLAN_ID_MASK;
		type = load16(frame + offset + 2);
		offset += FRAME_TAG_BYTES;
	}
	if (vlan != self->vlan)
		return drop(content, PORT_RX_NOT_OURS);
	if (type == htons(ETHERTYPE_IP) && memcmp(frame, &self->mac, ETH_ALEN) == 0)
		return read_ip(frame + offset, length - offset, self, content);
	if (type == htons(ETHERTYPE_ARP))
		return read_arp(frame + offset, length - offset, self, content);
	return drop(content, PORT_RX_NOT_OURS);
}
