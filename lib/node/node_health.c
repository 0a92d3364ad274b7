/* SPDX-License-Identifier: BSD-3-Clause */
#include "node/node_health.h"

#include "node/node.h"

static void
show_edges(void *node, struct edge_watch *edges, int64_t now_ns)
{
	node_show_edges(node, edges, now_ns);
}

static void
set_condition(void *node, unsigned int port, bool link_down, int reach_percent)
{
	node_set_condition(node, port, (struct port_condition){link_down, reach_percent});
}

static void
set_stalled(void *node, double stalled_ratio)
{
	node_set_stalled(node, stalled_ratio);
}

const struct health_node_actions node_health_actions = {show_edges, set_condition, set_stalled};
