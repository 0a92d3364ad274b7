/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>

/*
 * A JSON object as a hash table whose keys are any bytes, zeroes too, which jansson 2.13 cannot
 * take. A key that is UTF-8 text is stored as it is, so jansson's own calls find it as well.
 */

/* NULL if it is absent, or if `object` is. */
json_t *json_key_get(const json_t *object, const void *key, size_t key_bytes);

/* Takes over the value. Negative if memory is short. */
int json_key_set(json_t *object, const void *key, size_t key_bytes, json_t *value);

/* Copies the key at a json_object_iter(), with a zero byte after it. Returns its length. */
size_t json_key_read(void *iterator, char *key);
