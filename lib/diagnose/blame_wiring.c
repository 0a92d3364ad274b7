/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/vector.h"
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

static bool
is_miswired(const struct fault *fault, uint32_t port)
{
	return port == fault->port || port == fault->peer_port;
}

/* A port that keeps its address on another leaf gets nothing through, for the same one cause. */
static void
absorb_dead_ports(struct findings *findings, struct fault *fault)
{
	FOR_EACH(finding, findings->all, findings->count) {
		const struct place *place = &finding->place;
		bool paired = place->kind == AT_PAIR || place->kind == AT_PATH;

		if (finding->absorbed || finding->fault.kind != FAULT_DEAD ||
		    finding->fault.report != NULL || (place->kind != AT_PORT && !paired) ||
		    !(is_miswired(fault, place->at) || (paired && is_miswired(fault, place->peer))))
			continue;
		finding->absorbed = true;
		fault->lesser_kinds |= 1U << FAULT_DEAD;
		for (guint i = 0; i < finding->flows->len; i++)
			flow_edge(findings->flows, g_array_index(finding->flows, uint32_t, i))
				->blamed = true;
	}
}

/* Only those of the ports that were asked about count. */
void
blame_wiring(struct findings *findings)
{
	struct inquiry *inquiry = findings->flows->inquiry;
	const struct layout *layout = findings->layout;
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
		absorb_dead_ports(findings, &fault);
		fault_file(inquiry, &fault);
	}
}
