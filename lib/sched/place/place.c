/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/place/place.h"

#include "base/hostlist.h"
#include "base/phrase.h"
#include "base/reply.h"
#include "base/vector.h"
#include "fabric/host_groups.h"
#include "sched/alloc/plural.h"
#include "sched/place/dead_links.h"
#include "sched/place/rail_choice.h"

#define FAULTS_NAMED_MAX 4
#define SAY(sentences, ...) json_array_append_new(sentences, phrase(__VA_ARGS__))

const struct field place_request_fields[] = {
	{FIELD_OF("hosts", INTEGER, struct place_request, hosts), .least = 1,
	 .most = HOSTLIST_MAX_NAMES, .required = true},
	{FIELD_OF("allow_degraded", FLAG, struct place_request, allow_degraded)},
	{0},
};

enum standing {
	CANDIDATE,
	LEASED,
	DEGRADED,
	DOWN,
	UNPROVEN,
	UNHEARD,
	STANDINGS,
};

static const char *const standing_words[STANDINGS][2] = {
	[LEASED] = {"holds a lease", "hold leases"},
	[DEGRADED] = {"is degraded", "are degraded"},
	[DOWN] = {"is down", "are down"},
	[UNPROVEN] = {"is of unknown health", "are of unknown health"},
	[UNHEARD] = {"is not heard", "are not heard"},
};

struct placing {
	struct rail_table table;
	struct search_problem problem;
	struct search_result result;
	json_t *groups; /* the map's. They are the first leaves, in that order. */
	enum standing *standings;
	size_t counts[STANDINGS];
	bool *chosen;
};

static uint64_t
healthy_rails(const struct table_host *host)
{
	return host->rails & ~(host->ailing[PORT_UNKNOWN] | host->ailing[PORT_DEGRADED] |
			       host->ailing[PORT_DOWN]);
}

static enum standing
standing_of(const struct table_host *host, bool allow_degraded)
{
	uint64_t healthy = healthy_rails(host);

	if (!host->is_heard)
		return UNHEARD;
	if (host->summary.leases > 0)
		return LEASED;
	if (healthy != 0 && (allow_degraded || healthy == host->rails))
		return CANDIDATE;
	if ((host->ailing[PORT_DEGRADED] | host->ailing[PORT_DOWN]) == 0)
		return UNPROVEN;
	return (host->rails & ~host->ailing[PORT_DOWN]) == 0 ? DOWN : DEGRADED;
}

/* A host that the map does not place may be anywhere, so it counts as a leaf of its own. */
static void
find_leaves(struct placing *placing)
{
	struct search_problem *problem = &placing->problem;
	struct byte_map numbers = {0};
	const json_t *group, *node;
	size_t i, n;

	problem->leaves = g_new0(struct search_leaf,
				 json_array_size(placing->groups) + problem->host_count + 1);
	json_array_foreach(placing->groups, i, group)
		byte_map_add(&numbers, TEXT_KEY(text_of(group, "group")), GUINT_TO_POINTER(i + 1));
	json_array_foreach(placing->groups, i, group) {
		const void *parent = byte_map_get(&numbers, TEXT_KEY(text_of(group, "parent")));

		problem->leaves[problem->leaf_count++].pod =
			parent != NULL ? GPOINTER_TO_UINT(parent) - 1 : POD_NONE;
		json_array_foreach(json_object_get(group, "nodes"), n, node) {
			const struct table_host *host =
				rail_table_host(&placing->table, json_string_value(node));

			if (host != NULL)
				problem->hosts[host - placing->table.hosts].leaf = i;
		}
	}
	byte_map_clear(&numbers, NULL);
	for (i = 0; i < problem->host_count; i++) {
		if (problem->hosts[i].leaf == MAP_NONE) {
			problem->hosts[i].leaf = problem->leaf_count;
			problem->leaves[problem->leaf_count++].pod = POD_NONE;
		}
	}
}

/* A faulty link or spine exposes the ports of every leaf below it. */
static void
expose_ports(struct rail_table *table, const struct fabric_map *map)
{
	g_autofree const char **above = g_new0(const char *, map->switch_count + 1);
	unsigned int top = 0;

	/* Switches are in the order of their tiers, so the first end that is found is the lower. */
	for (size_t i = 0; i < table->upper_fault_count; i++) {
		const struct upper_fault *fault = &table->upper_faults[i];
		size_t at = 0;

		while (at < map->switch_count &&
		       g_strcmp0(map->switches[at].name, fault->ends[0]) &&
		       g_strcmp0(map->switches[at].name, fault->ends[1]))
			at++;
		if (at < map->switch_count) {
			above[at] = above[at] ?: fault->text;
			top = MAX(top, map->switches[at].tier);
		}
	}
	for (unsigned int tier = top; tier > 1; tier--)
		FOR_EACH(link, map->links, map->link_count)
			if (map->switches[link->from].tier == tier &&
			    map->switches[link->to].tier < tier && above[link->to] == NULL)
				above[link->to] = above[link->from];
	for (size_t i = 0; top > 0 && i < map->port_count; i++) {
		const struct map_port *port = &map->ports[i];

		if (port->leaf == MAP_NONE || above[port->leaf] == NULL)
			continue;

		const struct table_host *host = rail_table_host(table, port->node);
		int rail = rail_table_rail(table, host, port->name);

		if (rail >= 0)
			*APPEND(table->exposures, table->exposure_count) = (struct rail_remark){
				host - table->hosts, rail, .text = above[port->leaf]};
	}
}

static void
pose_problem(struct placing *placing, const struct fabric_map *map,
	     const struct place_request *request)
{
	struct rail_table *table = &placing->table;
	struct search_problem *problem = &placing->problem;

	*problem = (struct search_problem){request->hosts,
					   g_new(struct search_host, table->host_count + 1),
					   .cuts = table->cuts, .host_count = table->host_count,
					   .cut_count = table->cut_count};
	for (size_t i = 0; i < table->host_count; i++) {
		enum standing standing = standing_of(&table->hosts[i], request->allow_degraded);

		placing->counts[placing->standings[i] = standing]++;
		problem->hosts[i] = (struct search_host){
			standing == CANDIDATE ? healthy_rails(&table->hosts[i]) : 0, MAP_NONE};
	}
	if (map != NULL) {
		placing->groups = host_groups(map);
		expose_ports(table, map);
	}
	find_leaves(placing);
	for (size_t i = 0; i < table->exposure_count; i++)
		problem->leaves[problem->hosts[table->exposures[i].host].leaf].exposed_rails |=
			RAIL(table->exposures[i].rail);
}

/* Adds a sentence for each kind of host that is no candidate. */
static void
tell_standings(const struct placing *placing, json_t *sentences)
{
	const struct rail_table *table = &placing->table;
	g_autofree bool *listed = g_new(bool, table->host_count + 1);

	for (enum standing standing = LEASED; standing < STANDINGS; standing++) {
		size_t count = placing->counts[standing];

		if (count == 0)
			continue;
		for (size_t i = 0; i < table->host_count; i++)
			listed[i] = placing->standings[i] == standing;

		g_autofree char *list = rail_table_list(table, listed);

		SAY(sentences, "%zu host%s %s: %s", count, plural(count),
		    standing_words[standing][count > 1], list);
	}
}

/* Adds "PREFIX: FAULT" unless `told` has the fault, or is full. */
static void
tell_fault(json_t *sentences, GPtrArray *told, const char *prefix, const char *fault)
{
	if (told->len >= FAULTS_NAMED_MAX || g_ptr_array_find(told, fault, NULL))
		return;
	g_ptr_array_add(told, (void *)fault);
	SAY(sentences, "%s: %s", prefix, fault);
}

static void
tell_cuts(const struct placing *placing, json_t *sentences)
{
	g_autoptr(GPtrArray) told = g_ptr_array_new();

	for (size_t i = 0; i < placing->table.cut_count; i++)
		tell_fault(sentences, told,
			   "hosts on both sides of this fault cannot share its rail",
			   placing->table.cut_remarks[i].text);
}

/* Names those of the chosen hosts, or else of the candidates, that cannot use a rail. */
static void
tell_lacking_rails(const struct placing *placing, json_t *sentences)
{
	const struct rail_table *table = &placing->table;
	g_autofree bool *lacks = g_new(bool, table->host_count + 1);

	for (unsigned int rail = 0; rail < table->rail_count; rail++) {
		bool any = false;

		for (size_t i = 0; i < table->host_count; i++)
			any |= lacks[i] =
				(placing->result.rails != 0 ? placing->chosen[i]
							    : placing->standings[i] == CANDIDATE) &&
				!(placing->problem.hosts[i].rails & RAIL(rail));
		if (!any)
			continue;

		g_autofree char *list = rail_table_list(table, lacks);

		SAY(sentences, "rail %s has no healthy port on %s", table->rails[rail], list);
	}
}

static json_t *
refuse(const struct placing *placing, const struct place_request *request)
{
	const char *fit = request->allow_degraded ? "usable" : "healthy";
	size_t wanted = placing->problem.wanted, candidates = placing->counts[CANDIDATE], i;
	json_t *reasons = json_array(), *reason, *reply;
	g_autoptr(GString) text = g_string_new(NULL);

	if (candidates < wanted && candidates == placing->table.host_count) {
		g_string_printf(text, "%zu hosts are wanted, but the choice is among only %zu",
				wanted, candidates);
	} else if (candidates < wanted) {
		g_string_printf(text, "%zu host%s wanted, but only %zu of %zu %s %s and free",
				wanted, wanted == 1 ? " is" : "s are", candidates,
				placing->table.host_count, candidates == 1 ? "is" : "are", fit);
	} else {
		g_string_printf(
			text, "%zu hosts are %s and free, but %s %zu of them %s on one rail",
			candidates, fit,
			placing->result.is_proven ? "no" : "a bounded search found no", wanted,
			placing->result.is_proven ? "can all talk" : "that can all talk");
		tell_lacking_rails(placing, reasons);
		tell_cuts(placing, reasons);
	}
	tell_standings(placing, reasons);
	if (placing->counts[DEGRADED] > 0 && !request->allow_degraded)
		SAY(reasons,
		    "--allow-degraded also takes hosts that have lost some of their rails");
	json_array_foreach(reasons, i, reason)
		g_string_append_printf(text, "; %s", json_string_value(reason));
	reply = reply_error("no_placement", "%s", text->str);
	json_object_set_new(reply, "reasons", reasons);
	return reply;
}

/* Returns the names of the map's leaves that the job lies under. */
static json_t *
tell_leaves(const struct placing *placing, json_t *reasons)
{
	const struct search_problem *problem = &placing->problem;
	g_autofree bool *used = g_new0(bool, problem->leaf_count + 1);
	size_t unplaced = placing->result.leaves, count, i;
	json_t *names = json_array(), *group;

	for (i = 0; i < problem->host_count; i++)
		used[problem->hosts[i].leaf] |= placing->chosen[i];
	json_array_foreach(placing->groups, i, group)
		if (used[i])
			json_array_append(names, json_object_get(group, "group"));
	unplaced -= count = json_array_size(names);
	if (count == 1)
		SAY(reasons, "%s under one leaf, %s", unplaced > 0 ? "the others lie" : "they lie",
		    json_string_value(json_array_get(names, 0)));
	else if (count > 1)
		SAY(reasons, "%s under %zu leaves", unplaced > 0 ? "the others lie" : "they lie",
		    count);
	if (unplaced > 0)
		json_array_insert_new(reasons, json_array_size(reasons) - (count > 0),
				      phrase("the map has no leaf for %zu of them", unplaced));
	return names;
}

static void
tell_exposures(const struct placing *placing, json_t *reasons, json_t *warnings)
{
	const struct rail_remark *all = placing->table.exposures;
	size_t count = placing->table.exposure_count;
	g_autoptr(GPtrArray) told = g_ptr_array_new();

	for (size_t i = 0; placing->result.leaves > 1 && i < count; i++)
		if (placing->chosen[all[i].host] && (placing->result.rails & RAIL(all[i].rail)))
			tell_fault(warnings, told, "their traffic may cross this fault",
				   all[i].text);
	for (size_t i = 0; i < count; i++)
		tell_fault(reasons, told, "they keep away from this fault", all[i].text);
}

/* A set may use a rail with a faulty link between its leaves, but its job is seldom given that. */
static uint64_t
rails_given(const struct placing *placing, const struct fleet_facts *facts, json_t *reasons)
{
	const struct rail_table *table = &placing->table;
	uint64_t rails = placing->result.rails;

	if (placing->result.leaves < 2 || table->exposure_count == 0)
		return rails;

	g_autofree struct host_news *hosts = NULL;
	struct fleet_facts job = {.faults = facts->faults, .map = facts->map};

	for (size_t i = 0; i < table->host_count; i++)
		if (placing->chosen[i])
			*APPEND(hosts, job.host_count) = facts->hosts[i];
	job.hosts = hosts;

	json_auto_t *choice = choose_rails(&job, 0, false);
	const json_t *entry;
	size_t i;

	json_array_foreach(json_object_get(choice, "rails"), i, entry) {
		const char *why = text_of(entry, "left_out");

		for (unsigned int rail = 0; why[0] != '\0' && rail < table->rail_count; rail++) {
			if (!(rails & RAIL(rail)) || !text_is(entry, "rail", table->rails[rail]))
				continue;
			rails &= ~RAIL(rail);
			SAY(reasons, "sonde alloc --nodes leaves out rail %s: %s",
			    table->rails[rail], why);
		}
	}
	return rails;
}

static json_t *
describe(const struct placing *placing, const struct fleet_facts *facts)
{
	const struct rail_table *table = &placing->table;
	json_t *nodes = json_array(), *rails = json_array(), *reasons = json_array();
	json_t *warnings = json_array(), *leaves;
	uint64_t given = rails_given(placing, facts, reasons);

	for (size_t i = 0; i < table->host_count; i++)
		if (placing->chosen[i])
			json_array_append_new(nodes, json_string(table->hosts[i].news->name));
	for (unsigned int rail = 0; rail < table->rail_count; rail++)
		if (given & RAIL(rail))
			json_array_append_new(rails, json_string(table->rails[rail]));
	json_array_insert_new(reasons, 0,
			      phrase("%zu of %zu candidate%s, with %zu of %u rail%s in common",
				     json_array_size(nodes), placing->counts[CANDIDATE],
				     plural(placing->counts[CANDIDATE]), json_array_size(rails),
				     table->rail_count, plural(table->rail_count)));
	tell_lacking_rails(placing, reasons);
	leaves = tell_leaves(placing, reasons);
	tell_exposures(placing, reasons, warnings);
	tell_cuts(placing, reasons);
	tell_standings(placing, reasons);
	if (!placing->result.is_proven)
		SAY(reasons,
		    "there are too many faults to try every choice, so a better may exist");
	return OBJECT({"status", json_string("success")}, {"nodes", nodes}, {"rails", rails},
		      {"leaves", leaves}, {"optimal", json_boolean(placing->result.is_proven)},
		      {"reasons", reasons}, {"warnings", warnings});
}

json_t *
place_job(const struct fleet_facts *facts, const struct place_request *request)
{
	g_autofree enum standing *standings = g_new(enum standing, facts->host_count + 1);
	g_autofree bool *chosen = g_new(bool, facts->host_count + 1);
	struct placing placing = {.standings = standings, .chosen = chosen};
	json_t *reply;

	rail_table_make(&placing.table, facts, RAILS_OF_PORTS);
	rail_table_widen_cuts(&placing.table);
	cut_at_dead_links(&placing.table, facts->map, false);
	pose_problem(&placing, facts->map, request);
	placing.result = search_hosts(&placing.problem, chosen);
	reply = placing.result.rails != 0 ? describe(&placing, facts) : refuse(&placing, request);
	json_decref(placing.groups);
	g_free(placing.problem.hosts);
	g_free(placing.problem.leaves);
	rail_table_free(&placing.table);
	return reply;
}
