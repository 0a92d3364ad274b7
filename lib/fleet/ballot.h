/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fleet/electorate.h"
#include "fleet/roster.h"

/* The one message of the election (election.h), both as a question and as its answer. */

enum standing {
	STANDING_SEEKS,  /* it has no leader */
	STANDING_CLAIMS, /* a quorum offers it support, and it asks them for their loyalty */
	STANDING_LEADS,  /* a quorum is loyal to it: it is the reference */
	STANDING_FOLLOWS,
	STANDING_RESIGNS,
};

/* What the sender is, whomever it writes to. */
struct stance {
	enum standing standing;
	bool confirmed;   /* its leader, or it, has been seen to lead */
	bool direct;      /* it deals with its leader itself, not through a relay */
	bool fresh;       /* it has had no reference since it started */
	bool provisional; /* it has only just started, and may have forgotten a promise */
	bool leaving;
	bool stuck; /* it has stood as a candidate, and hears no quorum */
	struct electorate_version version;
	uint64_t stored_id; /* of the electorate that is on its disk */
	int64_t roster_epoch;
};

struct ballot {
	struct claim sender;
	uint64_t boot_id, run_id;
	int64_t serial, sent_ns;
	uint64_t heard_run; /* the receiver's run as last heard, or 0; */
	int64_t echo_ns;    /* and the sent_ns of that ballot */
	struct stance stance;
	/* Whom it follows; or supports, while it seeks; or resigns in favour of. */
	bool has_named;
	struct claim named;
	bool has_rival; /* another leader that it has heard of */
	struct claim rival;

	bool asks;     /* for an answer */
	bool attends;  /* the receiver is its leader, candidate or relay: it wants all news */
	bool supports; /* the receiver */
	int64_t loyal_for_ns; /* it will support no other for this long */
	bool invites;         /* the receiver to deal with it directly, as a voter does */

	/* For two leaders that meet. */
	int64_t history_ns, active_count;
	bool outranks;

	bool has_electorate, has_page;
	struct named_electorate electorate;
	struct roster_page page;
};

extern const struct field ballot_fields[];

/* What the table cannot check. */
bool ballot_is_valid(const struct ballot *ballot);

/* False if the ballot could not leave now. */
typedef bool ballot_sender(void *context, uint32_t member, const struct ballot *ballot);
