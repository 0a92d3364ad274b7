/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/field.h"
#include "fabric/ip_address.h"

/* The entries of a `map` reply. A saved map is that reply, so these are also a stored format. */

struct switch_entry {
	const char *name, *role;
	uint8_t tier;
	uint32_t port_count;
	bool unjoined, silent;
	json_t *addresses;
};

struct link_entry {
	const char *from, *to;
	struct ip_address from_address, to_address;
	json_t *addresses;
	uint32_t flows;
};

struct port_entry {
	const char *node, *name, *rail, *leaf;
	int placed_by; /* enum map_source */
	struct ip_address address;
	uint64_t guid;
};

extern const struct field switch_entry_fields[], link_entry_fields[], port_entry_fields[];
