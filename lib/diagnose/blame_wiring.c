/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/blame.h"

static uint32_t
find_port(const struct evidence *evidence, const struct fabric_map *map, uint32_t map_port)
{
	size_t port = map_port == MAP_NONE ? NAME_UNKNOWN
					   : name_find(&evidence->port_numbers,
						       NAME_PARTS(map->ports[map_port].node,
								  map->ports[map_port].name));

	return port != NAME_UNKNOWN ? port : EVIDENCE_NONE;
}

/* The map finds them. Only those of the ports that were asked about count. */
void
blame_wiring(struct inquiry *inquiry, const struct layout *layout)
{
	const struct fabric_map *map = layout->map;

	for (size_t i = 0; i < map->miswiring_count; i++) {
		const struct miswiring *miswiring = &map->miswirings[i];
		uint32_t port = find_port(inquiry->evidence, map, miswiring->port);
		uint32_t other = find_port(inquiry->evidence, map, miswiring->other_port);
		struct fault fault = fault_create(FAULT_MISWIRED, SCOPE_PORT);

		fault.port = port != EVIDENCE_NONE ? port : other;
		fault.peer_port = port != EVIDENCE_NONE ? other : EVIDENCE_NONE;
		if (fault.port == EVIDENCE_NONE)
			continue;
		fault.host = host_of(inquiry, fault.port);
		fault.details = fault_details_create();
		fault.details->name = g_strdup(miswiring->summary);
		fault.details->evidence = g_strdup(miswiring->evidence);
		if (layout->leaves[fault.port] != MAP_NONE)
			fault.details->at =
				g_strdup(map->switches[layout->leaves[fault.port]].name);
		fault_file(inquiry, &fault);
	}
}
