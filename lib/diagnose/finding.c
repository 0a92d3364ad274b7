/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/finding.h"

#include <stdlib.h>

#include "base/compare.h"
#include "base/vector.h"

struct place
place_site(const struct layout *layout, struct place place)
{
	const struct map_link *link;

	place.path = 0;
	if (place.kind == AT_UPLINKS) {
		place.kind = AT_SWITCH;
	} else if (place.kind == AT_LINK) {
		/* Switches are in order of tier, so a cable is known by its upward link. */
		link = &layout->map->links[place.at];
		if (link->reverse != MAP_NONE && link->from > link->to)
			return (struct place){AT_LINK, link->reverse, .direction = FAULT_IN};
	} else if ((place.kind == AT_PAIR || place.kind == AT_PATH) && place.at > place.peer) {
		return (struct place){place.kind, place.peer, place.at, .direction = FAULT_IN};
	}
	return place;
}

int
site_compare(const struct place *a, const struct place *b)
{
	return COMPARE(a->kind, b->kind) ?: COMPARE(a->at, b->at) ?: COMPARE(a->peer, b->peer);
}

static enum fault_scope
scope_of(enum place_kind kind)
{
	static const enum fault_scope scopes[] = {
		[AT_PORT] = SCOPE_PORT,     [AT_CUT] = SCOPE_GROUP,     [AT_SWITCH] = SCOPE_SWITCH,
		[AT_ISLAND] = SCOPE_FABRIC, [AT_LINK] = SCOPE_LINK,     [AT_PAIR] = SCOPE_PAIR,
		[AT_PATH] = SCOPE_PATH,     [AT_PORT_PATH] = SCOPE_PATH};

	return scopes[kind];
}

struct finding *
finding_add(struct findings *findings, struct place site, enum measure measure,
	    enum fault_kind kind)
{
	struct finding *finding = APPEND(findings->all, findings->count);

	*finding = (struct finding){site,
				    measure,
				    fault_create(kind, scope_of(site.kind)),
				    g_array_new(false, false, sizeof(uint32_t)),
				    g_array_new(false, false, sizeof(struct place)),
				    g_array_new(false, false, sizeof(uint32_t))};
	finding->fault.directions = site.direction;
	return finding;
}

void
finding_absorb(struct finding *whole, struct finding *part)
{
	struct fault *fault = &whole->fault;

	if (part->fault.kind == fault->kind) {
		fault->directions |= part->fault.directions;
		fault->paths |= part->fault.paths;
		fault->packets += part->fault.packets;
		fault->lost += part->fault.lost;
		fault->flows += part->fault.flows;
		fault->span_ns = MAX(fault->span_ns, part->fault.span_ns);
		fault->report = fault->report ?: part->fault.report;
		g_array_append_vals(whole->rivals, part->rivals->data, part->rivals->len);
	} else {
		fault->lesser_kinds |= 1U << part->fault.kind;
	}
	fault->lesser_kinds |= part->fault.lesser_kinds;
	g_array_append_vals(whole->flows, part->flows->data, part->flows->len);
	g_array_append_vals(whole->members, part->members->data, part->members->len);
	part->absorbed = true;
}

static int
by_site(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;

	return site_compare(&a->place, &b->place)
		       ?: COMPARE(b->fault.kind, a->fault.kind)
		       ?: COMPARE(b->fault.lost, a->fault.lost);
}

void
findings_join_by_site(struct findings *findings)
{
	struct finding *whole = NULL;

	if (findings->count > 0)
		qsort(findings->all, findings->count, sizeof(*findings->all), by_site);
	FOR_EACH(finding, findings->all, findings->count) {
		if (finding->absorbed)
			continue;
		/* Paths of one pair take different routes, so each kind has a cause of its own. */
		if (whole != NULL && site_compare(&whole->place, &finding->place) == 0 &&
		    (whole->fault.scope != SCOPE_PATH || whole->fault.kind == finding->fault.kind))
			finding_absorb(whole, finding);
		else
			whole = finding;
	}
}

void
numbers_sort_unique(GArray *numbers)
{
	uint32_t *values = (uint32_t *)numbers->data;
	guint kept = 0;

	g_array_sort(numbers, compare_uint32s);
	for (guint i = 0; i < numbers->len; i++)
		if (kept == 0 || values[i] != values[kept - 1])
			values[kept++] = values[i];
	g_array_set_size(numbers, kept);
}

static void
count_flows(const struct flows *flows, const struct finding *finding, struct fault *fault)
{
	const struct judged_edge *last = NULL;
	double path_exchanges = 0, path_failures = 0;
	guint slow = 0;

	for (guint i = 0; i < finding->flows->len; i++) {
		uint32_t flow = g_array_index(finding->flows, uint32_t, i);
		struct judged_edge *edge = flow_edge(flows, flow);
		const struct edge_figures *figures = edge->figures;
		unsigned int path = flow_path(flows, flow);

		if (edge != last)
			fault_count_edge(fault, edge);
		last = edge;
		if (fault->scope == SCOPE_PATH) {
			path_exchanges += figures->paths[path].sent;
			path_failures += figures->paths[path].sent - figures->paths[path].completed;
		}
		slow += edge->symptoms.slow_paths >> path & 1;
		fault->way_back_untested |= flow_way(flow) == FORWARD && figures->completed == 0;
		if (figures->path_count > 0 && (edge->symptoms.slow_paths >> path & 1) &&
		    figures->paths[path].rtt_ns > fault->rtt_ns) {
			fault->rtt_ns = figures->paths[path].rtt_ns;
			fault->slow_from_ns = edge->symptoms.slow_from_ns;
		}
		if (fault->kind == FAULT_SLOW && figures->stamps == STAMP_USER)
			fault->uncertainty =
				"the stamps are from user space, so a busy host looks the same";
	}
	if (fault->scope == SCOPE_PATH) {
		fault->exchanges = path_exchanges;
		fault->failed = path_failures;
	}
	fault->queued = 2 * slow > finding->flows->len;
	fault->bad_flows = finding->flows->len;
	fault->flows = MAX(fault->flows, fault->bad_flows);
}

static bool
has_sound_peer(const struct inquiry *inquiry, uint32_t port)
{
	FOR_EACH_SIDE(side, inquiry, port)
		FOR_EACH_SIDE(other, inquiry, side->peer)
			for (int way = 0; other->peer != port && way < DIRECTIONS; way++)
				if (other->edge->symptoms.ways[way] == SYMPTOM_NONE &&
				    !other->edge->explained[way])
					return true;
	return false;
}

/* A pair is told from its sender or, if both send or the data do not tell, from its prober. */
static void
set_pair(const struct flows *flows, const struct finding *finding, struct fault *fault)
{
	uint32_t prober = flow_edge(flows, g_array_index(finding->flows, uint32_t, 0))->senders[0];
	bool turn = fault->directions == FAULT_IN ||
		    (fault->directions != FAULT_OUT && prober != finding->place.at);

	fault->port = turn ? finding->place.peer : finding->place.at;
	fault->peer_port = turn ? finding->place.at : finding->place.peer;
	if (fault->directions == FAULT_IN)
		fault->directions = FAULT_OUT;
}

static bool
are_most_traced(const struct layout *layout, const struct finding *finding)
{
	guint traced = 0;

	for (guint i = 0; i < finding->flows->len; i++)
		traced += layout_is_traced(layout, g_array_index(finding->flows, uint32_t, i));
	return 2 * traced > finding->flows->len;
}

static const char *
doubt_of_flapping_port(const struct layout *layout, uint32_t port)
{
	const struct evidence *evidence = layout->flows->inquiry->evidence;

	if (!evidence->ports[port].flaps_by_probes)
		return NULL;
	for (uint32_t other = 0; other < evidence->port_count; other++)
		if (other != port && evidence->ports[other].flaps_by_probes &&
		    layout->islands[other] == layout->islands[port] &&
		    layout->leaves[other] == layout->leaves[port])
			return "other ports that may be on its switch do the same";
	return NULL;
}

/* As on the smaller side of a split management network, with none of its leaf's other hosts. */
static bool
are_neighbours_unheard(const struct layout *layout, uint32_t port)
{
	const struct evidence *evidence = layout->flows->inquiry->evidence;
	size_t answering = 0, silent = 0;

	FOR_EACH(host, evidence->hosts, evidence->host_count) {
		answering += host->presence == HOST_ANSWERS;
		silent += host->presence == HOST_SILENT;
	}
	if (silent == 0 || silent < answering)
		return false;
	for (uint32_t other = 0; layout->leaves[port] != MAP_NONE && other < evidence->port_count;
	     other++)
		if (other != port && layout->leaves[other] == layout->leaves[port] &&
		    evidence->hosts[evidence->ports[other].host].presence == HOST_ANSWERS)
			return false;
	return true;
}

static const char *
doubt_of(const struct layout *layout, const struct finding *finding)
{
	const struct inquiry *inquiry = layout->flows->inquiry;
	enum place_kind kind = finding->place.kind;

	if (kind == AT_PORT && finding->fault.kind == FAULT_FLAPPING)
		return doubt_of_flapping_port(layout, finding->place.at);
	if (finding->scattered)
		return are_most_traced(layout, finding)
			       ? "no link or switch of the map explains them"
			       : "their routes are not known, so the link or switch at fault "
				 "cannot be named";
	if (finding->shared)
		return "no probe goes from rail to rail, so the map has it once for each";
	if (kind == AT_ISLAND)
		return "with no sound edge to compare, no one port can be blamed";
	if (kind == AT_CUT)
		return "they fail together, as ports on one leaf would, but no map has them";
	if (kind != AT_PORT || finding->fault.report != NULL)
		return NULL;
	if (!has_sound_peer(inquiry, finding->place.at))
		return "none of its peers is seen to work with another port";
	if (are_neighbours_unheard(layout, finding->place.at))
		return "most hosts do not answer, so a fault of its switch would look the same";
	return NULL;
}

static void
file(struct findings *findings, struct finding *finding)
{
	struct inquiry *inquiry = findings->flows->inquiry;
	struct fault *fault = &finding->fault;
	enum place_kind kind = finding->place.kind;

	numbers_sort_unique(finding->flows);
	numbers_sort_unique(finding->members);
	fault->uncertainty = doubt_of(findings->layout, finding);
	count_flows(findings->flows, finding, fault);
	if (kind == AT_PAIR || kind == AT_PATH) {
		set_pair(findings->flows, finding, fault);
	} else if (kind == AT_PORT || kind == AT_PORT_PATH || kind == AT_ISLAND) {
		fault->port = finding->place.at;
		fault->edges_in_reach = kind == AT_ISLAND
						? fault->edges
						: inquiry->first_sides[fault->port + 1] -
							  inquiry->first_sides[fault->port];
	}
	if (fault->port != EVIDENCE_NONE)
		fault->host = host_of(inquiry, fault->port);
	if (inquiry->diagnosis->fault_count < FAULTS_MAX)
		finding_add_details(findings->layout, finding);
	fault_file(inquiry, fault);
}

static int
by_gravity(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;

	return COMPARE(b->fault.kind, a->fault.kind)
		       ?: COMPARE(b->fault.lost, a->fault.lost)
		       ?: site_compare(&a->place, &b->place);
}

void
findings_file(struct findings *findings)
{
	if (findings->count > 0)
		qsort(findings->all, findings->count, sizeof(*findings->all), by_gravity);
	FOR_EACH(finding, findings->all, findings->count)
		if (!finding->absorbed)
			file(findings, finding);
}

void
findings_free(struct findings *findings)
{
	FOR_EACH(finding, findings->all, findings->count) {
		g_array_unref(finding->flows);
		g_array_unref(finding->rivals);
		g_array_unref(finding->members);
	}
	g_free(findings->all);
}
