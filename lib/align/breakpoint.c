/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/breakpoint.h"

struct boot_span
breakpoints_of_boot(const struct breakpoint *breakpoints, size_t count, uint64_t boot_id)
{
	for (; count > 0 && breakpoints->boot_id != boot_id; count--)
		breakpoints++;
	while (count > 0 && breakpoints[count - 1].boot_id != boot_id)
		count--;
	return (struct boot_span){breakpoints, count};
}

size_t
breakpoint_search(const struct breakpoint *breakpoints, size_t count, enum axis axis, int64_t ns)
{
	size_t low = 0;

	while (low < count) {
		size_t middle = low + (count - low) / 2;

		if (breakpoints[middle].ns[axis] < ns)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

struct breakpoint
breakpoint_at(const struct breakpoint *breakpoints, size_t count, enum axis axis, int64_t ns)
{
	size_t after = breakpoint_search(breakpoints, count, axis, ns);
	const struct breakpoint *near = &breakpoints[after < count ? after : count - 1];
	struct breakpoint breakpoint = *near;

	if (near->ns[axis] == ns)
		return breakpoint;
	if (after == 0 || after == count) {
		breakpoint.way = WAY_OUTSIDE;
		for (enum axis other = 0; other < AXES; other++)
			breakpoint.ns[other] =
				time_kept_in_range(near->ns[other] + (ns - near->ns[axis]));
		return breakpoint;
	}
	for (enum axis other = 0; other < AXES; other++)
		breakpoint.ns[other] = line_at(near[-1].ns[axis], near[-1].ns[other],
					       near->ns[axis], near->ns[other], ns);
	return breakpoint;
}
