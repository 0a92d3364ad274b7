/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/timescale_tree.h"

#include "align/breakpoint.h"
#include "base/json_key.h"
#include "base/vector.h"

#define NONE SIZE_MAX

struct timescale_branch {
	size_t above;           /* NONE for a root */
	int64_t uncertainty_ns; /* of the join to that one */
};

static size_t
find(const struct timescale_tree *tree, uint64_t id)
{
	const json_t *index = json_key_get(tree->index_by_id, &id, sizeof(id));

	return index ? (size_t)json_integer_value(index) : NONE;
}

static size_t
find_or_add(struct timescale_tree *tree, uint64_t id)
{
	size_t index = find(tree, id);
	struct timescale_branch *added;

	if (index != NONE)
		return index;
	index = tree->branch_count;
	tree->index_by_id = tree->index_by_id ?: json_object();
	added = APPEND(tree->branches, tree->branch_count);
	if (!added || json_key_set(tree->index_by_id, &id, sizeof(id), json_integer(index)) < 0)
		return NONE;
	added->above = NONE;
	return index;
}

static size_t
depth_of(const struct timescale_tree *tree, size_t index)
{
	size_t depth = 0;

	for (; index != NONE; index = tree->branches[index].above)
		depth++;
	return depth;
}

/* False if the two lie under different roots. */
static bool
find_way(const struct timescale_tree *tree, size_t a, size_t b, int64_t *uncertainty_ns)
{
	size_t a_depth = depth_of(tree, a), b_depth = depth_of(tree, b);

	for (*uncertainty_ns = 0; a != b;) {
		size_t *lower = a_depth > b_depth ? &a : &b;

		if (tree->branches[*lower].above == NONE)
			return false;
		--*(lower == &a ? &a_depth : &b_depth);
		*uncertainty_ns =
			uncertainty_sum(*uncertainty_ns, tree->branches[*lower].uncertainty_ns);
		*lower = tree->branches[*lower].above;
	}
	return true;
}

/* Whatever was above `index` comes to lie below it, since a branch has only one above it. */
static void
hang(struct timescale_tree *tree, size_t index, struct timescale_branch place)
{
	while (index != NONE) {
		struct timescale_branch before = tree->branches[index];

		tree->branches[index] = place;
		place = (struct timescale_branch){index, before.uncertainty_ns};
		index = before.above;
	}
}

bool
timescale_tree_join(struct timescale_tree *tree, struct timescale_join join)
{
	size_t known = tree->branch_count;
	size_t a = find_or_add(tree, join.ids[0]), b = find_or_add(tree, join.ids[1]);

	if (a == NONE || b == NONE)
		return false;
	/* Every node tells of each join, so a repeat is told apart without a search. */
	if (a == b || tree->branches[a].above == b || tree->branches[b].above == a ||
	    (MAX(a, b) < known && find_way(tree, a, b, &(int64_t){0})))
		return true;
	hang(tree, MAX(a, b), (struct timescale_branch){MIN(a, b), join.uncertainty_ns});
	tree->join_count++;
	return true;
}

int64_t
timescale_tree_distance(const struct timescale_tree *tree, uint64_t from_id, uint64_t to_id)
{
	int64_t uncertainty_ns;
	size_t from, to;

	if (from_id == to_id)
		return 0;
	from = find(tree, from_id);
	to = find(tree, to_id);
	return from != NONE && to != NONE && find_way(tree, from, to, &uncertainty_ns)
		       ? uncertainty_ns
		       : UNCERTAINTY_UNKNOWN;
}

void
timescale_tree_clear(struct timescale_tree *tree)
{
	json_decref(tree->index_by_id);
	free(tree->branches);
	*tree = (struct timescale_tree){0};
}
