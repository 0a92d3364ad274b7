/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "base/packet.h"
#include "base/util.h"
#include "base/wide_vectors.h"
#include "probe/wire.h"

static const struct session_key session = {{1, 2, 3}, 0x01020304};

static const struct probe full_reply = {
	.reply = true,
	.part = PART_THIRD,
	.path = 5,
	.arrived = ALL_PARTS,
	.seq = 0xfedcba987654,
	.asked_back = 7,
	.fates = {8, [FATES_PER_PROBE - 1] = 0x3f},
	.overflowed = 9,
	.large_fate = {.arrived = 1, .left = 2, .certain = true},
	.tx = {{-11, 12, 13, 14, STAMP_NIC, 15}, {.ns = 21, .source = STAMP_USER}},
	.rx = {{0}, {.ns = INT64_C(1790000000000000041), .slack_ns = 42, .source = STAMP_KERNEL}},
};

static void
encode(const struct probe *probe, uint8_t *payload)
{
	wire_write(&(struct wire_draft){probe, &session, payload, probe->part}, 1);
}

static enum probe_drop
read_back(const uint8_t *payload, struct probe *probe)
{
	struct siphash_job seal = wire_seal(payload, &session);
	uint32_t session_id;
	enum probe_drop drop = wire_peek(payload, PROBE_BYTES_MIN, &session_id);

	if (drop != DROP_NONE)
		return drop;
	if (session_id != session.id)
		return DROP_UNKNOWN_SESSION;
	if (wire_find_forged(&seal, 1) != 0)
		return DROP_BAD_MAC;
	wire_read_head(payload, probe);
	return wire_read_third(payload, probe) ? DROP_NONE : DROP_BAD_FIELD;
}

Test(wire, a_reply_arrives_as_it_was_sent)
{
	static const uint8_t start[] = {'S', 'N', 'D', WIRE_VERSION, 1, 2, 3, 4};
	uint8_t payload[PROBE_BYTES_MIN] = {0};
	struct probe probe;

	encode(&full_reply, payload);
	cr_assert_arr_eq(payload, start, sizeof(start));
	cr_assert_eq(read_back(payload, &probe), DROP_NONE);
	cr_assert(probe.reply && probe.path == 5 && probe.arrived == ALL_PARTS &&
		  probe.seq == 0xfedcba987654);
	cr_assert(probe.large_fate.arrived == 1 && probe.large_fate.left == 2 &&
		  probe.large_fate.certain);
	cr_assert(probe.asked_back == 7 && probe.fates[0] == 8 &&
		  probe.fates[FATES_PER_PROBE - 1] == 0x3f && probe.overflowed == 9);
	cr_assert(probe.tx[0].ns == -11 && probe.tx[0].nic_ns == 12 && probe.tx[0].slack_ns == 13 &&
		  probe.tx[0].nic_slack_ns == 14 && probe.tx[0].nic_epoch == 15);
	cr_assert(!stamp_taken(&probe.rx[0]) && probe.rx[1].ns == full_reply.rx[1].ns);
}

static void
expect_every_bit_signed(const struct probe *sent, int meaningful_bytes)
{
	uint8_t payload[PROBE_BYTES_MIN];
	struct probe probe;

	memset(payload, 0xff, sizeof(payload));
	encode(sent, payload);
	cr_assert_eq(read_back(payload, &probe), DROP_NONE);
	for (int bit = 0; bit < 8 * meaningful_bytes; bit++) {
		payload[bit / 8] ^= 1 << bit % 8;
		cr_assert_neq(read_back(payload, &probe), DROP_NONE, "bit %d", bit);
		payload[bit / 8] ^= 1 << bit % 8;
	}
	for (int at = meaningful_bytes; at < PROBE_BYTES_MIN; at++)
		cr_assert_eq(payload[at], 0, "byte %d of the padding", at);
}

Test(wire, no_bit_that_has_a_meaning_can_be_changed_and_the_rest_is_cleared)
{
	struct probe probe = full_reply;

	expect_every_bit_signed(&probe, 142);
	probe.tx[0].source = STAMP_KERNEL;
	expect_every_bit_signed(&probe, 94);
	probe.reply = false;
	expect_every_bit_signed(&probe, 26);
}

Test(wire, an_authentic_stamp_must_still_be_in_range)
{
	uint8_t payload[PROBE_BYTES_MIN] = {0};
	struct probe probe = full_reply;
	uint32_t session_id;

	probe.tx[1].ns = INT64_MAX;
	encode(&probe, payload);
	cr_assert_eq(read_back(payload, &probe), DROP_BAD_FIELD);
	cr_assert_eq(wire_peek(payload, PROBE_BYTES_MIN - 1, &session_id), DROP_TOO_SHORT);
}

Test(wire, a_mixed_burst_is_written_as_the_portable_code_writes_each_packet_alone)
{
	uint8_t payloads[PACKET_BURST][PROBE_BYTES_MIN], alone[PROBE_BYTES_MIN];
	struct wire_draft drafts[PACKET_BURST];
	struct siphash_job seals[PACKET_BURST];
	struct probe probes[PACKET_BURST];

	for (int i = 0; i < PACKET_BURST; i++) {
		probes[i] =
			(struct probe){.reply = i & 1, .part = MIN(i % 5, PART_THIRD), .seq = i};
		probes[i].tx[1].source = i & 2 ? STAMP_NIC : STAMP_USER;
		drafts[i] = (struct wire_draft){&probes[i], &session, payloads[i], probes[i].part};
		seals[i] = wire_seal(payloads[i], &session);
	}
	wire_write(drafts, PACKET_BURST);
	for (int i = 0; i < PACKET_BURST; i++) {
		payloads[i][22] ^= 1;
		cr_assert_eq(wire_find_forged(seals, PACKET_BURST), UINT32_C(1) << i);
		payloads[i][22] ^= 1;
	}
	wide_vectors = false;
	for (int i = 0; i < PACKET_BURST; i++) {
		encode(&probes[i], alone);
		cr_assert_arr_eq(alone, payloads[i], sizeof(alone), "packet %d", i);
	}
}
