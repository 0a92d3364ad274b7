/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/trace/packet.h"

#include <netinet/ip_icmp.h>
#include <netinet/udp.h>

#include "port/dpdk/frame.h"

static const char magic[8] = {'S', 'O', 'N', 'D', 'E', 'T', 'R', 'C'};

void
trace_payload_write(uint8_t payload[TRACE_PAYLOAD_BYTES], uint64_t token)
{
	memcpy(mempcpy(payload, magic, sizeof(magic)), &token, sizeof(token));
}

bool
trace_payload_read(const uint8_t *quoted, size_t bytes, uint64_t *token)
{
	*token = 0;
	if (bytes >= TRACE_PAYLOAD_BYTES)
		memcpy(token, quoted + sizeof(magic), sizeof(*token));
	/* RFC 4884 pads a short quotation with zeroes. */
	return bytes == 0 || quoted[0] == 0 ||
	       memcmp(quoted, magic, MIN(bytes, sizeof(magic))) == 0;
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
