/* SPDX-License-Identifier: BSD-3-Clause */
/* Without routes, one bad link shows as many bad paths, and one bad leaf as many bad ports. */
#include "base/vector.h"
#include "diagnose/blame.h"

/* So many findings on one rail are likelier to have one cause than each its own. */
#define PORTS_OF_A_GROUP 8
#define PATHS_OF_A_GROUP 4
#define FINDINGS_OF_A_LEAF 3
#define FLOWS_OF_A_WHOLE_PAIR 4

/* Findings of one measure on one island, by their numbers. */
struct batch {
	struct findings *findings;
	GArray *ports, *cuts, *pairs, *paths;
};

static struct finding *
finding_at(const struct batch *batch, const GArray *numbers, guint i)
{
	return &batch->findings->all[g_array_index(numbers, guint, i)];
}

/* Joins them into a new finding of the kind that most of them have. Returns its number. */
static guint
join(struct findings *findings, const GArray *numbers, struct place site)
{
	size_t votes[FAULT_STALLED + 1] = {0}, reports = 0;
	enum fault_kind kind = FAULT_DEAD;
	struct finding *whole;

	for (guint i = 0; i < numbers->len; i++) {
		const struct fault *part = &findings->all[g_array_index(numbers, guint, i)].fault;

		votes[part->kind]++;
		kind = votes[part->kind] > votes[kind] ? part->kind : kind;
		reports += part->report != NULL;
	}
	whole = finding_add(findings, site, findings->all[g_array_index(numbers, guint, 0)].measure,
			    kind);
	for (guint i = 0; i < numbers->len; i++) {
		struct finding *part = &findings->all[g_array_index(numbers, guint, i)];

		if (part->place.kind == AT_PORT)
			g_array_append_val(part->members, part->place.at);
		else if (part->place.kind != AT_CUT)
			part->fault.directions = 0;
		finding_absorb(whole, part);
	}
	g_array_set_size(whole->rivals, 0);
	whole->fault.paths = whole->fault.lesser_kinds = 0;
	if (kind == FAULT_FLAPPING)
		whole->fault.report = "their ports keep dropping";
	else
		whole->fault.report = 2 * reports > numbers->len ? "their links are down" : NULL;
	return whole - findings->all;
}

/* A port that its host cannot open says nothing of the fabric. */
static bool
is_closed(const struct finding *finding)
{
	return finding->fault.report != NULL &&
	       g_str_has_prefix(finding->fault.report, OUTAGE_CLOSED);
}

/* When a leaf loses power, each of its ports reports its own link down. So with flaps. */
static void
blame_leaves_of_ports(struct findings *findings, enum fault_kind kind)
{
	const struct fabric_map *map = findings->layout->map;
	g_autofree GArray **dead = g_new0(GArray *, map->switch_count);

	for (guint i = 0; i < findings->count; i++) {
		const struct finding *finding = &findings->all[i];
		uint32_t leaf;

		if (finding->absorbed || finding->place.kind != AT_PORT ||
		    finding->fault.kind != kind || is_closed(finding) ||
		    (leaf = findings->layout->leaves[finding->place.at]) == MAP_NONE)
			continue;
		dead[leaf] = dead[leaf] ?: g_array_new(false, false, sizeof(guint));
		g_array_append_val(dead[leaf], i);
	}
	for (uint32_t leaf = 0; leaf < map->switch_count; leaf++) {
		g_autoptr(GArray) ports = dead[leaf];

		if (ports != NULL && ports->len >= FINDINGS_OF_A_LEAF &&
		    4 * ports->len > 3 * map->switches[leaf].port_count)
			join(findings, ports, (struct place){AT_SWITCH, leaf});
	}
}

static const uint32_t *
ends_of(const struct findings *findings, const struct finding *finding)
{
	return flow_edge(findings->flows, g_array_index(finding->flows, uint32_t, 0))->senders;
}

static bool
is_lossy_pair(const struct finding *finding)
{
	return !finding->absorbed && finding->place.kind == AT_PAIR &&
	       finding->fault.kind == FAULT_LOSSY && finding->fault.directions != 0 &&
	       2 * finding->flows->len > finding->fault.flows;
}

static void
lay_pairs_on_port(struct findings *findings, const GArray *numbers, struct place port)
{
	struct finding *least = NULL;

	for (guint i = 0; i < numbers->len; i++) {
		struct finding *pair = &findings->all[g_array_index(numbers, guint, i)];

		if (!is_lossy_pair(pair))
			return;
		if (least == NULL || pair->fault.lost * least->fault.packets <
					     least->fault.lost * pair->fault.packets)
			least = pair;
	}
	least->place = port;
	least->fault.scope = SCOPE_PORT;
	least->fault.directions = port.direction;
	g_array_set_size(least->rivals, 0);
	for (guint i = 0; i < numbers->len; i++) {
		const struct finding *pair = &findings->all[g_array_index(numbers, guint, i)];

		if (pair != least)
			g_array_append_vals(least->flows, pair->flows->data, pair->flows->len);
	}
}

/*
 * A short fault fills more of one edge's window than of another's, so with few edges each can pass
 * for a bad pair. The loss that they all have is the port's.
 */
void
blame_ports_of_pairs(struct findings *findings)
{
	const struct inquiry *inquiry = findings->flows->inquiry;
	size_t port_count = inquiry->evidence->port_count;
	g_autofree GArray **pairs = NULL; /* by port: those that it sends in, and receives in */

	if (findings->flows->has_history || findings->count < 2)
		return;
	pairs = g_new0(GArray *, 2 * port_count);
	for (guint i = 0; i < findings->count; i++) {
		const struct place *place = &findings->all[i].place;

		for (int receives = 0; receives <= 1 && is_lossy_pair(&findings->all[i]);
		     receives++) {
			uint32_t port = (place->direction == FAULT_IN) == receives ? place->at
										   : place->peer;
			GArray **list = &pairs[2 * port + receives];

			*list = *list ?: g_array_new(false, false, sizeof(guint));
			g_array_append_val(*list, i);
		}
	}
	for (size_t i = 0; i < 2 * port_count; i++) {
		g_autoptr(GArray) list = pairs[i];

		if (list != NULL && list->len > 1 &&
		    list->len == inquiry->first_sides[i / 2 + 1] - inquiry->first_sides[i / 2])
			lay_pairs_on_port(
				findings, list,
				(struct place){AT_PORT, i / 2,
					       .direction = i % 2 ? FAULT_IN : FAULT_OUT});
	}
}

/* One that the map knows by its addresses alone, and that has no hosts. */
static bool
is_nameless_spine(const struct findings *findings, const struct finding *finding)
{
	const struct map_switch *at;
	const char *role;

	if (finding->absorbed || finding->place.kind != AT_SWITCH || finding->flows->len == 0 ||
	    (finding->rivals->len > 0 && !finding->shared))
		return false;
	at = &findings->layout->map->switches[finding->place.at];
	role = map_role(at->tier);
	return at->tier > 1 && g_str_has_prefix(at->name, role) && at->name[strlen(role)] == '-';
}

static bool
meets_island(const struct findings *findings, const struct finding *finding, uint32_t island)
{
	for (guint i = 0; i < finding->flows->len; i++)
		if (findings->layout->islands[flow_sender(
			    findings->flows, g_array_index(finding->flows, uint32_t, i))] == island)
			return true;
	return false;
}

/* Spines of different rails that fail alike at one time are most likely one, which they share. */
static void
blame_shared_spines(struct findings *findings)
{
	const struct map_switch *switches = findings->layout->map->switches;

	FOR_EACH(whole, findings->all, findings->count)
		for (struct finding *part = whole + 1;
		     part < findings->all + findings->count && is_nameless_spine(findings, whole);
		     part++) {
			if (!is_nameless_spine(findings, part) ||
			    part->fault.kind != whole->fault.kind ||
			    switches[part->place.at].tier != switches[whole->place.at].tier ||
			    meets_island(
				    findings, whole,
				    findings->layout->islands[ends_of(findings, part)[FORWARD]]))
				continue;
			finding_absorb(whole, part);
			g_array_append_val(whole->rivals, part->place);
			whole->shared = true;
		}
}

/* The leaf at which most of the bad paths end, if that is far more than its due; or MAP_NONE. */
static uint32_t
find_busiest_leaf(const struct batch *batch, uint32_t island)
{
	const struct layout *layout = batch->findings->layout;
	g_autofree uint32_t *counts = g_new0(uint32_t, layout->map->switch_count);
	g_autofree bool *seen = g_new0(bool, layout->map->switch_count);
	uint32_t best = MAP_NONE;
	double leaves = 0;

	for (guint i = 0; i < batch->paths->len; i++) {
		const struct finding *path = finding_at(batch, batch->paths, i);
		const uint32_t *ends = ends_of(batch->findings, path);
		bool traced = layout_is_traced(layout, g_array_index(path->flows, uint32_t, 0));

		for (int end = 0; !traced && end < DIRECTIONS; end++) {
			uint32_t leaf = layout->leaves[ends[end]];

			if (leaf == MAP_NONE || leaf == layout->leaves[ends[!end]])
				continue;
			counts[leaf]++;
			best = best == MAP_NONE || counts[leaf] > counts[best] ? leaf : best;
		}
	}
	if (best == MAP_NONE || counts[best] < FINDINGS_OF_A_LEAF)
		return MAP_NONE;
	for (size_t port = 0; port < layout->flows->inquiry->evidence->port_count; port++)
		if (layout->islands[port] == island && layout->leaves[port] != MAP_NONE) {
			leaves += !seen[layout->leaves[port]];
			seen[layout->leaves[port]] = true;
		}
	return leaves > 2 && counts[best] >= MIN(4 * 2 / leaves, 0.9) * batch->paths->len
		       ? best
		       : MAP_NONE;
}

static void
blame_leaves_of_paths(struct batch *batch, uint32_t island)
{
	const uint32_t *leaves = batch->findings->layout->leaves;
	uint32_t leaf;

	while (batch->paths->len > 0 && (leaf = find_busiest_leaf(batch, island)) != MAP_NONE) {
		g_autoptr(GArray) its = g_array_new(false, false, sizeof(guint));
		guint whole;

		for (guint i = batch->paths->len; i-- > 0;) {
			const uint32_t *ends =
				ends_of(batch->findings, finding_at(batch, batch->paths, i));

			if (leaves[ends[FORWARD]] != leaf && leaves[ends[BACKWARD]] != leaf)
				continue;
			g_array_append_val(its, g_array_index(batch->paths, guint, i));
			g_array_remove_index_fast(batch->paths, i);
		}
		whole = join(batch->findings, its, (struct place){AT_SWITCH, leaf});
		batch->findings->all[whole].scattered = true;
	}
}

/* Each bad flow gets an end among the members: the one that more of them have, if it has none. */
static void
choose_members(const struct flows *flows, struct finding *group)
{
	g_autofree uint32_t *counts = g_new0(uint32_t, flows->inquiry->evidence->port_count);
	g_autofree bool *chosen = g_new0(bool, flows->inquiry->evidence->port_count);

	for (guint i = 0; i < group->members->len; i++)
		chosen[g_array_index(group->members, uint32_t, i)] = true;
	for (guint i = 0; i < group->flows->len; i++)
		for (int end = 0; end < DIRECTIONS; end++)
			counts[flow_edge(flows, g_array_index(group->flows, uint32_t, i))
				       ->senders[end]]++;
	for (guint i = 0; i < group->flows->len; i++) {
		const uint32_t *ends =
			flow_edge(flows, g_array_index(group->flows, uint32_t, i))->senders;
		uint32_t port = ends[counts[ends[BACKWARD]] > counts[ends[FORWARD]]];

		if (!chosen[ends[FORWARD]] && !chosen[ends[BACKWARD]]) {
			chosen[port] = true;
			g_array_append_val(group->members, port);
		}
	}
}

static void
blame_batch(struct batch *batch, uint32_t island, uint32_t reported)
{
	g_autoptr(GArray) parts = g_array_copy(batch->cuts);
	bool scattered = batch->ports->len < PORTS_OF_A_GROUP;
	guint whole;

	for (guint i = 0; i < parts->len; i++)
		scattered &= finding_at(batch, parts, i)->scattered;

	if (batch->pairs->len >= PATHS_OF_A_GROUP)
		g_array_append_vals(batch->paths, batch->pairs->data, batch->pairs->len);
	blame_leaves_of_paths(batch, island);
	if (batch->ports->len >= PORTS_OF_A_GROUP)
		g_array_append_vals(parts, batch->ports->data, batch->ports->len);
	if (batch->paths->len >= PATHS_OF_A_GROUP || (scattered && parts->len > 0))
		g_array_append_vals(parts, batch->paths->data, batch->paths->len);
	/* A rail has one group of each sort, whatever measures show it. */
	if (parts->len == 1)
		finding_at(batch, parts, 0)->place.at = island;
	if (parts->len < 2)
		return;
	whole = join(batch->findings, parts, (struct place){AT_CUT, island, reported});
	batch->findings->all[whole].scattered = scattered;
	choose_members(batch->findings->flows, &batch->findings->all[whole]);
}

/* A bad link hardly ever lies on all of a pair's paths. */
static GArray *
list_for(const struct batch *batch, const struct finding *finding)
{
	if (finding->place.kind == AT_PORT)
		return batch->ports;
	if (finding->place.kind == AT_CUT)
		return batch->cuts;
	return finding->place.kind == AT_PAIR && finding->flows->len >= MAX(finding->fault.flows,
									    FLOWS_OF_A_WHOLE_PAIR)
		       ? batch->pairs
		       : batch->paths;
}

struct entry {
	uint32_t island, measure;
	uint32_t reported; /* the kind that its host reports, or 0 if probes found it */
	guint number;
};

static int
by_batch(gconstpointer left, gconstpointer right)
{
	const struct entry *a = left, *b = right;

	if (a->island != b->island)
		return a->island < b->island ? -1 : 1;
	return (int)a->measure - (int)b->measure ?: (int)a->reported - (int)b->reported;
}

void
blame_groups(struct findings *findings)
{
	const struct layout *layout = findings->layout;
	g_autoptr(GArray) entries = g_array_new(false, false, sizeof(struct entry));
	g_autoptr(GArray) ports = g_array_new(false, false, sizeof(guint));
	g_autoptr(GArray) cuts = g_array_new(false, false, sizeof(guint));
	g_autoptr(GArray) pairs = g_array_new(false, false, sizeof(guint));
	g_autoptr(GArray) paths = g_array_new(false, false, sizeof(guint));
	struct batch batch = {findings, ports, cuts, pairs, paths};

	blame_leaves_of_ports(findings, FAULT_DEAD);
	blame_leaves_of_ports(findings, FAULT_FLAPPING);
	blame_shared_spines(findings);
	for (guint i = 0; i < findings->count; i++) {
		const struct finding *finding = &findings->all[i];
		const struct place *place = &finding->place;

		if (!finding->absorbed && !is_closed(finding) &&
		    (place->kind >= AT_PAIR || place->kind == AT_CUT ||
		     (place->kind == AT_PORT && layout->leaves[place->at] == MAP_NONE)))
			g_array_append_vals(
				entries,
				&(struct entry){
					layout->islands[place->at], finding->measure,
					finding->fault.report != NULL ? finding->fault.kind : 0, i},
				1);
	}
	g_array_sort(entries, by_batch);
	for (guint i = 0; i < entries->len; i++) {
		const struct entry *entry = &g_array_index(entries, struct entry, i);

		g_array_append_val(list_for(&batch, &findings->all[entry->number]), entry->number);
		if (i + 1 < entries->len && by_batch(entry, entry + 1) == 0)
			continue;
		blame_batch(&batch, entry->island, entry->reported);
		g_array_set_size(ports, 0);
		g_array_set_size(cuts, 0);
		g_array_set_size(pairs, 0);
		g_array_set_size(paths, 0);
	}
}
