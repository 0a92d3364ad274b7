/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdint.h>

#include "base/errors.h"

#define CLUSTER_KEY_BYTES 32

/* What is derived from the cluster's secret. Every node holds the same. */
struct cluster_key {
	struct curve_pair {
		uint8_t public_key[CLUSTER_KEY_BYTES];
		uint8_t secret_key[CLUSTER_KEY_BYTES];
	} listener, caller; /* of control connections */
};

/* Writes a new secret, readable by its owner alone. Never replaces a file. */
int cluster_key_generate(const char *path, struct error *err);

/* With a NULL path the secret is all zeroes, which is fit for loopback alone. */
int cluster_key_load(const char *path, struct cluster_key *key, struct error *err);
