/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/saved_history.h"
#include "fabric/map.h"

/* The map of a journal's fabric as it was at each time. Start from all zeroes. */
struct saved_routes {
	const struct fabric_file *known; /* the operator's, or NULL */
	struct fabric_map *map;          /* NULL while there are no routes */
	struct host_routes *hosts;
	size_t host_count, next_record, built_records;
	struct name_numbers host_numbers;
	int64_t built_ns;
	bool has_new_flows; /* which the map lacks */
};

/* Takes the `route` records from before this time, which must not fall from call to call. */
int saved_routes_advance(struct saved_routes *routes, const struct saved_history *history,
			 int64_t until_ns, struct error *err);

void saved_routes_free(struct saved_routes *routes);
