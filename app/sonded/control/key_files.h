/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>

#include "probe/cluster_key.h"

/* Reads the files of --key-file, whose list may be NULL. It may block. Any thread may call it. */
int key_files_read(const json_t *paths, struct keyring *keys, struct error *err);

/* Refuses a key for ZeroMQ clients that is also one of the cluster's. */
int key_files_check_client(const struct keyring *keys, const struct cluster_key *client_key,
			   const char *client_path, struct error *err);

/* The list as the settings show it: one file as a text, and two as an array. */
json_t *key_files_to_json(const json_t *paths);
