/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/fault.h"

/*
 * Finds the fewest faults that explain the evidence. Hosts are looked at first, so that one which
 * has stalled is no network fault; then ports, each of which is to blame only if nearly all its
 * edges agree; and what is left belongs to a pair or to some of its paths.
 */

/* 0 or -ENOMEM. */
int diagnose(const struct evidence *evidence, const struct health_limits *limits,
	     struct diagnosis *diagnosis);

/* The same, and sets one flag for each edge: whether it shows any of the faults. */
int diagnose_edges(const struct evidence *evidence, const struct health_limits *limits,
		   struct diagnosis *diagnosis, bool *blamed);

/* The reply to `diagnose`. */
json_t *diagnosis_reply(const struct evidence *evidence, const struct health_limits *limits);
