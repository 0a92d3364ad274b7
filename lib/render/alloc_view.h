/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>

/* The replies of `sonde alloc`, for people and for shells. */

void allocation_print(const json_t *reply);
void placement_print(const json_t *reply); /* only the hostlist goes to standard output */
void leases_print(const json_t *reply);
void lease_change_print(const json_t *reply);
void traffic_print(const json_t *reply);
