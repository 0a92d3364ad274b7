/* SPDX-License-Identifier: BSD-3-Clause */
/* An edge's packed figures: what is accepted must be consistent, and pack to the same again. */
#include "diagnose/edge_figures.h"
#include "fuzz.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct edge_figures figures, again;

	if (!edge_figures_unpack((struct blob){data, size}, &figures))
		return 0;
	require(figures.path_count <= PATHS_MAX && figures.completed <= figures.sent);
	require(figures.stamps >= STAMP_USER && figures.stamps <= STAMP_NIC);
	for (unsigned int i = 0; i < figures.path_count * DIRECTIONS; i++) {
		const struct path_figures *path = &figures.paths[i / DIRECTIONS];
		const struct flow_figures *flow = &path->flows[i % DIRECTIONS];

		require(path->completed <= path->sent);
		require(path->rtt_ns >= DELAY_UNKNOWN && flow->delay_ns >= DELAY_UNKNOWN);
		for (const struct flow_counts *span = flow->spans; span < flow->spans + SPANS;
		     span++)
			require(span->lost <= span->sent && span->large_lost <= span->large_sent);
	}

	g_autoptr(GBytes) first = edge_figures_pack(&figures);

	require(edge_figures_unpack(blob_of(first), &again));

	g_autoptr(GBytes) second = edge_figures_pack(&again);

	require(g_bytes_equal(first, second));
	return 0;
}
