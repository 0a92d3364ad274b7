/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/knot.h"

size_t
knot_search(const struct knot *knots, size_t count, enum axis axis, int64_t ns)
{
	size_t low = 0;

	while (low < count) {
		size_t middle = low + (count - low) / 2;

		if (knots[middle].ns[axis] < ns)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

struct knot
knot_at(const struct knot *knots, size_t count, enum axis axis, int64_t ns)
{
	size_t after = knot_search(knots, count, axis, ns);
	const struct knot *near = &knots[after < count ? after : count - 1];
	struct knot knot = *near;

	if (near->ns[axis] == ns)
		return knot;
	if (after == 0 || after == count) {
		knot.way = WAY_OUTSIDE;
		for (enum axis other = 0; other < AXES; other++)
			knot.ns[other] =
				time_kept_in_range(near->ns[other] + (ns - near->ns[axis]));
		return knot;
	}
	for (enum axis other = 0; other < AXES; other++)
		knot.ns[other] = line_at(near[-1].ns[axis], near[-1].ns[other], near->ns[axis],
					 near->ns[other], ns);
	return knot;
}
