/* SPDX-License-Identifier: BSD-3-Clause */
/* A server's rings, with the test as its client. */
#include <criterion/criterion.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "port/dpdk/pmd/memif_rings.h"

#define REGION_BYTES 4096
#define BUFFERS_AT 2048
#define FRAME_BYTES 186

static struct memif_rings rings;
static struct memif_ring *to_server, *to_client;
static uint8_t *shared, frame[1024];
static struct rte_mbuf mbuf = {.buf_addr = frame}, *const mbufs[] = {&mbuf};
static int interrupt_fd;

static void
connect_rings(void)
{
	int fd = memfd_create("region", 0);
	struct memif_message message = {MEMIF_ADD_REGION, .region = {0, REGION_BYTES}};

	cr_assert_eq(ftruncate(fd, REGION_BYTES), 0);
	interrupt_fd = eventfd(0, EFD_NONBLOCK);
	memif_rings_learn(&rings, true, &message, fd);
	message = (struct memif_message){MEMIF_ADD_RING,
					 .ring = {MEMIF_RING_TO_SERVER, .log2_slots = 3}};
	memif_rings_learn(&rings, true, &message, -1);
	message = (struct memif_message){MEMIF_ADD_RING,
					 .ring = {.offset = REGION_BYTES, .log2_slots = 3}};
	memif_rings_learn(&rings, true, &message, interrupt_fd);
	cr_assert_not(memif_rings_start(&rings), "a ring lies outside the region");
	message.ring.offset = BUFFERS_AT / 2;
	memif_rings_learn(&rings, true, &message, interrupt_fd);
	cr_assert(memif_rings_start(&rings));
	close(fd);
	shared = rings.regions[0].start;
	to_server = (struct memif_ring *)shared;
	to_client = (struct memif_ring *)(shared + BUFFERS_AT / 2);
	for (int i = BUFFERS_AT; i < REGION_BYTES; i++)
		shared[i] = i % 251;
}

static void
disconnect_rings(void)
{
	memif_rings_forget(&rings);
	close(interrupt_fd);
}

TestSuite(memif_rings, .init = connect_rings, .fini = disconnect_rings);

static void
offer(struct memif_ring *ring, struct memif_slot slot)
{
	ring->slots[ring->head % 8] = slot;
	ring->head++;
}

static unsigned int
read_length(void)
{
	memif_rings_poll(&rings);
	cr_assert_eq(memif_rings_read(&rings, mbufs, 1, sizeof(frame)), 1);
	return mbuf.data_len;
}

Test(memif_rings, nothing_outside_the_shared_memory_is_read_or_written)
{
	static const struct memif_slot strays[] = {
		{.length = FRAME_BYTES, .offset = REGION_BYTES - FRAME_BYTES + 1},
		{.length = FRAME_BYTES, .offset = UINT32_MAX},
		{.length = FRAME_BYTES, .region = 1},
	};

	for (size_t i = 0; i < RTE_DIM(strays); i++) {
		offer(to_server, strays[i]);
		cr_assert_eq(read_length(), 0);
		to_client->head = 0;
		offer(to_client, strays[i]);
		mbuf.data_len = FRAME_BYTES;
		cr_assert_eq(memif_rings_write(&rings, mbufs, 1), 0);
	}
	offer(to_server,
	      (struct memif_slot){.length = FRAME_BYTES, .offset = REGION_BYTES - FRAME_BYTES});
	cr_assert_eq(read_length(), FRAME_BYTES);
	cr_assert_arr_eq(frame, shared + REGION_BYTES - FRAME_BYTES, FRAME_BYTES);
	cr_assert_eq(to_server->tail, 4);
}

Test(memif_rings, a_frame_may_span_slots_and_leaves_only_when_all_of_it_fits)
{
	offer(to_server,
	      (struct memif_slot){MEMIF_SLOT_CHAINED, .length = 180, .offset = BUFFERS_AT});
	offer(to_server, (struct memif_slot){.length = 6, .offset = BUFFERS_AT + 180});
	cr_assert_eq(read_length(), FRAME_BYTES);
	cr_assert_arr_eq(frame, shared + BUFFERS_AT, FRAME_BYTES);

	offer(to_client, (struct memif_slot){.length = 128, .offset = BUFFERS_AT + 512});
	cr_assert_eq(memif_rings_write(&rings, mbufs, 1), 0);
	offer(to_client,
	      (struct memif_slot){MEMIF_SLOT_CHAINED, .length = 128, .offset = BUFFERS_AT + 640});
	cr_assert_eq(memif_rings_write(&rings, mbufs, 1), 1);
	cr_assert_eq(to_client->tail, 0);
	memif_rings_publish(&rings);
	cr_assert(to_client->tail == 2 && to_client->slots[0].flags == MEMIF_SLOT_CHAINED &&
		  to_client->slots[1].flags == 0 &&
		  to_client->slots[1].length == FRAME_BYTES - 128);
	cr_assert_arr_eq(frame, shared + BUFFERS_AT + 512, FRAME_BYTES);
}

Test(memif_rings, a_long_frame_finds_slots_that_were_freed_since_the_last_write)
{
	mbuf.data_len = FRAME_BYTES;
	for (int i = 0; i < 3; i++)
		offer(to_client, (struct memif_slot){.length = 128, .offset = BUFFERS_AT});
	cr_assert_eq(memif_rings_write(&rings, mbufs, 1), 1);
	offer(to_client, (struct memif_slot){.length = 128, .offset = BUFFERS_AT});
	cr_assert_eq(memif_rings_write(&rings, mbufs, 1), 1);
}

Test(memif_rings, a_client_offers_a_slot_again_at_its_full_length)
{
	struct memif_ring *ring = rings.rx.ring;

	rings.serves = false;
	ring->slots[0] = (struct memif_slot){.length = 1024, .offset = BUFFERS_AT};
	cr_assert(memif_rings_start(&rings) && ring->head == 8);
	ring->slots[0].length = FRAME_BYTES;
	ring->tail++;
	cr_assert_eq(read_length(), FRAME_BYTES);
	cr_assert(ring->head == 9 && ring->slots[0].length == 1024);
}

Test(memif_rings, a_peer_is_interrupted_unless_it_polls)
{
	eventfd_t count;

	memif_rings_publish(&rings);
	cr_assert_eq(eventfd_read(interrupt_fd, &count), 0);
	to_client->flags = MEMIF_RING_POLLED;
	memif_rings_publish(&rings);
	cr_assert_lt(eventfd_read(interrupt_fd, &count), 0);
}
