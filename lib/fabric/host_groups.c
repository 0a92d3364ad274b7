/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric/host_groups.h"

#include <stdlib.h>

#include "base/compare.h"
#include "base/disjoint_sets.h"
#include "base/phrase.h"
#include "base/vector.h"
#include "fabric/tally.h"

#define LABEL_BYTES_MAX 63
#define DIGEST_DIGITS 8

struct host {
	const char *name;
	uint32_t *leaves; /* in rising order, each once */
	size_t leaf_count;
	size_t alike; /* hosts with just these leaves */
	uint32_t group;
};

struct group {
	char *name;
	unsigned int tier;
	uint32_t parent;
	const struct host *model; /* one of its hosts */
	json_t *nodes;
};

struct tree {
	const struct fabric_map *map;
	struct host *hosts;
	struct group *groups;
	size_t group_count;
	struct byte_map names;
	uint32_t *joined; /* sets of switches, as a forest */
};

static bool
is_taken(const struct tree *tree, const char *name)
{
	return index_get(&tree->names, TEXT_KEY(name)) != MAP_NONE;
}

/* Letters, digits and "-_.", with a letter or digit at each end. g_free() it. */
static char *
label_of(const char *name)
{
	g_autofree char *copy =
		g_strcanon(g_strdup(name), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.", '-');
	const char *start = copy + strspn(copy, "-_.");
	size_t bytes = MIN(strlen(start), LABEL_BYTES_MAX);

	while (bytes > 0 && !g_ascii_isalnum(start[bytes - 1]))
		bytes--;
	return bytes > 0 ? g_strndup(start, bytes) : g_strdup("switch");
}

static uint32_t
add_group(struct tree *tree, const char *name, unsigned int tier, const struct host *model)
{
	g_autofree char *label = label_of(name);

	for (unsigned int attempt = 0; is_taken(tree, label); attempt++) {
		/* The leaves tell apart groups that are named after one switch. */
		g_autofree char *seed = g_strdup_printf(
			"%s %s %u", name,
			tree->map->switches[model->leaves[model->leaf_count - 1]].name,
			attempt > 0 ? (unsigned int)tree->group_count + attempt : 0);
		g_autofree char *digest =
			g_compute_checksum_for_string(G_CHECKSUM_SHA256, seed, -1);
		g_autofree char *plain = label_of(name);

		g_free(label);
		label = g_strdup_printf("%.*s-%.*s", LABEL_BYTES_MAX - DIGEST_DIGITS - 1, plain,
					DIGEST_DIGITS, digest);
	}

	index_add(&tree->names, TEXT_KEY(label), 0);
	*APPEND(tree->groups, tree->group_count) = (struct group){
		g_steal_pointer(&label), tier, MAP_NONE, model, tier == 1 ? json_array() : NULL};
	return tree->group_count - 1;
}

static int
compare_leaves(const struct host *a, const struct host *b)
{
	for (size_t i = 0; i < MIN(a->leaf_count, b->leaf_count); i++)
		if (a->leaves[i] != b->leaves[i])
			return a->leaves[i] < b->leaves[i] ? -1 : 1;
	return COMPARE(a->leaf_count, b->leaf_count);
}

/* Those first that should found groups: whose leaves are most fully known, and most usual. */
static int
compare_hosts(const void *left, const void *right)
{
	const struct host *a = left, *b = right;

	if ((a->alike > 1) != (b->alike > 1))
		return a->alike > 1 ? -1 : 1;
	if (a->leaf_count != b->leaf_count)
		return a->leaf_count > b->leaf_count ? -1 : 1;
	return compare_leaves(a, b) ?: strverscmp(a->name, b->name);
}

static void
add_leaf(struct host *host, uint32_t leaf)
{
	size_t at = 0;

	while (at < host->leaf_count && host->leaves[at] < leaf)
		at++;
	if (at < host->leaf_count && host->leaves[at] == leaf)
		return;
	APPEND(host->leaves, host->leaf_count);
	memmove(&host->leaves[at + 1], &host->leaves[at],
		(host->leaf_count - 1 - at) * sizeof(leaf));
	host->leaves[at] = leaf;
}

static void
list_hosts(struct tree *tree)
{
	const struct fabric_map *map = tree->map;
	struct host *hosts = tree->hosts = g_new0(struct host, map->host_count + 1);

	for (size_t i = 0; i < map->port_count; i++) {
		hosts[map->ports[i].host].name = map->ports[i].node;
		if (map->ports[i].leaf != MAP_NONE)
			add_leaf(&hosts[map->ports[i].host], map->ports[i].leaf);
	}
	qsort(hosts, map->host_count, sizeof(*hosts), compare_hosts);
	for (size_t first = 0, end = 0; first < map->host_count; first = end) {
		while (end < map->host_count && compare_leaves(&hosts[first], &hosts[end]) == 0)
			end++;
		for (size_t i = first; i < end; i++)
			hosts[i].alike = end - first;
	}
	qsort(hosts, map->host_count, sizeof(*hosts), compare_hosts);
}

/* A host with a port that is down or miswired still belongs with those that share most leaves. */
static uint32_t
find_group(const struct groups *by_leaf, const struct host *host)
{
	struct tally shared = {0};

	for (size_t i = 0; i < host->leaf_count; i++) {
		const GPtrArray *users = groups_get(by_leaf, VALUE_KEY(host->leaves[i]));

		for (unsigned int user = 0; user < users->len; user++)
			tally_add(&shared, 0, GPOINTER_TO_UINT(users->pdata[user]), 1);
	}

	g_autofree struct plurality *best = tally_pluralities(&shared, 1);
	bool fits = host->alike > 1 ? best->votes == host->leaf_count
				    : 2 * (size_t)best->votes > host->leaf_count;

	tally_free(&shared);
	return fits ? best->choice : MAP_NONE;
}

static const char *
free_leaf_name(const struct tree *tree, const struct host *host)
{
	for (size_t i = 0; i < host->leaf_count; i++) {
		const char *name = tree->map->switches[host->leaves[i]].name;
		g_autofree char *label = label_of(name);

		if (!is_taken(tree, label))
			return name;
	}
	return tree->map->switches[host->leaves[0]].name;
}

static void
group_hosts(struct tree *tree)
{
	struct groups by_leaf = {0};

	FOR_EACH(host, tree->hosts, tree->map->host_count) {
		if (host->leaf_count == 0)
			continue;
		if ((host->group = find_group(&by_leaf, host)) == MAP_NONE) {
			host->group = add_group(tree, free_leaf_name(tree, host), 1, host);
			for (size_t i = 0; i < host->leaf_count; i++)
				groups_add(&by_leaf, VALUE_KEY(host->leaves[i]),
					   GUINT_TO_POINTER(host->group));
		}
		json_array_append_new(tree->groups[host->group].nodes, text_or_null(host->name));
	}
	groups_clear(&by_leaf);
}

static void
join(struct tree *tree, uint32_t a, uint32_t b)
{
	uint32_t root = set_root(tree->joined, b);

	tree->joined[set_root(tree->joined, a)] = root;
}

/* Gives the groups that have no parent yet one of this tier, where they reach such a switch. */
static void
add_tier(struct tree *tree, unsigned int tier)
{
	const struct fabric_map *map = tree->map;
	g_autofree uint32_t *namesakes = indexes_create(map->switch_count);
	g_autofree uint32_t *parents = indexes_create(map->switch_count);

	for (size_t i = 0; i < map->link_count; i++)
		if (MAX(map->switches[map->links[i].from].tier,
			map->switches[map->links[i].to].tier) <= tier)
			join(tree, map->links[i].from, map->links[i].to);
	for (size_t i = map->switch_count; i-- > 0;)
		if (map->switches[i].tier == tier && !map->switches[i].unjoined)
			namesakes[set_root(tree->joined, i)] = i;
	for (size_t i = 0, count = tree->group_count; i < count; i++) {
		const struct host *model = tree->groups[i].model;
		uint32_t set = set_root(tree->joined, model->leaves[0]);

		if (tree->groups[i].parent != MAP_NONE || namesakes[set] == MAP_NONE)
			continue;
		if (parents[set] == MAP_NONE)
			parents[set] =
				add_group(tree, map->switches[namesakes[set]].name, tier, model);
		tree->groups[i].parent = parents[set];
	}
}

json_t *
host_groups(const struct fabric_map *map)
{
	struct tree tree = {map, .groups = g_new0(struct group, 1),
			    .joined = g_new(uint32_t, map->switch_count + 1)};
	json_t *all = json_array();
	unsigned int top = 0;

	for (size_t i = 0; i < map->switch_count; i++) {
		tree.joined[i] = i;
		top = MAX(top, map->switches[i].tier);
	}
	list_hosts(&tree);
	group_hosts(&tree);
	/* A host's rails are as near to each other as can be. */
	for (size_t i = 0; i < tree.group_count; i++)
		for (size_t leaf = 1; leaf < tree.groups[i].model->leaf_count; leaf++)
			join(&tree, tree.groups[i].model->leaves[0],
			     tree.groups[i].model->leaves[leaf]);
	for (unsigned int tier = 2; tier <= top; tier++)
		add_tier(&tree, tier);

	for (size_t i = 0; i < tree.group_count; i++) {
		const struct group *group = &tree.groups[i];

		json_array_append_new(
			all,
			OBJECT({"group", json_string(group->name)},
			       {"tier", json_integer(group->tier)},
			       {"role", json_string(map_role(group->tier))},
			       {"parent", text_or_null(group->parent != MAP_NONE
							       ? tree.groups[group->parent].name
							       : NULL)},
			       {"nodes", group->nodes}));
	}
	for (size_t i = 0; i < tree.group_count; i++)
		g_free(tree.groups[i].name);
	for (size_t i = 0; i < map->host_count; i++)
		g_free(tree.hosts[i].leaves);
	g_free(tree.hosts);
	g_free(tree.groups);
	g_free(tree.joined);
	byte_map_clear(&tree.names, NULL);
	return all;
}
