/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fleet/members.h"

/* Finds this node in a list of members. */

struct own_identity {
	const char *name;
	/* Only if the user gave no name: the host's, with its domain if it has one. Else NULL. */
	const char *host_name;
	const char *const *addresses; /* of the host's interfaces, ending with NULL; or NULL */
	uint16_t port;                /* --control-port */
};

/*
 * Sets *number to the entry of this name, in full or short, or to MEMBER_NONE. Fails with -ENOTUNIQ
 * if a short name fits several entries and the host's name does not tell which.
 */
int own_entry_by_name(const struct members *members, const struct own_identity *own,
		      uint32_t *number, struct error *err);

/*
 * The same for a source, which may know this host only by its address or call it something else.
 * An entry under another name counts only if the user gave none.
 */
int own_entry_in_source(const struct members *found, const struct own_identity *own,
			uint32_t *number, struct error *err);

/*
 * What a source adds to `given`, the members of --nodes: a new table without those that `given` has
 * by name or by endpoint. Entry `self` of `found`, if any, gets this node's name, and the host's
 * other addresses are left out.
 */
struct members members_beyond(const struct members *found, const struct members *given,
			      const struct own_identity *own, uint32_t self);
