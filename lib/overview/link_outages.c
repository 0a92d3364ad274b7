/* SPDX-License-Identifier: BSD-3-Clause */
#include "overview/link_outages.h"

#include "base/nanotime.h"
#include "fabric/map.h"
#include "probe/engine.h"

/* Less than this is a burst of loss. */
#define OUTAGE_MIN_NS (250 * NS_PER_MS)

/* Over the flows on a link that lost any packet. */
struct losses {
	uint32_t flows, triplet_flows; /* the latter lost only whole triplets */
	double sent, lost;
};

/* A link that is merely lossy takes one packet of a triplet, and leaves the others. */
static bool
look_like_outage(const struct losses *losses)
{
	return losses->triplet_flows > 1 && 5 * losses->triplet_flows > 4 * losses->flows;
}

static uint32_t
place_on_map(const struct evidence *evidence, uint32_t port)
{
	return map_find_port(evidence->map, evidence->hosts[evidence->ports[port].host].name,
			     evidence->ports[port].name);
}

static void
count_flow(const struct evidence *evidence, const struct kept_edge *edge, unsigned int path,
	   enum direction way, const struct flow_counts *counts, struct losses *links)
{
	const struct fabric_map *map = evidence->map;
	uint32_t sender = place_on_map(evidence, edge->senders[way]);
	uint32_t receiver = place_on_map(evidence, edge->senders[!way]);
	const struct map_route *route =
		sender != MAP_NONE && receiver != MAP_NONE
			? map_route_of(map, map_find_pair(map, sender, receiver), path)
			: NULL;

	for (unsigned int i = 0; route != NULL && i < route->hop_count; i++) {
		uint32_t link = map_hops_of(map, route)[i].link;

		if (link == MAP_NONE)
			continue;
		links[link].flows++;
		links[link].triplet_flows += counts->lost % PACKETS_PER_TRIPLET == 0;
		links[link].sent += counts->sent;
		links[link].lost += counts->lost;
	}
}

/* Returns whether any link may have been out. */
static bool
count_losses(const struct evidence *evidence, enum span span, struct losses *links)
{
	for (size_t i = 0; i < evidence->edge_count; i++) {
		const struct kept_edge *edge = &evidence->edges[i];

		for (unsigned int path = 0; path < edge->figures->path_count; path++)
			for (enum direction way = 0; way < DIRECTIONS; way++) {
				const struct flow_counts *counts =
					&edge->figures->paths[path].flows[way].spans[span];

				if (counts->lost > 0)
					count_flow(evidence, edge, path, way, counts, links);
			}
	}
	for (size_t i = 0; i < evidence->map->link_count; i++)
		if (look_like_outage(&links[i]))
			return true;
	return false;
}

/* As in a journal's window, no part of the span is then told from another. */
static void
keep_only(struct edge_figures *figures, enum span kept)
{
	figures->sent = figures->completed = figures->unconfirmed = 0;
	figures->lost[FORWARD] = figures->lost[BACKWARD] = 0;
	for (unsigned int i = 0; i < figures->path_count; i++) {
		struct path_figures *path = &figures->paths[i];
		uint32_t failed = 0;

		for (enum direction way = 0; way < DIRECTIONS; way++) {
			struct flow_counts *spans = path->flows[way].spans;
			struct flow_counts counts = {spans[kept].sent, spans[kept].lost};

			for (enum span span = 0; span < SPANS; span++)
				spans[span] = counts;
			figures->lost[way] += counts.lost;
			failed += (counts.lost + PACKETS_PER_TRIPLET - 1) / PACKETS_PER_TRIPLET;
		}
		path->sent = path->flows[FORWARD].spans[kept].sent / PACKETS_PER_TRIPLET;
		path->completed = path->sent - MIN(failed, path->sent);
		figures->sent += path->sent;
		figures->completed += path->completed;
	}
}

static struct losses
losses_between(const struct fabric_map *map, const struct losses *links, const char *a,
	       const char *b)
{
	struct losses sum = {0};

	for (size_t i = 0; i < map->link_count; i++) {
		const char *from = map->switches[map->links[i].from].name;
		const char *to = map->switches[map->links[i].to].name;

		if (links[i].flows > 0 && ((strcmp(from, a) == 0 && strcmp(to, b) == 0) ||
					   (strcmp(from, b) == 0 && strcmp(to, a) == 0)))
			sum = (struct losses){sum.flows + links[i].flows,
					      sum.triplet_flows + links[i].triplet_flows,
					      sum.sent + links[i].sent, sum.lost + links[i].lost};
	}
	return sum;
}

/* Makes a fault an outage, if it is one. */
static bool
recast(struct fault *fault, const struct fabric_map *map, const struct losses *links,
       enum span span)
{
	double share = fault->lost / MAX(fault->packets, 1);
	int64_t outage_ns = (int64_t)(share * (double)span_lengths_ns[span]);
	struct losses losses;

	if ((fault->kind != FAULT_LOSSY && fault->kind != FAULT_DEAD) || fault->queued ||
	    fault->lesser_kinds >> FAULT_SLOW & 1 || outage_ns < OUTAGE_MIN_NS)
		return false;
	fault->kind = FAULT_DEAD;
	fault->lesser_kinds = 0;
	fault->outage_ns = 0;
	if (fault->scope != SCOPE_LINK)
		return fault->scope == SCOPE_SWITCH;
	losses = losses_between(map, links, fault->details->from, fault->details->to);
	/* One dead cable of a bundle takes all the packets of a few flows. */
	if (share < 0.6 && losses.lost < 0.8 * losses.sent)
		fault->outage_ns = outage_ns;
	return look_like_outage(&losses);
}

json_t *
link_outages(struct evidence *evidence, const struct health_limits *limits, enum span span)
{
	g_autofree struct diagnosis *diagnosis = NULL;
	g_autofree struct losses *links = NULL;
	json_t *outages = json_array();

	if (evidence->map == NULL || evidence->map->link_count == 0)
		return outages;
	links = g_new0(struct losses, evidence->map->link_count);
	if (!count_losses(evidence, span, links))
		return outages;
	for (size_t i = 0; i < evidence->edge_count; i++)
		keep_only(evidence->edges[i].figures, span);
	diagnosis = g_new0(struct diagnosis, 1);
	diagnose(evidence, limits, diagnosis);
	for (size_t i = 0; i < diagnosis->fault_count; i++) {
		struct fault *fault = &diagnosis->faults[i];
		struct fault_record record;

		if (!recast(fault, evidence->map, links, span))
			continue;
		record = fault_record_of(evidence, fault);
		json_array_append_new(outages, fault_to_json(evidence, fault, &record));
	}
	diagnosis_clear(diagnosis);
	return outages;
}
