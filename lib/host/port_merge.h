/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "host/port_choice.h"

/*
 * Updates a running daemon's ports after a new search of the host. A port keeps its index for
 * good, so the list only grows. Only the index of a port that proves to be no rail is used again.
 */
struct port_roster {
	struct roster_entry {
		struct port_spec spec;
		enum port_origin origin;
		struct port_identity identity;
		bool proven; /* it has had a link; the caller sets this */
	} entries[PORTS_MAX];
	size_t count;
};

/* `found` must have its rails named. */
void port_roster_merge(struct port_roster *roster, const struct port_list *found,
		       const struct nic_list *nics);
