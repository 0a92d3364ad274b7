/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/diagnosis.h"
#include "sim_clos.h"

/* Plants lossy links in a simulated fabric, and scores the diagnosis and plain voting. */

/* Rails have leaves of their own, and share the switches above. */
struct clos_settings two_tiers(unsigned int hosts);   /* 32 hosts and 32 uplinks a leaf */
struct clos_settings three_tiers(unsigned int hosts); /* 16 and 16, in four pods */

struct score {
	size_t planted;
	size_t named;           /* exactly, by some call: that link, that way, and no alternative */
	size_t named_at_end;    /* by the last call */
	size_t findings, right; /* of any call; one that several calls give counts once */
};

/* Voting names each link with at least (1 + i) / 8 votes. */
#define VOTE_THRESHOLDS 40

struct scores {
	struct score blame, voting[VOTE_THRESHOLDS];
};

#define LINKS_PLANTED_MAX 3

struct link_trial {
	double loss_ratio; /* of one to three links, from 0 s on; 0 for a sound fabric */
	double length_s;
	unsigned int calls;  /* evenly spaced, the last at the end */
	enum span vote_span; /* a flow that lost anything within it is bad */
};

void link_trial_run(const struct link_trial *trial, struct clos *clos, struct seeded *random,
		    struct scores *scores);

/* Whether a fault is this link of the model, in this direction only. */
bool fault_is_link(const struct clos *clos, const struct fault *fault, uint32_t link);

/* Of all directed links, the share that at least three traced flows cross. */
double clos_coverage(const struct clos *clos);
