/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <rte_config.h>
#include <stdatomic.h>
#include <stdint.h>

/* What Sonde uses of the memif protocol, version 2.0. All of it is in the host's byte order. */

enum memif_message_type {
	MEMIF_ADD_REGION = 4,
	MEMIF_ADD_RING,
	MEMIF_CONNECT,
	MEMIF_CONNECTED,
	MEMIF_DISCONNECT,
};

#define MEMIF_REASON_BYTES 96
#define MEMIF_RING_TO_SERVER 1 /* in a message's flags */
#define MEMIF_RING_POLLED 1    /* in a ring's: its reader wants no interrupts */
#define MEMIF_SLOT_CHAINED 1   /* the frame goes on in the next slot */

struct __attribute__((packed)) memif_message {
	uint16_t type;
	union __attribute__((packed)) {
		struct __attribute__((packed)) {
			uint16_t index;
			uint64_t bytes;
		} region;
		struct __attribute__((packed)) {
			uint16_t flags, index, region;
			uint32_t offset;
			uint8_t log2_slots;
		} ring;
		struct __attribute__((packed)) {
			uint32_t code;
			char reason[MEMIF_REASON_BYTES];
		} disconnect;
	};
};

struct memif_slot {
	uint16_t flags, region;
	uint32_t length, offset, metadata;
};

/*
 * The client always moves the head, and the server the tail. DPDK lays a ring out by its own idea
 * of a cache line, which on most Arm builds is 128 bytes.
 */
struct memif_ring {
	uint32_t cookie;
	uint16_t flags;
	_Atomic uint16_t head;
	_Alignas(RTE_CACHE_LINE_SIZE) _Atomic uint16_t tail;
	_Alignas(RTE_CACHE_LINE_SIZE) struct memif_slot slots[];
};
