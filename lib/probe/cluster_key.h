/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/errors.h"

#define CLUSTER_KEY_BYTES 32
#define KEY_FINGERPRINT_DIGITS 8
#define KEYRING_KEYS_MAX 2

/* What is derived from the cluster's secret. Every node holds the same. */
struct cluster_key {
	struct curve_pair {
		uint8_t public_key[CLUSTER_KEY_BYTES];
		uint8_t secret_key[CLUSTER_KEY_BYTES];
	} listener, caller;                           /* of control connections */
	char fingerprint[KEY_FINGERPRINT_DIGITS + 1]; /* names it, and gives nothing away */
};

/* Writes a new secret, readable by its owner alone. Never replaces a file. */
int cluster_key_generate(const char *path, struct error *err);

/* With a NULL path the secret is all zeroes, which is fit for loopback alone. */
int cluster_key_load(const char *path, struct cluster_key *key, struct error *err);

bool cluster_keys_equal(const struct cluster_key *a, const struct cluster_key *b);

/* The keys that a node holds. It calls with the first if it can, and accepts all. */
struct keyring {
	unsigned int count;
	bool keyless; /* its one key is that of the NULL path */
	struct cluster_key list[KEYRING_KEYS_MAX];
};

/* The second path may be NULL, or both. Two files with the same secret make one key. */
int keyring_load(const char *first, const char *second, struct keyring *keys, struct error *err);

/* The key's place in the list, or -1. */
int keyring_find(const struct keyring *keys, const struct cluster_key *key);
bool keyrings_equal(const struct keyring *a, const struct keyring *b);

/* The fingerprints, as in "1f0c9a2e, 77b0d341"; or "none". */
struct keyring_text {
	char text[KEYRING_KEYS_MAX * (KEY_FINGERPRINT_DIGITS + 2)];
};

struct keyring_text keyring_text(const struct keyring *keys);
