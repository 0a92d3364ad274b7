/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fleet/election.h"

/* What an election can tell an operator. Nothing here changes it. */

struct tally {
	size_t count, heard; /* of those who vote, with this node if it is one */
	bool of_founders;    /* there has been no reference, so the expected members vote */
	bool is_quorum;      /* those that are heard could elect one */
	bool asks_few;       /* this node has no vote, and leaves the asking to those who do */
};

struct tally election_tally(const struct election *election);

/* The member whose name a second daemon has put on this ballot; or MEMBER_NONE. */
uint32_t election_find_namesake(const struct election *election, const struct ballot *ballot);
