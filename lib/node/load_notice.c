/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What a bandwidth test does to the standing probes is no fault. Its load may cross any link, so
 * the notice of it goes from neighbour to neighbour through the whole fleet, in the greetings.
 */
#include "node/node.h"
#include "node/node_state.h"

/* It takes this long to settle what became of the last exchanges. */
#define AFTERMATH_NS (3 * NS_PER_S)
/* So that one notice serves the orders of a step, which do not reach all hosts at once. */
#define SPARE_NS NS_PER_S

/* An echo has gained the time that it took to come back, so it would never end. Its serial tells.
 */
void
load_notice_take(struct node *node, int64_t serial, int64_t left_ns)
{
	struct peer *peer;

	if (serial <= node->load_serial)
		return;
	node->load_until_ns = node->now_ns + MAX(left_ns, load_notice_left_ns(node));
	node->load_serial = serial;
	LIST_FOREACH(peer, &node->peers, entry)
		if (peer->neighbour)
			peer_greet_soon(node, peer);
}

int64_t
load_notice_left_ns(const struct node *node)
{
	return node->load_serial > 0
		       ? CLAMPED(node->load_until_ns - node->now_ns, 0, LOAD_NOTICE_MAX_NS)
		       : 0;
}

void
node_announce_load(struct node *node, int64_t lasts_ns)
{
	int64_t left_ns = lasts_ns + AFTERMATH_NS + SPARE_NS;

	/* The serial rises by the length, so that of two given at once the longer holds. */
	if (lasts_ns + AFTERMATH_NS > load_notice_left_ns(node))
		load_notice_take(node, node->load_serial + left_ns / NS_PER_MS, left_ns);
}

bool
node_is_under_load(const struct node *node)
{
	return load_notice_left_ns(node) > 0;
}

static void
keep_completed(struct edge_counts *counts)
{
	struct edge_counts kept = {counts->begun, counts->completed, counts->completed,
				   .pure = MIN(counts->pure, counts->completed)};

	for (unsigned int i = 0; i < PATHS_MAX; i++)
		kept.paths[i].sent = kept.paths[i].completed = counts->paths[i].completed;
	*counts = kept;
}

void
load_notice_excuse(struct slice *slice)
{
	keep_completed(&slice->counts);
	keep_completed(&slice->settled);
	memset(slice->paths, 0, sizeof(slice->paths));
	histogram_clear(&slice->rtt);
	histogram_clear(&slice->one_way[FORWARD]);
	histogram_clear(&slice->one_way[BACKWARD]);
}
