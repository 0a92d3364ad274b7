/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdint.h>

#include "packet.h"

/*
 * SipHash-2-4 of a burst of messages, with the results of libsodium's crypto_shorthash(). That
 * takes one message at a time and would be a quarter of a reflector's work, so messages of equal
 * length are hashed here side by side, in the lanes of vector registers.
 */
struct siphash_job {
	const uint8_t *key;
	const uint8_t *message; /* readable up to the next multiple of 8 beyond its length */
	unsigned int length;
	uint64_t hash; /* the result, as the eight bytes that libsodium writes */
};

/* At most PACKET_BURST jobs. */
void siphash_burst(struct siphash_job *jobs, unsigned int count);
