/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sched/place/rail_table.h"

/*
 * Adds a cut around each leaf whose uplinks are all dead, or lead to dead switches. With
 * `even_partly` it adds one around any switch with a faulty uplink, which harms some flows.
 */
void cut_at_dead_links(struct rail_table *table, const struct fabric_map *map, bool even_partly);
