/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Branch and bound. With the rails fixed and the cuts ignored, filling the largest leaves first is
 * optimal. So the search goes through the sets of rails, and wherever that filling spans a cut it
 * tries without one side and then without the other.
 */
#include "sched/place/search.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

/* In visits to a host: some 10 ms. */
#define WORK_MAX (INT64_C(1) << 23)
#define WORK_PER_LEAF 32

/* The hosts that a leaf has to offer. */
struct bin {
	uint32_t leaf, pod;
	bool is_exposed;
	size_t size, taken;
};

struct search {
	const struct search_problem *problem;
	uint64_t cut_rails;
	uint32_t *bars; /* for each host: how many cuts keep it out */
	bool *picked, *chosen;
	size_t *counts; /* for each leaf */
	struct bin *bins;
	size_t bin_count;
	struct search_result best;
	int64_t work;
};

static bool
fits(const struct search *search, uint32_t host, uint64_t rails)
{
	return (search->problem->hosts[host].rails & rails) == rails && search->bars[host] == 0;
}

static size_t
count_fitting(struct search *search, uint64_t rails)
{
	size_t count = 0;

	for (uint32_t host = 0; host < search->problem->host_count; host++)
		count += fits(search, host, rails);
	search->work += (int64_t)search->problem->host_count;
	return count;
}

static bool
is_better(const struct search_result *a, const struct search_result *b)
{
	int more_rails = __builtin_popcountll(a->rails) - __builtin_popcountll(b->rails);

	if (more_rails != 0)
		return more_rails > 0;
	if (a->exposed_leaves != b->exposed_leaves)
		return a->exposed_leaves < b->exposed_leaves;
	return a->leaves < b->leaves;
}

static int
largest_first(const void *left, const void *right)
{
	const struct bin *a = left, *b = right;

	if (a->size != b->size)
		return a->size > b->size ? -1 : 1;
	return a->leaf < b->leaf ? -1 : 1;
}

static int
by_pod(const void *left, const void *right)
{
	const struct bin *a = left, *b = right;

	return a->pod != b->pod ? (a->pod < b->pod ? -1 : 1) : largest_first(a, b);
}

/* The smallest bin that is still whole and has `wanted` hosts, or NULL. */
static struct bin *
closest_fit(struct bin *bins, size_t count, size_t wanted, bool may_be_exposed)
{
	struct bin *found = NULL;

	for (struct bin *bin = bins; bin < bins + count && bin->size >= wanted; bin++)
		if (bin->taken == 0 && (may_be_exposed || !bin->is_exposed) &&
		    (found == NULL || bin->size < found->size))
			found = bin;
	return found;
}

/* The bins are sorted, the largest first. The result has no rails if they hold too few. */
static struct search_result
fill(struct bin *bins, size_t count, size_t wanted, uint64_t rails)
{
	struct search_result result = {rails};
	struct bin *end = bins + count, *only;
	size_t clean = 0;

	for (struct bin *bin = bins; bin < end; bin++) {
		bin->taken = 0;
		clean += bin->is_exposed ? 0 : bin->size;
	}
	only = closest_fit(bins, count, wanted, false) ?: closest_fit(bins, count, wanted, true);
	if (only != NULL) {
		only->taken = wanted;
		return (struct search_result){rails, .leaves = 1};
	}
	for (struct bin *bin = bins; bin < end && wanted > clean; bin++) {
		if (bin->is_exposed) {
			wanted -= bin->taken = MIN(bin->size, wanted);
			result.leaves = ++result.exposed_leaves;
		}
	}
	for (struct bin *bin = bins; bin < end && wanted > 0; bin++) {
		if (!bin->is_exposed) {
			struct bin *next =
				bin->size < wanted ? bin : closest_fit(bins, count, wanted, false);

			wanted -= next->taken = MIN(next->size, wanted);
			result.leaves++;
		}
	}
	return wanted == 0 ? result : (struct search_result){0};
}

static void
sort_into_bins(struct search *search, uint64_t rails)
{
	const struct search_problem *problem = search->problem;

	memset(search->counts, 0, problem->leaf_count * sizeof(*search->counts));
	for (uint32_t host = 0; host < problem->host_count; host++)
		search->counts[problem->hosts[host].leaf] += fits(search, host, rails);
	search->bin_count = 0;
	for (uint32_t leaf = 0; leaf < problem->leaf_count; leaf++)
		if (search->counts[leaf] > 0)
			search->bins[search->bin_count++] =
				(struct bin){leaf, problem->leaves[leaf].pod,
					     (problem->leaves[leaf].exposed_rails & rails) != 0,
					     search->counts[leaf]};
	qsort(search->bins, search->bin_count, sizeof(*search->bins), largest_first);
	search->work += (int64_t)(2 * problem->host_count + WORK_PER_LEAF * problem->leaf_count);
}

/* Fills the bins of one pod instead, if that does as well. */
static void
keep_to_a_pod(struct search *search, const struct search_result *result)
{
	size_t count = search->bin_count;
	g_autofree struct bin *bins = g_memdup2(search->bins, count * sizeof(*bins));

	qsort(bins, count, sizeof(*bins), by_pod);
	for (size_t first = 0, end = 0; first < count && bins[first].pod != POD_NONE; first = end) {
		while (end < count && bins[end].pod == bins[first].pod)
			end++;

		struct search_result within =
			fill(bins + first, end - first, search->problem->wanted, result->rails);

		if (!is_better(result, &within)) {
			search->bin_count = end - first;
			memcpy(search->bins, bins + first, search->bin_count * sizeof(*bins));
			return;
		}
	}
}

static void
pick_from_bins(struct search *search, uint64_t rails)
{
	const struct search_problem *problem = search->problem;

	memset(search->counts, 0, problem->leaf_count * sizeof(*search->counts));
	for (size_t i = 0; i < search->bin_count; i++)
		search->counts[search->bins[i].leaf] = search->bins[i].taken;
	for (uint32_t host = 0; host < problem->host_count; host++) {
		size_t *left = &search->counts[problem->hosts[host].leaf];

		search->picked[host] = *left > 0 && fits(search, host, rails);
		*left -= search->picked[host];
	}
}

static bool
has_picked(struct search *search, const struct cut_side *side)
{
	search->work += (int64_t)side->count;
	for (size_t i = 0; i < side->count; i++)
		if (search->picked[side->hosts[i]])
			return true;
	return false;
}

static void
bar(struct search *search, const struct cut_side *side, int change)
{
	for (size_t i = 0; i < side->count; i++)
		search->bars[side->hosts[i]] += change;
}

static void
try_rails(struct search *search, uint64_t rails)
{
	const struct search_problem *problem = search->problem;
	struct search_result result;

	sort_into_bins(search, rails);
	result = fill(search->bins, search->bin_count, problem->wanted, rails);
	if (!is_better(&result, &search->best))
		return;
	if (result.leaves > 1)
		keep_to_a_pod(search, &result);
	pick_from_bins(search, rails);
	for (size_t i = 0; i < problem->cut_count; i++) {
		const struct cut *cut = &problem->cuts[i];

		if (!(rails & RAIL(cut->rail)) || !has_picked(search, &cut->sides[0]) ||
		    !has_picked(search, &cut->sides[1]))
			continue;
		for (int side = 0; side < 2 && search->work < WORK_MAX; side++) {
			bar(search, &cut->sides[side], 1);
			try_rails(search, rails);
			bar(search, &cut->sides[side], -1);
		}
		return;
	}
	search->best = result;
	memcpy(search->chosen, search->picked, problem->host_count * sizeof(bool));
}

/* Tries `rails`, which `fitting` hosts have, with every subset of `open`. */
static void
try_subsets(struct search *search, uint64_t rails, uint64_t open, size_t fitting)
{
	uint64_t next = open & -open;
	size_t with_next;

	if (search->work >= WORK_MAX || (rails | open) == 0 ||
	    __builtin_popcountll(rails | open) < __builtin_popcountll(search->best.rails))
		return;
	if (open == 0) {
		try_rails(search, rails);
		return;
	}
	with_next = count_fitting(search, rails | next);
	if (with_next >= search->problem->wanted)
		try_subsets(search, rails | next, open & ~next, with_next);
	/* A rail that costs no host is never worth leaving out. */
	if (with_next < fitting || (search->cut_rails & next))
		try_subsets(search, rails, open & ~next, fitting);
}

static size_t
count_side(const struct search *search, const struct cut_side *side, uint64_t rails)
{
	size_t count = 0;

	for (size_t i = 0; i < side->count; i++)
		count += fits(search, side->hosts[i], rails);
	return count;
}

/* Takes each rail that leaves enough hosts, once the smaller side of each of its cuts is out. */
static void
try_greedily(struct search *search)
{
	const struct search_problem *problem = search->problem;
	size_t bytes = problem->host_count * sizeof(*search->bars);
	uint64_t rails = 0;

	for (unsigned int rail = 0; rail < RAILS_MAX; rail++) {
		g_autofree uint32_t *before = g_memdup2(search->bars, bytes);

		rails |= RAIL(rail);
		for (size_t i = 0; i < problem->cut_count; i++) {
			const struct cut_side *sides = problem->cuts[i].sides;

			if (problem->cuts[i].rail == rail)
				bar(search,
				    &sides[count_side(search, &sides[1], rails) <
					   count_side(search, &sides[0], rails)],
				    1);
		}
		if (count_fitting(search, rails) < problem->wanted) {
			rails &= ~RAIL(rail);
			memcpy(search->bars, before, bytes);
		}
	}
	if (rails != 0)
		try_rails(search, rails);
}

struct search_result
search_hosts(const struct search_problem *problem, bool *chosen)
{
	g_autofree uint32_t *bars = g_new0(uint32_t, problem->host_count + 1);
	g_autofree bool *picked = g_new0(bool, problem->host_count + 1);
	g_autofree size_t *counts = g_new(size_t, problem->leaf_count + 1);
	g_autofree struct bin *bins = g_new(struct bin, problem->leaf_count + 1);
	struct search search = {problem, 0, bars, picked, chosen, counts, bins};
	uint64_t rails = 0;
	size_t candidates = 0;
	bool is_proven;

	memset(chosen, 0, problem->host_count * sizeof(bool));
	for (size_t i = 0; i < problem->host_count; i++) {
		rails |= problem->hosts[i].rails;
		candidates += problem->hosts[i].rails != 0;
	}
	for (size_t i = 0; i < problem->cut_count; i++)
		search.cut_rails |= RAIL(problem->cuts[i].rail);
	try_subsets(&search, 0, rails, candidates);
	is_proven = search.work < WORK_MAX;
	if (!is_proven)
		try_greedily(&search);
	search.best.is_proven = is_proven;
	return search.best;
}
