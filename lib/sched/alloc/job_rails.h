/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/field.h"

/* The rails that all hosts of one job use, as the reference fixes them. */

#define RAILS_MAX 64

struct job_rail {
	const char *name;
	const char *nic;      /* on some host: it identifies the rail where a NIC is not probed */
	const char *left_out; /* why; NULL if the job uses it */
};

struct job_rails {
	struct job_rail *rails; /* a vector */
	size_t count;
	const char *obstacle; /* why none could be fixed, so that no NIC may be named; or NULL */
};

extern const struct field job_rails_fields[];

/* What a lease keeps of them, and tells the reference: it is the next reference's memory. */
struct job_pledge {
	uint64_t job; /* from job_id() */
	/* A hash of each used rail's name. There are none if the job is not steered. */
	uint32_t rails[RAILS_MAX];
	uint8_t rail_count;
};

extern const struct field job_pledge_fields[];

/*
 * The same on every host. `nodes_id` is the sum of the members' ids, which ignores their order.
 * Root's jobs are kept apart, or any user could fix their rails by asking first.
 */
uint64_t job_id(const char *name, uint64_t nodes_id, bool is_roots);

struct job_pledge job_pledge_of(uint64_t job, const struct job_rails *rails);
bool job_pledge_has(const struct job_pledge *pledge, const char *rail);
