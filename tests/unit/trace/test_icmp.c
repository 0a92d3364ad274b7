/* SPDX-License-Identifier: BSD-3-Clause */
#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <netinet/ip_icmp.h>

#include "port/dpdk/frame.h"

#define TOKEN UINT64_C(0x1122334455667789)
#define QUOTE_AT (FRAME_IP_BYTES + ICMP_MINLEN)
#define PAYLOAD_AT (QUOTE_AT + FRAME_IP_BYTES + FRAME_UDP_BYTES)

static const struct station self = {.ip = 0x0101010a, .udp_port = 0x0101};

static void
seal(uint8_t *packet, size_t bytes)
{
	uint16_t sums[2], length = htons(bytes);

	memcpy(packet + offsetof(struct iphdr, tot_len), &length, 2);
	memset(packet + offsetof(struct iphdr, check), 0, 2);
	memset(packet + FRAME_IP_BYTES + 2, 0, 2);
	sums[0] = frame_checksum(packet, FRAME_IP_BYTES);
	sums[1] = frame_checksum(packet + FRAME_IP_BYTES, bytes - FRAME_IP_BYTES);
	memcpy(packet + offsetof(struct iphdr, check), &sums[0], 2);
	memcpy(packet + FRAME_IP_BYTES + 2, &sums[1], 2);
}

/* What a router at 10.9.9.9 answers to a trace packet from port 4000 to 10.2.2.2:7000. */
static size_t
write_answer(uint8_t *packet, size_t quoted_payload_bytes)
{
	const struct iphdr ip = {.version = IPVERSION,
				 .ihl = 5,
				 .protocol = IPPROTO_ICMP,
				 .saddr = inet_addr("10.9.9.9"),
				 .daddr = self.ip};
	uint8_t frame[128], payload[TRACE_PAYLOAD_BYTES];
	struct frame_template template;

	trace_payload_write(payload, TOKEN);
	frame_prepare(&template, &self, inet_addr("10.2.2.2"), htons(7000));
	frame_write(frame, &template, &self.mac,
		    &(struct frame_datagram){payload, sizeof(payload), htons(4000)});
	frame_set_hop_limit(frame, &template, 1);
	cr_assert_eq(frame_checksum(frame + template.ip_offset, FRAME_IP_BYTES), 0);
	memcpy(packet, &ip, sizeof(ip));
	memset(packet + sizeof(ip), 0, ICMP_MINLEN);
	packet[sizeof(ip)] = ICMP_TIME_EXCEEDED;
	memcpy(packet + QUOTE_AT, frame + template.ip_offset,
	       PAYLOAD_AT - QUOTE_AT + quoted_payload_bytes);
	seal(packet, PAYLOAD_AT + quoted_payload_bytes);
	return PAYLOAD_AT + quoted_payload_bytes;
}

Test(icmp, an_answer_gives_the_router_the_flow_and_what_is_quoted_of_the_token)
{
	for (size_t quoted = 0; quoted <= TRACE_PAYLOAD_BYTES; quoted++) {
		uint8_t packet[128];
		struct time_exceeded read;

		cr_assert(time_exceeded_read(packet, write_answer(packet, quoted), self.ip, &read));
		cr_assert_eq(read.answer.router.s6_addr32[3], inet_addr("10.9.9.9"));
		cr_assert_eq(read.answer.to.address.s6_addr32[3], inet_addr("10.2.2.2"));
		cr_assert(read.from_udp_port == 4000 && read.answer.to.udp_port == 7000);
		cr_assert_eq(read.answer.token, quoted == TRACE_PAYLOAD_BYTES ? TOKEN : 0);
	}
}

Test(icmp, what_is_cut_corrupt_or_about_another_packet_is_refused)
{
	const size_t telling[] = {
		offsetof(struct iphdr, daddr),
		FRAME_IP_BYTES,     /* the type */
		FRAME_IP_BYTES + 1, /* the code */
		QUOTE_AT + offsetof(struct iphdr, protocol),
		QUOTE_AT + offsetof(struct iphdr, saddr),
		PAYLOAD_AT,
	};
	uint8_t packet[128];
	size_t bytes = write_answer(packet, TRACE_PAYLOAD_BYTES);
	struct time_exceeded read;

	for (size_t at = 0; at < bytes; at++) {
		cr_assert_not(time_exceeded_read(packet, at, self.ip, &read));
		packet[at] ^= 0x10;
		cr_assert_not(time_exceeded_read(packet, bytes, self.ip, &read), "byte %zu", at);
		packet[at] ^= 0x10;
	}
	for (size_t i = 0; i < ARRAY_SIZE(telling); i++) {
		write_answer(packet, TRACE_PAYLOAD_BYTES);
		packet[telling[i]] ^= 1;
		seal(packet, bytes);
		cr_assert_not(time_exceeded_read(packet, bytes, self.ip, &read), "case %zu", i);
	}
}
