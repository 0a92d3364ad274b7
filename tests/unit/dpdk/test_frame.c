/* SPDX-License-Identifier: BSD-3-Clause */
#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <string.h>

#include "port/dpdk/api.h"
#include "port/dpdk/frame.h"
#include "seeded.h"

#define ROOM 2048
#define IP_AT FRAME_ETHERNET_BYTES
#define UDP_AT (IP_AT + FRAME_IP_BYTES)

static struct station
station(uint8_t number, uint16_t vlan)
{
	return (struct station){.mac = {{2, 0, 0, 0, 0, number}},
				.ip = htonl(0x0a000000 + number),
				.udp_port = htons(7000 + number),
				.vlan = vlan,
				.priority = 5,
				.traffic_class = 106};
}

static uint16_t
write_between(uint8_t *frame, const struct station *from, const struct station *to,
	      const void *payload, uint16_t length)
{
	struct frame_template template;

	frame_prepare(&template, from, to->ip, to->udp_port);
	return frame_write(frame, &template, &to->mac,
			   &(struct frame_datagram){payload, length, htons(50000 + length)});
}

Test(frame, checksums_agree_with_dpdks_at_every_length)
{
	struct seeded random = seeded_start("frame", 1);
	_Alignas(uint16_t) uint8_t frame[ROOM];
	uint8_t payload[1472];

	for (size_t length = 0; length <= sizeof(payload); length++) {
		uint16_t vlan = length % 3 == 0 ? 100 : 0;
		struct station from = station(1, vlan), to = station(2, vlan);
		struct rte_ipv4_hdr *ip =
			(void *)(frame + IP_AT + (vlan != 0 ? FRAME_TAG_BYTES : 0));
		union frame_content content;
		uint16_t bytes;

		for (size_t i = 0; i < length; i++)
			payload[i] = length % 5 == 0 ? 0xff : seeded_next(&random);
		bytes = write_between(frame, &from, &to, payload, length);
		cr_assert(bytes >= FRAME_BYTES_MIN && ip->type_of_service == 106);
		cr_assert(rte_ipv4_cksum(ip) == 0 && rte_ipv4_udptcp_cksum_verify(ip, ip + 1) == 0);
		cr_assert(frame_read(frame, bytes, &to, &content) == FRAME_DATAGRAM &&
			  content.datagram.length == length &&
			  memcmp(content.datagram.payload, payload, length) == 0);
	}
}

static void
expect_drop(const uint8_t *frame, unsigned int bytes, const struct station *to,
	    enum port_counter reason)
{
	union frame_content content;

	cr_assert_eq(frame_read(frame, bytes, to, &content), FRAME_DROPPED);
	cr_assert_str_eq(port_counter_names[content.drop], port_counter_names[reason]);
}

Test(frame, each_fault_has_its_counter)
{
	static const struct {
		unsigned int at;
		uint8_t flipped;
		bool reseal;
		enum port_counter reason;
	} faults[] = {
		{5, 0x01, false, PORT_RX_NOT_OURS},             /* destination MAC */
		{12, 0x80, false, PORT_RX_NOT_OURS},            /* EtherType */
		{IP_AT, 0x20, true, PORT_RX_BAD_HEADER},        /* version */
		{IP_AT, 0x01, true, PORT_RX_BAD_HEADER},        /* header length */
		{IP_AT + 2, 0x01, true, PORT_RX_TRUNCATED},     /* total length */
		{IP_AT + 6, 0x20, true, PORT_RX_FRAGMENT},      /* more fragments */
		{IP_AT + 7, 0x01, true, PORT_RX_FRAGMENT},      /* offset */
		{IP_AT + 8, 0x01, false, PORT_RX_BAD_CHECKSUM}, /* time to live */
		{IP_AT + 9, 0x01, true, PORT_RX_NOT_OURS},      /* protocol */
		{IP_AT + 19, 0x01, true, PORT_RX_NOT_OURS},     /* destination */
		{UDP_AT + 3, 0x01, false, PORT_RX_NOT_OURS},    /* port */
		{UDP_AT + 4, 0x01, false, PORT_RX_TRUNCATED},   /* length */
		{UDP_AT + 5, 0x48, false, PORT_RX_BAD_HEADER},  /* length 0 */
		{UDP_AT + 20, 0x01, false, PORT_RX_BAD_CHECKSUM},
	};
	struct station from = station(1, 0), to = station(2, 0), tagged = station(2, 9);
	_Alignas(uint16_t) uint8_t frame[ROOM];
	const uint8_t payload[64] = {1};

	for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
		uint16_t bytes = write_between(frame, &from, &to, payload, sizeof(payload));
		struct rte_ipv4_hdr *ip = (void *)(frame + IP_AT);

		expect_drop(frame, bytes, &tagged, PORT_RX_NOT_OURS);
		frame[faults[i].at] ^= faults[i].flipped;
		if (faults[i].reseal) {
			ip->hdr_checksum = 0;
			ip->hdr_checksum = rte_ipv4_cksum(ip);
		}
		expect_drop(frame, bytes, &to, faults[i].reason);
	}
}

Test(frame, an_unfinished_checksum_passes_only_from_the_kernel)
{
	struct station from = station(1, 0), to = station(2, 0);
	_Alignas(uint16_t) uint8_t frame[ROOM];
	uint16_t bytes = write_between(frame, &from, &to, "payload", 7);
	struct rte_udp_hdr *udp = (void *)(frame + UDP_AT);
	union frame_content content;

	udp->dgram_cksum = rte_ipv4_phdr_cksum((void *)(frame + IP_AT), 0);
	expect_drop(frame, bytes, &to, PORT_RX_BAD_CHECKSUM);
	to.unfinished_checksums = true;
	cr_assert_eq(frame_read(frame, bytes, &to, &content), FRAME_DATAGRAM);
	udp->dgram_cksum++;
	expect_drop(frame, bytes, &to, PORT_RX_BAD_CHECKSUM);
}

Test(frame, arp_is_answered_only_for_our_address)
{
	struct station asker = station(1, 9), owner = station(2, 9), other = station(3, 9);
	uint8_t frame[ROOM];
	uint16_t bytes = frame_write_arp_request(frame, &asker, owner.ip);
	union frame_content content;

	cr_assert_eq(frame_read(frame, bytes, &other, &content), FRAME_ARP);
	cr_assert_not(content.arp.asks_for_us);
	cr_assert_eq(frame_read(frame, bytes, &owner, &content), FRAME_ARP);
	cr_assert(content.arp.asks_for_us);
	bytes = frame_write_arp_reply(frame, &owner, &content.arp);
	cr_assert_arr_eq(frame, &asker.mac, sizeof(asker.mac));
	cr_assert_eq(frame_read(frame, bytes, &asker, &content), FRAME_ARP);
	cr_assert(!content.arp.asks_for_us && content.arp.sender_ip == owner.ip);
	cr_assert_arr_eq(&content.arp.sender_mac, &owner.mac, sizeof(owner.mac));
}

/* Each frame ends where its allocation does, so that a sanitizer sees any read beyond it. */
Test(frame, mangled_frames_are_read_within_their_bounds)
{
	struct seeded random = seeded_start("mangled", 2);
	const uint8_t payload[40] = {0};
	unsigned int accepted = 0;

	for (int i = 0; i < 200000; i++) {
		struct station from = station(1, i % 2), to = station(2, i % 2);
		uint8_t whole[ROOM], *frame;
		uint16_t bytes =
			i % 8 < 2 ? frame_write_arp_request(whole, &from, to.ip)
				  : write_between(whole, &from, &to, payload, sizeof(payload));
		union frame_content content;

		whole[seeded_below(&random, FRAME_HEADERS_MAX)] = seeded_next(&random);
		bytes = seeded_chance(&random, 0.5) ? bytes : 1 + seeded_below(&random, bytes);
		frame = memcpy(malloc(bytes), whole, bytes);
		if (frame_read(frame, bytes, &to, &content) == FRAME_DATAGRAM) {
			accepted++;
			if ((const uint8_t *)content.datagram.payload + content.datagram.length >
			    frame + bytes)
				cr_assert_fail("a payload runs past its frame");
		}
		free(frame);
	}
	cr_assert_gt(accepted, 0);
}
