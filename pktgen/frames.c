/* SPDX-License-Identifier: BSD-3-Clause */
/* The modes that send frames at a rate, whatever comes back. */

#include "base/exchange.h"
#include "pktgen/pktgen.h"
#include "port/dpdk/raw.h"

/* Frames missed in a short stall are made up for. After a longer one they would be a flood. */
#define CATCH_UP_NS (10 * NS_PER_MS)
#define QUIET_NS (50 * NS_PER_MS) /* stragglers are awaited until none has come for this long */
#define LINGER_MAX_NS NS_PER_S

/* Makes the run's frame of that number, or NULL if it cannot just now. */
typedef struct rte_mbuf *frame_source(struct run *run, uint64_t number, void *context);

static inline void
pump_frames(struct run *run, frame_source *source, void *context)
{
	struct tally *tally = &run->tally;
	uint64_t count = run->settings->count ?: INT64_MAX, made = 0;
	double per_ns = (double)run->settings->rate_pps / NS_PER_S;
	double forgone = 0;                     /* the frames that stalls have cost */
	struct rte_mbuf *waiting[PACKET_BURST]; /* made, and not yet taken by the queue */
	unsigned int waiting_count = 0;
	int64_t now_ns;

	run_begin(run);
	while (run_continues(run, now_ns = clock_ns(CLOCK_MONOTONIC_RAW)) && tally->sent < count) {
		uint64_t due = count - made;

		if (per_ns > 0) {
			double behind =
				1 + (double)(now_ns - run->start_ns) * per_ns - forgone - made;
			double most = 1 + CATCH_UP_NS * per_ns;

			forgone += MAX(behind - most - 1, 0);
			due = MIN(due, (uint64_t)MAX(behind, 0));
		}
		for (; due > 0 && waiting_count < PACKET_BURST; due--, made++) {
			struct rte_mbuf *frame = source(run, made, context);

			if (frame == NULL)
				break;
			waiting[waiting_count++] = frame;
		}
		if (waiting_count > 0) {
			unsigned int sent = dpdk_raw_send(run->port, waiting, waiting_count);

			waiting_count -= sent;
			memmove(waiting, waiting + sent, waiting_count * sizeof(*waiting));
			tally->sent += sent;
			tally->bursts++;
			tally->bursts_cut += waiting_count > 0;
		}
		tally->returned += dpdk_raw_drain(run->port);
	}
	tally->returned_in_time = tally->returned;
	rte_pktmbuf_free_bulk(waiting, waiting_count);

	/* Waits for the answers that are still on their way. */
	now_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	int64_t end_ns = now_ns + LINGER_MAX_NS, heard_ns = now_ns;

	while (now_ns < end_ns && now_ns - heard_ns < QUIET_NS) {
		unsigned int returned = dpdk_raw_drain(run->port);

		now_ns = clock_ns(CLOCK_MONOTONIC_RAW);
		tally->returned += returned;
		if (returned > 0)
			heard_ns = now_ns;
	}
}

static struct packet_out
packet_of(const struct run *run, const void *payload, unsigned int path)
{
	return (struct packet_out){run->route, payload, COOKIE_NONE, run->settings->size_bytes,
				   path};
}

/* The peers take turns, with a triplet each. Frames are made a burst at a time. */
struct flood {
	struct flood_place {
		uint64_t seq;
		unsigned int peer, part, path;
	} next;
	unsigned int made, taken;
	struct rte_mbuf *frames[PACKET_BURST];
};

static void
make_probes(struct run *run, struct flood *flood)
{
	static struct probe probes[PACKET_BURST];
	struct packet_out packets[PACKET_BURST];
	struct wire_draft drafts[PACKET_BURST];
	uint8_t *payloads[PACKET_BURST];
	struct flood_place next = flood->next;
	uint16_t bytes = run->settings->size_bytes;

	dpdk_raw_buffers(run->port, payloads);
	for (unsigned int i = 0; i < PACKET_BURST; i++) {
		probes[i].seq = next.seq;
		probes[i].path = next.path;
		drafts[i] = (struct wire_draft){&probes[i], &run->sessions[next.peer], payloads[i],
						next.part};
		packets[i] = (struct packet_out){run->route,  payloads[i],
						 COOKIE_NONE, bytes,
						 next.path,   bytes - sizeof(struct wire_head)};
		if (bytes > PROBE_BYTES_MIN)
			memset(payloads[i], 0, bytes);
		if (++next.part < PARTS)
			continue;
		next.part = 0;
		if (++next.peer < run->settings->peers)
			continue;
		next.peer = 0;
		next.seq++;
		next.path = next.path + 1 < run->settings->paths ? next.path + 1 : 0;
	}
	wire_write(drafts, PACKET_BURST);
	flood->taken = 0;
	flood->made = dpdk_raw_burst(run->port, packets, flood->frames);
	if (flood->made > 0)
		flood->next = next;
}

static struct rte_mbuf *
frame_probe(struct run *run, UNUSED uint64_t number, void *context)
{
	struct flood *flood = context;

	if (flood->taken == flood->made)
		make_probes(run, flood);
	return flood->taken < flood->made ? flood->frames[flood->taken++] : NULL;
}

/* A reflector answers no probe twice, so these cannot be prepared as cross traffic is. */
void
send_flood(struct run *run)
{
	struct flood flood = {0};

	pump_frames(run, frame_probe, &flood);
	rte_pktmbuf_free_bulk(flood.frames + flood.taken, flood.made - flood.taken);
}

struct prepared {
	struct rte_mbuf *frames[PATHS_MAX];
	unsigned int next;
};

static struct rte_mbuf *
lend_frame(struct run *run, UNUSED uint64_t number, void *context)
{
	struct prepared *prepared = context;
	struct rte_mbuf *frame = prepared->frames[prepared->next];

	if (++prepared->next == run->settings->paths)
		prepared->next = 0;
	/* Only this thread touches the count, so it needs no atomic update. */
	rte_mbuf_refcnt_set(frame, rte_mbuf_refcnt_read(frame) + 1);
	return frame;
}

void
send_cross_traffic(struct run *run)
{
	static const uint8_t zeroes[PROBE_BYTES_MAX];
	struct prepared prepared = {0};

	for (unsigned int path = 0; path < run->settings->paths; path++) {
		struct packet_out packet = packet_of(run, zeroes, path);

		prepared.frames[path] = dpdk_raw_frame(run->port, &packet);
		if (prepared.frames[path] == NULL)
			run->rc = error_no_memory(&run->err);
	}
	pump_frames(run, lend_frame, &prepared);
	rte_pktmbuf_free_bulk(prepared.frames, run->settings->paths);
}

struct spoiler {
	enum defect order[DEFECTS];
	unsigned int count;
};

static struct rte_mbuf *
spoil_frame(struct run *run, uint64_t number, void *context)
{
	const struct spoiler *spoiler = context;

	return malformed_frame(run->port, packet_of(run, NULL, 0), run->sessions,
			       spoiler->order[number % spoiler->count]);
}

void
send_malformed(struct run *run, unsigned int defects)
{
	struct spoiler spoiler = {0};
	uint64_t sent;

	for (enum defect defect = 0; defect < DEFECTS; defect++)
		if (defects & 1U << defect)
			spoiler.order[spoiler.count++] = defect;
	if (spoiler.count == 0)
		return;
	run_begin(run);
	while (!malformed_prime(run->port, packet_of(run, NULL, 0), run->sessions, defects))
		if (!run_continues(run, clock_ns(CLOCK_MONOTONIC_RAW)))
			return;
	pump_frames(run, spoil_frame, &spoiler);
	sent = run->tally.sent;
	for (unsigned int i = 0; i < spoiler.count; i++)
		run->tally.sent_of_kind[spoiler.order[i]] =
			sent / spoiler.count + (i < sent % spoiler.count);
}
