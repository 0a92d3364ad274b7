/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <netinet/ip.h>
#include <netinet/udp.h>
#include <string.h>

#include "port/dpdk/frame.h"

/*
 * Nearly every frame is a usual one: a plain datagram with a probe of the default size. These calls
 * take it in a few vectors, with no branch. frame.c takes any frame, with the same result.
 */

/*
 * Puts headers before a usual payload that is in its place. With `nic_sums`, the UDP checksum is
 * left as a NIC wants it: the sum of the pseudo-header.
 */
FRAME_INLINE void
frame_wrap_usual(uint8_t *frame, size_t header_bytes, const struct frame_template *template,
		 const struct mac *next_hop, in_port_t source_port, size_t padding_bytes,
		 bool nic_sums)
{
	uint8_t *udp = frame + header_bytes - FRAME_UDP_BYTES;
	size_t second = frame_second_vector_at(header_bytes);
	uint16_t checksum;
	uint64_t sum;

	*(frame_vector *)frame = *(const frame_vector *)template->headers;
	*(frame_vector *)(frame + second) = *(const frame_vector *)(template->headers + second);
	memcpy(frame, next_hop, sizeof(*next_hop));
	memcpy(udp + offsetof(struct udphdr, source), &source_port, sizeof(source_port));
	if (nic_sums)
		return;
	if (padding_bytes >= FRAME_USUAL_PAYLOAD_BYTES - FRAME_VECTOR_BYTES)
		sum = frame_sum_vectors(frame + header_bytes, FRAME_VECTOR_BYTES);
	else
		sum = frame_sum_vectors(frame + header_bytes, FRAME_USUAL_PAYLOAD_BYTES);
	checksum = ~frame_fold(sum + template->udp_sum + source_port);
	checksum = checksum != 0 ? checksum : UINT16_MAX;
	memcpy(udp + offsetof(struct udphdr, check), &checksum, sizeof(checksum));
}

/* Sets bits in `odd` unless the headers are those of a usual frame for this station. */
FRAME_INLINE void
frame_match_usual(const uint8_t *frame, size_t header_bytes, const struct frame_filter *filter,
		  frame_vector *odd)
{
	const frame_vector *wanted = (const frame_vector *)filter->wanted;
	const frame_vector *mask = (const frame_vector *)filter->mask;

	*odd |= (*(const frame_vector *)frame ^ wanted[0]) & mask[0];
	*odd |= (*(const frame_vector *)(frame + frame_second_vector_at(header_bytes)) ^
		 wanted[1]) &
		mask[1];
}

/* For a frame that matches. */
FRAME_INLINE bool
frame_usual_sums_hold(const uint8_t *frame, size_t header_bytes)
{
	const uint8_t *ip = frame + header_bytes - FRAME_UDP_BYTES - FRAME_IP_BYTES;
	const frame_word *words = (const frame_word *)ip;
	const size_t udp_bytes = FRAME_UDP_BYTES + FRAME_USUAL_PAYLOAD_BYTES;
	uint64_t ip_sum = (uint64_t)words[0] + words[1] + words[2] + words[3] + words[4];
	/* The addresses are part of the pseudo-header, and come just before the datagram. */
	uint64_t udp_sum = htons(IPPROTO_UDP + udp_bytes) +
			   frame_sum_vectors(ip + offsetof(struct iphdr, saddr),
					     2 * sizeof(in_addr_t) + udp_bytes);

	return frame_sum_holds(ip_sum) && frame_sum_holds(udp_sum);
}
