/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdint.h>

/*
 * SipHash-2-4 of many messages, with the results of libsodium's crypto_shorthash(). That takes one
 * message at a time and would be half of a reflector's work, so here they are hashed side by side,
 * in the lanes of vector registers.
 */
struct siphash_job {
	const uint8_t *message; /* readable up to the next multiple of 16 beyond its length */
	const uint8_t *key;
};

#define SIPHASH_WIDTH 4

/*
 * The messages have one length. Each hash has the bytes that libsodium writes, and `hashes` needs
 * room up to a multiple of SIPHASH_WIDTH.
 */
void siphash_burst(const struct siphash_job *jobs, unsigned int count, unsigned int length,
		   uint64_t *hashes);
