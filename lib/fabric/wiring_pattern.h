/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fabric/map.h"

/*
 * Hosts that share a leaf on most rails should share one on every rail. Returns for each port the
 * leaf on which the other hosts' wiring would put it, or MAP_NONE if it is in order; g_free() it.
 */
uint32_t *wiring_pattern_find(const struct fabric_map *map);
