/* SPDX-License-Identifier: BSD-3-Clause */
#include <string.h>

#include "node/node.h"
#include "node/node_state.h"

static struct peer *
peer_find(const struct node *node, uint32_t member)
{
	struct peer *peer;

	LIST_FOREACH(peer, &node->peers, entry)
		if (peer->member == member)
			return peer;
	return NULL;
}

void
peer_greet_soon(struct node *node, struct peer *peer)
{
	node->peering_ns = peer->greet_ns = node->now_ns;
}

struct peer *
peer_find_or_add(struct node *node, uint32_t member)
{
	struct peer *peer = peer_find(node, member);

	if (peer != NULL)
		return peer;
	peer = g_new(struct peer, 1);
	*peer = (struct peer){.member = member,
			      .state = node->plan->members.list[member].state,
			      .heard_ns = node->now_ns};
	g_strlcpy(peer->name, member_name(node, member), sizeof(peer->name));
	LIST_INSERT_HEAD(&node->peers, peer, entry);
	peer_greet_soon(node, peer);
	return peer;
}

struct edge *
first_edge_with(const struct node *node, uint32_t member)
{
	const struct peer *peer = peer_find(node, member);

	return peer != NULL ? LIST_FIRST(&peer->edges) : NULL;
}

const struct greeting_port *
far_port(const struct edge *edge)
{
	for (unsigned int i = 0; i < edge->peer->port_count; i++)
		if (strcmp(edge->peer->ports[i].name, edge->peer_port) == 0)
			return &edge->peer->ports[i];
	return NULL;
}

bool
node_peer_hung_up(const struct node *node, const char *member)
{
	const struct peer *peer = peer_find(node, members_find(&node->plan->members, member));

	return peer != NULL && peer->hung_up;
}
