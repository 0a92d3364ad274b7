/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/errors.h"
#include "probe/wire.h"

#define CLUSTER_KEY_BYTES 32

/* What is derived from the cluster's secret. Every node holds the same. */
struct cluster_key {
	uint8_t probe[CLUSTER_KEY_BYTES];
	struct curve_pair {
		uint8_t public_key[CLUSTER_KEY_BYTES];
		uint8_t secret_key[CLUSTER_KEY_BYTES];
	} listener, caller; /* of control connections */
};

/* Writes a new secret, readable by its owner alone. Never replaces a file. */
int cluster_key_generate(const char *path, struct error *err);

/* With a NULL path the secret is all zeroes, which is fit for loopback alone. */
int cluster_key_load(const char *path, struct cluster_key *key, struct error *err);

/* One end of an edge. It draws a new nonce whenever it starts the edge afresh. */
struct session_end {
	const char *node;
	const char *port;
	uint64_t nonce;
};

struct session_key session_key_derive(const struct cluster_key *key,
				      const struct session_end *prober,
				      const struct session_end *reflector);
