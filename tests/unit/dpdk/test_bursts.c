/* SPDX-License-Identifier: BSD-3-Clause */
/* The vector code for usual frames, in both its builds, against the plain code for any frame. */
#include <criterion/criterion.h>

#include "base/wide_vectors.h"
#include "port/dpdk/bursts.h"
#include "port/port.h"
#include "seeded.h"

#define ROOM 256
#define ROUNDS 2000

/* A port with no device, whose one route leads to itself. */
static struct dpdk_port dpdk;
static struct dpdk_route route;
static _Alignas(uint64_t) uint8_t frame[ROOM];
static struct rte_mbuf mbuf = {.buf_addr = frame};

static void
set_up(uint16_t vlan, bool wide)
{
	static int has_wide = -1;
	struct station *self = &dpdk.network.self;
	uint64_t mac = 0;

	if (has_wide < 0)
		has_wide = wide_vectors;
	wide_vectors = wide && has_wide;
	*self = (struct station){
		{{2, 3, 4, 5, 6, 7}}, htonl(0x0a000001), htons(7000), vlan, 5, 106};
	dpdk.port.settings.payload_bytes = FRAME_USUAL_PAYLOAD_BYTES;
	frame_prepare_filter(&dpdk.filter, self);
	frame_prepare(&route.template, self, self->ip, self->udp_port);
	memcpy(&mac, &self->mac, sizeof(self->mac));
	route.next_hop_mac = mac;
}

/* Writes it in place, and returns the packet. */
static struct packet_out
wrap_random_probe(struct seeded *random)
{
	uint8_t *payload = frame + frame_header_bytes(&dpdk.network.self);
	struct packet_out packet = {(struct route *)&route, payload, 1, FRAME_USUAL_PAYLOAD_BYTES,
				    .padding_bytes =
					    seeded_below(random, FRAME_USUAL_PAYLOAD_BYTES)};
	struct dpdk_burst burst = {{&mbuf}};
	bool all_ones = seeded_chance(random, 0.1);

	for (size_t i = 0; i < ROOM; i++)
		frame[i] = all_ones ? 0xff : seeded_next(random);
	memset(payload + packet.length - packet.padding_bytes, 0, packet.padding_bytes);
	dpdk.network.source_ports[0] = seeded_next(random);
	dpdk_wrap_burst(&dpdk, &packet, 1, &burst, NULL);
	cr_assert(burst.count == 1 && burst.wants_stamps);
	return packet;
}

static bool
is_read(struct packet_in *packet)
{
	dpdk.received[0] = &mbuf;
	dpdk.received_count = 1;
	return dpdk_read_burst(&dpdk, packet, &(struct stamp){.ns = 9}, NULL) == 1;
}

Test(bursts, a_frame_that_is_made_in_place_equals_one_that_is_copied)
{
	struct seeded random = seeded_start("wrap", 1);

	for (int round = 0; round < ROUNDS; round++) {
		uint8_t copied[ROOM];
		struct rte_mbuf other = {.buf_addr = copied};
		struct packet_out packet;

		set_up(round & 1 ? 100 : 0, round & 2);
		packet = wrap_random_probe(&random);
		dpdk_write_frame(&dpdk, &packet, &other);
		if (mbuf.pkt_len != other.pkt_len || memcmp(frame, copied, mbuf.data_len) != 0)
			cr_assert_fail("round %d", round);
	}
}

/* As a router would leave it, so that only the changed field can give the frame away. */
static void
mend_checksums(void)
{
	struct rte_ipv4_hdr *ip = (void *)(frame + route.template.ip_offset);
	struct rte_udp_hdr *udp = (void *)(ip + 1);
	uint32_t sum;

	ip->hdr_checksum = udp->dgram_cksum = 0;
	ip->hdr_checksum = frame_checksum(ip, sizeof(*ip));
	sum = rte_raw_cksum(&ip->src_addr, 160) + htons(IPPROTO_UDP + 152);
	udp->dgram_cksum = ~(sum + (sum >> 16));
}

Test(bursts, any_changed_bit_is_judged_as_the_plain_code_judges_it)
{
	struct seeded random = seeded_start("read", 2);
	unsigned int accepted = 0;

	for (int variant = 0; variant < 8; variant++) {
		set_up(variant & 1 ? 100 : 0, variant & 2);
		for (unsigned int bit = 0;
		     bit < 8 * (FRAME_HEADERS_MAX + FRAME_USUAL_PAYLOAD_BYTES); bit++) {
			union frame_content content;
			struct packet_in packet;
			bool sound;

			wrap_random_probe(&random);
			frame[bit / 8] ^= 1 << bit % 8;
			mbuf.data_len -= bit % 97 == 0;
			if (variant & 4)
				mend_checksums();
			sound = frame_read(frame, mbuf.data_len, &dpdk.network.self, &content) ==
				FRAME_DATAGRAM;
			accepted += sound;
			if (is_read(&packet) != sound ||
			    (sound && (packet.payload != content.datagram.payload ||
				       packet.length != content.datagram.length ||
				       packet.hop_limit != content.datagram.hop_limit ||
				       packet.stamp.ns != 9)))
				cr_assert_fail("bit %u of variant %d", bit, variant);
		}
	}
	cr_assert_gt(accepted, 4 * 8 * FRAME_USUAL_PAYLOAD_BYTES);
}

Test(bursts, a_nic_is_believed_only_when_it_calls_both_checksums_good)
{
	struct seeded random = seeded_start("offload", 3);
	struct packet_in packet;

	set_up(0, true);
	wrap_random_probe(&random);
	frame[100] ^= 1;
	mbuf.ol_flags = RTE_MBUF_F_RX_IP_CKSUM_GOOD | RTE_MBUF_F_RX_L4_CKSUM_GOOD;
	cr_assert(is_read(&packet));
	mbuf.ol_flags = RTE_MBUF_F_RX_IP_CKSUM_GOOD | RTE_MBUF_F_RX_L4_CKSUM_NONE;
	cr_assert_not(is_read(&packet));
	mbuf.ol_flags = RTE_MBUF_F_RX_IP_CKSUM_GOOD;
	cr_assert_not(is_read(&packet));
	cr_assert_eq(port_count(&dpdk.port, PORT_RX_BAD_CHECKSUM), 2);
}

/* Between two guests of one host, nobody ever finishes it. */
Test(bursts, an_unfinished_checksum_is_taken_if_the_nic_vouches_for_the_datagram)
{
	struct seeded random = seeded_start("unfinished", 4);
	struct packet_in packet;

	set_up(0, true);
	dpdk.device.sums_tx = true;
	dpdk.stamps.tx.trial.claimed = STAMP_USER;
	wrap_random_probe(&random);
	mbuf.ol_flags = RTE_MBUF_F_RX_L4_CKSUM_NONE;
	cr_assert(is_read(&packet));
	mbuf.ol_flags = RTE_MBUF_F_RX_L4_CKSUM_GOOD;
	cr_assert(is_read(&packet));
	mbuf.ol_flags = RTE_MBUF_F_RX_L4_CKSUM_BAD;
	cr_assert_not(is_read(&packet));
	mbuf.ol_flags = RTE_MBUF_F_RX_L4_CKSUM_UNKNOWN;
	cr_assert_not(is_read(&packet));
}
