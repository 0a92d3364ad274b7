/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdint.h>

/*
 * Only the reflector knows what became of an exchange that got no whole answer. It keeps one byte,
 * a fate, for each. The prober asks about those it misses, and gets their fates in a receipt.
 * Questions and receipts ride in probes and, when none get through, in control messages.
 */

#define FATE_ARRIVED 0x07      /* bit i: part i of the request arrived */
#define FATE_REPLIED_SHIFT 3   /* likewise from here: part i of the reply left the port */
#define FATE_UNKNOWN 0x80      /* the reply is still being made, or the fate is forgotten */
#define FATES_REMEMBERED 16384 /* exchanges */
#define FATES_PER_PROBE 8
#define FATES_PER_RECEIPT 1024

struct question {
	uint64_t first_seq;
	unsigned int count;
};

struct receipt {
	struct question about;
	uint32_t overflowed; /* packets that the reflector's port has dropped in this session */
	uint8_t fates[FATES_PER_RECEIPT];
};
