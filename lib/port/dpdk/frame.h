/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <netinet/in.h>

#include "port/dpdk/checksum.h"
#include "port/trace/packet.h"

/*
 * Ethernet, VLAN, IPv4, UDP, ARP and ICMP, for a transport that has no kernel to speak them.
 * Addresses, UDP ports and sums are in network byte order, except in struct time_exceeded.
 */

#define FRAME_ETHERNET_BYTES 14
#define FRAME_TAG_BYTES 4
#define FRAME_IP_BYTES 20
#define FRAME_UDP_BYTES 8
#define FRAME_HEADERS_MAX                                                                          \
	(FRAME_ETHERNET_BYTES + FRAME_TAG_BYTES + FRAME_IP_BYTES + FRAME_UDP_BYTES)
#define FRAME_BYTES_MIN 60
#define FRAME_USUAL_PAYLOAD_BYTES 144 /* the default probe; see frame_usual.h */

/* The cache lines of the smallest probe. The CPU follows a longer copy by itself. */
#define FRAME_PREFETCH(buffer, to_write)                                                           \
	(__builtin_prefetch(buffer, to_write), __builtin_prefetch((buffer) + 64, to_write),        \
	 __builtin_prefetch((buffer) + 128, to_write))

struct mac {
	uint8_t bytes[6];
};

/* This end of the link. */
struct station {
	struct mac mac;
	in_addr_t ip;
	in_port_t udp_port;
	uint16_t vlan; /* 0: untagged */
	uint8_t priority;
	uint8_t traffic_class;
	/*
	 * Frames come through the kernel, which leaves a local sender's UDP checksum for a NIC to
	 * finish, even where there is none, as on veth.
	 */
	bool unfinished_checksums;
};

/* The headers of a usual frame to one peer, but for the next hop and the source port. */
struct frame_template {
	uint8_t headers[FRAME_HEADERS_MAX]; /* the UDP checksum is the pseudo-header's sum */
	uint16_t ip_offset;
	uint32_t udp_sum; /* of the pseudo-header and the UDP header */
};

/* What every usual frame to one station has in the first and last bytes of its headers. */
struct frame_filter {
	uint8_t wanted[2][FRAME_VECTOR_BYTES], mask[2][FRAME_VECTOR_BYTES];
};

struct frame_datagram {
	const void *payload;
	uint16_t length;
	in_port_t source_port;
	uint8_t hop_limit; /* of one that was read */
};

struct frame_arp {
	struct mac sender_mac;
	in_addr_t sender_ip;
	bool asks_for_us;
};

struct time_exceeded {
	struct trace_answer answer; /* but for its path */
	uint16_t from_udp_port;
};

enum frame_kind {
	FRAME_DATAGRAM,
	FRAME_ARP,
	FRAME_TIME_EXCEEDED,
	FRAME_DROPPED,
};

union frame_content {
	struct frame_datagram datagram;
	struct frame_arp arp;
	struct time_exceeded time_exceeded;
	enum port_counter drop;
};

static inline bool
mac_is_set(const struct mac *mac)
{
	return (mac->bytes[0] | mac->bytes[1] | mac->bytes[2] | mac->bytes[3] | mac->bytes[4] |
		mac->bytes[5]) != 0;
}

static inline size_t
frame_header_bytes(const struct station *self)
{
	return FRAME_HEADERS_MAX - (self->vlan != 0 ? 0 : FRAME_TAG_BYTES);
}

/* Two vectors cover the headers, from either end. */
static inline size_t
frame_second_vector_at(size_t header_bytes)
{
	return header_bytes - FRAME_VECTOR_BYTES;
}

void frame_prepare_filter(struct frame_filter *filter, const struct station *self);
void frame_prepare(struct frame_template *template, const struct station *self, in_addr_t peer_ip,
		   in_port_t peer_port);

/*
 * The writers return the frame's length, which is at least FRAME_BYTES_MIN. A datagram's payload
 * may be in its place already.
 */
uint16_t frame_write(uint8_t *frame, const struct frame_template *template,
		     const struct mac *next_hop, const struct frame_datagram *datagram);
uint16_t frame_write_arp_request(uint8_t *frame, const struct station *self, in_addr_t wanted_ip);
uint16_t frame_write_arp_reply(uint8_t *frame, const struct station *self,
			       const struct frame_arp *request);

/* Of a frame that frame_write() made from this template. */
void frame_set_hop_limit(uint8_t *frame, const struct frame_template *template, uint8_t hop_limit);

/* Checks any bytes at all, and fills the member of `content` that the result names. */
enum frame_kind frame_read(const uint8_t *frame, unsigned int length, const struct station *self,
			   union frame_content *content);

/* Whether an IPv4 packet is a sound "time exceeded" for `own`, about a trace packet from there. */
bool time_exceeded_read(const uint8_t *packet, size_t bytes, in_addr_t own,
			struct time_exceeded *read);

/* The Internet checksum (RFC 1071) of some bytes: zero if they include their own. */
uint16_t frame_checksum(const void *bytes, unsigned int length);
