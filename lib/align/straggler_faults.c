/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/straggler_faults.h"

#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/vector.h"
#include "diagnose/saved_diagnosis.h"
#include "fabric/map.h"

/* A fault shows for a window at least, and this is the usual one. */
#define SHOWING_NS (4 * NS_PER_S)

struct reading {
	const struct clock_history *clocks;
	int64_t first_ns, last_ns;
	struct saved_history history;
	bool has_probes;
};

/* Another tool's records have no date, but the clock records give them one. */
static int64_t
date_of(const struct reading *reading, const struct edge_record *edge)
{
	const struct node_history *node = clock_history_node(reading->clocks, edge->src);
	struct boot_span boot = {0};

	if (node)
		boot = breakpoints_of_boot(node->breakpoints, node->breakpoint_count,
					   edge->boot_id);
	if (boot.count == 0 || !time_in_range(edge->end_ns))
		return RECORD_UNDATED;
	return breakpoint_at(boot.breakpoints, boot.count, AXIS_LOCAL, edge->end_ns)
		.ns[AXIS_CLUSTER];
}

static int
take_entry(const struct journal_entry *entry, void *context, struct error *err)
{
	struct reading *reading = context;
	struct journal_entry dated;

	if (entry->kind != ENTRY_EDGE)
		return saved_history_add(&reading->history, entry, err);
	dated = *entry;
	if (dated.logged_ns == RECORD_UNDATED)
		dated.logged_ns = date_of(reading, &entry->edge);
	if (dated.logged_ns == RECORD_UNDATED)
		return 0;
	reading->has_probes |= dated.logged_ns > reading->first_ns &&
			       (double)dated.logged_ns - (double)reading->last_ns <
				       (double)entry->edge.end_ns - (double)entry->edge.start_ns;
	return saved_history_add(&reading->history, &dated, err);
}

static bool
is_of_network(const json_t *fault)
{
	static const char *const kinds[] = {"slow", "mtu", "lossy", "flapping", "dead", NULL};

	return g_strv_contains(kinds, text_of(fault, "kind"));
}

/* One that came and went more often than it has episodes is known only at their ends. */
static struct job_fault
job_fault_of(json_t *json)
{
	const json_t *episodes = json_object_get(json, "episodes"), *episode;
	struct job_fault fault = {json,
				  .can_delay = flag_of(json, "certain") && is_of_network(json)};
	bool has_gaps = number_of(json, "count") > (double)json_array_size(episodes);
	size_t i;

	json_array_foreach(episodes, i, episode) {
		int64_t first_ns = json_integer_value(json_object_get(episode, "first_ns"));
		int64_t last_ns = json_integer_value(json_object_get(episode, "last_ns"));

		if (has_gaps && last_ns - first_ns > 2 * SHOWING_NS) {
			*APPEND(fault.times, fault.time_count) =
				(struct fault_time){first_ns, first_ns + SHOWING_NS};
			first_ns = last_ns - SHOWING_NS;
		}
		*APPEND(fault.times, fault.time_count) = (struct fault_time){first_ns, last_ns};
	}
	return fault;
}

bool
job_fault_overlaps(const struct job_fault *fault, const struct collective *collective,
		   int64_t within_ns)
{
	for (size_t i = 0; i < fault->time_count; i++)
		if (fault->times[i].first_ns - within_ns <= collective->last_end_ns &&
		    fault->times[i].last_ns + within_ns >= collective->last.start_ns)
			return true;
	return false;
}

int
job_faults_read(const struct alignment *alignment, const struct health_limits *limits,
		const struct fabric_file *fabric, struct job_faults *faults, struct error *err)
{
	struct reading reading = {&alignment->history, INT64_MAX, INT64_MIN};
	json_t *fault;
	size_t i;
	int rc;

	for (i = 0; i < alignment->captures.count; i++) {
		reading.first_ns = MIN(reading.first_ns, alignment->captures.all[i].first_ns);
		reading.last_ns = MAX(reading.last_ns, alignment->captures.all[i].last_ns);
	}
	rc = journal_read_entries(alignment->journals, saved_history_types, take_entry, &reading,
				  err);
	reading.has_probes &= reading.history.since_ns <= reading.last_ns &&
			      reading.history.until_ns >= reading.first_ns;
	if (rc == 0 && reading.has_probes)
		rc = diagnose_history(&reading.history, limits,
				      (struct saved_selection){reading.first_ns, reading.last_ns},
				      fabric, &faults->diagnosis, &faults->map, err);
	saved_history_free(&reading.history);

	faults->has_probes = reading.has_probes;
	json_array_foreach(json_object_get(faults->diagnosis, "faults"), i, fault)
		*APPEND(faults->all, faults->count) = job_fault_of(fault);
	for (i = 0; faults->map && i < faults->map->port_count; i++)
		groups_add(&faults->ports_by_node, TEXT_KEY(faults->map->ports[i].node),
			   &faults->map->ports[i]);
	return rc;
}

void
job_faults_clear(struct job_faults *faults)
{
	groups_clear(&faults->ports_by_node);
	map_unref(faults->map);
	json_decref(faults->diagnosis);
	for (size_t i = 0; i < faults->count; i++)
		g_free(faults->all[i].times);
	g_free(faults->all);
}

/* How many of the nodes have a port on the switch of this name. */
static size_t
nodes_on(const struct job_faults *faults, GHashTable *nodes, const char *name)
{
	GHashTableIter each;
	size_t count = 0;
	void *node;

	for (g_hash_table_iter_init(&each, nodes); g_hash_table_iter_next(&each, &node, NULL);) {
		const GPtrArray *ports = groups_get(&faults->ports_by_node, TEXT_KEY(node));
		bool is_on = false;

		for (size_t i = 0; i < ports->len; i++) {
			uint32_t leaf = ((const struct map_port *)ports->pdata[i])->leaf;

			is_on |= leaf != MAP_NONE &&
				 strcmp(faults->map->switches[leaf].name, name) == 0;
		}
		count += is_on;
	}
	return count;
}

static bool
is_leaf(const struct job_faults *faults, const char *name)
{
	for (size_t i = 0; faults->map && i < faults->map->switch_count; i++)
		if (strcmp(faults->map->switches[i].name, name) == 0)
			return faults->map->switches[i].port_count > 0;
	return false;
}

/* Whether traffic between the nodes leaves a leaf: the one of this name, or with NULL, any. */
static bool
leaves_leaf(const struct job_faults *faults, GHashTable *nodes, const char *name)
{
	size_t count;

	for (size_t i = 0; !name && faults->map && i < faults->map->switch_count; i++)
		if (faults->map->switches[i].port_count > 0 &&
		    leaves_leaf(faults, nodes, faults->map->switches[i].name))
			return true;
	count = name ? nodes_on(faults, nodes, name) : 0;
	return count > 0 && count < g_hash_table_size(nodes);
}

/* The job's own flows are hashed over all equal paths, so any link that they could take counts. */
static bool
is_on_paths(const struct job_faults *faults, const json_t *fault, GHashTable *nodes)
{
	const json_t *members = json_object_get(fault, "members"), *member;
	const char *from = text_of(fault, "from"), *to = text_of(fault, "to");
	size_t i;

	json_array_foreach(members, i, member)
		if (g_hash_table_contains(nodes, text_of(member, "node")))
			return true;
	if (json_array_size(members) > 0)
		return false;
	if (text_is(fault, "scope", "link") && (is_leaf(faults, from) || is_leaf(faults, to)))
		return leaves_leaf(faults, nodes, from) || leaves_leaf(faults, nodes, to);
	if (text_is(fault, "scope", "link") || text_is(fault, "scope", "switch"))
		return leaves_leaf(faults, nodes, NULL);
	return text_is(fault, "scope", "fabric") ||
	       (g_hash_table_contains(nodes, text_of(fault, "node")) &&
		(!*text_of(fault, "peer") || g_hash_table_contains(nodes, text_of(fault, "peer"))));
}

GPtrArray *
job_faults_of(struct job_faults *faults, const struct collective_group *group)
{
	g_autoptr(GHashTable) nodes = name_map_create(NULL);
	GPtrArray *found = g_ptr_array_new();

	for (size_t i = 0; i < group->trace_count; i++)
		g_hash_table_add(nodes, g_strdup(group->traces[i]->node));
	/* Ranks of one host do not use the network. */
	for (size_t f = 0; f < faults->count && g_hash_table_size(nodes) > 1; f++) {
		struct job_fault *fault = &faults->all[f];
		bool overlaps = false;

		for (size_t i = 0; i < group->count && !overlaps; i++)
			overlaps = job_fault_overlaps(fault, &group->all[i], 0);
		if (overlaps && is_on_paths(faults, fault->json, nodes)) {
			fault->on_paths = true;
			g_ptr_array_add(found, fault);
		}
	}
	return found;
}
