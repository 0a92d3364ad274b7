/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fabric/map.h"

/*
 * The map as schedulers want it: one tree, with hosts and not ports at its ends. A group of tier 1
 * is the hosts that share their leaves. One of a higher tier is the groups that reach each other
 * without going above it. Each is named after one of its switches, in a form that suits Slurm and
 * Kubernetes alike.
 *
 * Returns [{group, tier, role, parent, nodes}]. Only tier 1 has `nodes`, and the top has no
 * `parent`.
 */
json_t *host_groups(const struct fabric_map *map);
