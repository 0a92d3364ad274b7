/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fleet/members.h"

/* What --discover names, what its answers mean, and when to ask it again. */

enum source_kind {
	SOURCE_NONE,
	SOURCE_FILE,
	SOURCE_DNS,
	SOURCE_SLURM,
};

struct member_source {
	enum source_kind kind;
	const char *text;     /* as the user wrote it */
	const char *argument; /* the path, the name or the partitions; NULL for all of Slurm */
};

#define SOURCE_ANSWER_MAX_MIB 32
/* What a line of sinfo's answer holds: a node's name, its address and its state. */
#define SOURCE_SINFO_FORMAT "%N %o %t"

/* `text` must outlive the source. NULL gives SOURCE_NONE. */
int source_parse(const char *text, struct member_source *source, struct error *err);

/*
 * Turns what sinfo printed into an answer, without the states, which change with every job. Free it
 * with g_free().
 */
int source_answer_of_sinfo(const char *printed, char **answer, struct error *err);

/*
 * An answer is the text of a member file, whatever the source. One that lists nobody is an error.
 * All members are expected and have position 0; a bare address is unnamed.
 */
int source_members(const struct member_source *source, const char *answer, uint16_t default_port,
		   struct members *members, struct error *err);

struct source_state {
	uint32_t member_count; /* in the last good answer; 0 if there has been none */
	bool failing;
	bool is_reference;
	bool lacks_reference;
	int64_t waited_ns; /* for a first answer, or else for a reference */
};

/* The time until the next look. `chance`, from 0 to 1, keeps a fleet from asking in step. */
int64_t source_pause_ns(enum source_kind kind, const struct source_state *state, double chance);
