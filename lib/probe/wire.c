/* SPDX-License-Identifier: BSD-3-Clause */
#include "wire.h"

#include <assert.h>
#include <endian.h>
#include <sodium.h>
#include <string.h>

#include "exchange.h"
#include "siphash_burst.h"

#define PACKED __attribute__((packed, may_alias))
#define MAGIC "SND"
#define FLAG_REPLY 0x01
#define FLAG_NIC_STAMPS 0x02
/* Far beyond any clock's reading, and small enough that sums of stamps cannot overflow. */
#define STAMP_LIMIT_NS (INT64_C(1) << 62)

struct wire_header {
	char magic[3];
	uint8_t version;
	uint32_t session_id;
	uint64_t mac; /* of the body; the version and the session are in the key */
} PACKED;

struct wire_body {
	uint8_t part, flags, path, arrived;
	uint32_t seq;
} PACKED;

struct wire_counts {
	uint32_t sent, received, overflowed;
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

/* A third part goes on with the counts, 2 or 4 stamps and, if flagged, as many NIC stamps. */
struct wire_probe {
	struct wire_header header;
	struct wire_body body;
	struct wire_counts counts;
	struct wire_stamp stamps[];
} PACKED;

static_assert(sizeof(struct wire_probe) +
			      4 * (sizeof(struct wire_stamp) + sizeof(struct wire_nic_stamp)) <=
		      PROBE_BYTES_MIN,
	      "the longest body fits the shortest probe");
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
stamp_count(const struct wire_body *body)
{
	return body->flags & FLAG_REPLY ? 4 : 2;
}

/* Only what has a meaning is hashed: most packets need a single block. */
static void
compute_macs(const struct wire_seal *seals, unsigned int count, struct siphash_job *jobs)
{
	for (unsigned int i = 0; i < count; i++) {
		const struct wire_probe *wire = seals[i].payload;
		size_t bytes = sizeof(wire->body), stamp_bytes = sizeof(struct wire_stamp);

		if (wire->body.flags & FLAG_NIC_STAMPS)
			stamp_bytes += sizeof(struct wire_nic_stamp);
		if (wire->body.part == PART_THIRD)
			bytes += sizeof(wire->counts) + stamp_count(&wire->body) * stamp_bytes;
		jobs[i].key = seals[i].session->key;
		jobs[i].message = (const uint8_t *)wire + sizeof(wire->header);
		jobs[i].length = bytes;
	}
	siphash_burst(jobs, count);
}

void
wire_sign(const struct wire_seal *seals, unsigned int count)
{
	struct siphash_job jobs[PACKET_BURST];

	compute_macs(seals, count, jobs);
	for (unsigned int i = 0; i < count; i++)
		((struct wire_header *)seals[i].payload)->mac = jobs[i].hash;
}

uint32_t
wire_find_forged(const struct wire_seal *seals, unsigned int count)
{
	struct siphash_job jobs[PACKET_BURST];
	uint32_t forged = 0;

	compute_macs(seals, count, jobs);
	/* One comparison of two words takes the same time whatever they hold. */
	for (unsigned int i = 0; i < count; i++)
		forged |= (uint32_t)(((const struct wire_header *)seals[i].payload)->mac !=
				     jobs[i].hash)
			  << i;
	return forged;
}

static void
encode_third(const struct probe *probe, struct wire_probe *wire)
{
	unsigned int count = stamp_count(&wire->body);
	struct wire_nic_stamp *nic = (struct wire_nic_stamp *)(wire->stamps + count);

	wire->counts =
		(struct wire_counts){htobe32(probe->counts.sent), htobe32(probe->counts.received),
				     htobe32(probe->counts.overflowed)};
	for (unsigned int i = 0; i < count; i++) {
		const struct stamp *stamp = i < 2 ? &probe->tx[i] : &probe->rx[i - 2];

		wire->stamps[i] = (struct wire_stamp){htobe64(stamp->ns), htobe32(stamp->slack_ns),
						      stamp->source, stamp->nic_epoch};
		nic[i] = (struct wire_nic_stamp){htobe64(stamp->nic_ns),
						 htobe32(stamp->nic_slack_ns)};
		if (stamp->source == STAMP_NIC)
			wire->body.flags |= FLAG_NIC_STAMPS;
	}
}

void
wire_write(const struct probe *probe, const struct session *session, uint8_t *payload)
{
	struct wire_probe *wire = (struct wire_probe *)payload;

	wire->header = (struct wire_header){MAGIC, WIRE_VERSION, htobe32(session->id), 0};
	wire->body = (struct wire_body){probe->part, probe->reply ? FLAG_REPLY : 0, probe->path,
					probe->arrived, htobe32(probe->seq)};
	if (probe->part == PART_THIRD)
		encode_third(probe, wire);
}

void
wire_encode(const struct probe *probe, const struct session *session, uint8_t *payload)
{
	wire_write(probe, session, payload);
	wire_sign(&(struct wire_seal){payload, session}, 1);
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

static enum probe_drop
decode_third(const struct wire_probe *wire, struct probe *probe)
{
	unsigned int count = stamp_count(&wire->body);
	const struct wire_nic_stamp *nic = (const struct wire_nic_stamp *)(wire->stamps + count);

	probe->counts =
		(struct packet_counts){be32toh(wire->counts.sent), be32toh(wire->counts.received),
				       be32toh(wire->counts.overflowed)};
	for (unsigned int i = 0; i < count; i++) {
		struct stamp *stamp = i < 2 ? &probe->tx[i] : &probe->rx[i - 2];

		*stamp = (struct stamp){.ns = be64toh(wire->stamps[i].ns),
					.slack_ns = be32toh(wire->stamps[i].slack_ns),
					.source = wire->stamps[i].source,
					.nic_epoch = wire->stamps[i].nic_epoch};
		if (stamp->source == STAMP_NIC) {
			if (!(wire->body.flags & FLAG_NIC_STAMPS))
				return DROP_BAD_FIELD;
			stamp->nic_ns = be64toh(nic[i].ns);
			stamp->nic_slack_ns = be32toh(nic[i].slack_ns);
		}
		if (stamp->source > STAMP_NIC || !in_range(stamp->ns) || !in_range(stamp->nic_ns))
			return DROP_BAD_FIELD;
	}
	return DROP_NONE;
}

enum probe_drop
wire_read(const uint8_t *payload, struct probe *probe)
{
	const struct wire_probe *wire = (const struct wire_probe *)payload;

	probe->reply = wire->body.flags & FLAG_REPLY;
	probe->part = wire->body.part;
	probe->path = wire->body.path;
	probe->arrived = wire->body.arrived;
	probe->seq = be32toh(wire->body.seq);
	if (probe->part >= PARTS || probe->path >= PATHS_MAX || probe->arrived > ALL_PARTS)
		return DROP_BAD_FIELD;
	return probe->part == PART_THIRD ? decode_third(wire, probe) : DROP_NONE;
}

enum probe_drop
wire_decode(const uint8_t *payload, const struct session *session, struct probe *probe)
{
	if (wire_find_forged(&(struct wire_seal){payload, session}, 1) != 0)
		return DROP_BAD_MAC;
	return wire_read(payload, probe);
}
