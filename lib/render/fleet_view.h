/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* A `fleet` reply. With `fold`, hosts that are alike share a line, which names them as a hostlist.
 */
void fleet_print(FILE *out, const json_t *reply, bool fold);
