/* SPDX-License-Identifier: BSD-3-Clause */
#include "probe/wire.h"

#include <assert.h>
#include <sodium.h>

#include "base/exchange.h"
#include "base/packet.h"
#include "base/util.h"
#include "base/vector.h"
#include "base/wide_vectors.h"

#define INLINE static inline __attribute__((always_inline))
#define PACKED __attribute__((packed, may_alias))
#define SIGNED_FROM offsetof(struct wire_head, label)
#define STAMPS 4
/* Far beyond any clock's reading, and small enough that sums of stamps cannot overflow. */
#define STAMP_LIMIT_NS (INT64_C(1) << 62)

struct wire_stamp {
	uint64_t ns;
	uint32_t slack_ns;
	uint8_t source, nic_epoch;
} PACKED;

struct wire_nic_stamp {
	uint64_t ns;
	uint32_t slack_ns;
} PACKED;

/* The third part of a reply. */
struct wire_answer {
	struct wire_head head;
	uint32_t overflowed;
	uint8_t fates[FATES_PER_PROBE];
	struct wire_stamp stamps[STAMPS];
	struct wire_nic_stamp nic_stamps[STAMPS]; /* if its kind says so */
} PACKED;

/* Payloads of one shape have the same number of bytes to hash, and so are hashed together. */
enum shape {
	SHAPE_HEAD,
	SHAPE_ANSWER,
	SHAPE_NIC_ANSWER,
	SHAPES,
};

static const unsigned int signed_bytes[SHAPES] = {
	[SHAPE_HEAD] = sizeof(struct wire_head) - SIGNED_FROM,
	[SHAPE_ANSWER] = offsetof(struct wire_answer, nic_stamps) - SIGNED_FROM,
	[SHAPE_NIC_ANSWER] = sizeof(struct wire_answer) - SIGNED_FROM,
};

struct sorted_seals {
	struct siphash_job *ends[SHAPES];
	struct siphash_job seals[SHAPES][PACKET_BURST];
};

static_assert(sizeof(struct wire_answer) <= PROBE_BYTES_MIN, "the longest fits the shortest probe");
static_assert(PATHS_MAX == 1 << (8 - KIND_PATH_SHIFT), "a kind holds every path, and no other");
static_assert(PACKET_BURST % SIPHASH_WIDTH == 0, "a burst has room for the spare hashes");
static_assert(WIRE_KEY_BYTES == crypto_shorthash_KEYBYTES, "the key is SipHash's");

const char *const probe_drop_names[PROBE_DROPS] = {
	[DROP_TOO_SHORT] = "too_short",
	[DROP_NOT_A_PROBE] = "not_a_probe",
	[DROP_OTHER_VERSION] = "other_version",
	[DROP_UNKNOWN_SESSION] = "unknown_session",
	[DROP_BAD_MAC] = "bad_mac",
	[DROP_BAD_FIELD] = "bad_field",
	[DROP_DUPLICATE] = "duplicate",
	[DROP_LATE] = "late",
	[DROP_BACKLOG] = "backlog",
};

INLINE enum shape
shape_of(const struct siphash_job *seal)
{
	uint8_t kind = seal->message[0];

	if ((kind & (KIND_REPLY | KIND_PART)) != (KIND_REPLY | PART_THIRD))
		return SHAPE_HEAD;
	return kind & KIND_NIC_STAMPS ? SHAPE_NIC_ANSWER : SHAPE_ANSWER;
}

unsigned int
wire_signed_bytes(const struct siphash_job *seal)
{
	return signed_bytes[shape_of(seal)];
}

INLINE struct wire_head *
head_of(const struct siphash_job *seal)
{
	return (struct wire_head *)(seal->message - SIGNED_FROM);
}

INLINE void
begin_sorting(struct sorted_seals *sorted)
{
	for (enum shape shape = 0; shape < SHAPES; shape++)
		sorted->ends[shape] = sorted->seals[shape];
}

/* Returns how many have that shape. */
INLINE size_t
hash_shape(const struct sorted_seals *sorted, enum shape shape, uint64_t macs[PACKET_BURST])
{
	size_t count = sorted->ends[shape] - sorted->seals[shape];

	if (count > 0)
		siphash_burst(sorted->seals[shape], count, signed_bytes[shape], macs);
	return count;
}

static __attribute__((cold)) uint32_t
places_of(const struct siphash_job *wanted, const struct siphash_job *seals, unsigned int count)
{
	uint32_t places = 0;

	for (unsigned int i = 0; i < count; i++)
		if (seals[i].message == wanted->message)
			places |= UINT32_C(1) << i;
	return places;
}

uint32_t
wire_find_forged(const struct siphash_job *seals, unsigned int count)
{
	struct sorted_seals sorted;
	uint64_t macs[PACKET_BURST];
	uint32_t forged = 0;

	begin_sorting(&sorted);
	FOR_EACH(seal, seals, count)
		*sorted.ends[shape_of(seal)]++ = *seal;
	for (enum shape shape = 0; shape < SHAPES; shape++) {
		size_t found = hash_shape(&sorted, shape, macs);

		/* One comparison of two words takes the same time whatever they hold. */
		for (size_t i = 0; i < found; i++)
			if (head_of(&sorted.seals[shape][i])->mac != macs[i])
				forged |= places_of(&sorted.seals[shape][i], seals, count);
	}
	return forged;
}

INLINE const struct stamp *
stamp_at(const struct probe *probe, int place)
{
	return place < 2 ? &probe->tx[place] : &probe->rx[place - 2];
}

/* All that follows the head. Returns whether it has NIC stamps. */
INLINE bool
write_answer(const struct probe *probe, struct wire_answer *wire)
{
	bool has_nic_stamps = false;

	wire->overflowed = htobe32(probe->overflowed);
	memcpy(wire->fates, probe->fates, sizeof(wire->fates));
#pragma GCC unroll 4
	for (int i = 0; i < STAMPS; i++) {
		const struct stamp stamp = *stamp_at(probe, i);

		wire->stamps[i] = (struct wire_stamp){htobe64(stamp.ns), htobe32(stamp.slack_ns),
						      stamp.source, stamp.nic_epoch};
		has_nic_stamps |= stamp.source == STAMP_NIC;
	}
	for (int i = 0; has_nic_stamps && i < STAMPS; i++)
		wire->nic_stamps[i] =
			(struct wire_nic_stamp){htobe64(stamp_at(probe, i)->nic_ns),
						htobe32(stamp_at(probe, i)->nic_slack_ns)};
	return has_nic_stamps;
}

INLINE void
clear_payload(uint8_t *payload)
{
	typedef uint8_t line __attribute__((vector_size(32), aligned(1), may_alias));

#pragma GCC unroll 4
	for (size_t at = SIGNED_FROM; at < PROBE_BYTES_MIN; at += sizeof(line))
		*(line *)(payload + at) = (line){0};
}

/* All but the MAC. */
INLINE enum shape
write_payload(const struct wire_draft draft)
{
	const struct probe *probe = draft.probe;
	const struct large_fate *large = &probe->large_fate;
	struct wire_head *head = (struct wire_head *)draft.payload;
	uint64_t kind = draft.part | probe->reply * KIND_REPLY | probe->path << KIND_PATH_SHIFT;
	uint64_t label = kind << 56 | probe->seq << 8;
	enum shape shape = SHAPE_HEAD;

	clear_payload(draft.payload);
	if (draft.part == PART_THIRD) {
		head->asked_back = htobe16(probe->asked_back);
		label |= probe->arrived;
		if (!probe->reply) {
			label |= probe->large_follow << FLAGS_LARGE_SHIFT;
		} else {
			label |= large->arrived << FLAGS_LARGE_SHIFT |
				 large->left << FLAGS_LARGE_LEFT_SHIFT |
				 large->certain << FLAGS_LARGE_CERTAIN_SHIFT;
			shape = SHAPE_ANSWER;
			if (write_answer(probe, (struct wire_answer *)head)) {
				label |= (uint64_t)KIND_NIC_STAMPS << 56;
				shape = SHAPE_NIC_ANSWER;
			}
		}
	} else if (draft.part == PART_LARGE) {
		label |= (uint64_t)probe->large_index << KIND_LARGE_INDEX_SHIFT << 56;
	}
	memcpy(head, (const char[]){WIRE_MAGIC[0], WIRE_MAGIC[1], WIRE_MAGIC[2], WIRE_VERSION}, 4);
	head->session_id = htobe32(draft.session->id);
	head->label = htobe64(label);
	return shape;
}

INLINE void
write_all(const struct wire_draft *drafts, unsigned int count)
{
	struct sorted_seals sorted;
	uint64_t macs[PACKET_BURST];

	begin_sorting(&sorted);
	FOR_EACH(draft, drafts, count) {
		struct siphash_job seal = wire_seal(draft->payload, draft->session);

		*sorted.ends[write_payload(*draft)]++ = seal;
	}
	for (enum shape shape = 0; shape < SHAPES; shape++) {
		size_t found = hash_shape(&sorted, shape, macs);

		for (size_t i = 0; i < found; i++)
			head_of(&sorted.seals[shape][i])->mac = macs[i];
	}
}

static FOR_WIDE_VECTORS void
write_all_wide(const struct wire_draft *drafts, unsigned int count)
{
	write_all(drafts, count);
}

void
wire_write(const struct wire_draft *drafts, unsigned int count)
{
	if (wide_vectors)
		write_all_wide(drafts, count);
	else
		write_all(drafts, count);
}

static bool
in_range(int64_t ns)
{
	return ns > -STAMP_LIMIT_NS && ns < STAMP_LIMIT_NS;
}

bool
wire_read_answer(const uint8_t *payload, struct probe *probe)
{
	const struct wire_answer *wire = (const struct wire_answer *)payload;
	uint64_t label = be64toh(wire->head.label);

	probe->large_fate = (struct large_fate){label >> FLAGS_LARGE_SHIFT & LARGE_BOTH,
						label >> FLAGS_LARGE_LEFT_SHIFT & LARGE_BOTH,
						label >> FLAGS_LARGE_CERTAIN_SHIFT & 1};
	probe->overflowed = be32toh(wire->overflowed);
	memcpy(probe->fates, wire->fates, sizeof(probe->fates));
#pragma GCC unroll 4
	for (int i = 0; i < STAMPS; i++) {
		struct stamp stamp = {.ns = be64toh(wire->stamps[i].ns),
				      .slack_ns = be32toh(wire->stamps[i].slack_ns),
				      .source = wire->stamps[i].source,
				      .nic_epoch = wire->stamps[i].nic_epoch};

		if (stamp.source >= STAMP_NIC) {
			stamp.nic_ns = be64toh(wire->nic_stamps[i].ns);
			stamp.nic_slack_ns = be32toh(wire->nic_stamps[i].slack_ns);
			if (stamp.source > STAMP_NIC || !(label >> 56 & KIND_NIC_STAMPS) ||
			    !in_range(stamp.nic_ns))
				return false;
		}
		if (!in_range(stamp.ns))
			return false;
		*(i < 2 ? &probe->tx[i] : &probe->rx[i - 2]) = stamp;
	}
	return true;
}
