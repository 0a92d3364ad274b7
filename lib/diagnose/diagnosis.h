/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/fault.h"

/*
 * Finds the fewest faults that explain the evidence. Hosts are looked at first, so that one which
 * has stalled is no network fault. What they leave goes to one search by likelihood among ports,
 * links, switches, groups and paths: see likelihood.h, lineup.h and cause.h, in that order.
 */

/* 0 or -ENOMEM. It replaces what the diagnosis held; diagnosis_clear() is due at the end. */
int diagnose(const struct evidence *evidence, const struct health_limits *limits,
	     struct diagnosis *diagnosis);

/* The same, and sets one flag for each edge: whether it shows any of the faults. */
int diagnose_edges(const struct evidence *evidence, const struct health_limits *limits,
		   struct diagnosis *diagnosis, bool *blamed);

/* The reply to `diagnose`. */
json_t *diagnosis_reply(const struct evidence *evidence, const struct health_limits *limits);

/* The same for a diagnosis that has been made. */
json_t *diagnosis_to_reply(const struct evidence *evidence, const struct diagnosis *diagnosis);
