/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdio.h>

/*
 * Draws a `map` reply in which each leaf has a cable to each of two spines. It marks the hosts of a
 * `place` reply, and a fault of a link unless that is NULL.
 */
void picture_print(FILE *out, const json_t *map, const json_t *placement, const json_t *fault);
