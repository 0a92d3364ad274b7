/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fleet/plan.h"

/* A set of members who vote. Exactly half of them are a quorum if the first is among those. */
struct voters {
	uint32_t *members; /* a vector */
	size_t count;
};

struct nominee {
	uint32_t member;
	uint64_t lot; /* the lower, the sooner it gets a seat */
};

/* Seats the few most preferred candidates, and then others by lot. It reorders the nominees. */
struct voters voters_pick(const struct members *members, struct nominee *nominees, size_t count,
			  size_t seats);
void voters_free(struct voters *voters);

bool voters_include(const struct voters *voters, uint32_t member);
bool voters_equal(const struct voters *a, const struct voters *b);

typedef bool member_test(const void *context, uint32_t member);

/* Whether a quorum passes the test. An empty set has none. */
bool voters_agree(const struct voters *voters, member_test *agrees, const void *context);

/* Each reference begins a term, and numbers its changes within that. */
struct electorate_version {
	uint64_t id; /* random; 0 if there is no electorate */
	int64_t term, serial;
};

/* Terms stop rising here. Only a false message can bring one this far. */
#define ELECTORATE_TERM_MAX (INT64_C(1) << 60)

/*
 * Those who elect the reference. While they are being changed, every decision needs a quorum of
 * the old set and one of the new, as in Raft's joint consensus.
 */
struct electorate {
	struct electorate_version version;
	struct voters voters, former; /* the second is empty once a change is agreed */
};

/* The same by name, for messages and the state folder. */
struct named_electorate {
	struct electorate_version version;
	struct claim *voters, *former; /* vectors */
	size_t voter_count, former_count;
};

extern const struct field electorate_version_fields[], named_electorate_fields[];

bool version_is_later(const struct electorate_version *a, const struct electorate_version *b);

bool electorate_includes(const struct electorate *electorate, uint32_t member);
bool electorate_agrees(const struct electorate *electorate, member_test *agrees,
		       const void *context);
void electorate_free(struct electorate *electorate);

/* It borrows from the members. Free it with fields_free(). */
struct named_electorate electorate_name(const struct electorate *electorate,
					const struct members *members);
bool named_electorate_is_valid(const struct named_electorate *named);

/* `current` is as for plan_hear(). */
void electorate_adopt(struct electorate *electorate, const struct named_electorate *named,
		      bool current, struct plan *plan);
