/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdint.h>

/*
 * SipHash-2-4 of many messages, with the results of libsodium's crypto_shorthash(). That takes one
 * message at a time and would be a third of a reflector's work, so here they are hashed side by
 * side, in the lanes of vector registers.
 */
struct siphash_job {
	const uint8_t *key;
	const uint8_t *message; /* readable up to the next multiple of 8 beyond its length */
	void *hash;             /* gets the eight bytes that libsodium writes */
};

#define SIPHASH_WIDTH 4

/* The messages have one length. Spare jobs, up to a multiple of SIPHASH_WIDTH, are overwritten. */
void siphash_burst(struct siphash_job *jobs, unsigned int count, unsigned int length);
