/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>

#include "fabric/map.h"

/*
 * Folds a map of any size into a few boxes and lines for the page. Switches that cables join are a
 * plane, which is drawn by itself. One that a fault touches keeps a box of its own, while the sound
 * ones of a large tier share a box for each pod.
 *
 * `faults` is as in a reply to `diagnose`, gravest first. The drawing refers to them by index.
 */
json_t *fabric_drawing(const struct fabric_map *map, const json_t *faults);
