/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/link_status.h"

#define EDGE(member, kind) FIELD_OF(#member, kind, struct probed_edge, member)

static const struct field edge_fields[] = {
	{EDGE(port, INTEGER), .most = PORTS_MAX - 1},
	{EDGE(peer, TEXT), .required = true, .most = NODE_NAME_SIZE - 1},
	{EDGE(peer_port, TEXT), .most = PORT_NAME_SIZE - 1},
	{EDGE(figures, BLOB)},
	{0},
};

const struct field link_status_fields[] = {
	{FIELD_OF("stalled_ratio", REAL, struct link_status, stalled_ratio), .required = true},
	{ARRAY_OF("ports", port_facts_fields, struct link_status, ports, port_count),
	 .most = PORTS_MAX},
	{ARRAY_OF("edges", edge_fields, struct link_status, edges, edge_count)},
	{0},
};
