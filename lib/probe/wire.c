/* SPDX-License-Identifier: BSD-3-Clause */
#include "probe/wire.h"

#include <assert.h>
#include <endian.h>
#include <sodium.h>
#include <string.h>

#include "base/exchange.h"
#include "base/packet.h"
#include "base/util.h"
#include "probe/siphash_burst.h"

#define PACKED __attribute__((packed, may_alias))
#define MAGIC "SND"
#define KIND_PART 0x03
#define KIND_REPLY 0x04
#define KIND_NIC_STAMPS 0x08
#define KIND_LARGE_INDEX_SHIFT 3 /* in place of that */
#define KIND_PATH_SHIFT 4
/* The rest of the byte that says which parts arrived. */
#define LARGE_FIRST_SHIFT 3
#define LARGE_LEFT_SHIFT 5
#define LARGE_CERTAIN_SHIFT 7
/* Far beyond any clock's reading, and small enough that sums of stamps cannot overflow. */
#define STAMP_LIMIT_NS (INT64_C(1) << 62)

struct wire_header {
	char magic[3];
	uint8_t version;
	uint32_t session_id;
	uint64_t mac; /* of the body; the version and the session are in the key */
} PACKED;

/* Up to seven bytes cost SipHash a single block, and they are all that two parts in three have. */
struct wire_body {
	uint8_t kind;
	uint16_t seq_high;
	uint32_t seq_low;
} PACKED;

struct wire_stamp {
	uint64_t ns;
	uint32_t slack_ns;
	uint8_t source, nic_epoch;
} PACKED;

struct wire_nic_stamp {
	uint64_t ns;
	uint32_t slack_ns;
} PACKED;

/* A third part has all this, with 2 or 4 stamps and, if its kind says so, as many NIC stamps. */
struct wire_probe {
	struct wire_header header;
	struct wire_body body;
	uint8_t arrived;
	uint16_t asked_back;
	uint32_t overflowed;
	uint8_t fates[FATES_PER_PROBE];
	struct wire_stamp stamps[];
} PACKED;

static_assert(sizeof(struct wire_probe) +
			      4 * (sizeof(struct wire_stamp) + sizeof(struct wire_nic_stamp)) <=
		      PROBE_BYTES_MIN,
	      "the longest body fits the shortest probe");
static_assert(PATHS_MAX == 1 << (8 - KIND_PATH_SHIFT), "a kind holds every path, and no other");
static_assert(PACKET_BURST % SIPHASH_WIDTH == 0, "a burst has room for the spare jobs");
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

static unsigned int
stamp_count(uint8_t kind)
{
	return kind & KIND_REPLY ? 4 : 2;
}

static unsigned int
signed_bytes_of_third(uint8_t kind)
{
	size_t stamp_bytes = sizeof(struct wire_stamp) +
			     (kind & KIND_NIC_STAMPS ? sizeof(struct wire_nic_stamp) : 0);

	return sizeof(struct wire_probe) - sizeof(struct wire_header) +
	       stamp_count(kind) * stamp_bytes;
}

/* Thirds of one port nearly always have one length, or two if it both probes and reflects. */
static void
hash_thirds(struct siphash_job *jobs, unsigned int count)
{
	const uint8_t shape = KIND_REPLY | KIND_NIC_STAMPS;

	while (count > 0) {
		struct siphash_job alike[PACKET_BURST];
		uint8_t kind = jobs[0].message[0];
		unsigned int found = 0, left = 0;

		for (unsigned int i = 0; i < count; i++)
			if (((jobs[i].message[0] ^ kind) & shape) == 0)
				alike[found++] = jobs[i];
			else
				jobs[left++] = jobs[i];
		siphash_burst(alike, found, signed_bytes_of_third(kind));
		count = left;
	}
}

/* Only what has a meaning is hashed. Each MAC goes to macs[i] or, without those, to its packet. */
static inline void
compute_macs(const struct wire_seal *seals, unsigned int count, uint64_t *macs)
{
	struct siphash_job heads[PACKET_BURST], thirds[PACKET_BURST];
	unsigned int head_count = 0, third_count = 0;

	for (unsigned int i = 0; i < count; i++) {
		uint8_t *payload = (uint8_t *)seals[i].payload;
		const uint8_t *body = payload + sizeof(struct wire_header);
		void *mac = macs != NULL ? (void *)&macs[i]
					 : payload + offsetof(struct wire_header, mac);
		bool third = (body[0] & KIND_PART) == PART_THIRD;

		*(third ? &thirds[third_count] : &heads[head_count]) =
			(struct siphash_job){seals[i].session->key, body, mac};
		third_count += third;
		head_count += !third;
	}
	if (head_count > 0)
		siphash_burst(heads, head_count, sizeof(struct wire_body));
	hash_thirds(thirds, third_count);
}

void
wire_sign(const struct wire_seal *seals, unsigned int count)
{
	compute_macs(seals, count, NULL);
}

uint32_t
wire_find_forged(const struct wire_seal *seals, unsigned int count)
{
	uint64_t macs[PACKET_BURST];
	uint32_t forged = 0;

	compute_macs(seals, count, macs);
	/* One comparison of two words takes the same time whatever they hold. */
	for (unsigned int i = count; i-- > 0;)
		forged = 2 * forged +
			 (((const struct wire_header *)seals[i].payload)->mac != macs[i]);
	return forged;
}

static inline void
write_stamps(struct wire_stamp *wire, const struct stamp stamps[2])
{
	for (int i = 0; i < 2; i++)
		wire[i] = (struct wire_stamp){htobe64(stamps[i].ns), htobe32(stamps[i].slack_ns),
					      stamps[i].source, stamps[i].nic_epoch};
}

static void
write_third(const struct probe *probe, struct wire_probe *wire)
{
	unsigned int count = stamp_count(wire->body.kind);
	struct wire_nic_stamp *nic = (struct wire_nic_stamp *)(wire->stamps + count);
	const struct large_fate *large = &probe->large_fate;
	uint8_t best = MAX(probe->tx[0].source, probe->tx[1].source);

	wire->arrived =
		probe->arrived | (probe->reply ? large->arrived << LARGE_FIRST_SHIFT |
							 large->left << LARGE_LEFT_SHIFT |
							 large->certain << LARGE_CERTAIN_SHIFT
					       : probe->large_follow << LARGE_FIRST_SHIFT);
	wire->asked_back = htobe16(probe->asked_back);
	wire->overflowed = htobe32(probe->overflowed);
	memcpy(wire->fates, probe->fates, sizeof(wire->fates));
	write_stamps(wire->stamps, probe->tx);
	if (probe->reply) {
		write_stamps(wire->stamps + 2, probe->rx);
		best = MAX(best, MAX(probe->rx[0].source, probe->rx[1].source));
	}
	if (best < STAMP_NIC)
		return;
	wire->body.kind |= KIND_NIC_STAMPS;
	for (unsigned int i = 0; i < count; i++) {
		const struct stamp *stamp = i < 2 ? &probe->tx[i] : &probe->rx[i - 2];

		nic[i] = (struct wire_nic_stamp){htobe64(stamp->nic_ns),
						 htobe32(stamp->nic_slack_ns)};
	}
}

void
wire_write(const struct probe *probe, const struct session_key *session, uint8_t *payload)
{
	struct wire_probe *wire = (struct wire_probe *)payload;

	memcpy(wire->header.magic, MAGIC, sizeof(wire->header.magic));
	wire->header.version = WIRE_VERSION;
	wire->header.session_id = htobe32(session->id);
	wire->body = (struct wire_body){probe->part | (probe->reply ? KIND_REPLY : 0) |
						probe->path << KIND_PATH_SHIFT,
					htobe16(probe->seq >> 32), htobe32(probe->seq)};
	if (probe->part == PART_THIRD)
		write_third(probe, wire);
	else if (probe->part == PART_LARGE)
		wire->body.kind |= probe->large_index << KIND_LARGE_INDEX_SHIFT;
}

enum probe_drop
wire_peek(const uint8_t *payload, size_t length, uint32_t *session_id)
{
	const struct wire_header *header = (const struct wire_header *)payload;

	if (length < PROBE_BYTES_MIN)
		return DROP_TOO_SHORT;
	if (memcmp(header->magic, MAGIC, sizeof(header->magic)) != 0)
		return DROP_NOT_A_PROBE;
	if (header->version != WIRE_VERSION)
		return DROP_OTHER_VERSION;
	*session_id = be32toh(header->session_id);
	return DROP_NONE;
}

static bool
in_range(int64_t ns)
{
	return ns > -STAMP_LIMIT_NS && ns < STAMP_LIMIT_NS;
}

void
wire_read_head(const uint8_t *payload, struct probe *probe)
{
	const struct wire_body body = ((const struct wire_probe *)payload)->body;

	probe->reply = body.kind & KIND_REPLY;
	probe->part = body.kind & KIND_PART;
	probe->path = body.kind >> KIND_PATH_SHIFT;
	probe->seq = (uint64_t)be16toh(body.seq_high) << 32 | be32toh(body.seq_low);
	probe->large_index = body.kind >> KIND_LARGE_INDEX_SHIFT & 1;
}

enum probe_drop
wire_read_third(const uint8_t *payload, struct probe *probe)
{
	const struct wire_probe *wire = (const struct wire_probe *)payload;
	/* A reflector has no use for the stamps of a request. */
	unsigned int count = probe->reply ? stamp_count(wire->body.kind) : 0;
	const struct wire_nic_stamp *nic = (const struct wire_nic_stamp *)(wire->stamps + count);

	probe->arrived = wire->arrived & ALL_PARTS;
	probe->large_follow = wire->arrived >> LARGE_FIRST_SHIFT & LARGE_BOTH;
	probe->large_fate = (struct large_fate){probe->large_follow,
						wire->arrived >> LARGE_LEFT_SHIFT & LARGE_BOTH,
						wire->arrived >> LARGE_CERTAIN_SHIFT};
	probe->asked_back = be16toh(wire->asked_back);
	probe->overflowed = be32toh(wire->overflowed);
	memcpy(probe->fates, wire->fates, sizeof(probe->fates));
	for (unsigned int i = 0; i < count; i++) {
		struct stamp *stamp = i < 2 ? &probe->tx[i] : &probe->rx[i - 2];

		*stamp = (struct stamp){.ns = be64toh(wire->stamps[i].ns),
					.slack_ns = be32toh(wire->stamps[i].slack_ns),
					.source = wire->stamps[i].source,
					.nic_epoch = wire->stamps[i].nic_epoch};
		if (stamp->source == STAMP_NIC) {
			if (!(wire->body.kind & KIND_NIC_STAMPS))
				return DROP_BAD_FIELD;
			stamp->nic_ns = be64toh(nic[i].ns);
			stamp->nic_slack_ns = be32toh(nic[i].slack_ns);
		}
		if (stamp->source > STAMP_NIC || !in_range(stamp->ns) || !in_range(stamp->nic_ns))
			return DROP_BAD_FIELD;
	}
	return probe->asked_back <= probe->seq ? DROP_NONE : DROP_BAD_FIELD;
}
