/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "wire.h"

static const struct session session = {{1, 2, 3}, 0x01020304};

static const struct probe full_reply = {
	.reply = true,
	.part = PART_THIRD,
	.path = 5,
	.arrived = ALL_PARTS,
	.seq = 0xfffffffe,
	.counts = {7, 8, 9},
	.tx = {{-11, 12, 13, 14, STAMP_NIC, 15}, {.ns = 21, .source = STAMP_USER}},
	.rx = {{0}, {.ns = INT64_C(1790000000000000041), .slack_ns = 42, .source = STAMP_KERNEL}},
};

static enum probe_drop
read_back(const uint8_t *payload, struct probe *probe)
{
	uint32_t session_id;
	enum probe_drop drop = wire_peek(payload, PROBE_BYTES_MIN, &session_id);

	if (drop != DROP_NONE)
		return drop;
	return session_id == session.id ? wire_decode(payload, &session, probe)
					: DROP_UNKNOWN_SESSION;
}

Test(wire, a_reply_arrives_as_it_was_sent)
{
	static const uint8_t start[] = {'S', 'N', 'D', WIRE_VERSION, 1, 2, 3, 4};
	uint8_t payload[PROBE_BYTES_MIN] = {0};
	struct probe probe;

	wire_encode(&full_reply, &session, payload);
	cr_assert_arr_eq(payload, start, sizeof(start));
	cr_assert_eq(read_back(payload, &probe), DROP_NONE);
	cr_assert(probe.reply && probe.path == 5 && probe.arrived == ALL_PARTS &&
		  probe.seq == 0xfffffffe);
	cr_assert(probe.counts.sent == 7 && probe.counts.received == 8 &&
		  probe.counts.overflowed == 9);
	cr_assert(probe.tx[0].ns == -11 && probe.tx[0].nic_ns == 12 && probe.tx[0].slack_ns == 13 &&
		  probe.tx[0].nic_slack_ns == 14 && probe.tx[0].nic_epoch == 15);
	cr_assert(!stamp_taken(&probe.rx[0]) && probe.rx[1].ns == full_reply.rx[1].ns);
}

Test(wire, no_bit_that_has_a_meaning_can_be_changed)
{
	const int meaningful_bytes = 140;
	uint8_t payload[PROBE_BYTES_MIN] = {0};
	struct probe probe;

	wire_encode(&full_reply, &session, payload);
	for (int bit = 0; bit < 8 * meaningful_bytes; bit++) {
		payload[bit / 8] ^= 1 << bit % 8;
		cr_assert_neq(read_back(payload, &probe), DROP_NONE, "bit %d", bit);
		payload[bit / 8] ^= 1 << bit % 8;
	}
}

Test(wire, an_authentic_stamp_must_still_be_in_range)
{
	uint8_t payload[PROBE_BYTES_MIN] = {0};
	struct probe probe = full_reply;
	uint32_t session_id;

	probe.tx[1].ns = INT64_MAX;
	wire_encode(&probe, &session, payload);
	cr_assert_eq(read_back(payload, &probe), DROP_BAD_FIELD);
	cr_assert_eq(wire_peek(payload, PROBE_BYTES_MIN - 1, &session_id), DROP_TOO_SHORT);
}
