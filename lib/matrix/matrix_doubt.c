/* SPDX-License-Identifier: BSD-3-Clause */
#include "matrix/matrix_doubt.h"

#include <math.h>

#include "matrix/matrix_routes.h"

/* A link that loses 3% takes both large probes of one path in a thousand. */
#define LARGE_LOST_TO_PROVE 4
/* Natural logs of how much better an even loss must fit than a confined one. */
#define EVEN_MARGIN 1.0
#define EVEN_MARGIN_IF_SHARED 4.0
#define LOST_TO_SHARE 4

struct tally {
	double sent, lost;
};

static struct tally
flow_tally(const struct edge_figures *figures, unsigned int path, enum direction way)
{
	const struct flow_counts *counts = &figures->paths[path].flows[way].spans[SPAN_4S];

	if (figures->path_count == 0)
		return (struct tally){PACKETS_PER_TRIPLET * (double)figures->sent,
				      (double)figures->lost[way]};
	return (struct tally){counts->sent, counts->lost};
}

static struct tally
edge_tally(const struct edge_figures *figures, enum direction way)
{
	struct tally sum = {0};

	for (unsigned int path = 0; path < MAX(figures->path_count, 1); path++) {
		sum.sent += flow_tally(figures, path, way).sent;
		sum.lost += flow_tally(figures, path, way).lost;
	}
	return sum;
}

/* The log-likelihood, less a constant, if this share of the parts bears all the loss. */
static double
fit(const GArray *parts, double rate, double share)
{
	double sum = 0;

	for (guint i = 0; i < parts->len; i++) {
		const struct tally *part = &g_array_index(parts, struct tally, i);
		double mean = part->sent * rate / share;

		if (part->lost > 0)
			sum += log(share) + part->lost * log(mean) - mean;
		else
			sum += share < 1 ? log(1 - share + share * exp(-mean)) : -mean;
	}
	return sum;
}

/* How much better loss on all parts fits than loss on up to half of them. */
static double
evenness(const GArray *parts, double rate)
{
	double confined = -INFINITY;

	for (int eighths = 1; eighths <= 4; eighths++)
		confined = MAX(confined, fit(parts, rate, eighths / 8.0));
	return fit(parts, rate, 1) - confined;
}

static bool
may_share_leaf(const struct evidence *evidence, uint32_t a, uint32_t b)
{
	uint32_t leaf = matrix_leaf_of(evidence, a), other = matrix_leaf_of(evidence, b);

	if (leaf != MAP_NONE && other != MAP_NONE)
		return leaf == other;
	return strcmp(evidence->ports[a].rail, evidence->ports[b].rail) == 0;
}

/* `at_fault` has the directions in which each port is blamed. */
static bool
is_peers_fault(const uint8_t *at_fault, const struct kept_edge *edge, enum direction way,
	       bool outbound)
{
	return at_fault[edge->senders[outbound ? !way : way]] & (outbound ? FAULT_IN : FAULT_OUT);
}

/* Whether a port that may be on its leaf loses a quarter as much, with peers that are sound. */
static bool
is_shared(const struct evidence *evidence, const uint8_t *at_fault, uint32_t port, bool outbound,
	  double rate)
{
	g_autofree struct tally *sums = g_new0(struct tally, evidence->port_count);

	for (size_t i = 0; i < DIRECTIONS * evidence->edge_count; i++) {
		const struct kept_edge *edge = &evidence->edges[i / DIRECTIONS];
		enum direction way = i % DIRECTIONS;
		struct tally tally = edge_tally(edge->figures, way);
		struct tally *sum = &sums[edge->senders[outbound ? way : !way]];

		if (is_peers_fault(at_fault, edge, way, outbound))
			continue;
		sum->sent += tally.sent;
		sum->lost += tally.lost;
	}
	for (uint32_t other = 0; other < evidence->port_count; other++)
		if (other != port && sums[other].lost >= LOST_TO_SHARE &&
		    4 * sums[other].lost >= rate * sums[other].sent &&
		    may_share_leaf(evidence, port, other))
			return true;
	return false;
}

/* Why a port's loss in one direction may be a link's, or NULL. */
static const char *
doubt_of(const struct evidence *evidence, const uint8_t *at_fault, uint32_t port, bool outbound)
{
	g_autoptr(GArray) flows = g_array_new(false, false, sizeof(struct tally));
	struct tally total = {0};
	bool has_paths = false, has_clean_edge = false;
	double rate, margin;

	for (size_t i = 0; i < DIRECTIONS * evidence->edge_count; i++) {
		const struct kept_edge *edge = &evidence->edges[i / DIRECTIONS];
		enum direction way = i % DIRECTIONS;
		struct tally tally;

		if (edge->senders[outbound ? way : !way] != port ||
		    is_peers_fault(at_fault, edge, way, outbound))
			continue;
		tally = edge_tally(edge->figures, way);
		total.sent += tally.sent;
		total.lost += tally.lost;
		has_clean_edge |= tally.sent > 0 && tally.lost == 0;
		has_paths |= edge->figures->path_count > 1;
		for (unsigned int path = 0; path < MAX(edge->figures->path_count, 1); path++) {
			tally = flow_tally(edge->figures, path, way);
			g_array_append_val(flows, tally);
		}
	}
	if (total.lost == 0 || total.sent == 0)
		return NULL;
	rate = total.lost / total.sent;
	margin = has_paths ? evenness(flows, rate) : INFINITY;
	if (margin < EVEN_MARGIN)
		return "the loss may be on only some of its paths, as a bad link's would be";
	/* A leaf's uplinks spare the edges between its own ports. */
	if ((margin < EVEN_MARGIN_IF_SHARED || has_clean_edge) &&
	    is_shared(evidence, at_fault, port, outbound, rate))
		return "ports that may be on its leaf lose packets too, so the cause may lie above";
	return NULL;
}

/* One direction that is surely the port's is enough. */
static const char *
doubt_of_port(const struct evidence *evidence, const uint8_t *at_fault, const struct fault *fault)
{
	if (fault->directions == FAULT_IN || fault->directions == FAULT_OUT)
		return doubt_of(evidence, at_fault, fault->port, fault->directions == FAULT_OUT);
	if (doubt_of(evidence, at_fault, fault->port, false) == NULL)
		return NULL;
	return doubt_of(evidence, at_fault, fault->port, true);
}

static bool
has_port(const struct fault *fault, uint32_t port)
{
	for (size_t i = 0; fault->scope == SCOPE_GROUP && i < fault->details->member_count; i++)
		if (fault->details->members[i] == port)
			return true;
	return fault->scope == SCOPE_PORT && fault->port == port;
}

/* Of the many pairs that cross a bad link, one may do so on most of its paths. */
static const char *
doubt_of_pair(const struct diagnosis *diagnosis, const struct fault *pair)
{
	for (size_t i = 0; i < diagnosis->fault_count; i++) {
		const struct fault *other = &diagnosis->faults[i];

		if (other->uncertainty != NULL &&
		    (has_port(other, pair->port) || has_port(other, pair->peer_port)))
			return "one of its ports fails with others too, perhaps for the same cause";
	}
	return NULL;
}

void
matrix_doubt_faults(const struct evidence *evidence, struct diagnosis *diagnosis)
{
	g_autofree uint8_t *at_fault = g_new0(uint8_t, evidence->port_count);
	size_t kept = 0;

	for (size_t i = 0; i < diagnosis->fault_count; i++)
		if (diagnosis->faults[i].scope == SCOPE_PORT)
			at_fault[diagnosis->faults[i].port] |=
				diagnosis->faults[i].directions ?: FAULT_BOTH;
	for (size_t i = 0; i < diagnosis->fault_count; i++) {
		struct fault *fault = &diagnosis->faults[i];

		if (fault->kind == FAULT_LOSSY && fault->scope == SCOPE_PORT &&
		    fault->uncertainty == NULL)
			fault->uncertainty = doubt_of_port(evidence, at_fault, fault);
	}
	for (size_t i = 0; i < diagnosis->fault_count; i++) {
		struct fault *fault = &diagnosis->faults[i];

		if (fault->scope == SCOPE_PAIR && fault->uncertainty == NULL)
			fault->uncertainty = doubt_of_pair(diagnosis, fault);
	}
	for (size_t i = 0; i < diagnosis->fault_count; i++) {
		struct fault *fault = &diagnosis->faults[i];

		if (fault->kind == FAULT_MTU && fault->lost < LARGE_LOST_TO_PROVE)
			fault_details_release(fault->details);
		else
			diagnosis->faults[kept++] = *fault;
	}
	diagnosis->fault_count = kept;
}
