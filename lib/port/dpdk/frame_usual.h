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

#define FRAME_INLINE static inline __attribute__((always_inline))

typedef uint64_t frame_vector
	__attribute__((vector_size(FRAME_VECTOR_BYTES), aligned(1), may_alias));
typedef uint64_t frame_half
	__attribute__((vector_size(FRAME_VECTOR_BYTES / 2), aligned(1), may_alias));
typedef uint32_t frame_word __attribute__((aligned(1), may_alias));

/*
 * A one's complement sum comes out the same in any word size and byte order (RFC 1071, 2). This
 * adds up 32-bit words, and `bytes` is a multiple of 16.
 */
FRAME_INLINE uint64_t
frame_sum_vectors(const uint8_t *at, size_t bytes)
{
	frame_vector wholes = {0}, highs = {0}, halves;
	frame_half pair;
	size_t done = 0;

#pragma GCC unroll 5
	for (; done + sizeof(frame_vector) <= bytes; done += sizeof(frame_vector)) {
		wholes += *(const frame_vector *)(at + done);
		highs += *(const frame_vector *)(at + done) >> 32;
	}
	/* The whole words' sum wraps, but that of their low halves can be had from it. */
	halves = wholes - (highs << 32) + highs;
	pair = (frame_half){halves[0], halves[1]} + (frame_half){halves[2], halves[3]};
	if (done < bytes)
		pair += (*(const frame_half *)(at + done) >> 32) +
			(*(const frame_half *)(at + done) & UINT32_MAX);
	return pair[0] + pair[1];
}

/* Adding a word to its own rotation leaves the end-around sum of its halves in the upper one. */
FRAME_INLINE uint16_t
frame_fold(uint64_t sum)
{
	uint32_t half = (sum + (sum << 32 | sum >> 32)) >> 32;

	return (half + (half << 16 | half >> 16)) >> 16;
}

/*
 * Whether a sum other than 0 folds to all ones, and so is a multiple of 0xffff. Multiplying by that
 * number's inverse modulo 2^64 maps its multiples, and nothing else, to their quotients.
 */
FRAME_INLINE bool
frame_sum_holds(uint64_t sum)
{
	return sum * UINT64_C(0xfffefffefffeffff) <= UINT64_MAX / UINT16_MAX;
}

/* Two vectors cover the headers, from either end. */
FRAME_INLINE size_t
frame_second_vector_at(size_t header_bytes)
{
	return header_bytes - FRAME_VECTOR_BYTES;
}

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
