/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/diagnosis.h"
#include "fabric/map.h"

/* The leaf of one of the evidence's ports, or MAP_NONE. */
uint32_t matrix_leaf_of(const struct evidence *evidence, uint32_t port);

/*
 * Only the pairs that the standing probes use are traced. In a large mesh the others outnumber
 * them, and would make a bad link its whole leaf. So where the traced pairs alone name a link or a
 * spine, this removes the other edges that may cross it, and the counts of flows whose routes have
 * gaps. Returns how many edges it removed.
 */
size_t matrix_leave_out_untraced(struct evidence *evidence, const struct health_limits *limits);
