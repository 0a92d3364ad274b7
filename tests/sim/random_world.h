/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "estimate/fit_settings.h"
#include "sim_host.h"
#include "sim_link.h"

/*
 * Parts of worlds that keep to the assumptions, and often only just: a term that is missing from a
 * bound shows only where the truth lies right at it.
 */

int64_t log_uniform(struct seeded *random, double least, double most);

/* $SONDE_WORLDS, or else `preset`. */
unsigned long random_world_count(unsigned long preset);

struct fit_settings random_settings(struct seeded *random);
struct sim_host random_host(struct seeded *random, const struct fit_settings *settings);

/* Its delay exceeds the least allowed by up to longest_ns. Its route may change in duration_ns. */
struct sim_link random_link(struct seeded *random, const struct fit_settings *settings,
			    int64_t longest_ns, int64_t duration_ns);
