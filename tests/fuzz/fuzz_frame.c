/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Two ends of an edge on one clock, with the input as the network between them. It passes, holds
 * back and repeats their frames, and adds its own: raw, with sound headers, or signed as by a peer
 * that has gone wrong. It can also play a memif peer.
 */
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../support/fit_defaults.h"
#include "estimate/reducer.h"
#include "fuzz.h"
#include "port/dpdk/frame_usual.h"
#include "port/dpdk/pmd/memif_rings.h"
#include "probe/engine.h"

#define FRAME_BYTES_MAX 512
#define FRAMES_KEPT 256
#define REGION_BYTES 4096

static const struct session_key session = {{1, 2, 3}, 0x53455353};

struct input {
	const uint8_t *at;
	size_t left;
};

struct kept_frame {
	enum direction way;
	uint16_t length;
	uint8_t bytes[FRAME_HEADERS_MAX + PROBE_BYTES_MIN];
};

static struct world {
	struct end {
		struct station self;
		struct frame_template template;
		struct engine *engine;
		struct session *session;
	} ends[DIRECTIONS]; /* by the direction in which each sends */
	struct reducer *reducer;
	int64_t now_ns;
	bool key_was_used; /* by the input, which may then have lied about stamps */
	uint64_t exchanges, sent[DIRECTIONS];
	unsigned int kept_count, passed_count;
} world;

static struct kept_frame kept[FRAMES_KEPT];

/* Zeroes follow the input's end. */
static void
take_bytes(struct input *input, void *bytes, size_t count)
{
	size_t given = MIN(count, input->left);

	memset(mempcpy(bytes, input->at, given), 0, count - given);
	input->at += given;
	input->left -= given;
}

static uint8_t
take(struct input *input)
{
	uint8_t byte;

	take_bytes(input, &byte, 1);
	return byte;
}

static void
on_exchange(UNUSED void *context, const struct exchange *exchange)
{
	require(++world.exchanges <= world.sent[FORWARD]);
	for (int way = 0; way < DIRECTIONS; way++)
		require(exchange->large_lost[way] <= exchange->large_sent[way]);
	for (int way = 0; way < DIRECTIONS && !world.key_was_used; way++) {
		for (int part = 0; part < 2; part++) {
			const struct passage *passage = &exchange->passages[way][part];

			if (!stamp_taken(&passage->tx) || !stamp_taken(&passage->rx))
				continue;
			/* Anything else would put the true offset, 0, outside the interval. */
			require(passage->rx.ns > passage->tx.ns);
			require(passage->tx.ns >= exchange->sent_ns);
		}
	}
	reducer_add(world.reducer, exchange);
}

static void
create_world(uint8_t choices)
{
	struct fit_settings fit = fit_settings_default();

	world = (struct world){.reducer = reducer_create(&fit)};
	for (int way = 0; way < DIRECTIONS; way++) {
		struct end *end = &world.ends[way];

		end->self = (struct station){.mac = {{2, 0, 0, 0, 0, 1 + way}},
					     .ip = htonl(0x0a000001 + way),
					     .udp_port = htons(7000),
					     .vlan = choices & 1 ? 5 : 0,
					     .unfinished_checksums = choices & 2};
		frame_prepare(&end->template, &end->self, htonl(0x0a000002 - way), htons(7000));
		end->engine = engine_create(PROBE_BYTES_MIN, NULL);
		end->session = session_create(&(struct session_settings){
			.key = session,
			.gap_ns = choices & 4 ? 2000 : 0,
			.paths = 3,
			.probe_bytes = PROBE_BYTES_MIN,
			.large_bytes = choices & 64 ? PROBE_BYTES_MIN : 0,
			.large_at_once = choices & 128,
			.cadence_ns = way == FORWARD ? 10 * NS_PER_US : 0,
			.limit = choices & 8 ? 5 : 0,
			.first_seq = choices & 16 ? UINT32_MAX - 2 : 0,
			.on_exchange = on_exchange});
		require(engine_attach(end->engine, end->session));
		engine_set_stamp_interval(end->engine, choices & 32 ? NS_PER_US : 0);
	}
}

static void
destroy_world(void)
{
	for (int way = 0; way < DIRECTIONS; way++) {
		engine_destroy(world.ends[way].engine);
		session_destroy(world.ends[way].session);
	}
	reducer_destroy(world.reducer);
}

static struct stamp
stamp_now(void)
{
	world.now_ns++;
	if (world.now_ns % 4 != 0)
		return (struct stamp){.ns = world.now_ns, .source = STAMP_USER};
	return (struct stamp){.ns = world.now_ns, .nic_ns = world.now_ns, .source = STAMP_NIC};
}

static void
answer_arp(const struct station *self, const struct frame_arp *request)
{
	struct station asker = *self;
	union frame_content heard;
	uint8_t reply[FRAME_BYTES_MIN];

	asker.mac = request->sender_mac;
	require(frame_read(reply, frame_write_arp_reply(reply, self, request), &asker, &heard) ==
		FRAME_ARP);
	require(heard.arp.sender_ip == self->ip && !heard.arp.asks_for_us);
}

static bool
is_usual(const uint8_t *frame, size_t length, const struct station *self)
{
	size_t header_bytes = frame_header_bytes(self);
	struct frame_filter filter;
	frame_vector odd = {0};

	if (length < header_bytes + FRAME_USUAL_PAYLOAD_BYTES)
		return false;
	frame_prepare_filter(&filter, self);
	frame_match_usual(frame, header_bytes, &filter, &odd);
	return (odd[0] | odd[1] | odd[2] | odd[3]) == 0 &&
	       frame_usual_sums_hold(frame, header_bytes);
}

/* From memory of just the frame's size, so that any read beyond it is seen. */
static enum frame_kind
deliver(enum direction way, const uint8_t *bytes, size_t length)
{
	struct end *to = &world.ends[!way];
	uint8_t *frame = memcpy(malloc(length), bytes, length);
	union frame_content content;
	enum frame_kind kind = frame_read(frame, length, &to->self, &content);

	if (is_usual(frame, length, &to->self))
		require(kind == FRAME_DATAGRAM &&
			content.datagram.length == FRAME_USUAL_PAYLOAD_BYTES);
	if (kind == FRAME_DATAGRAM) {
		struct packet_in packet = {content.datagram.payload, stamp_now(),
					   content.datagram.length};

		require((const uint8_t *)packet.payload + packet.length <= frame + length);
		engine_receive(to->engine, &packet, 1, world.now_ns);
	} else if (kind == FRAME_ARP) {
		answer_arp(&to->self, &content.arp);
	} else {
		require(content.drop >= PORT_RX_NOT_OURS && content.drop < PORT_COUNTERS);
	}
	free(frame);
	return kind;
}

static uint16_t
wrap(enum direction way, const void *payload, uint16_t length, uint8_t *frame)
{
	return frame_write(frame, &world.ends[way].template, &world.ends[!way].self.mac,
			   &(struct frame_datagram){payload, length, htons(7000)});
}

static void
send_due(enum direction way, uint8_t mishaps)
{
	struct engine *engine = world.ends[way].engine;
	struct packet_out packets[PACKET_BURST];
	int64_t deadline_ns = engine_deadline(engine), now_ns = world.now_ns;
	unsigned int count = engine_emit(engine, now_ns, packets);

	require(count == 0 || deadline_ns <= now_ns);
	world.sent[way] += count;
	for (unsigned int i = 0; i < count; i++) {
		struct kept_frame *frame = &kept[world.kept_count % FRAMES_KEPT];

		if (mishaps % 8 == 1 + i % 7) {
			engine_refused(engine, 1U << i);
			continue;
		}
		frame->way = way;
		frame->length = wrap(way, packets[i].payload, packets[i].length, frame->bytes);
		world.kept_count++;
		if (packets[i].cookie != COOKIE_NONE && mishaps / 8 % 8 != 1 + i % 7)
			engine_stamped(engine,
				       &(struct packet_sent){packets[i].cookie, stamp_now()}, 1);
	}
}

static void
pass_kept(unsigned int number)
{
	const struct kept_frame *frame = &kept[number % FRAMES_KEPT];

	require(deliver(frame->way, frame->bytes, frame->length) == FRAME_DATAGRAM);
}

static void
inject_unsigned(struct input *input, enum direction way, bool raw)
{
	uint8_t payload[UINT8_MAX], frame[FRAME_BYTES_MAX], length = take(input);
	uint64_t received = session_received(world.ends[!way].session);

	take_bytes(input, payload, length);
	if (raw)
		deliver(way, payload, length);
	else
		require(deliver(way, frame, wrap(way, payload, length, frame)) == FRAME_DATAGRAM);
	/* The fuzzer can learn a MAC from the comparison. It then has as good as the key. */
	if (session_received(world.ends[!way].session) == received)
		return;
	require(length >= PROBE_BYTES_MIN);
	world.key_was_used = true;
}

/* One byte of a sound frame changes, and its IP checksum is made to hold again. */
static void
inject_altered(struct input *input, enum direction way)
{
	uint8_t frame[FRAME_BYTES_MAX] = {0}, *ip = frame + world.ends[way].template.ip_offset;
	uint16_t length = wrap(way, frame + 256, take(input), frame), checksum;
	uint8_t at = take(input) % FRAME_HEADERS_MAX;

	frame[at] = take(input);
	memset(ip + 10, 0, sizeof(checksum));
	checksum = frame_checksum(ip, (ip[0] & 0x0f) * 4);
	memcpy(ip + 10, &checksum, sizeof(checksum));
	deliver(way, frame, length);
}

static void
inject_signed(struct input *input, enum direction way)
{
	const size_t header_bytes = 16;
	uint8_t payload[PROBE_BYTES_MIN] = {0}, frame[FRAME_BYTES_MAX];
	size_t given = take(input) % (sizeof(payload) - header_bytes);
	struct siphash_job seal = wire_seal(payload, &session);

	wire_write(&(struct wire_draft){&(struct probe){0}, &session, payload}, 1);
	take_bytes(input, payload + header_bytes, given);
	crypto_shorthash(payload + offsetof(struct wire_head, mac), seal.message,
			 wire_signed_bytes(&seal), seal.key);
	world.key_was_used = true;
	deliver(way, frame, wrap(way, payload, sizeof(payload), frame));
}

/* Whatever its slots say, nothing but the shared memory and the mbuf is touched. */
static void
use_rings(struct memif_rings *rings, uint16_t length)
{
	uint8_t *buffer = calloc(1, FRAME_BYTES_MAX);
	struct rte_mbuf mbuf = {.buf_addr = buffer};
	const char *ahead[PACKET_BURST];

	memif_rings_poll(rings);
	memif_rings_rx_ahead(rings, PACKET_BURST, ahead);
	memif_rings_tx_ahead(rings, PACKET_BURST, ahead);
	for (int i = 0; i < 4; i++) {
		memif_rings_read(rings, (struct rte_mbuf *[]){&mbuf}, 1, FRAME_BYTES_MAX);
		require(mbuf.data_len <= FRAME_BYTES_MAX);
		mbuf.data_len = length;
		memif_rings_write(rings, (struct rte_mbuf *[]){&mbuf}, 1);
	}
	free(buffer);
}

static void
play_memif_peer(struct input *input, bool serves)
{
	static int fd = -1;
	uint8_t shared[3 * sizeof(struct memif_ring)];
	struct memif_rings rings = {0};

	if (fd < 0)
		fd = memfd_create("region", 0);
	require(ftruncate(fd, 0) == 0 && ftruncate(fd, REGION_BYTES) == 0);
	for (unsigned int count = take(input) % 8; count > 0; count--) {
		struct memif_message message = {0};

		take_bytes(input, &message, 14);
		memif_rings_learn(&rings, serves, &message, take(input) != 0 ? -1 : fd);
	}
	take_bytes(input, shared, sizeof(shared));
	require(pwrite(fd, shared, sizeof(shared), 0) == sizeof(shared));
	if (memif_rings_start(&rings))
		use_rings(&rings, FRAME_BYTES_MIN + take(input));
	memif_rings_forget(&rings);
}

/* The reflector's own answer to any question, which the fuzzer may then alter. */
static void
pass_receipt(struct input *input)
{
	struct receipt receipt = {0};

	take_bytes(input, &receipt.about.first_seq, sizeof(uint32_t));
	receipt.about.count = 4 * take(input);
	require(engine_write_receipt(world.ends[BACKWARD].engine, world.ends[BACKWARD].session,
				     &receipt));
	take_bytes(input, receipt.fates, take(input) % 8);
	engine_take_receipt(world.ends[FORWARD].engine, world.ends[FORWARD].session, &receipt);
}

static void
step(struct input *input)
{
	uint8_t action = take(input);
	enum direction way = action & 1;

	switch (action / 2 % 10) {
	case 0:
		world.now_ns += (int64_t)take(input) << action / 20 * 2;
		break;
	case 1:
		send_due(way, take(input));
		break;
	case 2: /* in order, after losing some */
		world.passed_count += MIN(action / 20, world.kept_count - world.passed_count);
		while (world.passed_count != world.kept_count)
			pass_kept(world.passed_count++);
		break;
	case 3:
		if (world.kept_count > 0)
			pass_kept(take(input) % world.kept_count);
		break;
	case 4:
	case 5:
		inject_unsigned(input, way, action / 2 % 10 == 4);
		break;
	case 6:
		inject_altered(input, way);
		break;
	case 7:
		inject_signed(input, way);
		break;
	case 8:
		pass_receipt(input);
		break;
	default:
		play_memif_peer(input, way);
	}
}

/* The edge must work again at once, unless its own peer has spoilt the session. */
static void
require_recovery(void)
{
	uint64_t received = session_received(world.ends[FORWARD].session);

	world.passed_count = world.kept_count;
	for (int turn = 0; session_received(world.ends[FORWARD].session) == received; turn++) {
		require(turn < 100);
		world.now_ns += 2 * NS_PER_MS;
		send_due(turn % 2, 0);
		while (world.passed_count != world.kept_count)
			pass_kept(world.passed_count++);
	}
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = {data, size};
	uint8_t choices = take(&input);

	create_world(choices);
	while (input.left > 0)
		step(&input);
	/* Only what was authentic and new is answered. */
	require(world.sent[BACKWARD] <=
		(PARTS + 2) * session_received(world.ends[BACKWARD].session));
	if (!world.key_was_used && (choices & 8) == 0)
		require_recovery();
	destroy_world();
	return 0;
}
