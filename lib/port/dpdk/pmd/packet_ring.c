/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/pmd/packet_ring.h"

#include <linux/if_packet.h>
#include <sys/mman.h>

#include "base/nanotime.h"
#include "base/util.h"

/* The kernel maps only the whole, in which a transmit ring of the same size follows. */
static size_t
mapped_bytes(const struct packet_ring *ring)
{
	return 2 * ring->slot_bytes * ring->slots;
}

int
packet_ring_open(struct packet_ring *ring, int socket_fd)
{
	void *start = mmap(NULL, mapped_bytes(ring), PROT_READ, MAP_SHARED, socket_fd, 0);

	if (start == MAP_FAILED)
		return error_code(errno);
	ring->start = start;
	return 0;
}

void
packet_ring_close(struct packet_ring *ring)
{
	if (ring->start != NULL)
		munmap((void *)ring->start, mapped_bytes(ring));
}

unsigned int
packet_ring_peek(const struct packet_ring *ring, uint64_t unix_ns[PACKET_BURST])
{
	unsigned int count = 0, at = ring->next;

	for (; count < MIN(ring->slots, PACKET_BURST); at = at + 1 < ring->slots ? at + 1 : 0) {
		const struct tpacket2_hdr *slot =
			(const void *)(ring->start + at * ring->slot_bytes);

		/* Pairs with the barrier in the kernel's tpacket_rcv(). */
		if ((__atomic_load_n(&slot->tp_status, __ATOMIC_ACQUIRE) & TP_STATUS_USER) == 0)
			break;
		unix_ns[count++] = (uint64_t)slot->tp_sec * NS_PER_S + slot->tp_nsec;
	}
	return count;
}
