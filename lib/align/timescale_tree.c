/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/timescale_tree.h"

#include "align/breakpoint.h"

struct branch {
	size_t number; /* in the order of adding */
	struct branch *parent;
	int64_t uncertainty_ns; /* of the join to the parent */
};

static struct branch *
find_or_add(struct timescale_tree *tree, uint64_t id)
{
	struct branch *branch = byte_map_get(&tree->branches, VALUE_KEY(id));

	if (!branch) {
		branch = g_new0(struct branch, 1);
		branch->number = tree->branch_count++;
		byte_map_add(&tree->branches, VALUE_KEY(id), branch);
	}
	return branch;
}

static size_t
depth_of(const struct branch *branch)
{
	size_t depth = 0;

	for (; branch; branch = branch->parent)
		depth++;
	return depth;
}

/* False if the two lie under different roots. */
static bool
find_path(const struct branch *a, const struct branch *b, int64_t *uncertainty_ns)
{
	const struct branch *ends[] = {a, b};
	size_t depths[] = {depth_of(a), depth_of(b)};

	for (*uncertainty_ns = 0; ends[0] != ends[1];) {
		int lower = depths[0] <= depths[1];

		if (!ends[lower]->parent)
			return false;
		*uncertainty_ns = uncertainty_sum(*uncertainty_ns, ends[lower]->uncertainty_ns);
		ends[lower] = ends[lower]->parent;
		depths[lower]--;
	}
	return true;
}

void
timescale_tree_join(struct timescale_tree *tree, struct timescale_join join)
{
	size_t known = tree->branch_count;

	if (tree->join_count > TIMESCALE_JOINS_MAX)
		return;

	struct branch *a = find_or_add(tree, join.ids[0]), *b = find_or_add(tree, join.ids[1]);
	struct branch *child = a->number > b->number ? a : b, *parent = child == a ? b : a;

	/* Every node reports each join, so repeats are recognised without a search. */
	if (a == b || a->parent == b || b->parent == a ||
	    (child->number < known && find_path(a, b, &(int64_t){0})))
		return;
	/* A branch has one parent, so the path from the child to its old root is turned round. */
	while (child) {
		struct branch before = *child;

		child->parent = parent;
		child->uncertainty_ns = join.uncertainty_ns;
		join.uncertainty_ns = before.uncertainty_ns;
		parent = child;
		child = before.parent;
	}
	tree->join_count++;
}

int64_t
timescale_tree_distance(const struct timescale_tree *tree, uint64_t from_id, uint64_t to_id)
{
	const struct branch *from, *to;
	int64_t uncertainty_ns;

	if (from_id == to_id)
		return 0;
	from = byte_map_get(&tree->branches, VALUE_KEY(from_id));
	to = byte_map_get(&tree->branches, VALUE_KEY(to_id));
	return from && to && find_path(from, to, &uncertainty_ns) ? uncertainty_ns
								  : UNCERTAINTY_UNKNOWN;
}

void
timescale_tree_clear(struct timescale_tree *tree)
{
	byte_map_clear(&tree->branches, g_free);
	*tree = (struct timescale_tree){0};
}
