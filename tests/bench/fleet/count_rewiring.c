/* SPDX-License-Identifier: BSD-3-Clause */
/* Takes each of 1,024 members out in turn, and prints the edges that go or come, over its own. */
#include <stdio.h>

#include "fleet/graph.h"
#include "fleet/members.h"

#define MEMBERS 1024

static uint64_t ids[MEMBERS];

/* Flips each edge's mark. The last member stands in the leaver's place. Returns the marks set. */
static long
toggle(const struct graph *graph, uint32_t rail, uint32_t rails, uint32_t leaver, bool *marks)
{
	size_t count;
	g_autofree struct graph_edge *edges =
		graph_edges(graph, GRAPH_ALL_MEMBERS, rail, rails, &count);
	long change = 0;

	for (size_t i = 0; i < count; i++) {
		uint32_t src = edges[i].src == leaver ? MEMBERS - 1 : edges[i].src;
		uint32_t dst = edges[i].dst == leaver ? MEMBERS - 1 : edges[i].dst;

		marks[src * MEMBERS + dst] ^= true;
		change += marks[src * MEMBERS + dst] ? 1 : -1;
	}
	return change;
}

static double
rewired(uint32_t leaver, uint32_t rails)
{
	g_autofree uint64_t *rest = g_memdup2(ids, sizeof(ids));
	const struct graph before = {GRAPH_SPARSE, MEMBERS, ids},
			   after = {GRAPH_SPARSE, MEMBERS - 1, rest};
	size_t changed = 0, own = 0;

	rest[leaver] = ids[MEMBERS - 1];
	for (uint32_t rail = 0; rail < rails; rail++) {
		g_autofree bool *marks = g_new0(bool, MEMBERS *MEMBERS);
		size_t count;

		g_free(graph_edges(&before, leaver, rail, rails, &count));
		own += count;
		changed += toggle(&before, rail, rails, MEMBER_NONE, marks);
		changed += toggle(&after, rail, rails, leaver, marks);
	}
	return (double)changed / own;
}

int
main(void)
{
	for (uint32_t i = 0; i < MEMBERS; i++) {
		g_autofree char *name = g_strdup_printf("gpu%04u", i);

		ids[i] = member_id_of(name);
	}
	for (uint32_t rails = 1; rails <= 8; rails += 7) {
		double sum = 0, worst = 0;

		for (uint32_t leaver = 0; leaver < MEMBERS; leaver++) {
			double ratio = rewired(leaver, rails);

			sum += ratio;
			worst = MAX(worst, ratio);
		}
		printf("%s\"%u\": {\"mean\": %.3f, \"worst\": %.3f}", rails == 1 ? "{" : ", ",
		       rails, sum / MEMBERS, worst);
	}
	puts("}");
	return 0;
}
