/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/json_key.h"

/* Appends to the array under a key of `groups`. Takes over the value. False if memory is short. */
static inline bool
group_add(json_t *groups, const char *key, size_t key_bytes, json_t *value)
{
	if (!json_key_get(groups, key, key_bytes))
		json_key_set(groups, key, key_bytes, json_array());
	return json_array_append_new(json_key_get(groups, key, key_bytes), value) == 0;
}
